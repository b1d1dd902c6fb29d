import pytest

from portfolio.engine.conformance import enumerate_models
from portfolio.generators import generate_chain, generate_ksat
from tests.support.formulas import encode_dimacs
from tests.support.processes import run_cli


def test_generate_writes_seeded_formula():
    run = run_cli("generate", "ksat", "-n", "20", "-k", "4", "--ratio", "2", "--seed", "3")
    assert run.stdout == encode_dimacs(generate_ksat(20, 40, 4, seed=3))


def test_generated_file_is_valid_solver_input(daemon, tmp_path):
    run_cli("generate", "pigeonhole", "--holes", "5", "--shuffle", "-o", tmp_path / "f.cnf")
    assert run_cli("solve", tmp_path / "f.cnf", "--connect", daemon.endpoint).returncode == 20


def test_generate_rejects_invalid_parameters_without_output():
    run = run_cli("generate", "ksat", "-n", "2")
    assert (run.returncode, run.stdout, b"cannot be drawn" in run.stderr) == (16, b"", True)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("2+p -n 200 -p 0.3 --ratio 0.7", "sat"),
        ("2+p -n 200 -p 0.3 --ratio 3", "unsat"),
        ("chain -n 50 --reach log", "sat"),
        ("qwh -n 8", "sat"),
        ("qcp -n 6 --holes 33", "sat"),
        ("sr -n 20", "sat"),
        ("sr -n 20 --unsatisfiable", "unsat"),
        ("tseitin -n 20", "unsat"),
    ],
)
def test_generated_family_has_expected_status(client, arguments, status):
    assert client.solve(run_cli("generate", *arguments.split()).stdout, timeout=60).status == status


@pytest.mark.parametrize(("reach", "model_count"), [(None, 2), ("near", 1), ("half", 1), ("log", 1)])
def test_chain_has_expected_model_count(reach, model_count):
    assert len(list(enumerate_models(9, list(generate_chain(9, reach).clauses()), []))) == model_count
