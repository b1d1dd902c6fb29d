import subprocess
import sys

import pytest

from benchmarks.checkers import CHECKERS, SatChecker, WrongAnswerError
from benchmarks.speedup import compute_speedup
from portfolio.generators import generate_pigeonhole_cnf
from tests.support.formulas import EASY, encode_dimacs
from tests.support.processes import ROOT


def test_speedup_matches_definition():
    portfolio_times = {"easy": 0.3, "neither": None, "faster": 0.3, "slower": None, "equal": 1.9}
    peer = {"easy": 0.1, "neither": None, "faster": None, "slower": 3.91, "equal": 1.9}
    result = compute_speedup(portfolio_times, peer, timeout=20)
    assert result.ratios == pytest.approx({"faster": 100.25, "slower": 0.1, "equal": 1})
    assert result.overheads == pytest.approx({"easy": 0.2})
    assert (result.geometric_mean, result.worst_instance) == (pytest.approx(10.025 ** (1 / 3)), "slower")


@pytest.mark.parametrize("values", [b"v -1 2 0", b"v 1 -1 -2 0", b"v 1 2 0", b""])
def test_sat_checker_rejects_invalid_model(values):
    with pytest.raises(WrongAnswerError):
        SatChecker().parse_answer(b"p cnf 2 2\n1 0\nx1 2 0\n", b"s SATISFIABLE\n" + values)


@pytest.mark.parametrize(
    ("command", "left", "right", "expected"),
    [
        ("count", "1" * 30, "1" * 29 + "2", False),
        ("count", "0.530158", "0.530157512345678", True),
        ("count", "1.23456789012345e-334", "1.23456789112345e-334", False),
        ("estimate", "100", "320", True),
        ("estimate", "100", "330", False),
        ("qbf", "sat", "unsat", False),
    ],
)
def test_checker_compares_answers_within_tolerance(command, left, right, expected):
    assert CHECKERS[command].are_consistent(left, right) == expected


def test_sample_checker_rejects_invalid_sample():
    instance = b"p cnf 3 2\nc ind 1 2 0\n1 3 0\n2 -3 0\n"
    assert CHECKERS["sample"].parse_answer(instance, b"1 -2 0\n" * 1000) == "sampled"
    with pytest.raises(WrongAnswerError):
        CHECKERS["sample"].parse_answer(instance, b"1 -2 0\n" * 999 + b"-1 -2 0\n")


def run_compare(tmp_path, peer):
    (tmp_path / "in").mkdir()
    for name, formula in (("sat.cnf", EASY), ("unsat.cnf", generate_pigeonhole_cnf(5))):
        (tmp_path / "in" / name).write_bytes(encode_dimacs(formula))
    command = [sys.executable, "-m", "benchmarks.compare", tmp_path / "in", "--peer", peer, "--out", tmp_path]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300, check=False)


def test_compare_writes_summary_and_plot(tmp_path):
    run = run_compare(tmp_path, f"other={sys.executable} {ROOT}/tests/plugins/dimacs_program.py")
    assert "portfolio solved 2\nother solved 2" in run.stdout
    assert (tmp_path / "cactus.png").read_bytes().startswith(b"\x89PNG")


def test_compare_aborts_on_wrong_answer(tmp_path):
    run = run_compare(tmp_path, "always_unsat=sh -c 'echo s UNSATISFIABLE'")
    assert (run.returncode, "benchmark aborted: sat.cnf" in run.stderr) == (1, True)
