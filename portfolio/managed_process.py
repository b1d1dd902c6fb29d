"""A subprocess that reads its settings from standard input, and exits when that pipe closes."""

import json
import subprocess
import sys
from contextlib import suppress
from typing import Any

WORKER_MODULE = "portfolio.worker"


class ManagedProcess:
    """The process starts before `send_settings`, so that its start-up overlaps the caller's."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._settings = b""
        self._start_process()

    def send_settings(self, settings: dict[str, Any]) -> None:
        self._settings = json.dumps(settings).encode() + b"\n"
        self._write_settings()

    def read_error(self) -> str:
        """Return the error message that the exited process wrote to standard output, if any."""
        return self.process.stdout.read().decode(errors="replace").strip() if self.process.stdout else ""

    def restart_process(self) -> None:
        self.close()
        self._start_process()
        self._write_settings()

    def close(self) -> None:
        try:
            self.process.communicate(timeout=10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def _start_process(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", self._module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )

    def _write_settings(self) -> None:
        with suppress(BrokenPipeError):
            if self.process.stdin:
                self.process.stdin.write(self._settings)
