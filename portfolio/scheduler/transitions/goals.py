"""Creating goals and races from a plan, and recording verdicts."""

import itertools
from collections.abc import Iterable, Mapping

from portfolio.scheduler import time_slicing
from portfolio.scheduler.events import CachedGoal, GoalsUpdated
from portfolio.scheduler.model import Attempt, Execution, GoalState, Race
from portfolio.scheduler.results import Result
from portfolio.scheduler.state import State
from portfolio.scheduler.transitions import tasks
from portfolio_protocol import commands
from portfolio_protocol.answers import CACHE, HINT, MEMO, NORMALISER, Answer, are_contradictory
from portfolio_protocol.reports import Entry, Planned

RESTART_SECONDS = 0.25
"""A task restarts with a newly proved goal as an assumption, unless it has run this much longer."""

GROUP_WEIGHTS_PER_GOAL = 4.0, 1.0
"""Of the race of a group's first engine, which keeps a core at first, and of the race of its other engines.
A goal's own race has the weight 1."""

GROUP_DECAY_SECONDS_PER_GOAL = 0.5
GROUP_HEAD_START_SECONDS, GROUP_HEAD_START_SECONDS_PER_GOAL = 0.3, 0.002
FAIL_FAST_SECONDS = 0.5
"""Under `fail_fast`, the time after the first failure in which easy goals still get their verdicts."""

_VERIFIER = Entry(CACHE, "1", {}, complete=True, share=1.0)
_VERIFIER_WEIGHT = 1e6


def apply_goal_plan(
    state: State, execution: Execution, plan: Planned, cached_goals: Mapping[int, CachedGoal]
) -> None:
    """Answers and bounds from before a restart or a worker failure are retained."""
    old_goals, frames = execution.goals, iter(plan.frames)
    execution.plan, execution.goals = plan, [GoalState(*item) for item in enumerate(plan.goals)]
    for goal, old_goal in zip(execution.goals, old_goals, strict=False):
        if goal.spec.description == old_goal.spec.description:
            goal.bound, goal.disagreed = old_goal.bound, old_goal.disagreed
            if old_goal.result and (old_goal.result.is_answer or old_goal.disagreed):
                goal.result = old_goal.result
    for report_index, goal in enumerate(goal for goal in execution.goals if goal.is_reported):
        goal.report_index = report_index
    for goal in execution.goals:
        goal.reference_result, usable_result, bound = cached_goals.get(goal.index) or CachedGoal()
        goal.bound = goal.bound or bound
        if answer := goal.spec.answer:
            answer_frames = [*itertools.islice(frames, len(answer.get("frames", ())))]
            goal.result = Result({**answer, "engine": NORMALISER}, answer_frames)
        elif usable_result and usable_result.fields.get("frames") in ([MEMO], [HINT]):
            goal.certificate = None if goal.result else usable_result
        else:
            goal.result = goal.result or usable_result
    execution.open_count = sum(goal.result is None and goal.is_reported for goal in execution.goals)
    execution.proved = [
        goal.index for goal in execution.goals if goal.result and goal.result.fields.get("helps")
    ]
    _emit_goal_update(state, execution, execution.goals)


