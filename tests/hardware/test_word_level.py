"""BTOR2 designs and large memories, through a daemon."""

import io
import lzma

import pytest

from portfolio.client import Verilog
from portfolio.engine.word_cases import generate_random_design

MEMORY_DESIGN = """
module top(input clk, input rst, input we, input [15:0] wa, ra, input [31:0] wd);
  reg [31:0] m [0:`WORDS-1];
  (* anyconst *) reg [15:0] a;
  reg seen = 0; reg [31:0] last;
  always @* assume (a < `WORDS);
  always @(posedge clk) if (we) m[wa] <= wd;
  always @(posedge clk) if (we && wa == a) begin seen <= 1; last <= wd; end
  {}
endmodule
"""
SHADOW_ASSERTION = "always @* if (seen) assert (m[a] == last);"
BIT_LEVEL, WORD_LEVEL = ["k-induction", "ic3"], ["word-induction"]
BOTH_LEVELS = pytest.mark.parametrize("engines", [BIT_LEVEL, WORD_LEVEL], ids=["bits", "words"])

COUNTER = b"""1 sort bitvec 1
2 sort bitvec 2
3 input 1 enable
4 zero 2
5 state 2 count
6 init 2 5 4
7 uext 2 3 1
8 add 2 5 7
9 next 2 5 8
10 redand 1 5
"""


def make_design(body, word_count=65536):
    return Verilog([MEMORY_DESIGN.format(body).encode()], defines={"WORDS": word_count})


def check_design(client, design, **options):
    result = client.check(design, **{"cache": False, "timeout": 30, **options})
    assert not {"rejected", "crashed"} & {attempt["outcome"] for attempt in result.attempts}, result.attempts
    return result


def test_btor2_failure_has_trace_line_and_witness(client):
    (verdict,) = check_design(client, lzma.compress(COUNTER + b"11 bad 10 full\n"), shortest=True).properties
    assert (verdict.name, verdict.status, verdict.depth, verdict.line) == ("full", "fail", 3, 11)
    assert [frame["count"] for frame in verdict.trace] == [0, 1, 2, 3]
    assert verdict.witness.startswith(
        "sat\nb0\n#0\n@0\n0 1 enable@0\n@1\n0 1 enable@1\n@2\n0 1 enable@2\n@3\n"
    )
    assert not verdict.has_testbench
    verdict.write_vcd(vcd := io.StringIO())
    assert "count" in vcd.getvalue()


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (b"11 justice 2 10 -10\n", "fail"),
        (b"11 justice 2 10 -10\n12 constraint -3\n", "pass"),
        (b"11 and 1 3 -3\n12 justice 2 10 11\n", "pass"),
        (b"11 justice 0\n12 fair 10\n", "fail"),
    ],
)
def test_justice_needs_every_condition_infinitely_often(client, lines, expected):
    assert check_design(client, COUNTER + lines).properties[0].status == expected


def test_malformed_btor2_is_refused_with_its_line(client, tmp_path):
    (path := tmp_path / "design.btor2").write_bytes(COUNTER + b"11 bad 5\n")
    result = client.check(path)
    assert result.status == "error"
    assert "design.btor2:11: expected bitvec 1" in result.message


@pytest.mark.parametrize("seed", range(100, 116))
def test_abstraction_matches_explicit_state_search(client, seed):
    case = generate_random_design(seed)
    result = check_design(client, case.to_btor2(), engines=["bmc"], depth=7, shortest=True)
    assert [(verdict.status, verdict.depth) for verdict in result.properties] == [
        (status, depth)
        if depth is not None and depth <= 7
        else ("vacuous" if status == "vacuous" else "bounded", None)
        for status, depth in case.compute_verdicts()
    ]


@BOTH_LEVELS
def test_large_memory_is_proved_and_checked(client, engines):
    result = check_design(client, make_design(SHADOW_ASSERTION), engines=engines, certify=True)
    assert (result.status, result.checked) == ("pass", True)


