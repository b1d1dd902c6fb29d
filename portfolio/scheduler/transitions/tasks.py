"""Starting, pausing and killing tasks, and accounting for their time."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Iterator

from portfolio.scheduler import placement, time_slicing
from portfolio.scheduler.model import (
    Allocation,
    Attempt,
    Execution,
    Phase,
    Race,
    Task,
    TaskState,
    WorkerState,
)
from portfolio.scheduler.state import State
from portfolio.scheduler.time_slicing import Selection
from portfolio_protocol import commands
from portfolio_protocol.structs import TaskId

_MAX_SPANS = 200
_MAX_PROVED_GOALS = 1024
_MAX_POPPED_RACES = 8


def charge_time(state: State, execution: Execution) -> None:
    """Must precede every change to the set of running tasks."""
    start_time, execution.charged_at = execution.charged_at, state.now
    if execution.phase is not Phase.RACING or start_time == state.now:
        return
    elapsed_seconds, races = state.now - start_time, dict[Race, WorkerState]()
    for task in execution.running_tasks:
        if task.started and (attempt := task.attempt) and (race := attempt.race):
            task.seconds += elapsed_seconds
            attempt.seconds += elapsed_seconds
            races[race] = task.worker
            race.seconds_per_goal += elapsed_seconds / max(1, len(task.goals))
            if race.goals[0].spec.timed:
                _record_span(attempt, start_time - race.started_at, state.now - race.started_at)
    execution.age += elapsed_seconds if races else 0.0
    for race, worker in races.items():
        race.age += elapsed_seconds
        race.incomplete_seconds += elapsed_seconds * time_slicing.has_lost_completeness(
            race, worker.offer.waiting
        )


def queue_race(state: State, execution: Execution, race: Race) -> None:
    entry = time_slicing.get_race_virtual_time(race), next(state.serial_numbers), race
    heapq.heappush(execution.idle_races, entry)


def start_load(state: State, execution: Execution, worker: WorkerState) -> None:
    request, is_quick = execution.request, execution.phase is Phase.QUICK_LOAD
    task = _register_task(state, Task(TaskId(next(state.serial_numbers)), execution, worker))
    execution.started_at = state.now if execution.started_at is None else execution.started_at
    job = commands.JobSpec(
        request.kind,
        request.format,
        request.sha256,
        request.size,
        vars(request.params),
        request.engines,
        request.seed,
        request.memory,
        "cache" if request.cache else request.stream and f"stream {request.stream}",
        execution.secret,
        execution.solver,
        request.solver_bytes,
    )
    is_secondary = execution in worker.secondaries
    state.send_command(worker, commands.Load(execution.id, task.id, job, is_quick, is_secondary))


def retire_task(state: State, task: Task) -> None:
    """Free the task's core and process slot. It stays registered until its last report."""
    if task.state is TaskState.KILLED:
        return
    _set_task_state(state, task, TaskState.KILLED)
    execution, worker = task.execution, task.worker
    if task in worker.quick_loads:
        worker.quick_loads.remove(task)
        state.quick_load_counts[execution.client] -= 1
        if not state.quick_load_counts[execution.client]:
            del state.quick_load_counts[execution.client]
        return
    del worker.tasks[task], execution.allocations[worker].tasks[task]
    if task.attempt:
        del task.attempt.tasks[task]
        group = task.attempt.subtasks
        if group and task.subtask is not None and task.subtask not in group.answers:
            group.unassigned.appendleft(task.subtask)


def remove_task(state: State, task: Task) -> None:
    retire_task(state, task)
    del state.tasks[task.id], task.execution.tasks[task.id]


def kill_task(state: State, task: Task) -> None:
    retire_task(state, task)
    state.send_command(task.worker, commands.Run(task.execution.id, kill=[task.id]))


def fill_cores(state: State, execution: Execution, allocation: Allocation, total_cores: int) -> None:
    """Pause the tasks whose time slice has expired, and assign each free core to the next task."""
    previously_running = [task for task in allocation.tasks if task.state is TaskState.RUNNING]
    for task in previously_running:
        if len(previously_running) > allocation.cores or not _may_continue(state, task, total_cores):
            _set_task_state(state, task, TaskState.PAUSED)
    free_core_count = allocation.cores - sum(task.state is TaskState.RUNNING for task in previously_running)
    resumed_tasks, start_commands = list[Task](), list[commands.AnyTask]()
    if allocation.is_loaded:
        while free_core_count and (selection := _select_next_task(state, execution, allocation, total_cores)):
            free_core_count -= 1
            paused_task = selection.task
            if paused_task and paused_task.worker is allocation.worker and not paused_task.is_stale:
                _set_task_state(state, paused_task, TaskState.RUNNING)
                paused_task.slice_seconds = selection.slice_seconds
                paused_task.slice_end = (
                    state.now + paused_task.slice_seconds if paused_task.started else math.inf
                )
                resumed_tasks.append(paused_task)
                continue
            if paused_task:
                kill_task(state, paused_task)
            start_commands.append(_create_task(state, execution, allocation.worker, selection))
    elif allocation.cores and not allocation.tasks:
        start_load(state, execution, allocation.worker)
    elif allocation.cores:
        _set_task_state(state, load_task := next(iter(allocation.tasks)), TaskState.RUNNING)
        resumed_tasks.append(load_task)
    pause_ids = [task.id for task in previously_running if task.state is TaskState.PAUSED]
    resume_ids = [task.id for task in resumed_tasks if task not in previously_running]
    if pause_ids or resume_ids:
        state.send_command(allocation.worker, commands.Run(execution.id, pause=pause_ids, resume=resume_ids))
    for message in start_commands:
        state.send_command(allocation.worker, message)


