"""The daemon's telemetry. `Observer` logs events; its subclass `Metrics` also exports metrics."""

import logging
from collections.abc import Iterable

from portfolio.scheduler.model import Execution
from portfolio.scheduler.results import Result
from portfolio.scheduler.snapshots import Load
from portfolio.storage.job import Job

FAST_JOB_CPU_SECONDS = 0.1
"""Answers that take less CPU time are frequent, and are logged only at the debug level."""

log = logging.getLogger(__name__)


class Observer:
    def record_job(self, job: Job) -> None:
        level = logging.DEBUG if job.result and _is_fast_success(job.result) else logging.INFO
        if job.result and log.isEnabledFor(level):
            fields = job.to_summary(0.0) | {"cause": job.result.fields.get("message")}
            del fields["remaining"]
            # `name` is a reserved attribute of a log record.
            fields["input"] = fields.pop("name")
            log.log(level, "a job finished", extra=fields)

    def record_execution(self, execution: Execution) -> None:
        for attempt in execution.attempts:
            if attempt.outcome in ("rejected", "crashed"):
                fields = {
                    "job": execution.request.job,
                    "engine": attempt.entry.name,
                    "cause": attempt.reason,
                }
                log.warning("an attempt failed", extra={**fields, "outcome": attempt.outcome})
        for goal in execution.goals:
            if goal.disagreed and goal.result:
                log.error(
                    "engines disagree",
                    extra={"job": execution.request.job, "cause": goal.result.fields["message"]},
                )

    def record_lost_worker(self) -> None:
        log.warning("a worker was lost")

    def record_refusal(self) -> None:
        """Not logged, since any client could flood the log with invalid requests."""

    def register_engines(self, names: Iterable[str]) -> None:
        pass

    def update_gauges(self, load: Load, unfinished_count: int, faults: list[str]) -> None:
        pass


def _is_fast_success(result: Result) -> bool:
    """Queue time is excluded; otherwise logging would slow a burst of small jobs."""
    fields = result.fields
    cpu_seconds = 0 if fields["cached"] else sum(attempt["cpu_seconds"] for attempt in fields["attempts"])
    return result.is_answer and cpu_seconds < FAST_JOB_CPU_SECONDS
