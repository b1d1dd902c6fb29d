import math

import pytest

from portfolio.scheduler.model import Phase
from portfolio.scheduler.time_slicing import INCOMPLETE_GRACE_SECONDS
from tests.support.simulated_cluster import Cluster, get_engine_seconds
from tests.support.simulated_workers import Workload


def make_failing_workload(shares, outcome):
    return Workload(shares, lambda engine, goal: 0 if engine == "a" else math.inf, outcomes={"a": outcome})


def record_switch_times(cores, shares):
    cluster = Cluster(cores)
    execution, switch_times = cluster.submit_job(Workload(shares)), [0.0]
    while cluster.now < 60:
        previous_tasks = cluster.get_running_tasks(execution)
        cluster.run_for(cluster.scheduler.next_wakeup - cluster.now, step=9)
        switch_times += [cluster.now] * (cluster.get_running_tasks(execution) != previous_tasks)
    return switch_times


@pytest.mark.parametrize(
    ("cores", "shares", "expected"),
    [
        (2, {"b": 3, "a": 4, "c": 1}, {"a": 200, "b": 150, "c": 50}),
        (1, {"a": 3, "b": 1}, {"a": 150, "b": 50}),
    ],
)
def test_cpu_time_is_proportional_to_shares_and_max_share_engine_has_dedicated_core(cores, shares, expected):
    cluster = Cluster(cores)
    execution = cluster.submit_job(Workload(shares))
    cluster.run_for(200, step=9)
    assert get_engine_seconds(execution) == pytest.approx(expected, abs=3)


def test_time_slices_grow():
    switch_times = record_switch_times(1, {"a": 1, "b": 1})
    assert switch_times[1] - switch_times[0] < 0.05
    assert switch_times[-1] - switch_times[-2] >= 1.9


def test_no_switch_with_one_core_per_engine():
    assert record_switch_times(2, {"a": 2, "b": 1}) == [0.0]


def test_core_is_reassigned_when_max_share_engine_fails():
    cluster = Cluster(2)
    execution = cluster.submit_job(make_failing_workload({"a": 5, "b": 2, "c": 1, "d": 1}, "crashed"))
    cluster.run_for(10)
    assert get_engine_seconds(execution)["b"] == pytest.approx(10, abs=0.5)


def test_incomplete_engines_stop_after_grace_period():
    cluster = Cluster(2)
    result = cluster.finish_job(cluster.submit_job(make_failing_workload({"a": 2, "walk": 1}, "memout")))
    assert (result.fields["status"], cluster.now) == (
        "memout",
        pytest.approx(INCOMPLETE_GRACE_SECONDS + 1, abs=1),
    )


def test_grace_period_and_run_timeout_exclude_kernel_compilation():
    cluster = Cluster()
    worker = cluster.add_worker(2, waiting=["walk"])
    execution = cluster.submit_job(make_failing_workload({"a": 2, "walk": 1}, "gave-up"), run_timeout=20)
    cluster.run_for(40)
    assert not cluster.get_running_tasks(execution)
    cluster.update_offer(worker, waiting=[])
    cluster.run_for(INCOMPLETE_GRACE_SECONDS - 1)
    assert execution.phase is Phase.RACING
    assert cluster.finish_job(execution).fields["status"] == "unknown"


def test_only_incomplete_engines_run_while_max_share_engine_loads_large_formula():
    cluster = Cluster(2)
    execution = cluster.submit_job(Workload({"a": 9, "b": 8, "walk": 1}, plan_fields={"loading_seconds": 3}))
    cluster.run_for(2.9)
    assert get_engine_seconds(execution).keys() == {"a", "walk"}
    cluster.run_for(1.5)
    assert {task.engine for task in cluster.get_running_tasks(execution)} == {"a", "b"}


def test_time_slice_starts_when_process_runs():
    cluster = Cluster()
    worker = cluster.add_worker(1, fork_seconds=3)
    execution = cluster.submit_job(Workload({"a": 1, "b": 1, "c": 1}))
    cluster.run_for(5.9)
    assert (len(worker.history), execution.age) == (2, 0)
    cluster.run_for(0.5)
    assert (len(worker.history), execution.age) == (3, pytest.approx(0.02))
