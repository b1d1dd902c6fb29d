import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest
from pysat.examples.rc2 import RC2
from pysat.formula import WCNF
from pysat.solvers import Solver

from portfolio.client import AsyncClient
from portfolio.generators import generate_ksat, generate_pigeonhole_cnf, generate_qwh
from tests.support.formulas import INTRACTABLE, encode_dimacs
from tests.support.processes import run_cli

EXAMPLES = Path(__file__).parents[2] / "examples"
ENGINES = ["explain-cadical", "explain-glucose"]


def is_satisfiable(clauses, assumptions=()):
    with Solver(name="minisat22", bootstrap_with=clauses) as solver:
        return solver.solve(assumptions)


def test_core_output_includes_lines_comments_and_labels():
    run = run_cli("explain", "car.cnf", cwd=EXAMPLES)
    assert run.returncode == 0
    assert run.stdout.decode().splitlines()[:7] == [
        "s UNSATISFIABLE",
        "c a minimal core: 4 clauses that cannot hold together",
        "car.cnf:9: -3 2 0  c the sports pack includes the exhaust: not sports_pack or sports_exhaust",
        "car.cnf:11: -2 -1 0  c the exhaust takes the towbar's place: not sports_exhaust or not towbar",
        "car.cnf:17: 1 0  c the customer's order: towbar",
        "car.cnf:18: 3 0  c the customer's order: sports_pack",
        "c removing 1 clause gives it a model, and no fewer would",
    ]


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
def test_core_source_locations_are_correct_for_irregular_layout(client, line_ending):
    lines = ["\ufeffp cnf 3 6", "1 -1 0 2", "2 0", "", "x 1 2 0", "3 0 1", "0 3 -1 0", "%", "0"]
    result = client.explain(line_ending.join(lines).encode())
    assert result.core == [2, 3, 5]
    assert [(clause["line"], clause["literals"], clause["xor"]) for clause in result.source] == [
        (2, [2, 2], False),
        (5, [1, 2], True),
        (6, [1], False),
    ]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("seed", range(4))
def test_core_is_minimal_and_correction_size_matches_rc2(client, engine, seed):
    clauses = list(generate_ksat(30, 170 + 20 * seed, seed=seed).clauses())
    result = client.explain(clauses, engines=[engine], timeout=60)
    core = [clauses[clause_id - 1] for clause_id in result.core]
    assert [is_satisfiable(core[:index] + core[index + 1 :]) for index in range(len(core) + 1)] == [
        True
    ] * len(core) + [False]
    assert is_satisfiable(
        [clause for clause_id, clause in enumerate(clauses, 1) if clause_id not in result.correction]
    )
    (soft := WCNF()).extend(clauses, [1] * len(clauses))
    with RC2(soft) as oracle:
        oracle.compute()
        assert len(result.correction) == oracle.cost or not result.fewest


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "formula",
    [generate_ksat(80, 320, seed=3), generate_qwh(12, 66, balanced=False)],
    ids=["3sat", "qwh"],
)
def test_backbone_matches_reference_solver(client, engine, formula):
    clauses = list(formula.clauses())
    literals = [sign * variable for variable in range(1, formula.variables + 1) for sign in (1, -1)]
    backbone = [literal for literal in literals if not is_satisfiable(clauses, [-literal])]
    assert 0 < len(backbone) < formula.variables
    assert client.explain(clauses, engines=[engine], timeout=60).backbone == backbone


def test_timeout_returns_uncached_non_minimal_core(daemon):
    text = encode_dimacs(generate_ksat(170, 850))
    for _ in range(2):
        code, result = daemon.run_command("explain", "-", "--timeout", "2", stdin=text)
        assert (code, result["status"], result["cached"]) == (8, "timeout", False)
        if "core" in result:
            break
    clauses = list(generate_ksat(170, 850).clauses())
    assert (result["verdict"], result["minimal"]) == ("unsat", False)
    assert not is_satisfiable([clauses[clause_id - 1] for clause_id in result["core"]])


def test_timeout_without_partial_result_prints_unknown(daemon):
    run = run_cli("explain", "-", "--timeout", "0.3", "--connect", daemon.endpoint, stdin=INTRACTABLE)
    assert (run.returncode, run.stdout) == (8, b"s UNKNOWN\n")


def test_explain_cache_key_includes_clause_order(client):
    assert client.explain([[1], [2], [-1]]).core == [1, 3]
    assert client.explain([[2], [1], [-1]]).core == [2, 3]
    assert client.explain([[1], [2], [-1]]).cached


@pytest.mark.parametrize(
    ("text", "options", "expected_message"),
    [
        ("a 1 0\ne 2 0\n1 2 0\n", [], "quantifiers"),
        ("1 0\n", ["--depth", "3"], "for designs"),
        ("", [], "no clause"),
    ],
)
def test_explain_rejects_unsupported_input(daemon, text, options, expected_message):
    code, result = daemon.run_command("explain", "-", *options, stdin=text.encode())
    assert (code, expected_message in result["message"]) == (16, True)


def test_result_command_prints_detached_explanation(daemon):
    job = daemon.run_command("explain", "-", "--detach", stdin=b"c 1 a\nc 2 b\n1 0\n-1 -2 0\n")[1]["job"]
    run = run_cli("result", job, "--wait", "--connect", daemon.endpoint)
    assert (run.returncode, run.stdout.endswith(b"b 1 -2\nb 0\nc a is true\nc b is false\n")) == (0, True)


def test_async_client_supports_explain_backdoor_and_analyze(daemon):
    async def run_jobs():
        async with AsyncClient(daemon.endpoint) as client:
            text = encode_dimacs(generate_pigeonhole_cnf(3))
            return await asyncio.gather(
                client.explain(text), client.backdoor(text), client.analyze(text, effort=0.05)
            )

    explanation, backdoor, analysis = asyncio.run(run_jobs())
    assert (len(explanation.core), backdoor.strong, analysis.status) == (22, True, "unsat")


def test_binarised_network_counts_match_brute_force(daemon):
    command = [sys.executable, EXAMPLES / "binarised_network.py", "3"]
    output = subprocess.check_output(
        command, env=os.environ | {"PORTFOLIO_ENDPOINT": daemon.endpoint}, timeout=120
    )
    _, images, brute_force, exact, estimate = map(int, output.splitlines()[-1].split())
    assert 0 < exact == brute_force < images
    assert exact / 1.8 <= estimate <= exact * 1.8


def test_explain_returns_core_when_correction_is_intractable(client):
    result = client.explain(
        encode_dimacs(generate_pigeonhole_cnf(13).with_clauses([[500], [-500]])), timeout=60
    )
    assert (result.status, len(result.core), result.minimal, result.correction) == ("unsat", 2, True, None)


def test_commented_out_clauses_are_not_labels(client):
    assert client.explain(b"c 1 -2 0\nc 2 3 0\n1 0\n2 0\n").labels is None


def test_non_ascii_comment_is_escaped_in_ascii_locale():
    formula = "p cnf 1 2\nc Zoë says so\n1 0\n-1 0\n".encode()
    run = run_cli("explain", "-", stdin=formula, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"Zo\xeb says so" in run.stdout
