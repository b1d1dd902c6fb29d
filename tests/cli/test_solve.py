import os
import pty
import subprocess
import sys

import pytest

from benchmarks.checkers import SatChecker
from portfolio.generators import generate_ksat, generate_pigeonhole_cnf
from tests.support.formulas import EASY, INTRACTABLE, LARGE, encode_dimacs
from tests.support.processes import PORTFOLIO, TIMEOUT_SECONDS, run_cli, run_cli_json

CASES = {
    "satlib-trailer": ("p cnf 1 1\n1 0\n%\n0\n", "sat"),
    "clause-across-lines": ("p cnf 2 2\n1\n2 0 -1 0\n", "sat"),
    "header-in-comment": ("c was p cnf 9 9\np cnf 1 1\n1 0\n", "sat"),
    "padded-header-crlf": ("p  cnf\t2  3   \r\n1\t2 0 \r\n\r\n-1 0\r\n-2 0\r\n\r\n", "unsat"),
    "byte-order-mark": ("\ufeffc caf\xe9\np cnf 1 2\n1 0\n-1 0\n", "unsat"),
    "repeated-header": ("p cnf 2 2\nc\np cnf 2 2\n1 0\n-1 2 0\n", "sat"),
    "no-last-zero": ("p cnf 1 2\n1 0\n-1\n", "unsat"),
    "last-literal-truncated": ("p cnf 23 2\n2 0\n-2", "error"),
    "maxsat-soft-clauses": ("3 1 0\n2 -1 0\n", "error"),
    "no-clauses": ("p cnf 3 0\n", "sat"),
    "empty-clause": ("p cnf 2 2\n1 2 0\n0\n", "unsat"),
    "extra-clause": ("p cnf 1 1\n1 0\n-1 0\n", "unsat"),
    "truncated": ("p cnf 2 4\n1 2 0\n-1 2 0\n", "error"),
    "empty-file": ("", "error"),
    "non-numeric-token": ("p cnf 2 1\n1 two 0\n", "error"),
    "literal-wraps-32-bits": ("p cnf 1 2\n1 0\n-4294967297 0\n", "error"),
    "two-billion-variables": ("p cnf 2000000000 1\n2000000000 0\n", "error"),
    "xor-lines": ("p cnf 3 3\nx1 2 0\nx2 3 0\nx1 3 0\n", "unsat"),
}


@pytest.fixture
def run_solve(daemon, client):
    return lambda text, *options: run_cli_json(
        "solve", "-", "--connect", daemon.endpoint, *options, stdin=text
    )


@pytest.mark.parametrize("case", CASES)
def test_solve_handles_dimacs_edge_cases(tmp_path, case):
    text, status = CASES[case]
    (tmp_path / "case.cnf").write_bytes(text.encode())
    code, result = run_cli_json("solve", "case.cnf", cwd=tmp_path)
    assert (result["status"], code) == (status, {"sat": 10, "unsat": 20, "error": 16}[status])
    assert status != "error" or result["message"].startswith("case.cnf:")


@pytest.mark.parametrize(
    "formula", [EASY, LARGE, generate_ksat(3000, 12_000)], ids=["quick", "large", "local search"]
)
def test_solve_prints_competition_format_with_private_daemon(formula):
    run = run_cli("solve", "-", stdin=encode_dimacs(formula))
    lines = run.stdout.splitlines()
    assert (run.returncode, lines[0], lines[-1]) == (10, b"s SATISFIABLE", b"v 0")
    assert len(run.stdout.split()) - len(lines) - 2 == formula.variables
    assert SatChecker().parse_answer(encode_dimacs(formula), run.stdout) == "sat"


def test_result_records_engine_version_options_and_seed(run_solve):
    _, result = run_solve(
        encode_dimacs(generate_pigeonhole_cnf(8)), "--engines", "kissat", "--seed", "5", "--no-cache"
    )
    (attempt,) = result["attempts"]
    assert attempt.pop("cpu_seconds") > 0
    assert attempt == {"name": "kissat", "version": "4.0.4", "options": {}, "seed": 5, "outcome": "answered"}
    assert (result["engine"], result["checked"], result["cached"], result["guarantee"]) == (
        "kissat",
        False,
        False,
        "exact",
    )


def test_model_includes_unused_variables(run_solve):
    assert run_solve(b"p cnf 300000 1\n-7 0\n")[1]["model"] == [-variable for variable in range(1, 300_001)]