def _may_continue(state: State, task: Task, total_cores: int) -> bool:
    if not (task.attempt and task.attempt.race):
        return True
    if task.slice_end <= state.now:
        task.attempt.min_slice_seconds = 0.0
        return False
    return task.attempt in time_slicing.get_runnable_attempts(
        task.execution, task.attempt.race, total_cores, state.now
    )


def _select_next_task(
    state: State, execution: Execution, allocation: Allocation, total_cores: int
) -> Selection | None:
    """Idle races have priority. A race is assigned an additional core only if no race is idle."""

    def select_from_races(races: Iterable[Race]) -> Iterator[Selection]:
        return filter(
            None,
            (time_slicing.select_task(execution, race, allocation, total_cores, state.now) for race in races),
        )

    candidates, popped_races, worker = list[Selection](), list[Race](), allocation.worker
    while execution.idle_races and len(popped_races) < _MAX_POPPED_RACES:
        virtual_time, _, race = heapq.heappop(execution.idle_races)
        is_current = race in execution.races and virtual_time == time_slicing.get_race_virtual_time(race)
        if is_current and not race.running_count and race not in popped_races:
            if not race.attempts:
                race.attempts, race.started_at = [Attempt(entry, race) for entry in race.entries], state.now
            popped_races.append(race)
            candidates += select_from_races([race])
            if candidates and not candidates[-1].get_discarded_seconds(worker):
                break
    else:
        local_races = {
            task.attempt.race: None for task in allocation.tasks if task.attempt and task.attempt.race
        }
        candidates += select_from_races(race for race in local_races if not race.running_count)
    best_selection = min(
        candidates,
        key=lambda selection: time_slicing.get_selection_virtual_time(selection, worker),
        default=None,
    )
    for race in popped_races:
        if not (best_selection and best_selection.attempt.race is race):
            queue_race(state, execution, race)
    if best_selection:
        return best_selection
    task_counts = Counter(
        task.attempt.race for task in execution.running_tasks if task.attempt and task.attempt.race
    )
    return next(select_from_races(sorted(task_counts, key=task_counts.__getitem__)), None)


def _create_task(
    state: State, execution: Execution, worker: WorkerState, selection: Selection
) -> commands.AnyTask:
    attempt = selection.attempt
    race, engine = attempt.race, attempt.entry.name
    assert race
    _evict_tasks(state, worker)
    goals = [goal for goal in race.goals if goal.result is None]
    goal_indices, task_id = [goal.index for goal in goals], TaskId(next(state.serial_numbers))
    task = Task(
        task_id, execution, worker, attempt, set(goal_indices), selection.subtask, selection.repeats_split
    )
    task.slice_seconds = selection.slice_seconds
    attempt.tasks[_register_task(state, task)] = None
    race.running_count += 1
    if attempt.subtasks:
        if attempt.is_prepared and not race.committed:
            race.committed, race.passed_over = (
                attempt,
                time_slicing.get_skipped_engines(execution, race, attempt),
            )
        if task.subtask is not None:
            attempt.subtasks.unassigned.remove(task.subtask)
        return commands.Subtask(execution.id, task.id, engine, goal_indices[0], task.subtask)
    if race.verifies:
        certificates = [goal.certificate for goal in goals if goal.certificate]
        frame_names = [certificate.fields["frames"][0] for certificate in certificates]
        frames = [certificate.frames[0] for certificate in certificates]
        return commands.Verify(execution.id, task.id, goal_indices, frame_names, frames=frames)
    # An engine resumes only from its own bound, so its answer never depends on another's unchecked bound.
    bounds = [goal.bound.fields if goal.bound else {} for goal in goals]
    safe_depth = min(bound["safe_depth"] if bound.get("engine") == engine else -1 for bound in bounds)
    proved_indices = execution.proved[-_MAX_PROVED_GOALS:]
    return commands.Solve(execution.id, task.id, engine, goal_indices, proved_indices, safe_depth)


def _evict_tasks(state: State, worker: WorkerState) -> None:
    """Free one task slot on `worker` by killing the paused tasks with the shortest run time."""
    while len(worker.tasks) >= placement.get_task_limit(worker):
        paused_tasks = (task for task in worker.tasks if task.state is TaskState.PAUSED and task.attempt)
        task = min(paused_tasks, key=_compute_eviction_cost, default=None)
        if task is None or task.attempt is None:
            return
        task.attempt.min_slice_seconds = 2 * task.seconds
        kill_task(state, task)


def _compute_eviction_cost(task: Task) -> float:
    return task.seconds * max(1, len(task.goals))


def _register_task(state: State, task: Task) -> Task:
    execution = task.execution
    state.tasks[task.id] = execution.tasks[task.id] = task
    if execution.phase is Phase.QUICK_LOAD:
        task.worker.quick_loads.add(task)
        state.quick_load_counts[execution.client] += 1
    else:
        task.worker.tasks[task] = execution.allocations[task.worker].tasks[task] = None
    return task


def _set_task_state(state: State, task: Task, new_state: TaskState) -> None:
    running_delta = (new_state is TaskState.RUNNING) - (task.state is TaskState.RUNNING)
    task.state = new_state
    if running_delta and task.attempt and (race := task.attempt.race):
        race.running_count += running_delta
        if not race.running_count:
            queue_race(state, task.execution, race)


def _record_span(attempt: Attempt, start_time: float, end_time: float) -> None:
    if attempt.spans and attempt.spans[-1][1] >= start_time:
        attempt.spans[-1][1] = end_time
    elif len(attempt.spans) < _MAX_SPANS:
        attempt.spans.append([start_time, end_time])
