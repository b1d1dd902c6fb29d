"""Removes finished jobs by age, number and size.

Large results have a budget of their own, so that one of them does not evict all the others. Before its age
limit, a large result is removed only after it was delivered.
"""

import math
from contextlib import closing
from sqlite3 import Connection

from portfolio.config import Retention
from portfolio.storage.database import PRUNE_BATCH, Database
from portfolio.storage.job import Job, JobKey

LARGE_RESULT_FRACTION = 0.25
"""Of `result_bytes`."""

REDELIVERY_SECONDS = 600.0
"""How long a large result stays after its first delivery, which may have been interrupted."""


class ResultPruner:
    def __init__(self, database: Database, retention: Retention, epoch: float, private: bool) -> None:
        self._database, self._retention, self._epoch = database, retention, epoch
        self._max_small_bytes = int(retention.result_bytes * LARGE_RESULT_FRACTION)
        # A private daemon's store is in memory, and its client never reconnects.
        self._redelivery_seconds = 0.0 if private else REDELIVERY_SECONDS
        self._removable_at: dict[JobKey, float] = {}
        self.measure_results()

    def measure_results(self) -> None:
        query = "SELECT count(*), total(bytes) FROM jobs WHERE finished NOT NULL AND bytes <= ?"
        ((self._small_count, self._small_bytes),) = self._database.fetch_rows(query, [self._max_small_bytes])
        query = (
            "SELECT id, owner, bytes, finished FROM jobs WHERE finished NOT NULL AND bytes > ?"
            " ORDER BY finished"
        )
        self._large_results: dict[JobKey, tuple[int, float]] = {
            JobKey(job_id, owner): (row_bytes, finished_at)
            for job_id, owner, row_bytes, finished_at in self._database.fetch_rows(
                query, [self._max_small_bytes]
            )
        }

    def add_result(self, job: Job, row_bytes: int, now: float) -> None:
        if row_bytes <= self._max_small_bytes:
            self._small_count, self._small_bytes = self._small_count + 1, self._small_bytes + row_bytes
        else:
            self._large_results[job.key] = row_bytes, now + self._epoch
            if job.is_delivered:
                self.record_delivery(job, now)

    def record_delivery(self, job: Job, now: float) -> None:
        job.is_delivered = True
        if job.key in self._large_results:
            self._removable_at.setdefault(job.key, now + self._redelivery_seconds)

    def prune_results(self, now: float) -> None:
        """Remove a batch of the oldest results that exceed a limit."""
        cutoff_time = now + self._epoch - self._retention.days * 86_400
        self.remove_results(
            self._find_small_results(cutoff_time) + self._find_large_results(cutoff_time, now)
        )

    def remove_results(self, keys: list[JobKey]) -> None:
        if not keys:
            return

        def delete_rows(sql: Connection) -> list[tuple[JobKey, object]]:
            query = "SELECT bytes FROM jobs WHERE id = ? AND owner = ?"
            rows = [(key, row[0]) for key in keys for row in sql.execute(query, key).fetchall()]
            sql.executemany("DELETE FROM jobs WHERE id = ? AND owner = ?", keys)
            return rows

        for key, row_bytes in self._database.run_transaction(delete_rows):
            self._removable_at.pop(key, None)
            if self._large_results.pop(key, None) is None and isinstance(row_bytes, int):
                self._small_count, self._small_bytes = self._small_count - 1, self._small_bytes - row_bytes

    def _find_small_results(self, cutoff_time: float) -> list[JobKey]:
        def find_keys(sql: Connection) -> list[JobKey]:
            keys: list[JobKey] = []
            total_bytes = self._small_bytes
            query = (
                "SELECT id, owner, bytes, finished FROM jobs WHERE finished NOT NULL AND bytes <= ?"
                " ORDER BY finished LIMIT ?"
            )
            with closing(sql.execute(query, [self._max_small_bytes, PRUNE_BATCH])) as rows:
                for job_id, owner, row_bytes, finished_at in rows:
                    is_within_count = self._small_count - len(keys) <= self._retention.jobs
                    if (
                        is_within_count
                        and total_bytes <= self._retention.result_bytes
                        and finished_at >= cutoff_time
                    ):
                        break
                    keys.append(JobKey(job_id, owner))
                    total_bytes -= row_bytes
            return keys

        return self._database.run_queries(find_keys)

    def _find_large_results(self, cutoff_time: float, now: float) -> list[JobKey]:
        keys = []
        excess_bytes = sum(size for size, _ in self._large_results.values()) - self._retention.result_bytes
        for key, (row_bytes, finished_at) in self._large_results.items():
            if finished_at < cutoff_time or (
                excess_bytes > 0 and self._removable_at.get(key, math.inf) <= now
            ):
                keys.append(key)
                excess_bytes -= row_bytes
        return keys[:PRUNE_BATCH]
