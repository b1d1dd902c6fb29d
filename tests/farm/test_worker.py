"""A worker's lifecycle: joining, rejection, draining and exit."""

import json
import math
import signal
import subprocess
import sys

import pytest

from portfolio.worker.drain import IDLE_EXIT_SECONDS, DrainController
from portfolio_protocol.reports import TASK_PROTOCOL
from tests.support.formulas import EASY, encode_dimacs
from tests.support.processes import FAULTY_ENGINES, TIMEOUT_SECONDS, Daemon, ProcessTree, wait_until
from tests.support.simulated_daemon import SimulatedDaemon

NEWER_PROTOCOL_SCRIPT = """
from portfolio_protocol import frames
frames.VERSION += 1
from portfolio.cli import start
start()
"""
OLDER_TASK_PROTOCOL_SCRIPT = """
from portfolio_protocol import reports
reports.TASK_PROTOCOL -= 1
from portfolio.cli import start
start()
"""


@pytest.fixture(scope="module")
def workerless_daemon():
    with Daemon("--cores", "0", plugins={"faulty": FAULTY_ENGINES}) as daemon:
        yield daemon


def test_sigterm_drains_worker_without_accepting_new_jobs(workerless_daemon):
    options = [
        "--cores",
        "2",
        "--name",
        "worker-a",
        "--pulse",
        pulse_path := workerless_daemon.directory / "pulse",
    ]
    worker = workerless_daemon.start_cli("worker", "--connect", workerless_daemon.endpoint, *options)
    with workerless_daemon.connect_client() as client:
        job = client.submit(encode_dimacs(EASY), engines=["gated"], seed=1)
        wait_until(lambda: workerless_daemon.count_runs(1) and pulse_path.exists())
        worker.send_signal(signal.SIGTERM)
        wait_until(
            lambda: [(offer["name"], offer["draining"]) for offer in client.engines()] == [("worker-a", True)]
        )
        queued_job = client.submit([[1]])
        workerless_daemon.open_gate(1)
        assert (job.result().status, worker.wait(TIMEOUT_SECONDS), workerless_daemon.count_runs(1)) == (
            "sat",
            0,
            1,
        )
        assert client.look(queued_job.id).status == "queued"
    wait_until(lambda: len(workerless_daemon.find_processes()) == 1)


def test_sigterm_to_worker_and_engine_requeues_job(workerless_daemon):
    worker = workerless_daemon.start_cli("worker", "--connect", workerless_daemon.endpoint, "--cores", "1")
    with workerless_daemon.connect_client() as client:
        assert client.solve(encode_dimacs(EASY), engines=["segfault"], cache=False).status == "unknown"
        job = client.submit(encode_dimacs(EASY), engines=["gated"], seed=2, cache=False)
        wait_until(lambda: workerless_daemon.count_runs(2))
        for process in (worker, *workerless_daemon.find_processes("gated")):
            process.terminate()
        assert worker.wait(TIMEOUT_SECONDS) == 0
        wait_until(lambda: not client.engines())
        assert client.look(job.id).status == "queued"


def test_protocol_version_mismatch_is_reported_by_worker_and_daemon(workerless_daemon):
    worker = workerless_daemon.spawn_process(
        sys.executable,
        "-c",
        NEWER_PROTOCOL_SCRIPT,
        "worker",
        "--connect",
        workerless_daemon.endpoint,
        stderr=subprocess.PIPE,
    )
    reason = "protocol version 2 is not supported: use 1"
    assert (
        f"the daemon rejected this worker: {reason}"
        in worker.communicate(timeout=TIMEOUT_SECONDS)[1].decode()
    )
    assert worker.returncode == 16
    assert wait_until(lambda: workerless_daemon.read_log_events("a peer was rejected"))[0]["cause"] == reason


def test_task_protocol_mismatch_is_reported_by_worker(workerless_daemon):
    worker = workerless_daemon.spawn_process(
        sys.executable,
        "-c",
        OLDER_TASK_PROTOCOL_SCRIPT,
        "worker",
        "--connect",
        workerless_daemon.endpoint,
        stderr=subprocess.PIPE,
    )
    stderr = worker.communicate(timeout=TIMEOUT_SECONDS)[1].decode()
    assert f"rejected this worker: expected task_protocol {TASK_PROTOCOL}, got {TASK_PROTOCOL - 1}" in stderr
    assert (worker.returncode, "Traceback" in stderr) == (16, False)


def test_join_without_task_protocol_is_rejected(tmp_path):
    daemon = SimulatedDaemon(tmp_path)
    reply = daemon.send_request({"type": "join", "cores": 1, "engines": [], "broken": []})
    workers = daemon.send_request({"type": "workers"})["workers"]
    daemon.crash_core()
    assert (reply["type"], workers) == ("error", [])
    assert f"expected task_protocol {TASK_PROTOCOL}, got 1: run the same release" in reply["message"]


@pytest.mark.parametrize(
    ("options", "exit_code", "expected_message"),
    [([], 16, b"gave up after 2 s"), (["--lifetime", "0"], 0, b"draining")],
)
def test_worker_exits_cleanly_after_absent_seconds_or_lifetime(options, exit_code, expected_message):
    with ProcessTree() as process_tree:
        (config := process_tree.directory / "config.yaml").write_text(json.dumps({"absent_seconds": 2}))
        unbound_endpoint = f"ipc://{process_tree.directory}/daemon.sock"
        worker = process_tree.start_cli(
            "worker", "--connect", unbound_endpoint, "--config", config, *options, stderr=subprocess.PIPE
        )
        assert expected_message in worker.communicate(timeout=TIMEOUT_SECONDS)[1]
        assert (
            worker.returncode,
            process_tree.find_processes(),
            list((process_tree.directory / "tmp").iterdir()),
        ) == (
            exit_code,
            [],
            [],
        )


def test_drain_after_lifetime_waits_for_running_jobs():
    controller = DrainController(drain_at=10)
    assert [controller.start_drain_if_due(now) for now in (9, 10, 11)] == [False, True, False]
    assert not any(
        controller.should_exit(now, is_busy) for now, is_busy in [(11, False), (11.1, True), (999, False)]
    )
    assert controller.should_exit(999 + IDLE_EXIT_SECONDS, is_busy=False)


def test_drain_timeout_forces_exit_and_second_request_exits_immediately():
    controller = DrainController(math.inf)
    controller.request_drain(0, timeout=20)
    controller.request_drain(1)
    assert [controller.should_exit(now, is_busy=True) for now in (19, 20)] == [False, True]
    controller.request_drain(2, timeout=20)
    assert controller.should_exit(2, is_busy=True)
