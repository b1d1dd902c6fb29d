"""The daemon's event loop. Connects `Core` to the sockets and the clock, and supervises subprocesses."""

import faulthandler
import gc
import logging
import math
import os
import signal
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from types import FrameType
from typing import Any

import zmq

from portfolio.config import Config
from portfolio.daemon.core import Core
from portfolio.daemon.keyring import Keyring
from portfolio.daemon.listener import Listener, acquire_lock
from portfolio.daemon.observer import Observer
from portfolio.managed_process import ManagedProcess
from portfolio.scheduler.snapshots import has_quick_backlog, measure_load
from portfolio.settings import ConfigError
from portfolio.storage.database import Database
from portfolio.watchdog import Watchdog

SUPERVISION_SECONDS = 0.5
COALESCING_SECONDS = 0.005
"""While workers have a backlog of small jobs, this delay batches several results per transaction."""

EXIT_SECONDS = 25.0
"""Once the store is closed, the time to close the sockets, and for the worker and the farm to exit."""

GC_THRESHOLD = 20_000
"""A batch of messages allocates more objects than the default threshold, and nearly all are acyclic."""

MIN_BATCH, MAX_BATCH, MESSAGES_PER_SECOND = 256, 1024, 10_000
"""The read batch scales with the last scheduling time, so that on a large farm neither phase starves."""

log = logging.getLogger(__name__)


