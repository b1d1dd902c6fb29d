"""Drops the unchecked cache entries that their engines could no longer produce, or no longer win with."""

from collections.abc import Iterable

from portfolio.config import Config
from portfolio.scheduler.model import WorkerState
from portfolio.storage.cache import Cache
from portfolio.storage.trust import Trust


def invalidate_by_config(cache: Cache, config: Config) -> None:
    def is_outdated(_identity: str, trust: int, name: str) -> bool:
        setting = config.engines.get(name)
        return setting is not None and (
            not setting.enabled or (trust == Trust.DEFAULT and setting.share == 0)
        )

    cache.invalidate_engines(is_outdated)


def invalidate_by_workers(cache: Cache, all_workers: Iterable[WorkerState]) -> None:
    # With no registered worker, as during a restart, engine changes cannot be detected.
    if not (workers := {worker.engine_set: worker for worker in all_workers}.values()):
        return
    identities = {identity for worker in workers for identity in worker.identities.values()}
    trusted_names = {engine.name for worker in workers for engine in worker.offer.engines if engine.trusted}

    def is_outdated(identity: str, trust: int, name: str) -> bool:
        return identity not in identities or (trust == Trust.DEFAULT and name not in trusted_names)

    cache.invalidate_engines(is_outdated)
