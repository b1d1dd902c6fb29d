"""Reports of damage to stored jobs. They fail the health check until an operator deletes their file."""

import logging
from datetime import UTC, datetime
from pathlib import Path

log = logging.getLogger(__name__)


class DamageLog:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._reported_causes: set[str] = set()
        self._unsaved_lines: list[str] = []

    def report_damage(self, cause: str) -> None:
        if cause not in self._reported_causes:
            self._reported_causes.add(cause)
            log.error("stored jobs are damaged", extra={"cause": cause})
            self._unsaved_lines.append(f"{datetime.now(UTC).isoformat(timespec='seconds')} {cause}\n")
            self._save_lines()

    def get_fault(self) -> str | None:
        """Every client can read the fault, so it names no job."""
        self._save_lines()
        if self._unsaved_lines or (self._path and self._path.exists()):
            return "stored jobs were damaged or lost: read damage.log in the state directory, then delete it"
        return None

    def _save_lines(self) -> None:
        if self._path and self._unsaved_lines:
            try:
                with self._path.open("a", errors="replace") as file:
                    file.writelines(self._unsaved_lines)
            except OSError:
                return
            self._unsaved_lines.clear()
