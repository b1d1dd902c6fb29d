"""Applies the `WorkerSet`'s scaling plan, with one allocation and one Dask task per worker."""

import asyncio
import logging
import time
from typing import Any

from distributed import Future

from portfolio.config import Config
from portfolio.farm.clusters import Cluster
from portfolio.farm.task import SecretSettings, run_worker
from portfolio.farm.worker_set import WorkerSet
from portfolio_protocol.frames import Header

log = logging.getLogger(__name__)


class Autoscaler:
    def __init__(self, config: Config, cluster: Cluster, settings: SecretSettings) -> None:
        self._cluster, self._settings, self._submit_options = cluster, settings, config.farm.options
        self._worker_set = WorkerSet(config.farm, config.lease_seconds)
        self._tasks: dict[str, Future[None]] = {}
        self._allocations: dict[str, Any] = {}

    async def scale_workers(self, core_demand: int, workers: list[Header]) -> None:
        for name, task in list(self._tasks.items()):
            if task.done():
                await self._handle_exit(name, await task.exception() if task.status == "error" else None)
        plan = self._worker_set.plan_scaling(core_demand, workers, time.monotonic())
        for name in plan.retire:
            log.info("retiring worker", extra={"worker": name})
            await self._tasks.pop(name).cancel()
        for name in plan.release:
            if name in self._tasks:
                log.warning("farm worker not registered by its deadline", extra={"worker": name})
            await self._release_worker(name)
        await asyncio.gather(*map(self._start_worker, plan.start))

    async def aclose(self) -> None:
        await asyncio.gather(*map(self._release_worker, {*self._tasks, *self._allocations}))

    async def _start_worker(self, name: str) -> None:
        cluster, placement = self._cluster, self._submit_options
        if cluster.allocate:
            try:
                self._allocations[name] = await cluster.allocate(name=name)
            except (OSError, RuntimeError, ValueError) as error:
                await self._handle_exit(name, error)
                return
            placement = {"workers": [name]}
        self._tasks[name] = cluster.client.submit(
            run_worker, name, self._settings, cluster.lifetime, key=name, pure=False, **placement
        )
        job_id = getattr(self._allocations.get(name), "job_id", None)
        log.info("worker requested", extra={"worker": name, "batch_job": job_id})

    async def _handle_exit(self, name: str, error: BaseException | None) -> None:
        if error:
            log.error("farm worker failed", extra={"worker": name, "cause": str(error)})
        self._worker_set.remove_worker(name, error is not None, time.monotonic())
        await self._release_worker(name)

    async def _release_worker(self, name: str) -> None:
        if task := self._tasks.pop(name, None):
            task.release()
        if allocation := self._allocations.pop(name, None):
            await allocation.close()
