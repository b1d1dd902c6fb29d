"""Pure functions that select workers for executions and allocate each worker's cores.

An execution is placed on one primary worker. If it could use more cores, it also runs on secondary workers,
where it gets only the cores that their own executions leave idle.
"""

import itertools
from collections.abc import Callable, Collection

from portfolio.scheduler.fair_share import Rank
from portfolio.scheduler.model import Allocation, Execution, Race, WorkerState
from portfolio_protocol.reports import Entry

QUICK_LOADS_PER_CORE = 48
"""Quick loads are pipelined, so that a child process never blocks on the daemon."""

EXECUTIONS_PER_CORE = 4
"""The limit for one priority, because paused tasks retain their memory."""

TASKS_PER_CORE = 9
MIN_TASK_LIMIT = 16
"""Enough for every engine of one race."""

GetRank = Callable[[Execution], Rank]


def get_task_limit(worker: WorkerState) -> int:
    """The number of running and paused tasks beyond which paused ones are evicted."""
    return max(MIN_TASK_LIMIT, TASKS_PER_CORE * worker.offer.cores)


def count_quick_slots(worker: WorkerState) -> int:
    return QUICK_LOADS_PER_CORE * worker.offer.cores - len(worker.quick_loads)


def has_quick_engine(worker: WorkerState, engine_names: list[str] | None) -> bool:
    return not engine_names or any(
        engine.quick and engine.name in engine_names for engine in worker.offer.engines
    )


def select_primary_worker(
    execution: Execution, workers: list[WorkerState], get_rank: GetRank | None
) -> WorkerState | None:
    """Return the least loaded worker or, with `get_rank`, a worker where `execution` can preempt."""
    best_worker = max(workers, key=lambda worker: (worker.free_cores, -len(worker.secondaries)), default=None)
    if best_worker is None or best_worker.free_cores > 0:
        return best_worker
    if get_rank is None:
        return None
    lowest_ranks = {
        worker: sorted(map(get_rank, worker.primaries))[worker.offer.cores - 1]
        for worker in workers
        if sum(placed_execution.priority >= execution.priority for placed_execution in worker.primaries)
        < EXECUTIONS_PER_CORE * worker.offer.cores
    }
    best_worker = max(lowest_ranks, key=lowest_ranks.__getitem__, default=None)
    return best_worker if best_worker and get_rank(execution) < lowest_ranks[best_worker] else None


def select_failover_worker(execution: Execution) -> WorkerState | None:
    """A secondary worker that can continue every race."""
    for worker, allocation in execution.allocations.items():
        if allocation.is_loaded and not (allocation.excluded_engines or worker.offer.draining):
            return worker
    return None


def find_mismatched_engines(worker: WorkerState, primary: WorkerState) -> set[str]:
    """The engines of `primary` that `worker` lacks, or has in another version or configuration."""
    return {name for name, identity in primary.identities.items() if worker.identities.get(name) != identity}


def can_run_any_engine(execution: Execution, excluded_engines: Collection[str]) -> bool:
    return not excluded_engines or any(
        entry.name not in excluded_engines
        for race in execution.races
        for entry in _get_required_entries(race)
    )


def can_be_secondary(worker: WorkerState, execution: Execution) -> bool:
    primary = execution.primary_worker
    return not (
        primary is None
        or worker in execution.allocations
        or worker in execution.excluded_workers
        or worker.engine_set in execution.excluded_engine_sets
    ) and (
        worker.engine_set == primary.engine_set
        or can_run_any_engine(execution, find_mismatched_engines(worker, primary))
    )


def compute_unmet_core_demand(execution: Execution, stop_at: Allocation | None = None) -> int:
    """Return `execution.core_demand` minus the cores of the allocations preceding `stop_at`."""
    preceding_allocations = itertools.takewhile(
        lambda allocation: allocation is not stop_at, execution.allocations.values()
    )
    return execution.core_demand - sum(
        allocation.cores
        for allocation in preceding_allocations
        if can_run_any_engine(execution, allocation.excluded_engines)
    )


def allocate_cores(worker: WorkerState, get_rank: GetRank) -> dict[Execution, int]:
    """Round-robin in order of rank: primary executions first, then secondary executions."""
    core_demands = {execution: execution.core_demand for execution in sorted(worker.primaries, key=get_rank)}
    core_counts = _distribute_cores(worker.offer.cores, core_demands)
    core_demands = {
        execution: max(compute_unmet_core_demand(execution, allocation), len(allocation.tasks))
        for execution, allocation in sorted(worker.secondaries.items(), key=lambda item: get_rank(item[0]))
    }
    return core_counts | _distribute_cores(worker.offer.cores - sum(core_counts.values()), core_demands)


def _distribute_cores(core_count: int, core_demands: dict[Execution, int]) -> dict[Execution, int]:
    core_counts = dict.fromkeys(core_demands, 0)
    while core_count and (
        unsatisfied_executions := [key for key in core_counts if core_counts[key] < core_demands[key]][
            :core_count
        ]
    ):
        for execution in unsatisfied_executions:
            core_counts[execution] += 1
        core_count -= len(unsatisfied_executions)
    return core_counts


def _get_required_entries(race: Race) -> list[Entry]:
    if race.committed:
        return [race.committed.entry]
    return [attempt.entry for attempt in race.live_attempts] if race.attempts else race.entries
