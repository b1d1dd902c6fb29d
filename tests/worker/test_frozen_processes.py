"""Detection and replacement of processes that are stopped with SIGSTOP."""

import psutil
import pytest

from portfolio.worker.linux import CHILD_PROCESS_NAME
from tests.support.formulas import EASY, is_model
from tests.support.processes import FAULTY_ENGINES, TIMEOUT_SECONDS, Daemon, wait_until

CORE_COUNT = 2
SPARE_COUNT = CORE_COUNT + 1


def create_daemon(lease_seconds):
    config = {"lease_seconds": lease_seconds}
    return Daemon("--cores", CORE_COUNT, plugins={"faulty": FAULTY_ENGINES}, config=config)


def submit_gated_job(client, seed, engines=("gated",)):
    return client.submit(EASY.literals, engines=engines, seed=seed, cache=False, timeout=TIMEOUT_SECONDS)


def find_gated_ancestor(daemon, name):
    """Return the gated engine's process, or its ancestor, whose process name is `name`."""
    (engine_process,) = daemon.find_processes("gated")
    return next(process for process in (engine_process, *engine_process.parents()) if process.name() == name)


def find_frozen_faults(client):
    return [fault for fault in client.health()["faults"] if "frozen" in fault]


@pytest.mark.parametrize(
    ("process_name", "expected_role"),
    [("portfolio-fork", "fork server"), ("gated", "child process"), ("portfolio-work", "local worker")],
)
def test_frozen_process_is_reported_and_replaced(process_name, expected_role):
    # The fault is visible from 1 s after SIGSTOP until the replacement, at lease_seconds / 3.
    with create_daemon(lease_seconds=9) as daemon, daemon.connect_client() as client:
        job = submit_gated_job(client, seed=1)
        wait_until(lambda: daemon.count_runs(1))
        assert client.health()["faults"] == []
        frozen_process = find_gated_ancestor(daemon, process_name)
        frozen_process.suspend()
        (fault,) = wait_until(lambda: find_frozen_faults(client))
        assert expected_role in fault
        wait_until(lambda: frozen_process not in daemon.find_processes() and daemon.count_runs(1) == 2)
        assert find_gated_ancestor(daemon, process_name) != frozen_process
        daemon.open_gate(1)
        result = job.result()
        assert (result.status, result.engine, is_model(result.model, EASY)) == ("sat", "gated", True)
        wait_until(lambda: client.health()["faults"] == [])


def test_worker_cancels_running_job_while_fork_server_is_stopped():
    with create_daemon(lease_seconds=600) as daemon, daemon.connect_client() as client:
        job = submit_gated_job(client, seed=1)
        wait_until(lambda: daemon.count_runs(1))
        fork_server = find_gated_ancestor(daemon, "portfolio-fork")
        fork_server.suspend()
        wait_until(lambda: find_frozen_faults(client))
        job.cancel()
        assert job.result().status == "cancelled"
        wait_until(lambda: not daemon.find_processes("gated"))
        assert fork_server.status() == psutil.STATUS_STOPPED
        fork_server.resume()
        wait_until(lambda: client.health()["faults"] == [])


@pytest.mark.parametrize("idle_child_count", [0, 1], ids=["load-queued", "solve-queued"])
def test_task_cancelled_before_fork_never_runs(idle_child_count):
    """With one idle child, the load and then the engine `sleep` use that child, and `gated` is queued."""
    with create_daemon(lease_seconds=600) as daemon, daemon.connect_client() as client:
        wait_until(lambda: not client.engines()[0]["waiting"])
        wait_until(lambda: len(daemon.find_processes(CHILD_PROCESS_NAME)) == SPARE_COUNT)
        (fork_server,) = daemon.find_processes("portfolio-fork")
        fork_server.suspend()
        wait_until(lambda: fork_server.status() == psutil.STATUS_STOPPED)
        for child in daemon.find_processes(CHILD_PROCESS_NAME)[idle_child_count:]:
            child.kill()
        wait_until(lambda: find_frozen_faults(client))
        job = submit_gated_job(client, seed=1, engines=["sleep", "gated"])
        wait_until(lambda: client.look(job.id).status == "running")
        if idle_child_count:
            wait_until(lambda: daemon.find_processes("sleep") and client.health()["cores_busy"] == CORE_COUNT)
        job.cancel()
        assert job.result().status == "cancelled"
        assert fork_server.status() == psutil.STATUS_STOPPED
        fork_server.resume()
        # Tasks get children in FIFO order, so a leaked task would start before this job's.
        daemon.open_gate(2)
        assert submit_gated_job(client, seed=2).result().status == "sat"
        wait_until(lambda: client.health()["faults"] == [])
        assert (daemon.count_runs(1), daemon.find_processes("gated")) == (0, [])
        assert fork_server in daemon.find_processes()
