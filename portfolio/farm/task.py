"""The Dask task. Its worker drains when the task is cancelled, and terminates with the Dask worker."""

import signal
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import psutil
from distributed import Status, get_worker

from portfolio.managed_process import WORKER_MODULE, ManagedProcess

POLL_SECONDS = 0.2


@dataclass(repr=False)
class SecretSettings:
    """Dask may print a task's arguments, and `settings` contains a secret key."""

    settings: dict[str, Any]


def run_worker(name: str, secret: SecretSettings, lifetime: float | None) -> None:
    """`lifetime` is in seconds from the start of the Dask worker, which is the allocation's start."""
    dask_worker = get_worker()
    task = dask_worker.state.tasks[dask_worker.get_current_task()]
    if lifetime is not None:
        lifetime -= time.time() - psutil.Process().create_time()
    with closing(ManagedProcess(WORKER_MODULE)) as worker:
        worker.send_settings({**secret.settings, "name": name, "lifetime": lifetime})
        while worker.process.poll() is None:
            if dask_worker.status in (Status.closing, Status.closed, Status.failed):
                return
            # Dask cannot interrupt a running task; cancellation only sets `task.state`.
            if task.state == "cancelled":
                worker.process.send_signal(signal.SIGUSR1)
            time.sleep(POLL_SECONDS)
        if worker.process.returncode and task.state != "cancelled":
            raise RuntimeError(
                worker.read_error() or f"worker {name} exited with status {worker.process.returncode}"
            )


def dask_setup(_dask_worker: object) -> None:
    """Dask runs this in a batch job. Its SIGTERM handler can hang, and outlive the allocation."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
