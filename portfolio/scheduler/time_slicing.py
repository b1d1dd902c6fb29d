"""Pure functions that select the next attempt of a race to run, and its time slice.

Attempts get time in proportion to their shares. A time slice grows with the time that its attempt has had,
so a quick win is found early and a long race switches rarely. With at least two cores for each race, the
engine with the largest share has a dedicated core.
"""

import math
from typing import NamedTuple

from portfolio.scheduler.model import Allocation, Attempt, Execution, Race, Task, TaskState, WorkerState

MIN_SLICE_SECONDS = 0.02
MIN_RACE_SLICE_SECONDS = 0.1
"""While races outnumber cores, a task may be evicted after one slice."""

MAX_SLICE_SECONDS = 2.0
SLICE_GROWTH = 0.25
SPRINT_FACTOR = 10
MIGRATION_PENALTY = 2
"""Restarting a task on another worker is charged this multiple of the time that it discards."""

INCOMPLETE_GRACE_SECONDS = 5.0
"""How long incomplete engines continue after the last complete one has failed."""

PREFERENCE_SECONDS = 10.0
"""The minimum time on a core for a preferred engine before a lower-preference engine is selected."""

_MAX_COUNTED_RACES = 32


class Selection(NamedTuple):
    attempt: Attempt
    slice_seconds: float
    task: Task | None = None
    """A paused task to resume or, if it is on another worker, to restart on this worker."""

    subtask: int | None = None
    repeats_split: bool = False

    def get_discarded_seconds(self, worker: WorkerState) -> float:
        return self.task.seconds if self.task and self.task.worker is not worker else 0.0


def get_race_virtual_time(race: Race) -> float:
    """Among the idle races, the minimum is scheduled next."""
    return race.delay + race.age * (1 + race.age / race.decay_seconds) / race.weight


def get_selection_virtual_time(selection: Selection, worker: WorkerState) -> float:
    race = selection.attempt.race
    assert race
    return (
        get_race_virtual_time(race)
        + MIGRATION_PENALTY * selection.get_discarded_seconds(worker) / race.weight
    )


def compute_core_demand(execution: Execution) -> int:
    if execution.plan and len(execution.races) > _MAX_COUNTED_RACES:
        core_demand = len(execution.races) * max(1, len(execution.plan.entries))
    else:
        core_demand = max(1, sum(map(_compute_parallelism, execution.races)))
    return min(core_demand, execution.request.cores or core_demand)


def is_exhausted(race: Race) -> bool:
    return not race.live_attempts or race.incomplete_seconds >= INCOMPLETE_GRACE_SECONDS


def has_lost_completeness(race: Race, waiting_engines: list[str]) -> bool:
    """Whether every complete engine has failed, and no other is prepared or waiting for its kernels."""
    return any(attempt.entry.complete for attempt in race.attempts) and not any(
        attempt.entry.complete or attempt.is_prepared or attempt.entry.name in waiting_engines
        for attempt in race.live_attempts
    )


def get_runnable_attempts(execution: Execution, race: Race, total_cores: int, now: float) -> list[Attempt]:
    """Return the searching attempts or, once their time budget is exhausted, the best prepared attempt."""
    if race.committed:
        return [race.committed]
    live_attempts = race.live_attempts
    splits = {
        attempt: attempt.subtasks.split
        for attempt in live_attempts
        if attempt.subtasks and attempt.is_prepared
    }
    if not splits:
        return live_attempts
    searching_attempts, elapsed_seconds = (
        [attempt for attempt in live_attempts if attempt not in splits],
        now - race.started_at,
    )
    if preference_order := _sort_by_preference(execution, race):
        best_attempt = min(splits, key=preference_order.index)
        max_seconds = max(PREFERENCE_SECONDS, splits[best_attempt].seconds)
        searching_attempts = [
            attempt
            for attempt in preference_order[: preference_order.index(best_attempt)]
            if attempt in searching_attempts and attempt.seconds < max_seconds
        ]
    else:
        best_attempt = min(splits, key=lambda attempt: splits[attempt].seconds)
        # Waiting as long as the subtasks would take costs at most twice the offline optimum.
        searching_attempts = (
            searching_attempts if elapsed_seconds * max(total_cores, 1) < splits[best_attempt].seconds else []
        )
    timeout, run_timeout = execution.request.timeout, execution.request.run_timeout
    available_seconds = min(
        execution.queued_at + (timeout or math.inf) - race.started_at, run_timeout or math.inf
    )
    must_commit = (
        splits[best_attempt].seconds / max(total_cores, 1) < available_seconds / 2 <= elapsed_seconds
    )
    return searching_attempts if searching_attempts and not must_commit else [best_attempt]


