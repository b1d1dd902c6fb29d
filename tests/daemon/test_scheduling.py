"""Scheduling tests with real processes."""

import psutil

from tests.support.formulas import EASY, INTRACTABLE
from tests.support.processes import wait_until


def test_high_priority_job_pauses_running_job_until_completion(daemon, client):
    def get_statuses():
        return sorted(process.status() for process in daemon.find_processes("hang"))

    for _ in range(6):
        client.submit(INTRACTABLE, engines=["hang"], cache=False)
    wait_until(lambda: get_statuses() == [psutil.STATUS_RUNNING] * 2)
    high_priority_job = client.submit(EASY.literals, engines=["gated"], seed=81, priority=5)
    wait_until(
        lambda: daemon.count_runs(81) and get_statuses() == [psutil.STATUS_RUNNING, psutil.STATUS_STOPPED]
    )
    daemon.open_gate(81)
    assert high_priority_job.result().status == "sat"
    wait_until(lambda: get_statuses() == [psutil.STATUS_RUNNING] * 2)


def test_client_backlog_does_not_block_other_client(daemon, client):
    for _ in range(50):
        client.submit(INTRACTABLE, engines=["sleep"], cache=False)
    wait_until(lambda: len(daemon.find_processes("sleep")) == 2)
    with daemon.connect_client() as second_client:
        assert second_client.solve(EASY.literals, engines=["kissat"], timeout=60).status == "sat"


def test_run_timeout_excludes_queue_time(daemon, client):
    blocking_jobs = [
        client.submit(EASY.literals, engines=["gated"], seed=seed, priority=1, cache=False)
        for seed in (82, 83)
    ]
    wait_until(lambda: daemon.count_runs(82) and daemon.count_runs(83))
    queued_job = client.submit(INTRACTABLE, engines=["sleep"], run_timeout=0.3, cache=False)
    # This job's timeout includes queue time, and is longer than the run_timeout of queued_job.
    assert client.solve(INTRACTABLE, engines=["sleep"], timeout=0.6, cache=False).status == "timeout"
    assert not queued_job.done()
    daemon.open_gate(82)
    daemon.open_gate(83)
    assert [job.result().status for job in blocking_jobs] == ["sat", "sat"]
    result = queued_job.result()
    assert (result.status, [attempt["name"] for attempt in result.attempts]) == ("timeout", ["sleep"])
