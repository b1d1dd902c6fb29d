import math

import pytest

from portfolio.scheduler import events
from portfolio.scheduler.results import Result, SubtaskGroup
from portfolio.scheduler.time_slicing import PREFERENCE_SECONDS
from portfolio_protocol.reports import Ended, Split
from tests.support.simulated_cluster import Cluster
from tests.support.simulated_workers import Workload


def make_workload(splits, seconds=None, preference="", outcomes=None):
    """The engines in `splits` or `outcomes` end after their `seconds`, which default to 0."""
    seconds = dict.fromkeys([*splits, *(outcomes or ())], 0) | (seconds or {})
    return Workload(
        dict.fromkeys("abc", 1),
        lambda engine, goal: seconds.get(engine, math.inf),
        splits={
            engine: {"subtask_count": 3, "reducer": "concatenate", **fields}
            for engine, fields in splits.items()
        },
        outcomes=outcomes or {},
        subtask_seconds=0.1,
        plan_fields={"preference": [*preference]},
    )


def run_job(workload, **options):
    cluster = Cluster(2)
    return cluster.finish_job(cluster.submit_job(workload, **options)).fields, cluster.now


def make_answer(frame, status="unsat", checked=True, **fields):
    return Result({"status": status, "checked": checked, "engine": "a", **fields}, [frame])


def test_concatenation_uses_index_order_and_is_checked_only_if_all_parts_are():
    group = SubtaskGroup(Split(3, "concatenate"), make_answer(b"start"), b"")
    assert (
        group.add_answer(1, make_answer(b"1", checked=False))
        is group.add_answer(2, make_answer(b"2"))
        is None
    )
    assert group.concatenate_prefix().frames == [b"start"]
    fields, frames = group.add_answer(0, make_answer(b"0"))
    assert (frames, fields["checked"]) == ([b"start", b"0", b"1", b"2"], False)


def test_one_satisfiable_cube_decides_and_repeated_cube_counts_once():
    group = SubtaskGroup(Split(2, "all"), make_answer(b""), b"")
    assert group.add_answer(0, make_answer(b"")) is group.add_answer(0, make_answer(b"")) is None
    assert group.add_answer(1, make_answer(b"model", "sat")).frames == [b"model"]


@pytest.mark.parametrize(
    ("workload", "options", "engine", "passed_over", "seconds"),
    [
        (make_workload({"a": {"seconds": 8.0}}), {}, "a", None, (4, 6)),
        (make_workload({"a": {"seconds": 8.0}, "c": {}}), {}, "c", None, (0, 1)),
        (make_workload({"a": {}, "b": {}, "c": {}}, {"a": 3}, "abc"), {}, "a", None, (3, 4)),
        (make_workload({"b": {}}, preference="abc"), {}, "b", ["a"], (PREFERENCE_SECONDS, 13)),
        (make_workload({"a": {"slow": True}, "c": {}}, None, "abc", {"b": "gave-up"}), {}, "c", None, (0, 1)),
        (make_workload({"c": {}}, None, "abc", {"a": "memout", "b": "gave-up"}), {}, "c", ["a"], (0, 1)),
        (make_workload({"c": {}}, preference="abc"), {"timeout": 6}, "c", ["a", "b"], (3, 4.5)),
    ],
    ids=[
        "bounded-wait",
        "faster-engine",
        "preferred",
        "preferred-timeout",
        "slow-last",
        "preferred-failed",
        "deadline",
    ],
)
def test_engine_selection_for_exclusive_subtasks(workload, options, engine, passed_over, seconds):
    fields, elapsed_seconds = run_job(workload, **options)
    assert (fields["engine"], fields.get("passed_over")) == (engine, passed_over)
    assert seconds[0] <= elapsed_seconds < seconds[1]
    assert any(f"name the engine {engine}" in warning for warning in fields["warnings"]) == bool(passed_over)


def test_preferred_engine_time_budget_excludes_kernel_compilation():
    cluster = Cluster()
    worker = cluster.add_worker(2, waiting=["a"])
    execution = cluster.submit_job(make_workload({"a": {}, "b": {}}, {"a": 3}, "abc"))
    cluster.run_for(40)
    cluster.update_offer(worker, waiting=[])
    assert cluster.finish_job(execution).fields["engine"] == "a"


def test_race_resumes_after_subtask_failure():
    cluster = Cluster()
    worker = cluster.add_worker(2)
    execution = cluster.submit_job(make_workload({"a": {}}))
    assert [(task.engine, task.index) for task in worker.running] == [("a", 0), ("a", 1)]
    cluster.send_reports(worker, Ended(worker.running[1].task, "crashed"))
    assert sorted(task.engine for task in cluster.get_running_tasks(execution)) == ["b", "c"]


def test_timeout_returns_completed_prefix_without_guarantee():
    cluster = Cluster(1)
    execution = cluster.submit_job(make_workload({"a": {}}))
    cluster.run_for(0.16)
    cluster.dispatch_event(events.Stopped(execution, Result.from_status("timeout", None)))
    fields, frames = cluster.finish_job(execution)
    assert (fields["status"], fields["guarantee"], frames) == ("timeout", "heuristic", [b"start", b"0"])


def test_answer_that_contradicts_prepared_split_is_error():
    cluster = Cluster()
    worker = cluster.add_worker(2)
    execution = cluster.submit_job(make_workload({"a": {"seconds": 8.0}}))
    cluster.send_reports(
        worker, Ended(worker.running[0].task, "answered", answer={"status": "sat", "checked": True})
    )
    assert "disagree" in cluster.finish_job(execution).fields["message"]
