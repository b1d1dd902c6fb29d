"""A worker's drain state and exit deadline. The caller supplies the time."""

import math

IDLE_EXIT_SECONDS = 0.5
"""A draining worker delays its exit by this time after becoming idle, since messages may be in transit."""


class DrainController:
    def __init__(self, drain_at: float) -> None:
        self._drain_at = drain_at
        self._deadline = self._idle_exit_at = math.inf
        self.draining = False

    def request_drain(self, now: float, timeout: float = math.inf) -> None:
        """Drain now, and exit within `timeout` seconds. A second finite timeout exits immediately."""
        self._drain_at = now
        if timeout < math.inf:
            self._deadline = now + timeout if self._deadline == math.inf else now

    def start_drain_if_due(self, now: float) -> bool:
        """Start draining if `now` has reached the drain time. Return whether the state changed."""
        if self.draining or now < self._drain_at:
            return False
        self.draining = True
        return True

    def should_exit(self, now: float, is_busy: bool) -> bool:
        is_idle = self.draining and not is_busy
        self._idle_exit_at = min(self._idle_exit_at, now + IDLE_EXIT_SECONDS) if is_idle else math.inf
        return now >= min(self._deadline, self._idle_exit_at)