@pytest.mark.parametrize(
    ("text", "options", "code", "status"),
    [
        (b"1 0", ["--expect", "sat"], 0, "sat"),
        (b"1 0", ["--expect", "unsat"], 2, "sat"),
        (INTRACTABLE, ["--expect", "unsat", "--engines", "kissat", "--timeout", "0.3"], 8, "timeout"),
        (b"1 0 -1 0", ["--engines", "probsat,walksat", "--timeout", "0.3"], 8, "timeout"),
        (b"1 0", ["--expect", "sat", "--engines", "wrong-model"], 4, "unknown"),
        (b"1 0", ["--engines", "memory-leak", "--memory", "50M"], 4, "memout"),
        (b"p cnf 1 2\n1 0", ["--ignore-header"], 10, "sat"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_exit_code_matches_status_and_expectation(run_solve, text, options, code, status):
    exit_code, result = run_solve(text, *options)
    assert (exit_code, result["status"]) == (code, status)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["solve", "missing.cnf"], "missing.cnf: No such file"),
        (["solve", "."], "Is a directory"),
        (["solve"], "required: FILE"),
        (["solve", "-", "--timeout", "nan"], "not a number above 0"),
        (["solve", "-", "--memory", "512"], "unit suffix"),
        (["solve", "-", "--engines", "kisat"], "no engine 'kisat'"),
        (["solve", "-", "--config", "missing.yaml"], "missing.yaml: No such file"),
        (["solve", "-", "--connect", "nonsense"], "not an endpoint"),
        (["solve", "-", "--connect", "ipc://absent", "--timeout", "0.2"], "no response from the daemon"),
        (["resolve"], "invalid choice"),
    ],
)
def test_usage_error_is_printed_as_json_result(tmp_path, arguments, expected_message):
    code, result = run_cli_json(*arguments, stdin=b"1 0", cwd=tmp_path)
    assert (code, result["status"]) == (16, "error")
    assert expected_message in result["message"]


def test_warning_goes_to_stderr_with_escaped_file_name(daemon, tmp_path):
    path = tmp_path / "a\x1b[2J\n.cnf"
    path.write_text("p cnf 1 0\n1 0\n")
    run = run_cli("solve", path, env={**os.environ, "PORTFOLIO_ENDPOINT": daemon.endpoint})
    assert run.stdout == b"s SATISFIABLE\nv 1\nv 0\n"
    assert rb"a\x1b[2J\n.cnf: the header declares 0 clauses" in run.stderr


def test_solve_ignores_modules_and_config_in_working_directory(tmp_path):
    for name in ("config.yaml", "json.py", "portfolio.py"):
        (tmp_path / name).write_text("raise SystemExit(1)")
    assert run_cli("solve", "-", stdin=b"1 0", cwd=tmp_path).returncode == 10


def test_solve_shows_live_progress_on_terminal(daemon):
    master_fd, slave_fd = pty.openpty()
    command = [
        PORTFOLIO,
        "solve",
        "-",
        "--connect",
        daemon.endpoint,
        "--engines",
        "kissat",
        "--timeout",
        "60",
    ]
    env = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=slave_fd, env=env
    ) as process:
        os.close(slave_fd)
        process.stdin.write(INTRACTABLE)
        process.stdin.close()
        output = b""
        while b"running" not in output:
            output += os.read(master_fd, 4096)
        process.kill()
    os.close(master_fd)
    assert b"racing for" in output
    assert b"kissat" in output


def test_solve_with_endpoint_avoids_slow_imports(daemon):
    command = [sys.executable, "-X", "importtime", PORTFOLIO, "solve", "-", "--connect", daemon.endpoint]
    run = subprocess.run(
        command, input="1 0", capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False
    )
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert run.returncode == 10
    assert not imported & {"numpy", "pydantic", "asyncio", "rich", "subprocess", "dataclasses"}


def test_timeout_applies_while_stdin_blocks(daemon):
    command = [PORTFOLIO, "solve", "-", "--connect", daemon.endpoint, "--timeout", "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        assert process.wait(TIMEOUT_SECONDS) == 8


@pytest.mark.parametrize(
    ("redirection", "code"), [(">&-", 10), ("2>&-", 10), ("<&-", 16), ("--json >/dev/full", 16)]
)
def test_solve_handles_closed_and_full_standard_streams(redirection, code):
    command = ["sh", "-c", f'"$0" solve - {redirection}', PORTFOLIO]
    run = subprocess.run(command, input=b"1 0", capture_output=True, timeout=TIMEOUT_SECONDS, check=False)
    assert (run.returncode, b"Traceback" in run.stderr) == (code, False)


@pytest.mark.parametrize(
    ("command", "name", "format_name"),
    [("solve", "a.wcnf", "WCNF"), ("count", "a.OPB.gz", "OPB"), ("sample", "a.smt2.xz", "SMT-LIB")],
)
def test_unsupported_format_is_refused_by_file_name(daemon, tmp_path, command, name, format_name):
    (tmp_path / name).write_text("5 1 2 0\n")
    code, result = daemon.run_command(command, name, cwd=tmp_path)
    assert (code, result["status"], f"denotes {format_name}" in result["message"]) == (16, "error", True)
