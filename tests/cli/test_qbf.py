import shutil

import numpy as np
import pytest

from portfolio.checks.move import LosingMoveError, verify_move
from portfolio.problems import Cnf, Gates, Qbf
from tests.support.processes import Daemon, require_dependency, run_cli

CASES = {
    "outer-witness": ("p cnf 3 4\ne 1 0\na 2 0\ne 3 0\n1 2 0\n1 -2 0\n2 3 0\n-2 -3 0\n", "sat", [1], False),
    "counter-move": ("p cnf 2 2\na 1 0\ne 2 0\n1 2 0\n1 -2 0\n", "unsat", [-1], True),
    "free-variable": ("p cnf 2 2\na 1 0\n1 2 0\n-1 -2 0\n", "unsat", None, False),
    "universal-tautology": ("p cnf 2 2\na 1 0\ne 2 0\n1 -1 0\n2 0\n", "sat", None, False),
    "no-clauses": ("p cnf 2 0\na 1 0\ne 2 0\n", "sat", None, False),
    "quantified-twice": ("p cnf 1 1\na 1 0\ne 1 0\n1 0\n", "error", None, False),
    "universal-clause": (
        "p cnf 4 3\na 1 0\ne 2 0\na 3 0\ne 4 0\n1 3 4 0\n-1 0\n-1 -2 3 0\n",
        "unsat",
        [1],
        False,
    ),
    "numbered-circuit": ("#QCIR-G14\nexists(7)\nforall(3)\noutput(1)\n1 = or(-7, 3)\n", "sat", [-7], True),
}


@pytest.mark.parametrize("case", CASES)
def test_solve_handles_qbf_edge_cases(daemon, case):
    text, status, move, expected_checked = CASES[case]
    code, result = daemon.run_command("solve", "-", stdin=text.encode())
    assert code == {"sat": 10, "unsat": 20, "error": 16}[status]
    assert (result["status"], result.get("model"), result["checked"]) == (status, move, expected_checked)


def test_solve_prints_qdimacs_output_with_private_daemon():
    run = run_cli("solve", "-", stdin=CASES["counter-move"][0].encode())
    assert (run.returncode, run.stdout) == (20, b"s cnf 0 2 2\nV -1 0\n")


def test_winning_move_preserves_qcir_names(client, daemon):
    text = b"exists(req, ack)\nforall(n)\noutput(g)\nh = or(n, -ack)\ng = and(req, h)\n"
    result = client.solve(text)
    assert (result.model, result.names) == ([1, -2], ["req", "ack"])
    assert run_cli("solve", "-", "--connect", daemon.endpoint, stdin=text).stdout.endswith(
        b"V req 0\nV -ack 0\n"
    )


def test_count_rejects_quantified_formula(client):
    assert "quantified formula cannot be counted" in client.count(CASES["counter-move"][0].encode()).message


@pytest.mark.parametrize("engine", ["abstraction", "clausal-pre", "elimination"])
def test_engine_solves_thousands_of_quantifier_alternations(client, engine):
    universal_variables = range(1, 4000, 2)
    lines = [
        *(f"a {variable} 0\ne {variable + 1} 0" for variable in universal_variables),
        *(f"{variable} {variable + 1} 0 {-variable} {-variable - 1} 0" for variable in universal_variables),
    ]
    assert client.solve("\n".join(lines).encode(), engines=engine, timeout=100).status == "sat"


@pytest.mark.parametrize("engine", ["abstraction", "expansion", "duel"])
def test_engine_solves_deep_circuit_in_reverse_topological_order(client, engine):
    gates = [
        f"g{index} = {['and', 'or'][index % 2]}(g{index + 1}, {'xy'[index % 2]})" for index in range(50_000)
    ]
    text = "\n".join(["exists(x)", "forall(y)", "output(g0)", *gates, "g50000 = and()"])
    assert client.solve(text.encode(), engines=engine, timeout=100).model == [1]


def test_verify_move_rejects_losing_move():
    def make_move(*literals):
        return np.array(literals, np.int32)

    problems = [
        (Qbf(Cnf.of([[1, 2], [1, -2]]), make_move(1, 2)), False, make_move(-1)),
        (Qbf(Cnf.of([[1, 2], [2, -2]]), make_move(0, 1)), True, make_move(1)),
        (Qbf.from_circuit(Gates(2, Cnf.of([[1, 2]], variables=3), 3), make_move(0, 1)), True, make_move(1)),
    ]
    for problem, is_true, winning_move in problems:
        assert verify_move(problem, is_true, winning_move)
        with pytest.raises(LosingMoveError):
            verify_move(problem, is_true, -winning_move)


def test_external_qdimacs_solver_runs_as_engine():
    require_dependency(shutil.which("depqbf"), "DepQBF")
    with (
        Daemon(config={"engines": {"custom": {"command": ["depqbf"], "format": "qdimacs"}}}) as daemon,
        daemon.connect_client() as client,
    ):
        results = [
            client.solve(CASES["counter-move"][0].encode(), engines=name, timeout=100)
            for name in ("custom", "depqbf")
        ]
        assert [(result.status, result.model) for result in results] == [("unsat", [-1])] * 2
