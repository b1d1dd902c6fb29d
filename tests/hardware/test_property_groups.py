"""Many properties in one task: each verdict must be the one that the property has alone."""

import io

import pytest

from benchmarks.properties import write_design
from portfolio.formats import Limits
from portfolio.kinds.check import load_input
from portfolio_protocol.messages import Params
from tests.support.designs import generate_design
from tests.support.processes import run_cli_json


@pytest.mark.parametrize("engines", [None, ["ic3"], ["k-induction", "reachability"]])
def test_verdicts_and_shortest_depths_match_explicit_state_search(client, engines):
    for seed in range(25):
        design, expected = generate_design(seed)
        result = client.check(design, engines=engines, shortest=True, cache=False, cores=1, timeout=60)
        assert [(verdict.status, verdict.depth) for verdict in result.properties] == expected, seed


def test_bounded_verdicts_match_explicit_state_search(client):
    for seed in range(25, 50):
        design, expected = generate_design(seed)
        result = client.check(design, depth=1, cache=False, cores=1, timeout=60)
        expected_failures = [depth is not None and depth <= 1 for _, depth in expected]
        assert [verdict.status == "fail" for verdict in result.properties] == expected_failures, seed


def test_fingerprint_from_shard_equals_that_of_full_design():
    for seed in range(20):
        design, _ = load_input(io.BytesIO(generate_design(seed, 300)[0]), "text", vars(Params()), Limits())
        for goal in map(design.get_goal, (0, 255, 256, 299)):
            assert goal.compute_fingerprint(b"") == goal._hash_problem(goal.base_problem)


def test_two_thousand_properties_pass_checked_and_are_cached_individually(client, tmp_path):
    result = client.check(write_design(tmp_path / "top.sv", "toggle", 2000), timeout=100)
    assert (result.status, result.checked, len(result.properties)) == ("pass", True, 2000)
    assert client.check(write_design(tmp_path / "top.sv", "toggle", 1000), timeout=100).cached


def test_one_failure_and_covers_among_many_passing_properties(client, write_source):
    design = write_source("""module top(input clk, input [99:0] in);
      for (genvar g = 0; g < 100; g++) begin : lane
        reg [3:0] n = 0;
        always @(posedge clk) if (in[g]) n <= n == (g == 70 ? 12 : 9) ? 0 : n + 1;
        always @* bounded: assert (n != 11);
        if (g < 3) always @* reached: cover (n == 8 + g);
      end
    endmodule""")
    properties = client.check(design, timeout=100).properties
    failures = {
        verdict.name.removeprefix("top."): verdict.status
        for verdict in properties
        if verdict.status != "pass"
    }
    assert failures == {"lane[2].genblk1.reached": "fail", "lane[70].bounded": "fail"}


MIXED_DESIGN = """module top(input clk, input push, input pop);
  reg [31:0] head = 0, tail = 0, fill = 0, head2 = 0, tail2 = 0, fill2 = 0, timer = 0;
  always @(posedge clk) begin
    head2 <= head + push; tail2 <= tail + pop; fill2 <= fill + push - pop;
    head <= head2; tail <= tail2; fill <= fill2; timer <= timer + 1;
  end
  always @* begin
    level: assert (fill[7:0] == 8'(head - tail));
    level2: assert (fill2[7:0] == 8'(head2 - tail2));
    early: assert (head != 2);
    distant: assert (timer != 32'hf0000000);
    pushed: cover (head == 1);
  end
endmodule"""


def get_statuses(properties):
    return {verdict.name.rpartition(".")[2]: verdict.status for verdict in properties}


def test_properties_are_selected_by_name_and_kind(client, write_source):
    design, streamed = write_source(MIXED_DESIGN), []
    options = {"timeout": 100, "cache": False}
    result = client.check(design, properties="level?", on_property=streamed.append, **options)
    assert get_statuses(result.properties) == get_statuses(streamed) == {"level2": "pass"}
    assert (len(streamed), result.status, result.checked) == (1, "pass", True)
    assert get_statuses(client.check(design, property_kinds=["cover"], **options).properties) == {
        "pushed": "pass"
    }
    for selection in ({"properties": ["level", "typo"]}, {"property_kinds": ["live"]}):
        assert client.check(design, **selection, **options).status == "error"


def test_fail_fast_does_not_wait_for_a_hard_property(client, write_source):
    result = client.check(write_source(MIXED_DESIGN), fail_fast=True, timeout=100)
    statuses = get_statuses(result.properties)
    assert (result.status, statuses["early"], statuses["distant"]) == ("fail", "fail", "unknown")


def test_open_property_has_a_safe_depth_and_a_counterexample_to_induction(client, write_source, tmp_path):
    design, updates = write_source(MIXED_DESIGN), []
    options = {
        "properties": ["distant"],
        "engines": ["k-induction"],
        "induction_traces": True,
        "cache": False,
    }
    (verdict,) = client.check(
        design, run_timeout=2, timeout=100, on_progress=updates.append, **options
    ).properties
    assert (verdict.status, verdict.depth, verdict.induction_depth) == ("timeout", None, 16)
    assert verdict.safe_depth > 0
    assert any(verdict.name in update.safe_depths for update in updates)
    timer = [values["timer"] for values in verdict.generate_trace()]
    assert timer == [*range(0xF0000000 - 16, 0xF0000001)]

    vcd = tmp_path / "induction.vcd"
    arguments = [
        "--property",
        "dist*",
        "--engines",
        "k-induction",
        "--run-timeout",
        1,
        "--induction-vcd",
        vcd,
    ]
    exit_code, fields = run_cli_json("check", design, *arguments)
    assert (exit_code, fields["properties"][0]["induction_depth"] > 0) == (8, True)
    assert f"b{0xF0000000:b} " in vcd.read_text()


@pytest.mark.parametrize(
    ("assumption", "status", "longest_path"),
    [("n != 300", "vacuous", "finite"), ("in == n[31]", "pass", "unknown"), ("in", "pass", "infinite")],
)
def test_proof_says_whether_the_assumptions_can_hold_for_ever(
    client, write_source, assumption, status, longest_path
):
    design = write_source(f"""module top(input clk, input in); reg [31:0] n = 0;
      always @(posedge clk) n <= n + 1;
      always @* assume ({assumption}); always @* assert (n[0] || !n[0] || in); endmodule""")
    (verdict,) = client.check(design, timeout=100).properties
    assert (verdict.status, verdict.longest_path) == (status, longest_path)


@pytest.mark.parametrize("depth", [None, 5])
def test_liveness_with_no_fair_loop_is_vacuous(client, write_source, depth):
    design = write_source("""module top(input clk); reg never = 0; always @(posedge clk) never <= never;
      assume property (@(posedge clk) s_eventually never);
      assert property (@(posedge clk) s_eventually never); endmodule""")
    assert client.check(design, depth=depth, timeout=100).status == "vacuous"
