"""Read-only views of the scheduler's state, in the form that clients receive."""

from collections import Counter
from itertools import islice
from typing import Any, NamedTuple

from portfolio.scheduler.model import Attempt, Execution, GoalState, TaskState, WorkerState
from portfolio.scheduler.results import Result
from portfolio.scheduler.state import State
from portfolio_protocol import answers
from portfolio_protocol.frames import Header

_MAX_PROGRESS_GOALS = 100
_RUNNING = Result.from_status("running", None)


class Load(NamedTuple):
    queue_depth: int
    jobs_running: int
    cores_busy: int
    cores: int
    workers: int
    cores_wanted: int


def measure_load(state: State) -> Load:
    queued_count, workers = len(state.quick_queue) + len(state.queue), state.workers.values()
    return Load(
        queued_count,
        len(state.executions) - queued_count,
        sum(worker.offer.cores - max(0, worker.idle_cores - len(worker.quick_loads)) for worker in workers),
        sum(worker.offer.cores for worker in workers),
        len(workers),
        queued_count + sum(execution.core_demand for worker in workers for execution in worker.primaries),
    )


def has_quick_backlog(state: State) -> bool:
    """Whether the workers' quick-load slots are full and `quick_queue` is not empty."""
    return bool(state.quick_queue and state.quick_load_counts)


def describe_worker(worker: WorkerState) -> Header:
    offer = worker.offer
    return {
        "name": offer.name,
        "cores": offer.cores,
        "draining": offer.draining,
        "jobs": worker.execution_count,
    }


def describe_attempts(execution: Execution, now: float) -> list[Header]:
    """Describe the attempts of the running races or, for a single-goal `execution`, of all races."""
    running_attempts = [task.attempt for task in execution.running_tasks if task.attempt and task.started]
    races = (
        dict.fromkeys(attempt.race for attempt in running_attempts)
        if execution.is_multi_goal
        else execution.races
    )
    rows = []
    for race in filter(None, races):
        description = race.goals[0].spec.description
        goal_label = description and (
            description["name"] if len(race.goals) == 1 else f"{len(race.goals)} goals"
        )
        for attempt in (attempt for attempt in race.attempts if attempt.started):
            seconds = attempt.seconds + running_attempts.count(attempt) * (now - execution.charged_at)
            idle_state = attempt.outcome or ("prepared" if attempt.is_prepared else "paused")
            name = attempt.entry.name + (f" on {goal_label}" if goal_label else "")
            rows.append(
                {
                    "name": name,
                    "state": "running" if attempt in running_attempts else idle_state,
                    "seconds": round(seconds, 3),
                }
            )
    return rows


def list_safe_depths(execution: Execution) -> dict[str, int]:
    depths = (
        (goal.spec.description["name"], goal.bound.fields["safe_depth"])
        for goal in execution.goals
        if goal.bound and not goal.result and goal.spec.description and goal.is_reported
    )
    return dict(islice(depths, _MAX_PROGRESS_GOALS))


def estimate_remaining_seconds(execution: Execution, now: float) -> list[float | None] | None:
    if not (execution.forecast and execution.races):
        return None
    is_running = any(task.started and task.state is TaskState.RUNNING for task in execution.tasks.values())
    return execution.forecast.estimate_remaining_seconds(
        execution.age + is_running * (now - execution.charged_at)
    )


def describe_goal(goal: GoalState, fallback: Result = _RUNNING) -> Result:
    """`fallback` is used if `goal.result` is None."""
    result = _apply_interim(goal, goal.result or fallback)
    fields = {
        key: value
        for key, value in result.fields.items()
        if key not in answers.INTERNAL_FIELDS and value is not None
    }
    frame_names = [name for name in fields.get("frames", ()) if name not in (answers.MEMO, answers.HINT)]
    if goal.bound and not result.is_answer:
        fields["safe_depth"] = goal.bound.fields["safe_depth"]
    if goal.seconds is not None:
        fields["seconds"] = round(goal.seconds, 6)
    fields["cpu_seconds"] = round(goal.core_seconds if goal.cpu_seconds is None else goal.cpu_seconds, 6)
    if goal.spec.timed:
        attempts = [attempt for race in goal.races for attempt in race.attempts if attempt.started]
        fields["timeline"] = [*map(_describe_timeline, attempts)]
    fields = {
        "engine": None,
        "cached": False,
        **fields,
        **(goal.spec.description or {}),
        "frames": frame_names,
    }
    return Result(fields, result.frames[: len(frame_names)])


def describe_goals(execution: Execution, fallback: Result) -> Result:
    """Return `fallback` extended with the current state of every reported goal."""
    goals = [describe_goal(goal, fallback) for goal in execution.goals if goal.is_reported]
    frames = [frame for goal in goals for frame in goal.frames]
    return Result({**fallback.fields, "goals": [goal.fields for goal in goals]}, frames)


