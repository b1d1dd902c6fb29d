import io
import shutil
import subprocess

import pytest

from portfolio.client import Verilog
from tests.support.circuit_pairs import find_first_difference, generate_pair
from tests.support.designs import DESIGNS
from tests.support.processes import TIMEOUT_SECONDS, require_dependency, run_cli

PIPELINE = DESIGNS / "pipeline.v"

QUEUE = """
module counter(input clk, rst, step, output reg [1:0] value);
  always @(posedge clk) if (rst) value <= 0; else value <= value + step;
endmodule
module queue(input clk, rst, push, pop, input [3:0] data, output [3:0] head, output reg [4:1] last, output busy);
  reg [3:0] memory [0:3];
  reg [2:0] state;
  wire [1:0] write_index, read_index;
  counter writer(clk, rst, push, write_index), reader(clk, rst, pop && state == 0, read_index);
  always @(posedge clk) begin
    if (push) memory[write_index] <= data;
    if (pop) last <= head;
    if (rst) state <= 0;
    else case (state)
      0: if (pop) state <= 3;
      3: state <= push ? 5 : 6;
      5: if (!push) state <= 6;
      default: state <= 0;
    endcase
  end
  assign head = memory[read_index], busy = state == 5;
endmodule
"""
NETLIST_WRITERS = {
    "gates.v": "write_verilog",
    "gates.aig": "dffunmap; aigmap; opt_clean; write_aiger -symbols",
}

PORTS = "input clk, other_clk, rst, d, output reg q"
FLIP_FLOP = "always @(posedge clk) q <= d;"
TOGGLE = "always @(posedge clk) q <= rst ? 0 : q ^ d;"
ASYNC_TOGGLE = TOGGLE.replace("clk) q <= rst ? 0 :", "clk, posedge rst) if (rst) q <= 0; else q <=")
RENAMED_TOGGLE = "reg r; always @(posedge clk) r <= rst ? 1 : r ^ d; always @* q = !r;"


@pytest.fixture
def compare_bodies(client, write_source):
    def run_equiv(*bodies, multiclock=False, **options):
        sources = [
            Verilog(
                [write_source(f"module m({PORTS}); {body} endmodule", f"{side}.v")], multiclock=multiclock
            )
            for side, body in enumerate(bodies)
        ]
        return client.equiv(*sources, timeout=TIMEOUT_SECONDS, **options)

    return run_equiv


def test_race_matches_product_state_search(client):
    for seed in range(1000, 1030):
        first, second, reset_frames = pair = generate_pair(seed)
        options = {"reset": "i0", "reset_frames": reset_frames} if reset_frames else {}
        result = client.equiv(first.to_aiger(), second.to_aiger(), timeout=TIMEOUT_SECONDS, **options)
        assert result.status == ("pass" if find_first_difference(*pair) is None else "fail"), seed


def test_retimed_pipeline_has_checked_proof(client):
    pair = Verilog([PIPELINE], "late"), Verilog([PIPELINE], "early")
    result = client.equiv(*pair, reset="rst", engines="correspondence", timeout=TIMEOUT_SECONDS)
    assert (result.status, result.checked, result.properties[0].message) == ("pass", True, None)


def test_difference_has_trace_and_vcd(client):
    pair = Verilog([PIPELINE], "late"), Verilog([PIPELINE], "no_stall")
    options = {"reset": "rst", "reset_frames": 2, "engines": "bmc"}
    (difference,) = client.equiv(*pair, **options).properties
    assert [values["rst"] for values in difference.trace[:2]] == [1, 1]
    assert difference.trace[-1]["first.y"] != difference.trace[-1]["second.y"]
    difference.write_vcd(vcd := io.StringIO())
    assert f"#{10 * difference.depth}\n" in vcd.getvalue()
    assert client.equiv(*pair, **options, depth=difference.depth - 1).status == "bounded"
    assert client.equiv(*pair, **options, depth=difference.depth).status == "fail"
    assert "no frame would be checked" in client.equiv(*pair, **options, depth=1).message


def test_command_takes_reset_and_depth(daemon):
    arguments = "equiv", PIPELINE, PIPELINE, "--top", "late,early", "--connect", daemon.endpoint
    assert run_cli(*arguments).returncode == 2
    run = run_cli(*arguments, "--reset", "rst", "--reset-frames", "2", "--depth", "3")
    assert (run.returncode, run.stdout.split()[0]) == (0, b"bounded")


