"""Command timing, and a daemon with precompiled kernels to benchmark against."""

import os
import platform
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from portfolio.client import Client

PORTFOLIO = str(Path(sys.executable).with_name("portfolio"))


class CommandResult(NamedTuple):
    seconds: float
    exit_code: int
    output: bytes


class Daemon(NamedTuple):
    endpoint: str
    pid: int


def time_command(command: Sequence[str | Path], timeout: float = 600.0) -> CommandResult:
    """Measure wall time from start to exit. After `timeout` seconds, kill the command's process group."""
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL, process_group=0)
        # Popen.wait(timeout) polls, which would add milliseconds.
        watchdog = threading.Timer(timeout, _kill_group, [process.pid])
        watchdog.start()
        try:
            exit_code = process.wait()
            seconds = time.perf_counter() - start
        finally:
            watchdog.cancel()
            if process.poll() is None:
                _kill_group(process.pid)
        output.seek(0)
        return CommandResult(seconds, exit_code, output.read())


@contextmanager
def start_warm_daemon(*options: str) -> Iterator[Daemon]:
    with Client("", warm=True) as warmup_client:
        warmup_client.engines()
    with tempfile.TemporaryDirectory() as state_directory:
        endpoint = f"ipc://{state_directory}/daemon.sock"
        process = subprocess.Popen(
            [PORTFOLIO, "serve", "--state-dir", state_directory, *options], stderr=subprocess.DEVNULL
        )
        try:
            with Client(endpoint, connect_timeout=30) as client:
                client.engines()
            yield Daemon(endpoint, process.pid)
        finally:
            process.terminate()
            process.wait()


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu_model = next(
        (line.partition(":")[2].strip() for line in lines if line.startswith("model name")),
        platform.machine(),
    )
    return f"{len(os.sched_getaffinity(0))} cores of {cpu_model}, Python {platform.python_version()}"


def _kill_group(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
