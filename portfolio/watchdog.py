"""Detects frozen processes. The caller supplies the time."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

FAULT_SECONDS = 1.0
"""A process that has been stopped for this long is reported."""


class Watchdog:
    """A process is stalled while it is stopped, or sleeps without using CPU time while a reply is pending.

    A runnable process is never stalled, so a busy host causes no false positive.
    """

    def __init__(self, lease_seconds: float) -> None:
        self._lease_seconds = lease_seconds
        self._stalls: dict[int, tuple[float, list[bytes]]] = {}

    def check_processes(self, reply_pending: Mapping[int, bool], now: float) -> dict[int, bool]:
        """Map the pid of each unresponsive process to whether it must be restarted."""
        old_stalls, self._stalls, frozen_pids = self._stalls, {}, {}
        for pid, is_reply_pending in reply_pending.items():
            with suppress(OSError, IndexError):
                stat_fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
                is_stopped, cpu_ticks = stat_fields[0] == b"T", stat_fields[11:13]
                if is_stopped or (is_reply_pending and stat_fields[0] != b"R"):
                    stall_start, old_ticks = old_stalls.get(pid, (now, cpu_ticks))
                    self._stalls[pid] = stall_start, _ = (
                        stall_start if cpu_ticks == old_ticks else now,
                        cpu_ticks,
                    )
                    # A sleeping process may only be waiting for a slow file system.
                    stalled_seconds = (now - stall_start) / (1 if is_stopped else 3)
                    if stalled_seconds >= FAULT_SECONDS:
                        frozen_pids[pid] = stalled_seconds >= max(2 * FAULT_SECONDS, self._lease_seconds / 3)
        return frozen_pids
