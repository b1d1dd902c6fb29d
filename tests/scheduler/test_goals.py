import math

from hypothesis import given, settings
from hypothesis import strategies as st

from portfolio.scheduler import events
from portfolio.scheduler.placement import get_task_limit
from portfolio.scheduler.results import Result
from portfolio_protocol import commands
from portfolio_protocol.reports import Answered, Depth, Ended
from tests.support.simulated_cluster import Cluster
from tests.support.simulated_workers import Workload

TIMEOUT = Result.from_status("timeout", "no answer within the timeout")
FAIL, PASS = {"status": "fail", "checked": True}, {"status": "pass", "checked": True, "helps": True}


def make_workload(goal_seconds, groups=()):
    shares = {"a": 4, "b": 1, "c": 1}
    return Workload(
        shares,
        lambda engine, goal: goal_seconds[goal],
        len(goal_seconds),
        plan_fields={"groups": [*groups]},
        status="pass",
    )


def stop_job(cluster, execution):
    cluster.dispatch_event(events.Stopped(execution, TIMEOUT))
    return cluster.finish_job(execution).fields


def get_statuses(fields):
    return [goal["status"] for goal in fields["goals"]]


@settings(max_examples=15)
@given(
    st.lists(st.sampled_from([0.01, 0.7, math.inf]), min_size=1, max_size=25),
    st.integers(1, 4),
    st.booleans(),
)
def test_hard_goals_do_not_starve_easy_goals(goal_seconds, core_count, is_grouped):
    cluster = Cluster(core_count)
    execution = cluster.submit_job(make_workload(goal_seconds, [[*range(len(goal_seconds))]] * is_grouped))
    cluster.run_for(100 / core_count, until=execution, step=0.2)
    assert get_statuses(stop_job(cluster, execution)) == [
        "timeout" if solve_seconds > 1 else "pass" for solve_seconds in goal_seconds
    ]


def test_process_count_is_bounded_by_task_limit_when_forks_are_slow():
    cluster = Cluster()
    worker = cluster.add_worker(2, fork_seconds=1)
    cluster.submit_job(make_workload([math.inf] * 40))
    task_limit = get_task_limit(cluster.scheduler.state.workers[worker.id])
    for _ in range(60):
        cluster.run_for(1)
        assert len(worker.processes) <= task_limit
    assert len(worker.history) <= 2 * 60


def test_one_task_answers_group_of_goals():
    cluster = Cluster()
    worker = cluster.add_worker(1)
    fields = cluster.finish_job(cluster.submit_job(make_workload([0.05] * 100, [[*range(100)]]))).fields
    assert (get_statuses(fields), len(worker.history)) == (["pass"] * 100, 2)


def test_group_task_restarts_without_goal_failed_by_another_task():
    cluster = Cluster()
    worker = cluster.add_worker(3)
    execution = cluster.submit_job(make_workload([math.inf] * 5, [[0, 1, 2, 3, 4]]))
    single_goal_task = next(task for task in worker.running if len(task.goals) == 1)
    cluster.send_reports(worker, Ended(single_goal_task.task, "answered", answer=FAIL))
    cluster.run_for(2)
    assert [task.goals for task in worker.history[1:] if len(task.goals) > 1 and task.engine == "a"] == [
        [0, 1, 2, 3, 4],
        [1, 2, 3, 4],
    ]
    assert stop_job(cluster, execution)["status"] == "fail"


def test_streamed_verdict_applies_only_to_its_goals_and_contradiction_is_error():
    cluster = Cluster()
    worker = cluster.add_worker(3)
    execution = cluster.submit_job(make_workload([math.inf] * 5, [[0, 1, 2, 3, 4]]))
    group_task, _, single_goal_task = worker.running
    # The second report is already in transit when its task is killed.
    cluster.send_reports(
        worker, Answered(group_task.task, [0, 1], PASS), Ended(single_goal_task.task, "answered", answer=FAIL)
    )
    assert get_statuses(stop_job(cluster, execution)) == ["error", "pass", *["timeout"] * 3]


def test_verdicts_and_depths_survive_worker_loss():
    cluster = Cluster()
    failed_worker = cluster.add_worker(1)
    execution = cluster.submit_job(make_workload([0, math.inf]))
    cluster.send_reports(failed_worker, Depth(failed_worker.running[0].task, 7))
    cluster.remove_worker(failed_worker)
    replacement_worker = cluster.add_worker(2)
    cluster.run_for(0.01)
    assert {(*task.goals, task.engine, task.safe_depth) for task in replacement_worker.running} == {
        (1, "a", 7),
        (1, "b", -1),
    }
    goals = stop_job(cluster, execution)["goals"]
    assert [(goal["status"], goal.get("safe_depth")) for goal in goals] == [("pass", None), ("timeout", 7)]


def test_cached_certificates_are_verified_by_one_task_before_any_engine():
    cluster = Cluster()
    worker = cluster.add_worker(2)
    hint = Result({**PASS, "engine": "c", "cached": True, "attempts": [], "frames": ["hint"]}, [b"lemmas"])
    cluster.cached = {index: events.CachedGoal(usable_result=hint) for index in range(3)}
    fields = cluster.finish_job(cluster.submit_job(make_workload([math.inf] * 3, [[0, 1, 2]]))).fields
    assert [type(task) for task in worker.history] == [commands.Load, commands.Verify]
    assert (fields["status"], fields["engine"], fields["cached"]) == ("pass", "c", True)
