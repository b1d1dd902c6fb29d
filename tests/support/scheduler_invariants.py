"""The invariants of the scheduler's state, which hold after every event."""

from collections import Counter

from portfolio.scheduler.model import Phase, TaskState
from portfolio.scheduler.placement import EXECUTIONS_PER_CORE, get_task_limit
from portfolio.scheduler.time_slicing import get_race_virtual_time


def validate_state(state):
    assert state.tasks == {
        id: task for execution in state.executions.values() for id, task in execution.tasks.items()
    }
    precedences_by_client = {}
    for execution in state.executions.values():
        validate_execution(state, execution)
        if execution.primary_worker:
            precedences_by_client.setdefault(execution.client, []).append(execution.precedence)
    assert state.placed == {
        client: sorted(precedences) for client, precedences in precedences_by_client.items()
    }
    quick_loads = [task for worker in state.workers.values() for task in worker.quick_loads]
    assert dict(state.quick_load_counts) == Counter(task.execution.client for task in quick_loads)
    for worker in state.workers.values():
        live_task_ids = {
            task
            for task in state.tasks.values()
            if task.worker is worker and task.state is not TaskState.KILLED
        }
        assert live_task_ids == worker.quick_loads | worker.tasks.keys()
        assert sum(allocation.cores for allocation in worker.allocations.values()) <= worker.offer.cores
        assert len(worker.tasks) <= get_task_limit(worker) + EXECUTIONS_PER_CORE * worker.offer.cores
        for execution, allocation in worker.allocations.items():
            assert execution.allocations[worker] is allocation
            assert (execution in worker.primaries) == (execution.primary_worker is worker)


def validate_execution(state, execution):
    assert execution.goals
    assert (execution in state.queue) + (execution in state.quick_queue) == (execution.phase is Phase.QUEUED)
    assert bool(execution.primary_worker) == (execution.phase in (Phase.LOADING, Phase.RACING))
    assert next(iter(execution.allocations), None) is execution.primary_worker
    live_tasks = [task for task in execution.tasks.values() if task.state is not TaskState.KILLED]
    if execution.phase is Phase.QUICK_LOAD:
        assert len(live_tasks) == 1
    else:
        assert set(live_tasks) == {
            task for allocation in execution.allocations.values() for task in allocation.tasks
        }
    assert all(state.workers.get(worker.id) is worker for worker in execution.allocations)
    if execution.phase is not Phase.RACING:
        return
    open_goals = {goal for goal in execution.goals if goal.result is None}
    assert execution.open_count == len(open_goals)
    assert open_goals == {
        race.goals[0] for race in execution.races if len(race.goals) == 1 and not race.verifies
    }
    schedulable = {
        race for time, _, race in execution.idle_races if time == get_race_virtual_time(race)
    } | set(execution.blocked_races)
    assert all(task.attempt.race in execution.races for task in live_tasks if task.attempt)
    for race in execution.races:
        tasks = [task for attempt in race.attempts for task in attempt.tasks]
        assert race.running_count == sum(task.state is TaskState.RUNNING for task in tasks)
        assert race.running_count or race in schedulable
        for attempt in race.live_attempts:
            if group := attempt.subtasks:
                assigned_subtasks = [task.subtask for task in attempt.tasks if not task.repeats_split]
                assert sorted([*assigned_subtasks, *group.unassigned, *group.answers]) == [
                    *range(group.split.subtask_count)
                ]
            else:
                assert len(attempt.tasks) <= 1
