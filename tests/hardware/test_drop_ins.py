import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.formulas import INTRACTABLE
from tests.support.processes import ROOT, TIMEOUT_SECONDS, Daemon, require_dependency, wait_until

BIN = Path(sys.executable).parent

INTRACTABLE_PROJECT = """[options]
mode {mode}
depth 1000000
{option}
[engines]
aiger rIC3 {engine_args}
[script]
read -formal m.v
prep -top m
[file m.v]
module m(input clk, a); reg [59:0] n = 0; always @(posedge clk) n <= n + a; always @* begin {assume} assert(~n); end endmodule
"""


def start_sby(directory, endpoint, *arguments, env):
    require_dependency(
        shutil.which("yosys") and (BIN / "yowasp-sby").exists(), "SymbiYosys, and Yosys on PATH"
    )
    tools = ["--yosys", "yosys", "--witness", "yosys-witness"]
    env = env | {"RIC3": str(BIN / "portfolio-sby"), "PORTFOLIO_ENDPOINT": endpoint}
    command = [BIN / "yowasp-sby", *tools, "-f", *arguments]
    return subprocess.Popen(
        command, cwd=directory, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def start_intractable_task(daemon, directory, mode, option="", engine_args="", assume="", endpoint=None):
    (directory / "m.sby").write_text(
        INTRACTABLE_PROJECT.format(mode=mode, option=option, engine_args=engine_args, assume=assume)
    )
    return start_sby(directory, endpoint or daemon.endpoint, "m.sby", env=daemon.env)


def wait_for_verdict(process):
    log = process.communicate(timeout=TIMEOUT_SECONDS)[0]
    return log.rpartition("DONE (")[2].partition(",")[0] or log


@pytest.mark.parametrize(
    ("task", "expected"), [("prove", "PASS"), ("bmc", "PASS"), ("prove_bug", "FAIL"), ("bmc_bug", "FAIL")]
)
def test_sby_example_has_expected_verdict(daemon, tmp_path, task, expected):
    for directory in ("sby", "hardware"):
        shutil.copytree(ROOT / "examples" / directory, tmp_path / directory)
    assert (
        wait_for_verdict(start_sby(tmp_path / "sby", daemon.endpoint, "counter.sby", task, env=daemon.env))
        == expected
    )
    assert (tmp_path / f"sby/counter_{task}/engine_0/trace.vcd").exists() == (expected == "FAIL")


@pytest.mark.parametrize("mode", ["bmc", "prove"])
@pytest.mark.parametrize(
    "fault",
    [
        {"engine_args": "--timeout 0.3"},
        {"engine_args": "--timeout 0.3", "endpoint": "ipc:///nonexistent/daemon.sock"},
        {"assume": "assume(n == 0); assume(a);"},
        {"engine_args": "--engines nothing"},
    ],
    ids=["timeout", "no-daemon", "vacuous", "unknown-engine"],
)
def test_sby_reports_error_on_fault(daemon, tmp_path, mode, fault):
    assert wait_for_verdict(start_intractable_task(daemon, tmp_path, mode, **fault)) == "ERROR"


def test_sby_timeout_cancels_job(daemon, client, tmp_path):
    assert wait_for_verdict(start_intractable_task(daemon, tmp_path, "bmc", option="timeout 2")) == "TIMEOUT"
    wait_until(lambda: not client.health()["jobs_running"])


@pytest.mark.parametrize("kill_target", ["engine", "drop-in"])
def test_sby_reports_error_on_killed_process(daemon, tmp_path, kill_target):
    # An engine process from an earlier test may not have exited yet.
    wait_until(lambda: not daemon.find_processes("bmc"))
    process = start_intractable_task(daemon, tmp_path, "bmc", engine_args="--engines bmc")
    (target,) = wait_until(lambda: daemon.find_processes("bmc"))
    if kill_target == "drop-in":
        (target,) = [
            child for child in psutil.Process(process.pid).children(True) if child.name() == "portfolio-sby"
        ]
    target.kill()
    assert wait_for_verdict(process) == "ERROR"
    wait_until(lambda: not daemon.find_processes("bmc"))


def test_sby_reports_error_on_daemon_crash(tmp_path):
    with Daemon() as daemon:
        process = start_intractable_task(daemon, tmp_path, "bmc", engine_args="--timeout 3")
        with daemon.connect_client() as client:
            wait_until(lambda: client.jobs() or process.poll() is not None)
        daemon.kill_process()
        assert wait_for_verdict(process) == "ERROR"


@pytest.mark.parametrize(
    ("text", "options", "exit_code", "output"),
    [
        (b"p cnf 3 2   \n1 0\n-2 0\n", "", 10, b"s SATISFIABLE\nv 1 -2 -3\nv 0\n"),
        (b"p cnf 1 2\n1 0\n-1 0\n", "", 20, b"s UNSATISFIABLE\n"),
        (b"p cnf 1 2\n1 0\n", "", 1, b""),
        (None, "--timeout 0.3 --engines minisat", 1, b""),
        (b"1 0\n", "--timeout 0.3 --connect ipc:///nonexistent/daemon.sock", 1, b""),
    ],
)
def test_dimacs_drop_in_exit_code_and_output(daemon, tmp_path, text, options, exit_code, output):
    (tmp_path / "a.cnf").write_bytes(text or INTRACTABLE)
    env = daemon.env | {"PORTFOLIO_ENDPOINT": daemon.endpoint, "PORTFOLIO_OPTIONS": options}
    run = subprocess.run(
        [BIN / "portfolio-sat", tmp_path / "a.cnf"], env=env, capture_output=True, timeout=TIMEOUT_SECONDS
    )
    assert (run.returncode, run.stdout) == (exit_code, output)
