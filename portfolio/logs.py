"""Logs as JSON, one object per line, on standard error. Pass fields as `extra`."""

import json
import logging
import os
import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

_STANDARD_FIELDS = vars(logging.makeLogRecord({})).keys()
_MAX_QUEUED_LINES = 10_000


class _Handler(logging.Handler):
    """Writes from a thread, and drops lines when the queue is full, so a stalled reader blocks no job."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.Queue[bytes] = queue.Queue(_MAX_QUEUED_LINES)
        self._writer = threading.Thread(target=self._write_lines, daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS},
        }
        if record.exc_info:
            line["traceback"] = logging.Formatter().formatException(record.exc_info)
        with suppress(queue.Full):
            self._lines.put_nowait(json.dumps(line, default=str).encode() + b"\n")

    def drain_queue(self) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(b"")
        self._writer.join(1)

    def _write_lines(self) -> None:
        while line := self._lines.get():
            with suppress(OSError):
                os.write(2, line)


@contextmanager
def start_logging(level: str) -> Iterator[None]:
    handler = _Handler()
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    try:
        yield
    finally:
        handler.drain_queue()
