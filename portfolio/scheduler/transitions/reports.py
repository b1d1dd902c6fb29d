"""Applying workers' reports about tasks."""

from portfolio.scheduler import placement
from portfolio.scheduler.events import Reported
from portfolio.scheduler.model import Attempt, Phase, Task, TaskState
from portfolio.scheduler.results import Result, SubtaskGroup
from portfolio.scheduler.state import State
from portfolio.scheduler.transitions import executions, goals, tasks
from portfolio_protocol import commands
from portfolio_protocol.reports import Answered, Depth, Ended, Interim, Planned, Refused, Released, Started


def apply_report(state: State, event: Reported) -> None:
    """A report about an unknown task is ignored: the task was removed while the report was in transit."""
    if isinstance(report := event.report, Released):
        execution = state.executions.get(report.execution)
        if execution and execution.phase is Phase.CLOSING:
            executions.finish_execution(state, execution)
        return
    task = state.tasks.get(report.task)
    if task is None or task.worker.id != event.worker_id:
        return
    execution, attempt = task.execution, task.attempt
    tasks.charge_time(state, execution)
    if attempt is None:
        _apply_load_report(state, task, event)
        return
    if not attempt.started and not (isinstance(report, Ended) and report.outcome == "stopped"):
        attempt.started = True
        execution.attempts.append(attempt)
    match report:
        case Started():
            task.started, task.slice_end = True, state.now + task.slice_seconds
        case Depth():
            goals.record_bound(state, execution, task.goals, report.safe_depth, attempt)
        case Interim() if report.answer["checked"] or not attempt.entry.needs_confirmation:
            result = Result({**report.answer, "engine": attempt.entry.name}, report.frames)
            for goal in (
                execution.goals[index] for index in task.goals.intersection(report.goals or task.goals)
            ):
                if goal.interim is None or report.score >= goal.interim[0]:
                    goal.interim = report.score, result
        case Answered():
            goal_indices = [index for index in report.goals if index in task.goals]
            task.goals.difference_update(goal_indices)
            goals.accept_answer(state, execution, goal_indices, Result(report.answer, report.frames), attempt)
        case Ended():
            _end_task(state, task, attempt, report)
    if execution.phase is Phase.RACING and not execution.open_count:
        executions.close_execution(state, execution)
    elif execution.phase is Phase.RACING and isinstance(report, Started):
        state.request_wakeup(execution, task.slice_end)
    elif execution.phase is Phase.RACING and isinstance(report, Answered | Ended):
        state.request_wakeup(execution, state.now)


def _end_task(state: State, task: Task, attempt: Attempt, end_report: Ended) -> None:
    execution, subtask_group, was_killed = task.execution, attempt.subtasks, task.state is TaskState.KILLED
    attempt.cpu_seconds += end_report.cpu_seconds
    answer = (
        Result({**end_report.answer, "engine": attempt.entry.name}, end_report.frames)
        if end_report.answer
        else None
    )
    if was_killed and (subtask_group or end_report.split or not answer):
        # Only a killed task's complete answer is used: it could contradict the accepted answer.
        tasks.remove_task(state, task)
        return
    if subtask_group and task.subtask is not None and answer:
        answer = subtask_group.add_answer(task.subtask, answer)
    tasks.remove_task(state, task)
    if end_report.outcome == "stopped" or (task.subtask is not None and end_report.answer and not answer):
        return
    if subtask_group and task.repeats_split:
        if end_report.split and end_report.split.digest == subtask_group.split.digest:
            subtask_group.worker_ids.add(task.worker.id)
            return
        answer, end_report = (
            None,
            Ended(task.id, "crashed", reason=end_report.reason or "the split digest differs between workers"),
        )
    if answer and end_report.split and not subtask_group:
        attempt.subtasks = SubtaskGroup(end_report.split, answer, task.worker.id)
        if attempt.is_prepared:
            _check_split_answer(state, task, attempt, answer)
    elif answer or not _retry_on_other_worker(state, task, attempt, end_report):
        attempt.outcome, attempt.reason = end_report.outcome, end_report.reason
        if answer:
            goals.accept_answer(state, execution, task.goals, answer, attempt)
        goals.end_attempt(state, execution, attempt)


