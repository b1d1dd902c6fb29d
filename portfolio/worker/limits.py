"""Enforces the memory budgets of jobs, the worker and the machine, and the time limit of quick loads."""

from collections.abc import Collection, Iterable

from portfolio.worker import usage
from portfolio.worker.job_runner import JobRunner
from portfolio.worker.machine_memory import MemoryDomain, measure_memory_domains
from portfolio.worker.pool import Pool
from portfolio.worker.sessions import SolverSessions
from portfolio_protocol.commands import Subtask

QUICK_LOAD_SECONDS = 2.0
"""A quick load that takes longer is killed. The daemon then queues an ordinary load."""


def enforce_limits(
    runners: Collection[JobRunner], sessions: SolverSessions, pool: Pool, worker_budget: int, now: float
) -> None:
    for child, handle in list(pool.assigned.items()):
        if handle.is_quick and now - handle.assigned_at > QUICK_LOAD_SECONDS:
            pool.handle_child_exit(child)
    handles = {child: handle for child, handle in pool.assigned.items() if not handle.is_quick}
    if not handles:
        return
    usages = usage.measure_children([*handles, *(child for child, _ in sessions.values())])
    used_bytes = sum(child_usage.memory_bytes for child_usage in usages.values())
    shared_budget = compute_shared_budget(measure_memory_domains(), used_bytes, worker_budget)
    if used_bytes > min(worker_budget, shared_budget):
        sessions.drop_solvers(*sessions)
    for child in handles.keys() & usages.keys():
        handles[child].memory_bytes, handles[child].descendants_cpu_seconds, is_zombie = usages[child]
        # A zombie child's channel stays open while a process that it forked is alive.
        if is_zombie and not pool.read_child(child):
            pool.handle_child_exit(child)
    for runner in runners:
        if runner.load.job.memory:
            _enforce_budget([runner], runner.load.job.memory, "the job's")
    _enforce_budget(runners, worker_budget, "the worker's")
    _enforce_budget(runners, shared_budget, "other processes use the rest of the memory, and the remaining")


def compute_shared_budget(domains: Iterable[MemoryDomain], used_bytes: int, worker_budget: int) -> int:
    """Return the memory that other processes, such as parallel private daemons, leave for this worker.

    A reserve absorbs the growth between two checks. It is at most `used_bytes`, so that small jobs still run
    on a full machine, and at most half of what `worker_budget` leaves, so that a lone worker can reach that.
    """

    def compute_budget(domain: MemoryDomain) -> int:
        reserve_bytes = min(used_bytes, domain.total_bytes // 10, (domain.total_bytes - worker_budget) // 2)
        return max(0, used_bytes + domain.available_bytes - reserve_bytes)

    return min(map(compute_budget, domains))


def _enforce_budget(runners: Collection[JobRunner], budget_bytes: int, scope: str) -> None:
    """Kill the largest tasks first, starting with those of secondary executions, which can be rescheduled."""
    tasks = []
    for runner in runners:
        handles = list(runner.tasks.values())
        # Halve the weight of the first task and the oldest subtask, so that they are killed later.
        subtasks = [handle for handle in handles if isinstance(handle.assignment.task, Subtask)]
        protected_handles = handles[:1] + subtasks[:1]
        tasks += [
            (runner, handle, handle.memory_bytes / (2 if handle in protected_handles else 1))
            for handle in handles
        ]
    total_bytes = sum(handle.memory_bytes for _, handle, _ in tasks)
    tasks.sort(key=lambda task: (task[0].load.secondary and task[2] > 0, task[2]))
    while total_bytes > budget_bytes:
        runner, handle, _ = tasks.pop()
        total_bytes -= handle.memory_bytes
        reason = (
            f"{scope} {budget_bytes >> 20} MiB memory limit was exceeded: "
            f"the task used {handle.memory_bytes >> 20} MiB"
        )
        runner.abort_task(handle, "memout", reason)