def create_races(state: State, execution: Execution, plan: Planned) -> None:
    open_goals = {goal.index: goal for goal in execution.goals if goal.result is None}
    groups = [[open_goals[index] for index in group if index in open_goals] for group in plan.groups]
    races = [
        Race(group, entries, len(group) * weight, decay_seconds=len(group) * GROUP_DECAY_SECONDS_PER_GOAL)
        for entries, weight in zip(
            (plan.group_entries[:1], plan.group_entries[1:]), GROUP_WEIGHTS_PER_GOAL, strict=True
        )
        for group in groups
        if len(group) > 1 and entries
    ]
    reported_goals = [goal for goal in open_goals.values() if goal.is_reported]
    head_start = max(GROUP_HEAD_START_SECONDS, GROUP_HEAD_START_SECONDS_PER_GOAL * len(open_goals)) * bool(
        races
    )
    races += [
        Race(
            [goal],
            goal.spec.entries or plan.entries,
            delay=(head_start + rank * time_slicing.MIN_RACE_SLICE_SECONDS) / len(reported_goals),
        )
        for rank, goal in enumerate(reported_goals)
    ]
    if certified_goals := [goal for goal in open_goals.values() if goal.certificate]:
        races.append(Race(certified_goals, [_VERIFIER], _VERIFIER_WEIGHT, verifies=True))
    execution.races = dict.fromkeys(races)
    for race in races:
        for goal in race.goals:
            goal.races.append(race)
        if certified_goals and not race.verifies and any(goal.certificate for goal in race.goals):
            execution.blocked_races.append(race)
        else:
            tasks.queue_race(state, execution, race)
    for race in [race for race in races if not race.entries]:
        abandon_race(state, execution, race)


def accept_answer(
    state: State, execution: Execution, goal_indices: Iterable[int], answer: Result, attempt: Attempt
) -> None:
    """Accept a goal's first answer. A later contradictory answer makes the goal's result an error."""
    fields, goals = answer.fields | attempt.to_answer_fields(), [execution.goals[i] for i in goal_indices]
    if attempt.entry.needs_confirmation and not fields["checked"]:
        attempt.outcome = "unconfirmed"
        attempt.reason = f"its unchecked {fields['status']} needs confirmation, since it is not trusted"
        for goal in goals:
            goal.unconfirmed.append((attempt, Result(fields, [])))
        end_attempt(state, execution, attempt)
        return
    attempt.has_answered = True
    if execution.is_multi_goal:
        fields["attempts"] = [attempt.to_record(execution.request.seed)]
    results = {}
    for goal in goals:
        if goal.result is None:
            goal.seconds, goal.cpu_seconds = state.now - execution.queued_at, goal.core_seconds
            _discard_refuted_answers(goal, fields)
        if conflict := find_conflict(goal, fields):
            goal.disagreed, results[goal] = True, conflict
        elif goal.result is None and goal.certificate:
            origin_fields = {key: goal.certificate.fields[key] for key in ("engine", "attempts", "cached")}
            results[goal] = Result(fields | origin_fields, answer.frames)
        elif goal.result is None:
            results[goal] = Result(fields, answer.frames)
    resolve_goals(state, execution, results, attempt.seconds)


def _discard_refuted_answers(goal: GoalState, fields: Answer) -> None:
    """A trusted or checked answer overrides unconfirmed ones, and a checked one an unchecked cache entry."""
    for attempt, answer in goal.unconfirmed:
        if are_contradictory(answer.fields, fields):
            attempt.outcome = "rejected"
            attempt.reason = (
                f"its unchecked {answer.fields['status']} contradicts {fields['engine']}'s answer"
            )
    reference = goal.reference_result
    if (
        reference
        and fields["checked"]
        and reference.fields.get("cached")
        and not reference.fields["checked"]
        and are_contradictory(reference.fields, fields)
    ):
        goal.reference_result = None


def find_conflict(goal: GoalState, fields: dict[str, object]) -> Result | None:
    reference = goal.result or goal.reference_result
    if not (reference and reference.is_answer and are_contradictory(reference.fields, fields)):
        return None
    message = f"engines disagree: {reference.fields['engine']} and {fields['engine']}"
    if reference.fields["status"] != fields["status"]:
        message += f" say {reference.fields['status']} and {fields['status']}"
    return Result.from_status("error", message)


