"""One job on several workers, which join and leave at random."""

import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from portfolio_protocol import commands
from tests.support.simulated_cluster import Cluster, get_engine_seconds
from tests.support.simulated_workers import Workload

SUBTASK_COUNT = 24
MODES = ["all", "concatenate", "median", "goals"]
EXPECTED_FRAMES = {
    "concatenate": [b"start", *(b"%d" % index for index in range(SUBTASK_COUNT))],
    "median": [b"11"],
    "goals": [b"start"] * SUBTASK_COUNT,
}


def make_workload(mode, seconds=0.5):
    """Only the engine `a` terminates. It splits in 0.1 s, and each subtask or goal takes `seconds`."""
    solve_seconds = seconds if mode == "goals" else 0.1
    return Workload(
        {"a": 4, "b": 8, "c": 1},
        lambda engine, goal: solve_seconds if engine == "a" else math.inf,
        goal_count=SUBTASK_COUNT * (mode == "goals"),
        splits={} if mode == "goals" else {"a": {"subtask_count": SUBTASK_COUNT, "reducer": mode}},
        subtask_seconds=seconds,
    )


def assert_job_completes(cluster, execution, mode):
    fields, frames = cluster.finish_job(execution)
    assert fields["status"] == "unsat"
    assert frames == EXPECTED_FRAMES.get(mode, frames)


def list_subtasks(*workers):
    tasks = (task for worker in workers for task in worker.history if isinstance(task, commands.Subtask))
    return [task.index for task in tasks if task.index is not None]


@pytest.mark.parametrize("mode", MODES)
def test_eight_workers_are_over_four_times_as_fast_as_one(mode):
    def measure_seconds(worker_count):
        cluster = Cluster(*[2] * worker_count)
        assert_job_completes(cluster, cluster.submit_job(make_workload(mode, 4), engines=["a"]), mode)
        assert not any(worker.workloads for worker in cluster.workers.values())
        return cluster.now

    assert measure_seconds(1) > 4 * measure_seconds(8)


@settings(max_examples=20)
@given(st.sampled_from(MODES), st.integers(0, 10**6))
def test_every_subtask_counts_once_under_worker_churn(mode, seed):
    cluster, rng, executions = Cluster(max_worker_losses=100), random.Random(seed), []
    for _ in range(14):
        event = rng.choice(["join"] * 3 + ["submit", "lose", "lose", "drain"])
        worker = rng.choice([*cluster.workers.values(), None])
        if event == "submit" or not executions:
            executions.append(cluster.submit_job(make_workload(mode)))
        elif event == "join" or worker is None:
            cluster.add_worker(rng.randint(1, 4), rng.choice([0, 0, 0.3]), version=rng.choice("1112"))
        elif event == "lose":
            cluster.remove_worker(worker)
        else:
            cluster.update_offer(worker, draining=True)
        cluster.run_for(rng.choice([0.05, 0.5, 1.5]))
    cluster.add_worker(4)
    for execution in executions:
        assert_job_completes(cluster, execution, mode)


@pytest.mark.parametrize("mode", ["all", "concatenate"])
def test_worker_with_different_artifact_gets_no_subtask(mode):
    cluster = Cluster(1)
    execution = cluster.submit_job(make_workload(mode), engines=["a"])
    cluster.run_for(0.5)
    (mismatched_worker := cluster.add_worker(4)).digest = "different"
    assert_job_completes(cluster, execution, mode)
    assert (len(mismatched_worker.history) > 1, list_subtasks(mismatched_worker)) == (True, [])


def test_failover_preserves_completed_subtasks():
    cluster = Cluster()
    primary = cluster.add_worker(1)
    execution = cluster.submit_job(make_workload("all"), engines=["a"])
    secondary = cluster.add_worker(1)
    cluster.run_for(5)
    cluster.remove_worker(primary)
    assert_job_completes(cluster, execution, "all")
    assert SUBTASK_COUNT <= len(list_subtasks(primary, secondary)) <= SUBTASK_COUNT + 1


def test_secondary_execution_yields_to_queued_job():
    cluster = Cluster(1, 1)
    first_job = cluster.submit_job(make_workload("all", 100))
    cluster.run_for(3)
    assert len(cluster.get_running_tasks(first_job)) == 2
    second_job = cluster.submit_job()
    assert (len(cluster.get_running_tasks(first_job)), len(cluster.get_running_tasks(second_job))) == (1, 1)


def test_job_is_placed_on_worker_with_its_engine_without_blocking_others():
    cluster = Cluster()
    incapable_worker, capable_worker = cluster.add_worker(4, engines=["b"]), cluster.add_worker(1)
    first_job, second_job = (cluster.submit_job(engines=["a"]) for _ in range(2))
    third_job = cluster.submit_job()
    assert (first_job.primary_worker.id, second_job.primary_worker, third_job.primary_worker.id) == (
        capable_worker.id,
        None,
        incapable_worker.id,
    )
    cluster.remove_worker(capable_worker)
    assert cluster.finish_job(second_job).fields["message"] == "no such engine"


def test_no_engine_starves_on_single_core_worker_running_max_share_engine():
    cluster = Cluster(1, 1)
    execution = cluster.submit_job(make_workload("all", 1000))
    cluster.run_for(60)
    assert min(get_engine_seconds(execution).values()) > 4


@pytest.mark.parametrize("mode", MODES)
def test_memout_on_secondary_worker_does_not_fail_job(mode):
    cluster = Cluster(1)
    execution = cluster.submit_job(make_workload(mode), engines=["a"])
    cluster.run_for(0.2)
    cluster.add_worker(4).failure = "memout"
    assert_job_completes(cluster, execution, mode)
