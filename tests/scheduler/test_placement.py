import pytest

from portfolio.scheduler import events
from portfolio.scheduler.model import Phase
from portfolio.scheduler.results import Result
from portfolio.scheduler.snapshots import build_result, measure_load
from portfolio.scheduler.transitions.executions import CLOSING_SECONDS
from portfolio_protocol.reports import Ended
from tests.support.simulated_cluster import Cluster, get_engine_seconds

CANCELLED = Result.from_status("cancelled", "")


def count_cores(cluster, *executions):
    cluster.exchange_messages()
    return [len(cluster.get_running_tasks(execution)) for execution in executions]


def report_answer(cluster, task, status):
    end_report = Ended(task.task, "answered", answer={"status": status, "checked": True})
    cluster.dispatch_event(events.Reported(next(iter(cluster.workers)), end_report))


def test_cores_per_job_decrease_before_jobs_queue_and_increase_after():
    cluster = Cluster(2)
    first_job = cluster.submit_job()
    assert count_cores(cluster, first_job) == [2]
    second_job, third_job = cluster.submit_job(), cluster.submit_job()
    assert (count_cores(cluster, first_job, second_job), third_job.phase) == ([1, 1], Phase.QUEUED)
    for execution in (first_job, second_job):
        cluster.dispatch_event(events.Stopped(execution, CANCELLED))
    assert count_cores(cluster, third_job) == [2]


def test_core_limit_of_job_is_respected():
    cluster = Cluster(4)
    assert count_cores(cluster, cluster.submit_job(cores=1)) == [1]


def test_jobs_are_balanced_over_workers():
    cluster = Cluster(2, 2)
    assert count_cores(cluster, cluster.submit_job(), cluster.submit_job()) == [2, 2]


def test_result_waits_for_release_confirmation_until_timeout():
    cluster = Cluster(2)
    execution = cluster.submit_job()
    report_answer(cluster, cluster.get_running_tasks(execution)[0], "sat")
    next(iter(cluster.workers.values())).outbox.clear()
    cluster.run_for(CLOSING_SECONDS / 2)
    assert execution.phase is Phase.CLOSING
    cluster.run_for(CLOSING_SECONDS)
    assert execution.phase is Phase.DONE


def test_contradictory_answers_produce_error():
    cluster = Cluster(2)
    execution = cluster.submit_job()
    for task, status in zip(cluster.get_running_tasks(execution), ("unsat", "sat"), strict=True):
        report_answer(cluster, task, status)
    fields = cluster.finish_job(execution).fields
    assert (fields["status"], fields["message"]) == ("error", "engines disagree: a and b say unsat and sat")


def test_higher_priority_job_preempts_and_returns_core():
    cluster = Cluster(2)
    backlog = [cluster.submit_job() for _ in range(20)]
    high_priority_job = cluster.submit_job(priority=1)
    assert count_cores(cluster, high_priority_job, *backlog[:2]) == [1, 1, 0]
    cluster.dispatch_event(events.Stopped(high_priority_job, CANCELLED))
    assert count_cores(cluster, *backlog[:2]) == [1, 1]


def test_clients_get_equal_time_regardless_of_job_count():
    cluster = Cluster(2, validates=False)
    executions_by_client = [
        [cluster.submit_job(client=client) for _ in range(job_count)]
        for client, job_count in (("x", 50), ("y", 5), ("z", 1))
    ]
    cluster.run_for(300, step=9)
    client_seconds = [
        sum(sum(get_engine_seconds(execution).values()) for execution in executions)
        for executions in executions_by_client
    ]
    assert client_seconds == pytest.approx([200] * 3, rel=0.05)


def test_job_is_rescheduled_until_worker_loss_limit():
    cluster = Cluster(1, 1, 1, 1)
    execution = cluster.submit_job()
    for _ in range(3):
        assert execution.phase is Phase.RACING
        cluster.remove_worker(cluster.workers[execution.primary_worker.id])
        cluster.exchange_messages()
    assert "3 workers were lost" in build_result(execution).fields["message"]


def test_stopped_job_is_dequeued():
    cluster = Cluster()
    execution = cluster.submit_job()
    cluster.dispatch_event(events.Stopped(execution, CANCELLED))
    assert (execution.phase, measure_load(cluster.scheduler.state).queue_depth) == (Phase.DONE, 0)


def test_unsolved_quick_load_is_reused_if_core_is_free_and_released_otherwise():
    cluster = Cluster()
    worker = cluster.add_worker(1)
    first_job, second_job = cluster.submit_job(inline=True), cluster.submit_job(inline=True)
    assert [type(task).__name__ for task in worker.history if task.execution == first_job.id] == [
        "Load",
        "Solve",
    ]
    assert (second_job.phase, worker.workloads.keys()) == (Phase.QUEUED, {first_job.id})