@BOTH_LEVELS
def test_failure_in_large_memory_has_concrete_trace(client, engines):
    body = "always @* if (seen && ra != a) assert (m[ra] != m[a] + 1);"
    (verdict,) = check_design(client, make_design(body), engines=engines).properties
    last_frame = verdict.trace[-1]
    assert (verdict.status, verdict.checked) == ("fail", True)
    assert last_frame[f"m[{last_frame['ra']}]"] == (last_frame["last"] + 1) % 2**32
    assert len(verdict.witness.splitlines()[2]) > 32 * 65536
    verdict.write_testbench(io.StringIO())


def test_spurious_trace_is_refined(client):
    """In the abstraction, the two reads are unrelated."""
    body = "always @* if (ra == wa && ra < `WORDS) assert (m[ra][0] == m[wa][0]);"
    assert check_design(client, make_design(body, 64), engines=["k-induction"]).status == "pass"
    assert check_design(client, make_design(body), engines=["k-induction"]).status == "unknown"
    assert check_design(client, make_design(body)).status == "pass"


@pytest.mark.parametrize("word_count", [64, 65536])
@pytest.mark.parametrize(("comparison", "expected"), [("==", "pass"), ("!=", "vacuous")])
def test_vacuity_is_decided_on_the_concrete_design(client, word_count, comparison, expected):
    body = f"always @* assume (ra == wa && ra < `WORDS && (!seen || m[ra][0] {comparison} m[wa][0]));"
    body += "always @* assume (we && wa == a);" + SHADOW_ASSERTION
    assert check_design(
        client, make_design(body, word_count), depth=5 if word_count > 64 else None
    ).status == ("bounded" if (expected, word_count) == ("pass", 65536) else expected)


@BOTH_LEVELS
@pytest.mark.parametrize("word_count", [4, 65536])
def test_reset_frames_are_not_checked(client, engines, word_count):
    body = "reg r; always @(posedge clk) r <= rst; always @* assert (r || !rst || m[a] == 7);"
    body += "reg [1:0] n = 0; always @(posedge clk) n <= n + (n < 3); always @* assert (n > 1);"
    result = check_design(
        client, make_design(body, word_count), engines=engines, reset=["rst"], reset_frames=2, shortest=True
    )
    assert [(verdict.status, verdict.depth) for verdict in result.properties] == [("fail", 3), ("pass", None)]


def test_cache_distinguishes_designs_with_equal_abstractions(client):
    """Only the address of a read differs, and an untracked read ignores its address."""
    for address, expected in (("ra", "fail"), ("~(~wa + 16'd1) + 16'd1", "pass")):
        body = f"always @* assert (m[wa] == m[{address}]);"
        first, second = (
            check_design(client, make_design(prefix + body), cache=True).properties[0]
            for prefix in ("", "\n")
        )
        assert (first.status, first.cached, second.status, second.cached) == (expected, False, expected, True)
        assert (second.trace, second.line) == (first.trace, first.line + 1)


def test_memory_with_reset_loop_is_not_expanded(client):
    source = b"""module top(input clk, rst, input [15:0] wa, ra, input [31:0] wd);
      reg [31:0] m [0:65535]; reg was_reset = 0;
      always @(posedge clk) begin
        was_reset <= rst;
        if (rst) for (int i = 0; i < 65536; i++) m[i] <= 7; else m[wa] <= wd;
      end
      always @* if (was_reset) assert (m[ra] == 7);
    endmodule"""
    result = check_design(client, Verilog([source]), engines=WORD_LEVEL)
    assert (result.status, result.checked) == ("pass", True)


def test_explanation_of_btor2_failure_names_inputs(client):
    (verdict,) = client.explain(COUNTER + b"11 bad 10\n", timeout=30).properties
    assert (verdict.status, [*verdict.inputs]) == ("fail", ["enable"])


def test_liveness_message_says_whether_the_whole_design_loops(client):
    """The counter is outside the cone, so the later designs replay the first one's cached trace."""
    for width, is_cached, has_message in ((2, False, False), (16, True, True), (3, True, False)):
        design = (
            f"1 sort bitvec 1\n2 input 1 a\n3 justice 1 2\n4 sort bitvec {width}\n5 state 4 counter\n"
            "6 inc 4 5\n7 next 4 5 6\n8 output 5\n"
        )
        (verdict,) = client.check(design.encode(), timeout=60).properties
        assert (verdict.status, verdict.cached) == ("fail", is_cached)
        assert ("not a valid witness" in (verdict.message or "")) == has_message
