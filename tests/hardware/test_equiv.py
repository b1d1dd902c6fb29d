import pytest

from portfolio.client import Verilog
from tests.support.designs import DESIGNS
from tests.support.processes import run_cli

AND_GATE = b"aag 3 2 0 1 1\n2\n4\n6\n6 2 5\n"


def make_arith_design(top, **parameters):
    return Verilog([DESIGNS / "arith.v"], top, parameters=parameters)


@pytest.mark.parametrize("engine", [None, "sweep", "simulation", "cec", "kissat", "bmc"])
def test_equiv_compares_multipliers(client, engine):
    options = {"engines": engine, "cache": False, "timeout": 100}
    assert (
        client.equiv(
            make_arith_design("mul_star", W=5), make_arith_design("mul_shift", W=5), **options
        ).status
        == "pass"
    )
    (difference,) = client.equiv(
        make_arith_design("mul_star"), make_arith_design("mul_bug"), **options
    ).properties
    assert difference.trace == [{"a": 53, "b": 53, "first.y": 2809, "second.y": 2808}]


def test_equiv_compares_adders(client):
    assert client.equiv(make_arith_design("add_ripple"), make_arith_design("add_ks"), certify=True).checked
    (values,) = (
        client.equiv(make_arith_design("add_ripple"), make_arith_design("add_bug")).properties[0].trace
    )
    assert values["a"] + values["b"] == values["first.y"] != values["second.y"]


def test_counterexample_prints_port_values(daemon):
    file = DESIGNS / "arith.v"
    run = run_cli("equiv", file, file, "--top", "mul_star,mul_bug", "--connect", daemon.endpoint)
    assert (run.returncode, run.stdout.decode().splitlines()[1:3]) == (2, ["  a = 6'h35", "  b = 6'h35"])


def test_ports_match_by_name_then_by_order(client):
    named_aiger, swapped_aiger = AND_GATE + b"i0 x\ni1 y\no0 z\n", AND_GATE + b"i0 y\ni1 x\no0 z\n"
    assert [
        client.equiv(named_aiger, right_aiger).status
        for right_aiger in (named_aiger, swapped_aiger, AND_GATE)
    ] == [
        "pass",
        "fail",
        "pass",
    ]
    assert "by their order" in client.equiv(AND_GATE, named_aiger).warnings[0]
    assert (
        "input x has 1 bit in the first circuit, but is not in"
        in client.equiv(named_aiger, AND_GATE + b"i0 q\n").message
    )


def test_error_message_names_input_file(client, write_source):
    valid, truncated = write_source(AND_GATE, "good.aag"), write_source(AND_GATE[:-4], "cut.aag")
    assert client.equiv(valid, truncated).message.startswith(f"{truncated}:5: expected")


def test_output_name_may_start_with_dollar(client):
    for name in (b"x", b"$x"):
        pair = [b"aag 1 1 0 1 0\n2\n%d\ni0 x\no0 %b\n" % (literal, name) for literal in (2, 3)]
        assert client.equiv(*pair).properties[0].differing == [name.decode()]


def test_include_with_cr_line_endings_is_compared(client, tmp_path):
    (tmp_path / "flip.vh").write_bytes(b"// inverts\ry = !a;\n")
    for name, directive in (("plain", ""), ("flipped", '`include "flip.vh"')):
        (tmp_path / f"{name}.v").write_text(
            f"module m(input a, output reg y); always @* begin y = a;\n{directive}\nend endmodule"
        )
    assert client.equiv(tmp_path / "plain.v", tmp_path / "flipped.v").status == "fail"


def test_sequential_counterexample_prints_each_frame(daemon):
    file, options = DESIGNS / "pipeline.v", ["--reset", "rst", "--engines", "bmc"]
    run = run_cli("equiv", file, file, "--top", "late,no_stall", *options, "--connect", daemon.endpoint)
    assert b"differs in frame 3" in run.stdout
    assert b"  rst = 1'h1, 1'h0, 1'h0, 1'h" in run.stdout
