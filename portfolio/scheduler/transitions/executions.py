"""An execution's life cycle: queueing, placement, secondary allocation, failover and closing."""

import bisect
import math

from portfolio.scheduler import placement, time_slicing
from portfolio.scheduler.events import Finished
from portfolio.scheduler.model import Allocation, Execution, Phase, WorkerState
from portfolio.scheduler.results import Result
from portfolio.scheduler.state import State
from portfolio.scheduler.transitions import goals, tasks
from portfolio_protocol import commands

CLOSING_SECONDS = 0.1
"""How long a result waits for the worker to confirm that the remaining tasks have exited."""

MIN_SCALE_OUT_AGE_SECONDS = 0.5
"""A shorter execution is likely to end before another worker has loaded its input."""

SECONDARY_IDLE_SECONDS = 5.0
_IDLE_CORE_POLL_SECONDS = 0.05
_MAX_SKIPPED_EXECUTIONS = 100


def add_execution(state: State, execution: Execution) -> None:
    state.executions[execution.id], request = execution, execution.request
    worker = state.solver_workers.get(execution.solver or "")
    if worker and state.workers.get(worker.id) is worker and not worker.offer.draining:
        place_execution(state, execution, worker)
    else:
        enqueue_execution(
            state, execution, is_quick=not (request.sha256 or execution.solver or request.stream)
        )


def enqueue_execution(state: State, execution: Execution, is_quick: bool = False) -> None:
    execution.phase = Phase.QUEUED
    (state.quick_queue if is_quick else state.queue).add_execution(execution)
    if not is_quick:
        head_execution, state.may_admit = state.queue.get_first_execution(), True
        state.may_preempt |= head_execution is execution or bool(head_execution.excluded_engine_sets)


def change_priority(state: State, execution: Execution, priority_clients: set[tuple[int, str]]) -> None:
    state.may_admit = state.may_preempt = True
    if queue := next((queue for queue in (state.quick_queue, state.queue) if execution in queue), None):
        best_pair = min(
            sorted(priority_clients),
            key=lambda priority_client: (
                -priority_client[0],
                queue.count_preceding_executions(execution, *priority_client),
            ),
        )
        queue.move_execution(execution, *best_pair)
    elif execution.primary_worker:
        state.placed[execution.client].remove(execution.precedence)
        execution.priority = max(priority_clients)[0]
        bisect.insort(state.placed[execution.client], execution.precedence)
        state.request_rebalance(execution.primary_worker)
    else:
        execution.priority = max(priority_clients)[0]


def start_quick_loads(state: State) -> None:
    while state.quick_queue and (workers := state.available_workers):
        worker = max(workers, key=placement.count_quick_slots)
        if placement.count_quick_slots(worker) <= 0:
            return
        state.quick_queue.remove_execution(execution := state.quick_queue.get_first_execution())
        if placement.has_quick_engine(worker, execution.request.engines):
            execution.phase = Phase.QUICK_LOAD
            tasks.start_load(state, execution, worker)
        else:
            enqueue_execution(state, execution)


def admit_executions(state: State, preloaded: tuple[Execution, WorkerState] | None = None) -> None:
    """An execution that only some workers can run does not block the rest of the queue."""
    skipped_executions: list[Execution] = []
    while state.may_admit and state.queue and len(skipped_executions) < _MAX_SKIPPED_EXECUTIONS:
        execution, workers = state.queue.get_first_execution(), state.available_workers
        capable_workers = [
            worker for worker in workers if worker.engine_set not in execution.excluded_engine_sets
        ]
        get_rank = state.get_rank if state.may_preempt else None
        worker = placement.select_primary_worker(execution, capable_workers or workers, get_rank)
        if worker is None and len(capable_workers) in (0, len(workers)):
            break
        state.queue.remove_execution(execution)
        if worker is None:
            skipped_executions.append(execution)
            continue
        if preloaded and preloaded[0] is execution and preloaded[1] in workers:
            worker = max(preloaded[1], worker, key=lambda worker: worker.free_cores)
        place_execution(state, execution, worker)
    for execution in reversed(skipped_executions):
        state.queue.add_execution(execution)
    state.may_admit = state.may_preempt = False