def _check_split_answer(state: State, task: Task, attempt: Attempt, answer: Result) -> None:
    for goal in (task.execution.goals[index] for index in task.goals):
        if goals.find_conflict(goal, answer.fields):
            goals.accept_answer(state, task.execution, [goal.index], answer, attempt)
        else:
            goal.reference_result = answer


def _retry_on_other_worker(state: State, task: Task, attempt: Attempt, end_report: Ended) -> bool:
    """Exclude the engine on `task.worker` if another can run it. From the primary, only subtasks move."""
    execution, engine = task.execution, attempt.entry.name
    is_secondary = task.worker is not execution.primary_worker
    may_retry = end_report.outcome in ("crashed", "memout") and (is_secondary or attempt.subtasks is not None)
    if not (may_retry or (attempt.subtasks and end_report.outcome == "gave-up")) or not any(
        worker is not task.worker and allocation.is_loaded and engine not in allocation.excluded_engines
        for worker, allocation in execution.allocations.items()
    ):
        return False
    allocation = execution.allocations[task.worker]
    allocation.excluded_engines.add(engine)
    for engine_task in [
        engine_task
        for engine_task in allocation.tasks
        if engine_task.attempt and engine_task.attempt.entry.name == engine
    ]:
        tasks.kill_task(state, engine_task)
    state.request_rebalance(*execution.allocations)
    return True


def _apply_load_report(state: State, task: Task, event: Reported) -> None:
    execution, worker, report = task.execution, task.worker, event.report
    if not isinstance(report, Planned | Refused | Ended):
        return
    tasks.remove_task(state, task)
    if isinstance(report, Refused) and report.unable:
        execution.excluded_engine_sets.add(worker.engine_set)
    if isinstance(report, Ended) and execution.phase is Phase.QUICK_LOAD:
        executions.enqueue_execution(state, execution)
    elif isinstance(report, Ended):
        state.request_wakeup(execution, state.now)
    elif execution in worker.secondaries and isinstance(report, Refused):
        execution.excluded_workers.add(worker)
        executions.remove_allocation(state, execution, worker)
    elif execution in worker.secondaries and execution.primary_worker:
        allocation = execution.allocations[worker]
        allocation.is_loaded = True
        allocation.excluded_engines = placement.find_mismatched_engines(worker, execution.primary_worker)
        state.request_wakeup(execution, state.now)
    elif isinstance(report, Planned):
        _apply_plan(state, task, report, event)
    elif report.unable and any(
        candidate_worker.engine_set not in execution.excluded_engine_sets
        for candidate_worker in state.available_workers
    ):
        executions.release_workers(state, execution)
        executions.enqueue_execution(state, execution)
    else:
        result = Result.from_status(report.status, report.message, line=report.line, file=report.file)
        executions.close_execution(state, execution, result)


def _apply_plan(state: State, task: Task, plan: Planned, event: Reported) -> None:
    execution, worker = task.execution, task.worker
    was_quick, execution.forecast = execution.phase is Phase.QUICK_LOAD, event.forecast
    goals.apply_goal_plan(state, execution, plan, event.cached)
    if plan.attempt:
        entry, end_report = plan.attempt
        attempt = Attempt(
            entry,
            started=True,
            cpu_seconds=end_report.cpu_seconds,
            outcome=end_report.outcome,
            reason=end_report.reason,
        )
        execution.attempts.append(attempt)
        if end_report.answer:
            goals.accept_answer(state, execution, [0], Result(end_report.answer, plan.frames), attempt)
    if not execution.open_count:
        executions.close_execution(state, execution)
    elif was_quick:
        executions.enqueue_execution(state, execution)
        executions.admit_executions(state, preloaded=(execution, worker))
    if execution.primary_worker is worker:
        execution.phase, execution.allocations[worker].is_loaded = Phase.RACING, True
        goals.create_races(state, execution, plan)
        state.request_wakeup(execution, state.now)
    elif was_quick and not (plan.attempt and plan.attempt[1].answer):
        state.send_command(worker, commands.Release(execution.id))
