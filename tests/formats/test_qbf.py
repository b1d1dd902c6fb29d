import gzip
import io
import random

import pytest

from portfolio.engine import Run
from portfolio.formats import InputError, Limits
from portfolio.kinds import solve
from portfolio_plugins.qbf.engines import portfolio_engines
from portfolio_protocol.messages import Params

ERROR_CASES = {
    "p cnf 1 1\na 1 0\ne 1 0\n1 0\n": (3, "variable 1 is quantified twice"),
    "p cnf 2 1\na 1 0\ne -2 0\n1 0\n": (3, "found -2"),
    "p cnf 2 1\na 1\ne 2 0\n1 0\n": (2, "quantifier line has no closing 0"),
    "p cnf 2 1\ne 1 2": (2, "no closing 0"),
    "p cnf 2 2\n1 0\ne 1 2 0\n2 0\n": (3, "quantifiers come before"),
    "p cnf 2 2\ne 1 2 0\n2 0\n": (1, "truncated"),
    "p cnf 2 1\ne 1 2 0\nx1 2 0\n": (2, "XOR lines"),
    "p cnf 2 1\nall 1 0\n1 0\n": (2, "expected a literal"),
    "#QCIR-G14\nexists(x)\noutput(g)\ng = and(x, h)\nh = or(-g)\n": (4, "'g' depends on itself"),
    "#QCIR-G14\nexists(x)\noutput(x)\n\ng = and(g)\n": (5, "'g' depends on itself"),
    "#QCIR-G14\nexists(x)\noutput(g)\ng = and(x, y)\n": (4, "'y' is neither a gate nor"),
    "#QCIR-G14\nexists(x)\noutput(g)\n": (3, "'g' is neither a gate nor"),
    "#QCIR-G14\nexists(x)\nforall(x)\noutput(x)\n": (3, "'x' is quantified twice"),
    "#QCIR-G14\nexists(x)\noutput(x)\nx = and()\n": (4, "both a variable and a gate"),
    "#QCIR-G14\nexists(x)\noutput(g)\ng = and(x)\ng = and(-x)\n": (5, "another definition on line 4"),
    "#QCIR-G14\nexists(x)\noutput(g)\ng = xor(x)\n": (4, "xor takes 2 operands"),
    "#QCIR-G14\nexists(x)\noutput(g)\ng = nand(x)\n": (4, "found 'nand'"),
    "#QCIR-G14\nexists(x)\noutput(g)\ng = and(x, -x\n": (4, "expected a statement"),
    "#QCIR-G14\noutput(g)\nexists(x)\ng = and()\n": (3, "unexpected statement"),
    "#QCIR-G14\noutput(g)\nh = exists(x; x)\ng = and(h, x)\n": (4, "outside its quantifier"),
    "#QCIR-G14\nexists(x)\n": (2, "expected an output statement"),
}


def solve_text(text):
    prepared, _ = solve.load_input(io.BytesIO(text), "text", Params().model_dump(), Limits())
    return (prepared.solve_trivially() or prepared.solve(portfolio_engines()[0], Run())).fields["status"]


@pytest.mark.parametrize("text", ERROR_CASES)
def test_reader_reports_error_line_and_message(text):
    with pytest.raises(InputError, match=ERROR_CASES[text][1]) as error_info:
        solve_text(text.encode())
    assert error_info.value.line == ERROR_CASES[text][0]


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: b"# caf\xe9\n\n" + text.removeprefix(b"#QCIR-G14\n").rstrip(),
        lambda text: text.replace(b"xor", b"XOR ").replace(b", ", b"\t,"),
        lambda text: text + b"g = xor(x, y) # once more\n",
        gzip.compress,
    ],
)
def test_qcir_reader_accepts_syntax_and_encoding_variants(transform):
    assert solve_text(transform(b"#QCIR-G14\nforall(x)\nexists(y)\noutput(g)\ng = xor(x, y)\n")) == "sat"
    assert solve_text(transform(b"#QCIR-G14\nexists(y)\nforall(x)\noutput(g)\ng = xor(x, y)\n")) == "unsat"


def generate_subcircuit(rng, scope, lines, depth):
    """Append gates to `lines`. Returns the output literal and its evaluator over `scope`."""
    if not depth or rng.random() < 0.1:
        name = rng.choice(scope)
        return name, lambda values: values[name]
    gate_type = rng.choice(["and", "or", "xor", "exists", "forall"])
    if gate_type in ("exists", "forall"):
        bound = f"v{len(scope)}"
        operand, evaluate_operand = generate_subcircuit(rng, [*scope, bound, bound], lines, depth - 1)
        text, combine = f"{bound}; {operand}", any if gate_type == "exists" else all

        def evaluate_gate(values):
            return combine(evaluate_operand(values | {bound: assignment}) for assignment in (False, True))
    else:
        left_literal, left = generate_subcircuit(rng, scope, lines, depth - 1)
        right_literal, right = (
            (left_literal, left) if rng.random() < 0.1 else generate_subcircuit(rng, scope, lines, depth - 1)
        )
        text, combine = (
            f"{left_literal}, {right_literal}",
            {"and": all, "or": any, "xor": lambda operands: sum(operands) == 1}[gate_type],
        )

        def evaluate_gate(values):
            return combine([left(values), right(values)])

    lines.append(f"g{len(lines)} = {gate_type}({text})")
    negated = rng.random() < 0.4
    return f"{'-' * negated}g{len(lines) - 1}", lambda values: evaluate_gate(values) != negated


def test_prenexing_preserves_truth_value():
    rng = random.Random(3)
    for _ in range(300):
        lines = []
        output, evaluate_gate = generate_subcircuit(rng, ["x", "y"], lines, 5)
        expected = any(all(evaluate_gate({"x": x, "y": y}) for y in (False, True)) for x in (False, True))
        text = "\n".join(["free(x)", "forall(y)", f"output({output})", *lines])
        assert solve_text(text.encode()) == ("sat" if expected else "unsat"), text
