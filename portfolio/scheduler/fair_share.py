"""Execution order: higher priority, then the client with fewer in progress, then less recent usage."""

import heapq
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable

from portfolio.scheduler.model import Execution

Rank = tuple[int, int, float, int]
"""The minimum is scheduled first."""

QueueKey = tuple[int, str]
"""A priority and a client."""

HALF_LIFE_SECONDS = 60.0


class UsageTracker:
    """Each client's core time, with exponential decay."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = {}

    def charge_usage(self, core_counts: Iterable[tuple[str, int]], elapsed_seconds: float) -> None:
        decay = math.exp2(-elapsed_seconds / HALF_LIFE_SECONDS)
        self._seconds = {
            client: seconds * decay for client, seconds in self._seconds.items() if seconds * decay > 0.01
        }
        for client, core_count in core_counts:
            self._seconds[client] = self._seconds.get(client, 0.0) + core_count * elapsed_seconds

    def get_rank(self, execution: Execution, preceding_count: int) -> Rank:
        """`preceding_count` is the number of the client's executions in progress that precede this one."""
        return -execution.priority, preceding_count, self._seconds.get(execution.client, 0.0), execution.id


class FairQueue:
    """One FIFO queue for each priority and client.

    There may be a queue for every job, since each local command is a client. Clients with no usage have a
    fixed rank, and are stored in a heap. Only the remaining clients are re-ranked on each call.
    """

    def __init__(self, get_rank: Callable[[Execution], Rank]) -> None:
        self._get_rank = get_rank
        self._queues: dict[QueueKey, OrderedDict[int, Execution]] = {}
        self._unserved: list[tuple[int, int, str]] = []
        self._served: set[QueueKey] = set()
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def __contains__(self, execution: Execution) -> bool:
        return execution.id in self._queues.get((execution.priority, execution.client), ())

    def add_execution(self, execution: Execution) -> None:
        queue = self._queues.setdefault((execution.priority, execution.client), OrderedDict())
        queue[execution.id] = execution
        self._length += 1
        # An execution requeued after a worker failure is the oldest, so it goes to the head.
        if execution.id <= next(iter(queue)):
            queue.move_to_end(execution.id, last=False)
            self._index_head(execution)

    def remove_execution(self, execution: Execution) -> bool:
        if execution not in self:
            return False
        queue = self._queues[key := (execution.priority, execution.client)]
        was_head = execution.id == next(iter(queue))
        del queue[execution.id]
        self._length -= 1
        if not queue:
            del self._queues[key]
            self._served.discard(key)
        elif was_head:
            self._index_head(self._get_head(key))
        return True

    def count_preceding_executions(self, execution: Execution, priority: int, client: str) -> int:
        """An upper bound on the number of executions preceding `execution` in the given queue."""
        queue = self._queues.get((priority, client)) or OrderedDict()
        return len(queue) - (execution.id in queue)

    def move_execution(self, execution: Execution, priority: int, client: str) -> None:
        if (priority, client) != (execution.priority, execution.client):
            self.remove_execution(execution)
            execution.priority, execution.client = priority, client
            self.add_execution(execution)

    def get_first_execution(self) -> Execution:
        candidates: list[Execution] = []
        while self._unserved and not candidates:
            if self._is_valid_entry(entry := self._unserved[0]):
                head = self._get_head(key := (-entry[0], entry[2]))
                if self._get_rank(head)[1:3] == (0, 0.0):
                    candidates.append(head)
                    continue
                self._served.add(key)
            heapq.heappop(self._unserved)
        return min([*candidates, *map(self._get_head, self._served)], key=self._get_rank)

    def _get_head(self, key: QueueKey) -> Execution:
        return next(iter(self._queues[key].values()))

    def _is_valid_entry(self, entry: tuple[int, int, str]) -> bool:
        key = -entry[0], entry[2]
        return key in self._queues and key not in self._served and self._get_head(key).id == entry[1]

    def _index_head(self, head: Execution) -> None:
        if len(self._unserved) > 2 * len(self._queues) + 64:
            self._unserved = sorted(set(filter(self._is_valid_entry, self._unserved)))
        if (head.priority, head.client) not in self._served:
            heapq.heappush(self._unserved, (-head.priority, head.id, head.client))