def resolve_goals(
    state: State, execution: Execution, results: Mapping[GoalState, Result], solve_seconds: float = 0.0
) -> None:
    for goal, result in results.items():
        execution.open_count -= goal.result is None and goal.is_reported
        if goal.is_reported and result.fields["status"] == "fail" and execution.request.params.fail_fast:
            execution.stop_age = min(execution.stop_age, execution.age + FAIL_FAST_SECONDS)
        goal.result = result
    _emit_goal_update(state, execution, list(results))
    if not execution.open_count:
        return
    proved_indices = [goal.index for goal, result in results.items() if result.fields.get("helps")]
    unproved_indices = {goal.index for goal in results}.difference(proved_indices)
    execution.proved += proved_indices
    for race in {race: None for goal in results for race in goal.races if race in execution.races}:
        min_open_count = 1 if race.verifies or len(race.goals) == 1 else 2
        open_goals = itertools.islice(
            (goal for goal in reversed(race.goals) if goal.result is None), min_open_count
        )
        if len(list(open_goals)) < min_open_count:
            _close_race(state, execution, race)
    for task in execution.tasks.values():
        if (
            task.attempt
            and (task_race := task.attempt.race)
            and not (task_race.verifies or task.attempt.subtasks)
        ):
            can_use_lemma = len(task_race.goals) == 1 and task.seconds < solve_seconds + RESTART_SECONDS
            has_lost_goal = not (task.attempt.entry.joint or unproved_indices.isdisjoint(task.goals))
            task.is_stale |= (can_use_lemma and bool(proved_indices)) or has_lost_goal


def record_bound(
    state: State, execution: Execution, goal_indices: Iterable[int], depth: int, attempt: Attempt
) -> None:
    if attempt.entry.needs_confirmation:
        return
    fields = {"status": "unknown", "checked": False, "safe_depth": depth, **attempt.to_answer_fields()}
    bound = Result({**fields, "attempts": [attempt.to_record(execution.request.seed)]}, [])
    goals = [execution.goals[index] for index in goal_indices]
    goals = [
        goal
        for goal in goals
        if not (goal.result or (goal.bound and goal.bound.fields["safe_depth"] >= depth))
    ]
    for goal in goals:
        goal.bound = bound
    _emit_goal_update(state, execution, goals)


def end_attempt(state: State, execution: Execution, attempt: Attempt) -> None:
    """Call this after setting `attempt.outcome`."""
    if (race := attempt.race) is None or race not in execution.races or not execution.open_count:
        return
    for task in list(attempt.tasks):
        tasks.kill_task(state, task)
    if race.committed is attempt and attempt.outcome != "answered":
        race.committed = None
    if time_slicing.is_exhausted(race):
        abandon_race(state, execution, race)


def abandon_race(state: State, execution: Execution, race: Race) -> None:
    """Close `race`. Only a single-goal race resolves its goal as unknown or memout."""
    _close_race(state, execution, race)
    if len(race.goals) == 1 and not race.verifies and race.goals[0].result is None:
        ended_attempts = [attempt for attempt in race.attempts if attempt.outcome]
        status = "memout" if any(attempt.outcome == "memout" for attempt in ended_attempts) else "unknown"
        reasons = "; ".join(
            f"{attempt.entry.name}: {attempt.reason or 'gave up'}" for attempt in ended_attempts
        )
        result = Result.from_status(status, f"no engine answered ({reasons})")
        resolve_goals(state, execution, {race.goals[0]: result})


def _close_race(state: State, execution: Execution, race: Race) -> None:
    execution.races.pop(race, None)
    for task in [task for attempt in race.attempts for task in attempt.tasks]:
        tasks.kill_task(state, task)
    if any(attempt.subtasks for attempt in race.attempts):
        for worker in execution.allocations:
            state.send_command(worker, commands.DropGoal(execution.id, race.goals[0].index))
    if race.verifies:
        for goal in race.goals:
            goal.certificate = None
        for blocked_race in execution.blocked_races:
            tasks.queue_race(state, execution, blocked_race)
        execution.blocked_races = []


def _emit_goal_update(state: State, execution: Execution, goals: list[GoalState]) -> None:
    if goals and execution.is_multi_goal:
        state.commands.append(GoalsUpdated(execution, goals))