def place_execution(state: State, execution: Execution, worker: WorkerState) -> None:
    """Make `worker` the primary worker of `execution`. After a failover its allocation is reused."""
    allocation = worker.secondaries.pop(execution, None) or Allocation(worker, state.now)
    execution.primary_worker, worker.primaries[execution] = worker, allocation
    execution.allocations = {worker: allocation} | execution.allocations
    execution.phase = Phase.RACING if allocation.is_loaded else Phase.LOADING
    bisect.insort(state.placed.setdefault(execution.client, []), execution.precedence)
    if execution.solver:
        state.solver_workers[execution.solver] = worker
    state.usage_updated_at = min(state.usage_updated_at, state.now)
    state.request_rebalance(worker)


def rebalance_worker(state: State, worker: WorkerState) -> None:
    for execution, core_count in placement.allocate_cores(worker, state.get_rank).items():
        allocation = execution.allocations[worker]
        if core_count != allocation.cores:
            # Executions that lose cores pause before those that gain them resume.
            state.request_wakeup(execution, -math.inf if core_count < allocation.cores else state.now)
            allocation.cores = core_count
            secondary_workers = [
                secondary for secondary in execution.allocations if execution in secondary.secondaries
            ]
            state.request_rebalance(
                *(secondary for secondary in secondary_workers if secondary is not worker)
            )


def schedule_execution(state: State, execution: Execution) -> None:
    if execution.phase is Phase.CLOSING:
        finish_execution(state, execution)
        return
    tasks.charge_time(state, execution)
    for race in {task.attempt.race: None for task in execution.running_tasks if task.attempt}:
        if race and race in execution.races and time_slicing.is_exhausted(race):
            goals.abandon_race(state, execution, race)
    run_timeout = execution.request.run_timeout
    remaining_seconds = (
        min(execution.stop_age, math.inf if run_timeout is None else run_timeout) - execution.age
    )
    if execution.phase is Phase.RACING and not execution.open_count:
        close_execution(state, execution)
    elif execution.phase is Phase.RACING and execution.age >= execution.stop_age:
        close_execution(state, execution, Result.from_status("unknown", "stopped after another failure"))
    elif execution.phase is Phase.RACING and remaining_seconds <= 0:
        close_execution(state, execution, Result.from_status("timeout", "no answer within run_timeout"))
    elif (core_demand := time_slicing.compute_core_demand(execution)) != execution.core_demand:
        execution.core_demand = core_demand
        state.request_rebalance(*execution.allocations)
        state.request_wakeup(execution, state.now)
    else:
        core_count = sum(allocation.cores for allocation in execution.allocations.values())
        for allocation in execution.allocations.values():
            tasks.fill_cores(state, execution, allocation, core_count)
        if core_count and execution.phase is Phase.RACING:
            running_tasks = execution.running_tasks
            delay_seconds = min(
                max(remaining_seconds, 0.001),
                _IDLE_CORE_POLL_SECONDS if len(running_tasks) < core_count else math.inf,
            )
            state.request_wakeup(
                execution, min([state.now + delay_seconds, *(task.slice_end for task in running_tasks)])
            )


def assign_idle_workers(state: State) -> None:
    """Assign idle workers to the executions with unmet core demand, round-robin in rank order."""
    for worker in state.workers.values():
        for execution, allocation in list(worker.secondaries.items()):
            allocation.last_used_at = state.now if allocation.cores else allocation.last_used_at
            if not placement.can_run_any_engine(execution, allocation.excluded_engines):
                execution.excluded_workers.add(worker)
            is_unused = state.now - allocation.last_used_at > SECONDARY_IDLE_SECONDS
            if is_unused or worker.offer.draining or worker in execution.excluded_workers:
                remove_allocation(state, execution, worker)
    idle_workers = {
        worker: core_count for worker in state.available_workers if (core_count := worker.idle_cores)
    }
    idle_workers = dict(sorted(idle_workers.items(), key=lambda item: -item[1]))
    core_demands: dict[Execution, int] = {}
    for execution in (
        execution for worker in state.workers.values() for execution in worker.primaries if idle_workers
    ):
        tasks.charge_time(state, execution)
        if (
            execution.age >= MIN_SCALE_OUT_AGE_SECONDS
            and execution.lost_secondary_count < state.max_worker_losses
        ):
            core_demands[execution] = placement.compute_unmet_core_demand(execution)
    while idle_workers and (
        unsatisfied_executions := [
            execution for execution, core_demand in core_demands.items() if core_demand > 0
        ]
    ):
        for execution in sorted(unsatisfied_executions, key=state.get_rank):
            idle_worker = next(
                (worker for worker in idle_workers if placement.can_be_secondary(worker, execution)), None
            )
            core_demands[execution] -= (
                idle_workers.pop(idle_worker) if idle_worker else core_demands[execution]
            )
            if idle_worker:
                idle_worker.secondaries[execution] = execution.allocations[idle_worker] = Allocation(
                    idle_worker, state.now
                )
                state.request_rebalance(idle_worker)


