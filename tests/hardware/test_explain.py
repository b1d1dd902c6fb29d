from pathlib import Path

import pytest

from portfolio.client import Verilog
from tests.support.processes import run_cli

COUNTER = Path(__file__).parents[2] / "examples/hardware/counter.v"

DESIGN = """
module top(input clk, input a, input b, input c, input [3:0] data, input [3:0] noise);
  reg [3:0] held = 0; reg armed = 0;
  always @(posedge clk) begin if (a && b) held <= data; armed <= c; end
  always @* begin %s end
endmodule
"""


def explain_properties(client, write_source, body, **options):
    return {
        verdict.name: verdict
        for verdict in client.explain(write_source(DESIGN % body), timeout=60, **options).properties
    }


@pytest.mark.parametrize("options", [{}, {"engines": ["ic3"]}, {"depth": 5}, {"certify": True}], ids=str)
def test_proof_lists_minimal_assumptions(client, write_source, options):
    body = "low: assume(data < 8); even: assume(!data[0]); calm: assume(noise != 3); off: assume(!c);"
    body += "p: assert(held < 8); q: assert(held < 7); r: assert(!armed); s: assert(held <= 15);"
    explanations = explain_properties(client, write_source, body, **options)
    assert {name: sorted(verdict.assumptions) for name, verdict in explanations.items()} == {
        "p": ["low"],
        "q": ["even", "low"],
        "r": ["off"],
        "s": [],
    }
    assert all(verdict.minimal and verdict.status in ("pass", "bounded") for verdict in explanations.values())


def test_vacuity_lists_conflicting_assumptions(client, write_source):
    body = "x: assume(a || b); y: assume(!a); calm: assume(noise != 3); z: assume(!b || !armed); w: assume(c); p: assert(held == 0);"
    explanation = explain_properties(client, write_source, body)["p"]
    assert (explanation.status, sorted(explanation.assumptions)) == ("vacuous", ["w", "x", "y", "z"])


def test_failure_lists_relevant_inputs_and_frames(client, write_source):
    explanation = explain_properties(
        client, write_source, "calm: assume(noise != 3); p: assert(held != 9 || c);", shortest=True
    )["p"]
    assert (explanation.status, explanation.inputs, explanation.minimal) == (
        "fail",
        {"a": [0], "b": [0], "c": [1], "data": [0]},
        True,
    )


def test_failure_lists_uninitialised_register(client):
    (explanation,) = client.explain(
        Verilog([COUNTER], defines={"UNINIT": 1}), shortest=True, timeout=60
    ).properties
    assert explanation.inputs == {"c": [0]}


def test_reset_is_listed_as_assumption(client, write_source):
    text = "module top(input clk, input rst); reg r; always @(posedge clk) if (rst) r <= 0; always @* p: assert(!r); endmodule"
    assert client.explain(write_source(text), reset=["rst"], timeout=60).properties[0].assumptions == [
        "--reset rst"
    ]


def test_liveness_lists_fairness_constraints(client):
    design = b"aag 2 2 0 0 0 0 0 1 2\n2\n4\n1\n2\n3\n4\nf0 x\nf1 y\nj0 live\n"
    liveness_aiger = b"aag 3 2 1 0 0 0 1 1 2\n2\n4\n6 7\n1\n1\n2\n0\n4\nf0 never\nf1 y\nj0 live\n"
    assert client.explain(design, timeout=60).properties[0].inputs.keys() == {"i0", "i1"}
    assert client.explain(liveness_aiger, timeout=60).properties[0].assumptions == ["never"]


@pytest.mark.parametrize(
    ("defines", "exit_code", "text"),
    [
        ([], 0, "that it needs: "),
        (["-DVACUOUS"], 2, "contradict each other: "),
        (["-DNOASSUME"], 2, "matter: inc in frames 0-10"),
    ],
)
def test_explain_uses_check_exit_codes(daemon, defines, exit_code, text):
    run = run_cli("explain", COUNTER, *defines, "--shortest", "--connect", daemon.endpoint)
    assert (run.returncode, text in run.stdout.decode()) == (exit_code, True), run.stdout


def test_undefined_values_do_not_mask_relevant_inputs(client, write_source):
    text = "module top(input clk, input a, input b, input [1:0] i); reg [2:0] m = 0; always @(posedge clk) p: assert(!($past(a) && m[i] && b)); endmodule"
    assert {"b", "i"} <= client.explain(write_source(text), timeout=60).properties[0].inputs.keys()


@pytest.mark.parametrize(("register", "expected"), [("reg q;", ["--reset rst"]), ("reg q = 0;", [])])
def test_reset_is_listed_if_it_only_masks_first_frame(client, write_source, register, expected):
    text = f"module top(input clk, input rst); {register} always @(posedge clk) q <= 0; always @* p: assert(!q); endmodule"
    assert client.explain(write_source(text), reset=["rst"], timeout=60).properties[0].assumptions == expected
