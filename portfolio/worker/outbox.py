"""Delays a failure report briefly, along with the reports after it. The caller supplies the time.

A batch system ends an allocation by signalling every process in it, and tasks may exit before their worker
does. If those exits were reported, the daemon would fail jobs that it should run elsewhere.
"""

import math
from collections.abc import Callable

from portfolio_protocol.reports import Ended, Refused, Report

FAILURE_DELAY_SECONDS = 0.1


class Outbox:
    def __init__(self, transmit: Callable[[Report], None], delays_failures: bool) -> None:
        self._transmit, self._delays_failures = transmit, delays_failures
        self._delayed: list[Report] = []
        self.due_at = math.inf

    def send_report(self, report: Report, now: float) -> None:
        is_crash = isinstance(report, Ended) and report.outcome == "crashed"
        is_error = isinstance(report, Refused) and report.status == "error"
        if self._delayed or (self._delays_failures and (is_crash or is_error)):
            self._delayed.append(report)
            self.due_at = min(self.due_at, now + FAILURE_DELAY_SECONDS)
        else:
            self._transmit(report)

    def flush_reports(self) -> None:
        for report in self._delayed:
            self._transmit(report)
        self.discard_reports()

    def discard_reports(self) -> None:
        self._delayed, self.due_at = [], math.inf