def remove_allocation(state: State, execution: Execution, worker: WorkerState, confirm: bool = False) -> None:
    """With `confirm`, the tasks stay registered, since their last reports are still expected."""
    tasks.charge_time(state, execution)
    for task in [task for task in execution.tasks.values() if task.worker is worker]:
        (tasks.retire_task if confirm else tasks.remove_task)(state, task)
    del execution.allocations[worker]
    if worker is execution.primary_worker:
        del worker.primaries[execution]
        execution.primary_worker, state.may_admit = None, True
        state.placed[execution.client].remove(execution.precedence)
        if not state.placed[execution.client]:
            del state.placed[execution.client]
    else:
        del worker.secondaries[execution]
    for attempt in execution.attempts if execution.allocations else ():
        if attempt.subtasks:
            attempt.subtasks.worker_ids.discard(worker.id)
    if execution.primary_worker:
        # An engine that no remaining worker may run must fail on the primary worker, or the race hangs.
        exclusions = [
            allocation.excluded_engines
            for allocation in execution.allocations.values()
            if allocation.is_loaded
        ]
        execution.allocations[execution.primary_worker].excluded_engines -= set.intersection(*exclusions)
        state.request_wakeup(execution, state.now)
    if state.workers.get(worker.id) is worker:
        state.send_command(worker, commands.Release(execution.id, confirm))
        state.request_rebalance(worker)
    state.request_rebalance(*execution.allocations)


def recover_execution(state: State, execution: Execution, lost_worker: WorkerState) -> None:
    """Recover from the loss of the primary worker. Verdicts are retained, and races too on failover."""
    execution.lost_primary_count += 1
    was_quick = execution.phase is Phase.QUICK_LOAD
    if not was_quick:
        remove_allocation(state, execution, lost_worker)
    if (loss_count := execution.lost_primary_count) >= state.max_worker_losses:
        close_execution(
            state, execution, Result.from_status("error", f"job aborted: {loss_count} workers were lost")
        )
    elif failover_worker := placement.select_failover_worker(execution):
        place_execution(state, execution, failover_worker)
        state.request_wakeup(execution, state.now)
    else:
        release_workers(state, execution)
        execution.races, execution.idle_races, execution.blocked_races = {}, [], []
        execution.core_demand = 1
        enqueue_execution(state, execution, was_quick)


def release_workers(state: State, execution: Execution, confirm: bool = False) -> None:
    for worker in reversed(list(execution.allocations)):
        remove_allocation(state, execution, worker, confirm and worker is execution.primary_worker)
    for task in [task for task in execution.tasks.values() if task in task.worker.quick_loads]:
        tasks.remove_task(state, task)
        if task.worker.id in state.workers:
            state.send_command(task.worker, commands.Release(execution.id))
    state.wakeups.pop(execution, None)


def close_execution(state: State, execution: Execution, stop_reason: Result | None = None) -> None:
    if execution.phase in (Phase.CLOSING, Phase.DONE):
        return
    execution.stop_reason = stop_reason
    if execution.phase is Phase.QUEUED and not state.quick_queue.remove_execution(execution):
        state.queue.remove_execution(execution)
        state.may_admit = state.may_preempt = True
    must_confirm = execution.phase is Phase.RACING and execution.primary_worker is not None
    release_workers(state, execution, must_confirm)
    if must_confirm:
        execution.phase = Phase.CLOSING
        state.request_wakeup(execution, state.now + CLOSING_SECONDS)
    else:
        finish_execution(state, execution)


def finish_execution(state: State, execution: Execution) -> None:
    for task in list(execution.tasks.values()):
        tasks.remove_task(state, task)
    execution.phase = Phase.DONE
    state.wakeups.pop(execution, None)
    del state.executions[execution.id]
    state.commands.append(Finished(execution))