class Server:
    """A private server has no persistent store, cache or metrics."""

    def __init__(
        self,
        config: Config,
        worker: ManagedProcess | None,
        private: bool = False,
        warm: bool = True,
        farm: ManagedProcess | None = None,
    ) -> None:
        self._config, self._worker, self._farm, self._private = config, worker, farm, private
        self._stop_at, self._next_supervision = math.inf, 0.0
        self._watchdog = Watchdog(config.lease_seconds)
        self._disk_executor, self._disk_event = ThreadPoolExecutor(1), os.eventfd(0, os.EFD_NONBLOCK)
        self._disk_callbacks: deque[Callable[[], None]] = deque()
        state_directory, default_endpoint = config.state, f"ipc://{config.state}/daemon.sock"
        try:
            state_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = acquire_lock(state_directory / "lock", str(state_directory))
            keyring = Keyring(config.keys)
            self._database = database = (
                Database(None)
                if private
                else Database(state_directory / "store.sqlite", keyring.load_client_keys())
            )
            self._listener = listener = Listener(config.bind or default_endpoint, default_endpoint, keyring)
            observer, now = self._create_observer(), time.monotonic()
            self._core = Core(
                config,
                database,
                self._run_in_background,
                listener.send_message,
                observer,
                now,
                time.time() - now,
                private,
            )
        except OSError as error:
            raise ConfigError(f"cannot use the state directory {state_directory}: {error.strerror}") from None
        if worker:
            local_settings = {
                "shared_inputs": str(self._core.service.uploads.directory),
                "log_level": config.log_level,
            }
            worker.send_settings(
                config.to_worker_settings(listener.local_endpoint, warm, private) | local_settings
            )
        if farm:
            endpoints = {"endpoint": listener.endpoint, "local_endpoint": listener.local_endpoint}
            farm.send_settings({"config": config.model_dump(mode="json"), **endpoints})

    def serve_forever(self, parent_pipe: int | None = None) -> None:
        """Return after SIGINT or SIGTERM, or when `parent_pipe` becomes readable."""
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, self._handle_signal)
        gc.freeze()
        gc.set_threshold(GC_THRESHOLD)
        poller, core = zmq.Poller(), self._core
        for source in (
            *self._listener.sockets,
            self._disk_event,
            *([] if parent_pipe is None else [parent_pipe]),
        ):
            poller.register(source, zmq.POLLIN)
        log.info(
            "listening", extra={"endpoint": self._listener.endpoint, "recovered": len(core.service.jobs)}
        )
        batch_size = MIN_BATCH
        while not self._should_stop():
            if has_quick_backlog(core.scheduler.state):
                time.sleep(COALESCING_SECONDS)
            for source, _ in poller.poll(math.ceil(1000 * max(0.0, core.next_wakeup - time.monotonic()))):
                now = core.service.now = time.monotonic()
                if source == parent_pipe:
                    return
                if source == self._disk_event:
                    os.eventfd_read(source)
                    while self._disk_callbacks:
                        self._disk_callbacks.popleft()()
                else:
                    for message in self._listener.receive_messages(source, batch_size):
                        core.receive_message(*message, now)
            core.advance_time(now := time.monotonic())
            batch_size = min(max(MIN_BATCH, int((time.monotonic() - now) * MESSAGES_PER_SECOND)), MAX_BATCH)
            if now >= self._next_supervision:
                self._next_supervision = now + SUPERVISION_SECONDS
                self._supervise_processes(now)
        core.service.save_backup()
        # A pending sync needs the store's log, which closing the store deletes.
        self._disk_executor.shutdown()
        self._database.sql.close()
        log.info("stopped", extra={"unfinished": len(core.service.jobs)})
        # Terminating a ZeroMQ context has no timeout. If the exit hangs, print all stacks and force it.
        faulthandler.dump_traceback_later(EXIT_SECONDS, exit=True, file=2)
        self._listener.close()

    def _run_in_background(
        self, function: Callable[[], Any], callback: Callable[[Any], None] | None = None
    ) -> None:
        def notify_loop(future: Future[Any]) -> None:
            if callback:
                self._disk_callbacks.append(partial(callback, future.exception() or future.result()))
                os.eventfd_write(self._disk_event, 1)

        self._disk_executor.submit(function).add_done_callback(notify_loop)

    def _create_observer(self) -> Observer:
        if self._private or self._config.metrics_port is None:
            return Observer()
        # Imported lazily, to reduce a private daemon's start-up time.
        from portfolio.daemon.metrics import Metrics

        metrics = Metrics(self._config.metrics_host, self._config.metrics_port, self._config.queue_jobs)
        log.info("serving metrics", extra={"host": self._config.metrics_host, "port": metrics.port})
        return metrics

    def _handle_signal(self, signal_number: int, _frame: FrameType | None) -> None:
        """The first SIGTERM starts draining. Any other signal stops the server immediately."""
        should_drain = signal_number == signal.SIGTERM and self._stop_at == math.inf and not self._private
        self._stop_at = time.monotonic() + (self._config.drain_seconds if should_drain else 0.0)

    def _should_stop(self) -> bool:
        if self._stop_at == math.inf:
            return False
        if not (state := self._core.scheduler.state).draining:
            self._core.start_draining()
            log.info("draining")
        return time.monotonic() >= self._stop_at or measure_load(state).jobs_running == 0

    def _supervise_processes(self, now: float) -> None:
        self._listener.reload_keys()
        if worker := self._worker:
            frozen_pids = self._watchdog.check_processes({worker.process.pid: False}, now)
            self._core.is_local_worker_stopped = bool(frozen_pids)
            if any(frozen_pids.values()) or self._core.local_worker_expired:
                log.warning("killing the unresponsive local worker", extra={"pid": worker.process.pid})
                self._core.local_worker_expired = False
                worker.process.kill()
            elif (exit_status := worker.process.poll()) is not None:
                cause = worker.read_error()
                if self._private and exit_status > 0:
                    raise SystemExit(cause or f"the worker exited with status {exit_status}")
                log.warning("restarting the local worker", extra={"status": exit_status, "cause": cause})
                worker.restart_process()
        if self._farm and (exit_status := self._farm.process.poll()) is not None:
            if cause := self._farm.read_error():
                raise ConfigError(f"farm: {cause}")
            log.warning("restarting the farm", extra={"status": exit_status})
            self._farm.restart_process()
