"""The scaling policy: which farm workers to start, retire and release. The caller supplies `now`."""

import math
import os
from collections import deque
from dataclasses import dataclass, field

from portfolio.config import Farm
from portfolio_protocol.frames import Header

RETRY_SECONDS = 30.0
"""Backoff after a worker failure, so that a misconfiguration does not flood the batch system."""

RETIRE_GRACE_SECONDS = 2.0
"""Grace period for a worker that is retired before it registers, since it may be registering concurrently."""


@dataclass
class FarmWorker:
    deadline: float
    """The worker is released unless the daemon lists it by this time."""

    is_registered: bool = False
    is_draining: bool = False
    job_count: int = 0


@dataclass
class ScalingPlan:
    start: list[str] = field(default_factory=list)
    retire: list[str] = field(default_factory=list)
    """Workers to drain."""

    release: list[str] = field(default_factory=list)
    """Workers that the daemon does not list, so cancelling their allocations loses no jobs."""


class WorkerSet:
    def __init__(self, farm: Farm, lease_seconds: float) -> None:
        self.members: dict[str, FarmWorker] = {}
        self._farm, self._lease_seconds = farm, lease_seconds
        self._window_maxima: deque[tuple[float, int]] = deque()
        """Monotonic queue of (time, target_count) over `idle_seconds`; the first entry is the maximum."""
        self._retry_at = -math.inf

    def plan_scaling(self, core_demand: int, workers: list[Header], now: float) -> ScalingPlan:
        """`workers` lists every worker registered with the daemon, including those outside the farm."""
        farm, plan = self._farm, ScalingPlan()
        plan.release = self._sync_members({worker["name"]: worker for worker in workers}, now)
        external_cores = sum(
            worker["cores"]
            for worker in workers
            if not (worker["name"] in self.members or worker["draining"])
        )
        target_count = min(
            max(math.ceil((core_demand - external_cores) / farm.cores), farm.min_workers), farm.max_workers
        )
        active_workers = {name: member for name, member in self.members.items() if not member.is_draining}
        if now >= self._retry_at:
            start_count = min(target_count - len(active_workers), farm.max_workers - len(self.members))
            plan.start = [f"farm-{os.urandom(4).hex()}" for _ in range(start_count)]
            self.members |= {name: FarmWorker(now + farm.start_seconds) for name in plan.start}
        idle_names = sorted(
            (name for name in active_workers if not active_workers[name].job_count),
            key=lambda name: active_workers[name].is_registered,
        )
        plan.retire = idle_names[
            : max(0, len(active_workers) - self._update_window_maximum(target_count, now))
        ]
        for name in plan.retire:
            active_workers[name].is_draining, active_workers[name].deadline = True, now + RETIRE_GRACE_SECONDS
        return plan

    def remove_worker(self, name: str, failed: bool, now: float) -> None:
        del self.members[name]
        if failed:
            self._retry_at = now + RETRY_SECONDS

    def _sync_members(self, registered_workers: dict[str, Header], now: float) -> list[str]:
        expired_names = []
        for name, member in list(self.members.items()):
            if worker := registered_workers.get(name):
                member.is_registered, member.job_count = True, worker["jobs"]
                member.is_draining |= worker["draining"]
                # A disconnected worker has two lease periods to reconnect.
                member.deadline = now if member.is_draining else now + 2 * self._lease_seconds
            elif now >= member.deadline:
                del self.members[name]
                expired_names.append(name)
            else:
                member.job_count = 0
        return expired_names

    def _update_window_maximum(self, target_count: int, now: float) -> int:
        while self._window_maxima and self._window_maxima[-1][1] <= target_count:
            self._window_maxima.pop()
        self._window_maxima.append((now, target_count))
        while self._window_maxima[0][0] < now - self._farm.idle_seconds:
            self._window_maxima.popleft()
        return self._window_maxima[0][1]
