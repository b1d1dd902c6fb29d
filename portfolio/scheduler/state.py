"""The scheduler's mutable state."""

import bisect
import heapq
import itertools
import math
from collections import Counter

from portfolio.scheduler.events import Command, Send
from portfolio.scheduler.fair_share import FairQueue, Rank, UsageTracker
from portfolio.scheduler.model import Execution, Task, WorkerState
from portfolio_protocol import commands
from portfolio_protocol.structs import ExecutionId, TaskId


class State:
    def __init__(self, max_worker_losses: int) -> None:
        self.max_worker_losses = max_worker_losses
        self.now = 0.0
        self.draining = False
        self.commands: list[Command] = []
        """The output of the current event."""
        self.serial_numbers = itertools.count(1)
        self.workers: dict[bytes, WorkerState] = {}
        self.executions: dict[ExecutionId, Execution] = {}
        self.tasks: dict[TaskId, Task] = {}
        self.solver_workers: dict[str, WorkerState] = {}
        self.usage = UsageTracker()
        self.usage_updated_at = math.inf
        self.quick_load_counts: Counter[str] = Counter()
        self.placed: dict[str, list[tuple[int, int]]] = {}
        """For each client, the sorted precedences of its executions that have a primary worker."""
        self.quick_queue = FairQueue(
            lambda execution: self.usage.get_rank(execution, self.quick_load_counts[execution.client])
        )
        self.queue = FairQueue(self.get_rank)
        self.may_admit = self.may_preempt = False
        """Whether a queued execution might now be admitted to a free core, or preempt a placed execution."""
        self.unbalanced_workers: dict[WorkerState, None] = {}
        self.wakeups: dict[Execution, float] = {}
        self.wakeup_heap: list[tuple[float, int, Execution]] = []
        """An entry that differs from `wakeups` is obsolete."""

    @property
    def available_workers(self) -> list[WorkerState]:
        return [worker for worker in self.workers.values() if not (self.draining or worker.offer.draining)]

    def get_rank(self, execution: Execution) -> Rank:
        preceding_count = bisect.bisect_left(self.placed.get(execution.client, ()), execution.precedence)
        return self.usage.get_rank(execution, preceding_count)

    def send_command(self, worker: WorkerState, message: commands.Command) -> None:
        self.commands.append(Send(worker.id, message))

    def request_rebalance(self, *workers: WorkerState) -> None:
        self.unbalanced_workers |= dict.fromkeys(workers)

    def request_wakeup(self, execution: Execution, wakeup_at: float) -> None:
        if wakeup_at <= self.now and not execution.running_tasks:
            # An idle core is filled before overdue time slices end. Only a pause, at -inf, precedes it.
            wakeup_at = min(wakeup_at, -1.0)
        if wakeup_at < self.wakeups.get(execution, math.inf):
            self.wakeups[execution] = wakeup_at
            heapq.heappush(self.wakeup_heap, (wakeup_at, next(self.serial_numbers), execution))