@pytest.mark.parametrize("name", NETLIST_WRITERS)
@pytest.mark.parametrize(
    ("source", "status"), [(QUEUE, "pass"), (QUEUE.replace("(!push)", "(!pop)"), "fail")]
)
def test_design_is_compared_with_yosys_netlist(client, write_source, tmp_path, name, source, status):
    """Yosys recodes `state` as one-hot, and splits the memory into registers."""
    require_dependency(shutil.which("yosys"), "Yosys on PATH")
    script = f"read_verilog {write_source(source).name}; synth -flatten -noabc -top queue"
    command = ["yosys", "-qp", f"{script}; {NETLIST_WRITERS[name]} {name}"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=TIMEOUT_SECONDS)
    design = Verilog([write_source(QUEUE, "rtl.v")], "queue")
    (verdict,) = client.equiv(design, tmp_path / name, reset="rst", certify=True, timeout=100).properties
    assert verdict.status == status
    if status == "pass":
        assert "start equal (last, memory" in verdict.message
        assert ("clocked by posedge clk" in verdict.message) == name.endswith(".aig")


def test_ignored_frames_flush_registers_with_no_reset(compare_bodies):
    late = "reg a, b; always @(posedge clk) {a, b, q} <= {d, other_clk, a & b};"
    early = "reg both; always @(posedge clk) {both, q} <= {d & other_clk, both};"
    statuses = [compare_bodies(late, early, ignore_frames=count).status for count in range(3)]
    assert statuses == ["fail", "fail", "pass"]
    (verdict,) = compare_bodies(TOGGLE, FLIP_FLOP, reset="rst", ignore_frames=4, engines="bmc").properties
    assert (verdict.depth, verdict.trace[0]["rst"]) == (5, 1)


def test_pass_names_registers_that_start_equal(compare_bodies):
    assert compare_bodies(TOGGLE, TOGGLE).properties[0].message.endswith("start equal (q)")
    assert compare_bodies(TOGGLE, TOGGLE, reset="rst").properties[0].message is None


def test_unmatched_registers_start_independently(compare_bodies):
    (verdict,) = compare_bodies(TOGGLE, RENAMED_TOGGLE).properties
    assert (verdict.status, verdict.depth) == ("fail", 0)
    assert verdict.message.endswith("start independently (first.q, second.r)")
    assert compare_bodies(TOGGLE, RENAMED_TOGGLE, reset="rst").status == "pass"


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        pytest.param(f"initial q = 0; {TOGGLE}", TOGGLE, {}, id="missing initial value"),
        pytest.param(TOGGLE, "always @(posedge clk) q <= q ^ d;", {"reset": "rst"}, id="missing reset"),
        pytest.param(TOGGLE, ASYNC_TOGGLE, {"reset": "rst"}, id="asynchronous reset"),
        pytest.param(*["always @(posedge clk) q <= d ? 1'bx : 0;"] * 2, {}, id="x"),
        pytest.param(
            "reg a, b; always @(posedge clk) {a, b} <= {d, d}; always @* q = a ^ b;",
            "reg a; wire b = a; always @(posedge clk) a <= d; always @* q = a ^ b;",
            {},
            id="two registers with one partner",
        ),
        pytest.param(FLIP_FLOP, FLIP_FLOP.replace("pos", "neg"), {"multiclock": True}, id="clock edge"),
        pytest.param(FLIP_FLOP, FLIP_FLOP.replace("clk", "other_clk"), {"multiclock": True}, id="clock port"),
    ],
)
def test_difference_is_found(compare_bodies, first, second, options):
    assert compare_bodies(first, second, **options).status == "fail"


@pytest.mark.parametrize("multiclock", [False, True])
@pytest.mark.parametrize("body", [FLIP_FLOP, ASYNC_TOGGLE, "always @* if (rst) q = d;"])
def test_design_is_equivalent_to_itself(compare_bodies, body, multiclock):
    assert compare_bodies(body, body, multiclock=multiclock).status == "pass"


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (FLIP_FLOP.replace("pos", "neg"), "has posedge clk and the second has negedge clk"),
        (FLIP_FLOP.replace("(posedge clk", "(posedge other_clk"), "second has posedge other_clk"),
        ("wire typo; always @(posedge typo) q <= d;", "second has posedge typo"),
        ("always @* if (clk) q = d;", "second has no clock"),
        ("always @(posedge clk) q <= d & clk;", "stores the clock clk as data"),
    ],
)
def test_clock_mismatch_is_an_error(compare_bodies, second, message):
    result = compare_bodies(FLIP_FLOP, second)
    assert result.status == "error"
    assert message in result.message