def get_skipped_engines(execution: Execution, race: Race, selected_attempt: Attempt) -> list[str]:
    """The engines that were preferred to `selected_attempt`, but failed or timed out."""
    preference_order = _sort_by_preference(execution, race) or [selected_attempt]
    return [
        attempt.entry.name
        for attempt in preference_order[: preference_order.index(selected_attempt)]
        if attempt.outcome != "gave-up"
    ]


def select_task(
    execution: Execution, race: Race, allocation: Allocation, total_cores: int, now: float
) -> Selection | None:
    """Select the task for one free core of `allocation`. `total_cores` covers all allocations."""
    runnable_attempts = get_runnable_attempts(execution, race, total_cores, now)
    advice = execution.forecast.advice if execution.forecast else None
    predicted_shares = advice.shares if advice and race.age < advice.seconds else {}
    shares = {
        attempt: predicted_shares.get(attempt.entry.name, attempt.entry.share)
        for attempt in runnable_attempts
    }
    is_oversubscribed = len(execution.races) > total_cores
    min_seconds = MIN_RACE_SLICE_SECONDS if is_oversubscribed else MIN_SLICE_SECONDS
    if runnable_attempts and total_cores >= 2 * len(execution.races):
        max_share_attempt = max(runnable_attempts, key=shares.__getitem__)
        selection = (
            None
            if _is_running(max_share_attempt)
            else _find_task(max_share_attempt, allocation, MAX_SLICE_SECONDS)
        )
        if selection and not selection.get_discarded_seconds(allocation.worker):
            return selection
        if (
            execution.plan
            and max_share_attempt.seconds < execution.plan.loading_seconds
            and _is_running(max_share_attempt)
        ):
            # Concurrent formula loads slow each other. Local search loads cheaply, so is not delayed.
            runnable_attempts = [
                attempt
                for attempt in runnable_attempts
                if attempt is max_share_attempt or not attempt.entry.complete
            ]

    def compute_priority(selection: Selection) -> tuple[bool, float]:
        """Virtual finish time; the minimum is scheduled next."""
        attempt = selection.attempt
        penalty_seconds = MIGRATION_PENALTY * selection.get_discarded_seconds(allocation.worker)
        seconds = attempt.seconds + selection.slice_seconds + penalty_seconds
        sprint_discount = min(seconds, attempt.entry.sprint) * (1 - 1 / SPRINT_FACTOR)
        return _is_running(attempt), (seconds - sprint_discount) / shares[attempt]

    selections = (_find_task(attempt, allocation, min_seconds) for attempt in runnable_attempts)
    return min(filter(None, selections), key=compute_priority, default=None)


def _find_task(attempt: Attempt, allocation: Allocation, min_seconds: float) -> Selection | None:
    worker, subtask_group = allocation.worker, attempt.subtasks
    if attempt.entry.name in allocation.excluded_engines or attempt.entry.name in worker.offer.waiting:
        return None
    slice_seconds = max(
        min_seconds, min(SLICE_GROWTH * attempt.seconds, MAX_SLICE_SECONDS), attempt.min_slice_seconds
    )
    if subtask_group is None:
        task = next(iter(attempt.tasks), None)
        return None if task and task.state is TaskState.RUNNING else Selection(attempt, slice_seconds, task)
    local_tasks = [task for task in allocation.tasks if task.attempt is attempt]
    if task := next((task for task in local_tasks if task.state is TaskState.PAUSED), None):
        return Selection(attempt, slice_seconds, task, task.subtask, task.repeats_split)
    if worker.id not in subtask_group.worker_ids:
        return None if local_tasks else Selection(attempt, slice_seconds, repeats_split=True)
    if subtask_group.unassigned:
        return Selection(attempt, slice_seconds, subtask=subtask_group.unassigned[0])
    migratable_tasks = (
        task for task in attempt.tasks if task.state is TaskState.PAUSED and not task.repeats_split
    )
    return next((Selection(attempt, slice_seconds, task, task.subtask) for task in migratable_tasks), None)


def _is_running(attempt: Attempt) -> bool:
    return any(task.state is TaskState.RUNNING for task in attempt.tasks)


def _sort_by_preference(execution: Execution, race: Race) -> list[Attempt]:
    engine_names = execution.plan.preference if execution.plan else []

    def get_position(attempt: Attempt) -> tuple[bool, int]:
        is_slow = attempt.subtasks is not None and attempt.subtasks.split.slow
        return is_slow, [*engine_names, attempt.entry.name].index(attempt.entry.name)

    return sorted(race.attempts, key=get_position) if engine_names else []


def _compute_parallelism(race: Race) -> int:
    """Return the number of cores that `race` can use."""
    if not race.attempts:
        return len(race.entries)
    attempts = [race.committed] if race.committed else race.live_attempts
    return sum(attempt.subtasks.remaining_count if attempt.subtasks else 1 for attempt in attempts)
