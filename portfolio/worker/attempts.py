"""Runs an attempt inside a child, and converts its return value or exception into a report."""

import time
from collections.abc import Callable

from portfolio import kinds
from portfolio.worker import shared_memory
from portfolio.worker.channel import Channel
from portfolio_protocol.reports import Depth, Ended, Interim, Split
from portfolio_protocol.structs import TaskId

_REPORT_CPU_FRACTION = 0.05
_MIN_REPORT_SECONDS, _INITIAL_BUDGET_SECONDS = 0.002, 0.05
"""The minimum charge for a progress report, which covers the daemon's cost, and the budget at the start."""

_DEPTH_SECONDS_PER_GOAL = 5e-5
"""The daemon stores and caches a depth for each goal of the task."""


def run_attempt(
    task: TaskId, attempt: Callable[[], kinds.EncodedAnswer | kinds.Split | None]
) -> tuple[Ended, shared_memory.Published | None]:
    """Return the report, and the artifact of a split."""
    start_time, artifact = time.process_time(), None
    try:
        outcome = attempt()
        report = Ended(task, "gave-up")
        if isinstance(outcome, kinds.Split):
            split = Split(
                outcome.subtask_count,
                outcome.reducer,
                min(outcome.seconds, 1e9),
                outcome.slow,
                outcome.digest,
            )
            report = Ended(
                task, "prepared", answer=outcome.answer.fields, split=split, frames=outcome.answer.frames
            )
            artifact = None if outcome.artifact is None else shared_memory.publish_value(outcome.artifact)
        elif outcome:
            report = Ended(task, "answered", answer=outcome.fields, frames=outcome.frames)
    except kinds.RejectedError as error:
        report = Ended(task, "rejected", reason=str(error))
    except MemoryError:
        report = Ended(task, "memout", reason="memory allocation failed")
    except BaseException as error:
        report = Ended(task, "crashed", reason=ascii(f"{type(error).__name__}: {error}")[1:-1][:1000])
    report.cpu_seconds = time.process_time() - start_time
    return report, artifact


class ProgressReporter:
    """Drops reports when they would take more than a small fraction of the task's CPU time."""

    def __init__(self, channel: Channel, task: TaskId) -> None:
        self._channel, self._task = channel, task
        self._start_time, self._spent_seconds = time.process_time(), 0.0

    def send_interim(self, interim: kinds.InterimAnswer) -> None:
        (fields, frames), score, goals = interim
        self._channel.send_message(Interim(self._task, fields, float(score), goals, frames=frames))

    def report_interim(self, goal: kinds.Goal, answer: object, urgent: bool = False) -> None:
        start_time = time.process_time()
        if isinstance(answer, kinds.InterimAnswer):
            self.send_interim(answer)
        elif urgent or self._has_budget():
            if interim := goal.encode_interim(answer):
                self.send_interim(kinds.InterimAnswer(*interim, []))
            self._spent_seconds += max(_MIN_REPORT_SECONDS, time.process_time() - start_time)

    def report_depth(self, goal_count: int, safe_depth: int) -> None:
        goal_seconds = _DEPTH_SECONDS_PER_GOAL * goal_count
        if self._has_budget(goal_seconds):
            self._channel.send_message(Depth(self._task, int(safe_depth)))
            self._spent_seconds += max(_MIN_REPORT_SECONDS, goal_seconds)

    def _has_budget(self, cost_seconds: float = 0.0) -> bool:
        return self._spent_seconds + cost_seconds <= _INITIAL_BUDGET_SECONDS + _REPORT_CPU_FRACTION * (
            time.process_time() - self._start_time
        )
