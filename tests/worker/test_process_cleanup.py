import json
import os
import signal
import subprocess

import pytest

from tests.support.formulas import EASY, INTRACTABLE, encode_dimacs
from tests.support.processes import FAULTY_ENGINES, TIMEOUT_SECONDS, Daemon, ProcessTree, run_cli, wait_until

HANGING_OPTIONS = ["--engines", "hang,fork,kissat", "--cores", "2", "--json"]


@pytest.fixture
def intractable_path(tmp_path):
    (tmp_path / "intractable.cnf").write_bytes(INTRACTABLE)
    return tmp_path / "intractable.cnf"


def are_engines_running(process_tree):
    return len(process_tree.find_processes("fork")) == 2 and process_tree.find_processes("hang")


def test_no_process_remains_after_answer():
    with ProcessTree() as process_tree:
        assert (
            run_cli(
                "solve", "-", "--engines", "kissat,cadical", stdin=encode_dimacs(EASY), env=process_tree.env
            ).returncode
            == 10
        )
        assert process_tree.find_processes() == []
        assert list((process_tree.directory / "tmp").iterdir()) == []


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGHUP])
def test_no_process_remains_after_signal_to_cli(intractable_path, signal_number):
    with ProcessTree({"faulty": FAULTY_ENGINES}) as process_tree:
        cli_process = process_tree.start_cli(
            "solve", intractable_path, *HANGING_OPTIONS, stdout=subprocess.PIPE, process_group=0
        )
        wait_until(lambda: are_engines_running(process_tree))
        os.killpg(cli_process.pid, signal_number)
        output, _ = cli_process.communicate(timeout=TIMEOUT_SECONDS)
        if signal_number in (signal.SIGINT, signal.SIGTERM):
            assert (cli_process.returncode, json.loads(output)["status"]) == (4, "cancelled")
        wait_until(lambda: not process_tree.find_processes())
        assert list((process_tree.directory / "tmp").iterdir()) == []


def test_no_process_remains_after_private_daemon_is_killed(intractable_path):
    with ProcessTree({"faulty": FAULTY_ENGINES}) as process_tree:
        cli_process = process_tree.start_cli(
            "solve", intractable_path, *HANGING_OPTIONS, stdout=subprocess.PIPE
        )
        wait_until(lambda: are_engines_running(process_tree))
        next(process for process in process_tree.find_processes() if process.ppid() == cli_process.pid).kill()
        output, _ = cli_process.communicate(timeout=TIMEOUT_SECONDS)
        assert (cli_process.returncode, json.loads(output)["status"]) == (16, "error")
        wait_until(lambda: not process_tree.find_processes())


def test_no_process_remains_after_client_and_daemon_are_killed(intractable_path):
    with Daemon("--cores", "2", plugins={"faulty": FAULTY_ENGINES}) as daemon:
        cli_process = daemon.start_cli(
            "solve", intractable_path, *HANGING_OPTIONS, "--connect", daemon.endpoint
        )
        wait_until(lambda: are_engines_running(daemon))
        cli_process.kill()
        cli_process.wait()
        wait_until(
            lambda: (
                not (
                    daemon.find_processes("hang")
                    or daemon.find_processes("fork")
                    or daemon.find_processes("kissat")
                )
            )
        )
        with daemon.connect_client() as client:
            client.submit(INTRACTABLE, engines=["hang", "fork", "kissat"])
            wait_until(lambda: are_engines_running(daemon))
            daemon.process.kill()
            wait_until(lambda: not daemon.find_processes())


@pytest.mark.parametrize("process_name", ["portfolio-work", "portfolio-fork"])
def test_daemon_recovers_from_killed_process(process_name):
    with (
        Daemon("--cores", "2", plugins={"faulty": FAULTY_ENGINES}) as daemon,
        daemon.connect_client() as client,
    ):
        job = client.submit(INTRACTABLE, engines=["hang", "fork", "kissat"])
        wait_until(lambda: are_engines_running(daemon))
        engine_processes = daemon.find_processes("hang") + daemon.find_processes("fork")
        daemon.find_processes(process_name)[0].kill()
        wait_until(lambda: not set(engine_processes) & set(daemon.find_processes()))
        wait_until(lambda: are_engines_running(daemon))
        job.cancel()
        assert client.solve(EASY.literals, engines=["kissat"], timeout=TIMEOUT_SECONDS).status == "sat"