def build_result(execution: Execution, stop_reason: Result | None = None) -> Result:
    """Return the job's result. A cached result retains its original attempt records."""
    fallback = stop_reason or execution.stop_reason or _RUNNING
    result = (_aggregate_goals if execution.is_multi_goal else _describe_single_goal)(execution, fallback)
    warnings = [*(execution.plan.warnings if execution.plan else ())]
    unconfirmed_answers = {
        f"{attempt.entry.name} answered {answer.fields['status']}": None
        for goal in execution.goals
        if not (goal.result and goal.result.is_answer)
        for attempt, answer in goal.unconfirmed
    }
    warnings += [
        f"{answer}, which no check or trusted engine confirmed: to accept that, name it in --engines, "
        "or set `trusted: true` for it in the configuration"
        for answer in unconfirmed_answers
    ]
    if skipped_engines := result.fields.get("passed_over"):
        warnings.append(
            f"the preferred engine {' and '.join(skipped_engines)} failed or timed out: "
            f"to reproduce this result, also name the engine {result.fields['engine']}"
        )
    return Result({**result.fields, "warnings": warnings}, result.frames)


def _describe_single_goal(execution: Execution, fallback: Result) -> Result:
    goal = execution.goals[0]
    fields, frames = _apply_interim(goal, goal.result or fallback)
    race = goal.races[-1] if goal.races else None
    if race and race.committed and (group := race.committed.subtasks):
        if fields["status"] == "timeout" and 0 in group.answers:
            # The prefix is biased towards samples with a short generation time.
            message = "timeout: the answer is truncated to a prefix, and its guarantee does not apply"
            fields, frames = group.concatenate_prefix()
            fields |= {"status": "timeout", "message": message, "cut_off": True, "guarantee": "heuristic"}
        if fields["engine"] and race.passed_over:
            fields = {**fields, "passed_over": race.passed_over}
    records = [attempt.to_record(execution.request.seed) for attempt in execution.attempts]
    return Result({"attempts": records, **fields}, frames)


def _aggregate_goals(execution: Execution, fallback: Result) -> Result:
    fields, frames = describe_goals(execution, fallback)
    goal_fields = fields["goals"]
    reported_goals = [goal for goal in execution.goals if goal.is_reported]
    goals = [
        description
        for goal, description in zip(reported_goals, goal_fields, strict=True)
        if goal.disagreed or not goal.spec.optional
    ]
    worst_goal = min(goals or goal_fields, key=lambda goal: answers.rank_status(goal["status"]))
    win_counts = Counter(
        goal["engine"] for goal in goals or goal_fields if goal["status"] == worst_goal["status"]
    )
    fields = {
        **(fields if any(goal.result is None for goal in reported_goals) else {"goals": goal_fields}),
        "status": worst_goal["status"],
        "message": worst_goal.get("message"),
        "engine": max(win_counts, key=lambda name: (name != answers.NORMALISER, win_counts[name])),
        "checked": all(goal["checked"] for goal in goals),
        "cached": any(goal["cached"] for goal in goals)
        and all(goal["cached"] or goal["engine"] == answers.NORMALISER for goal in goals),
        "attempts": _merge_records(execution),
    }
    if message := answers.find_contradiction(goal_fields):
        fields |= Result.from_status("error", message).fields
    if guarantees := {goal["guarantee"] for goal in goals if "guarantee" in goal}:
        fields["guarantee"] = min(guarantees, key=answers.GUARANTEES_WEAKEST_FIRST.index)
    return Result(fields, frames)


def _apply_interim(goal: GoalState, result: Result) -> Result:
    """Substitute the best interim answer if `result` has no answer. An interim failure remains a failure."""
    if goal.interim is None or result.fields["engine"] or result.fields["status"] == "error":
        return result
    fields, frames = goal.interim[1]
    if fields["status"] == "unknown":
        return Result(fields | result.fields, frames)
    status = min(result.fields["status"], fields["status"], key=answers.rank_status)
    return Result(
        result.fields | fields | {"status": status, "verdict": fields["status"], "cut_off": True}, frames
    )


def _merge_records(execution: Execution) -> list[dict[str, Any]]:
    """One record for each engine and outcome, aggregated over all goals."""
    merged_records: dict[tuple[str, str], dict[str, Any]] = {}
    for record in (attempt.to_record(execution.request.seed) for attempt in execution.attempts):
        merged_record = merged_records.setdefault(
            (record["name"], record["outcome"]), {**record, "cpu_seconds": 0.0}
        )
        merged_record["cpu_seconds"] = round(merged_record["cpu_seconds"] + record["cpu_seconds"], 6)
    return list(merged_records.values())


def _describe_timeline(attempt: Attempt) -> dict[str, Any]:
    record, spans = attempt.to_record(0), [[round(time, 4) for time in span] for span in attempt.spans]
    return {key: record[key] for key in ("name", "outcome", "cpu_seconds")} | {"turns": spans}
