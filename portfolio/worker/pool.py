"""Manages a fork server and idle child processes, and assigns queued tasks to them.

A task stays queued until a child exists for it, so a task that is cancelled first never starts. Loading Numba
takes longer than a small job, so a cold pool loads kernels only for the engine tasks that jobs need.
"""

import itertools
import logging
import signal
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

import zmq

from portfolio.watchdog import Watchdog
from portfolio.worker import linux
from portfolio.worker.channel import MAX_DESCRIPTORS
from portfolio.worker.fork_client import Child, ForkServerClient, describe_exit_code
from portfolio.worker.launcher import ForkServerProcess, launch_fork_server
from portfolio_protocol.children import (
    NUMBA,
    Assignment,
    ChildReport,
    Configure,
    Finished,
    Forked,
    InPlugin,
    Inventory,
)
from portfolio_protocol.commands import Load

_MAX_TASKS_PER_CHILD = 20_000
_MAX_SPARES = 4
_MAX_RESERVE = 10
"""Children forked before the fork server loads kernels, for the engines that need none."""

_PIPELINE_DEPTH, _MAX_PIPELINED_BYTES = 8, 8192
"""Small quick loads that are sent to a child ahead of time. Together they fit the socket's buffer."""

log = logging.getLogger(__name__)


class WorkerError(Exception):
    """The worker cannot continue."""


@dataclass(eq=False)
class TaskHandle:
    assignment: Assignment
    descriptors: list[int]
    needs_numba: bool
    on_report: Callable[["TaskHandle", ChildReport | None, list[int]], None]
    """Called with None if the child has exited."""

    child: Child | None = None
    assigned_at: float = 0.0
    has_reported: bool = False
    is_paused: bool = False
    is_frozen: bool = False
    memory_bytes: int = 0
    descendants_cpu_seconds: float = 0.0

    @property
    def is_quick(self) -> bool:
        return isinstance(self.assignment.task, Load) and self.assignment.task.quick


class Pool:
    _requested_kernels: set[str]
    _unsent_kernels: set[str]
    _has_reserve: bool

    def __init__(
        self,
        server: ForkServerProcess,
        poller: zmq.Poller,
        settings: Configure,
        cores: int,
        watchdog: Watchdog,
        on_change: Callable[[], None],
        on_reset: Callable[[], None],
    ) -> None:
        """Calls `on_change` when `inventory` or `faults` changes, and `on_reset` after a server restart."""
        self.faults: list[str] = []
        self.assigned: dict[Child, TaskHandle] = {}
        self._poller, self._settings, self._cores, self._watchdog = poller, settings, cores, watchdog
        self._on_change, self._on_reset = on_change, on_reset
        self._children: dict[int, Child] = {}
        self._idle: list[Child] = []
        self._queue: dict[TaskHandle, None] = {}
        self._quick_queue: dict[TaskHandle, None] = {}
        self._pipelines: dict[Child, list[TaskHandle]] = {}
        self._attach_server(server)

    @property
    def has_quick_backlog(self) -> bool:
        return bool(self._quick_queue and self._pipelines)

    def submit_task(self, handle: TaskHandle) -> None:
        (self._quick_queue if handle.is_quick else self._queue)[handle] = None
        if handle.needs_numba:
            self.request_kernels([NUMBA])

    def assign_task(self, handle: TaskHandle, child: Child) -> None:
        handle.child, handle.assigned_at, self.assigned[child] = child, time.monotonic(), handle
        child.channel.send_message(handle.assignment, handle.descriptors)

    def cancel_task(self, handle: TaskHandle) -> None:
        pipeline_owners = (child for child, pipeline in self._pipelines.items() if handle in pipeline)
        if child := handle.child or next(pipeline_owners, None):
            self.kill_child(child)
        (self._quick_queue if handle.is_quick else self._queue).pop(handle, None)

    def request_kernels(self, engine_tasks: Collection[str]) -> None:
        if new_tasks := set(engine_tasks) - self._requested_kernels:
            self._requested_kernels |= new_tasks
            engines = self.inventory.engines if self.inventory else []
            unloaded_tasks = {
                engine.task for engine in engines if engine.enabled and engine.name not in self._loaded
            }
            self._unsent_kernels |= new_tasks & (unloaded_tasks | {NUMBA} - self._loaded)

    def recycle_child(self, child: Child) -> None:
        """Reuse `child` after a small load, or kill it if it is not reusable or not needed."""
        child.task_count += 1
        child.set_paused(False)
        if pipeline := self._pipelines.pop(child, None):
            self.assigned[child] = handle = pipeline.pop(0)
            handle.child, handle.assigned_at, self._pipelines[child] = child, time.monotonic(), pipeline
        elif not self._is_reusable(child) or len(self._idle) >= self._cores + _MAX_SPARES:
            self.kill_child(child)
        else:
            self._idle.append(child)

    def kill_child(self, child: Child) -> None:
        if self._children.pop(child.channel.fileno(), None):
            pending_handles = [self.assigned.pop(child, None), *self._pipelines.pop(child, ())]
            # A quick load has no side effect, so requeue those that were assigned to `child`.
            for handle in (handle for handle in pending_handles if handle and handle.is_quick):
                handle.child, self._quick_queue[handle] = None, None
            if child in self._idle:
                self._idle.remove(child)
            child.send_signal(signal.SIGKILL)
            self._server.unreaped_pids.append(child.pid)
            self._poller.unregister(child.channel.fileno())
            child.channel.close()

    def dispatch_tasks(self) -> None:
        """Assign queued tasks to idle children, and request the children that are missing."""
        quick_slots = self._cores - sum(handle.is_quick for handle in self.assigned.values())
        waiting_count = 0
        for handle in [*self._queue, *itertools.islice(self._quick_queue, max(0, quick_slots))]:
            eligible_children = [
                child for child in self._idle if not handle.needs_numba or NUMBA in child.loaded
            ]
            if eligible_children and not handle.is_paused:
                # The most recently used child has its pages mapped already.
                self._idle.remove(eligible_children[-1])
                del (self._quick_queue if handle.is_quick else self._queue)[handle]
                self.assign_task(handle, eligible_children[-1])
            else:
                waiting_count += not handle.is_paused
        if self._quick_queue and quick_slots <= 0:
            self._fill_pipelines()
        if not self._server.is_busy:
            self._request_children(waiting_count)

    def _fill_pipelines(self) -> None:
        for child in [
            child for child, handle in self.assigned.items() if handle.is_quick and self._is_reusable(child)
        ]:
            pipeline = self._pipelines.setdefault(child, [])
            for handle in list(itertools.islice(self._quick_queue, _PIPELINE_DEPTH - len(pipeline))):
                if sum(map(len, handle.assignment.task.frames)) <= _MAX_PIPELINED_BYTES:
                    del self._quick_queue[handle]
                    pipeline.append(handle)
                    child.channel.send_message(handle.assignment)

    def _is_reusable(self, child: Child) -> bool:
        return child.loaded == self._loaded and child.task_count < _MAX_TASKS_PER_CHILD

    def _request_children(self, waiting_count: int) -> None:
        spare_count = min(self._cores + 1, _MAX_SPARES) if self._loaded else 1
        missing_count = waiting_count + spare_count - len(self._idle)
        if self._unsent_kernels and self.inventory:
            engines = [engine for engine in self.inventory.engines if engine.task in self._unsent_kernels]
            reserve_count = min(sum(not engine.compiled for engine in engines), _MAX_RESERVE)
            if reserve_count > len(self._idle) and not self._has_reserve:
                self._server.send_request(reserve_count - len(self._idle))
                self._has_reserve = True
            else:
                self._server.send_request(0, self._unsent_kernels)
                self._unsent_kernels, self._has_reserve = set(), False
        elif missing_count > 0 or self._server.unreaped_pids:
            # Limit the batch size: the server replies only after forking every child in the request.
            self._server.send_request(max(0, min(missing_count, max(1, waiting_count), MAX_DESCRIPTORS)))

    def read_descriptor(self, descriptor: int) -> None:
        """The channel may have been closed since it was found readable."""
        if descriptor == self._server.channel.fileno():
            self._read_server()
        elif child := self._children.get(descriptor):
            while self.read_child(child) and child in self._pipelines:
                continue

    def read_child(self, child: Child) -> bool:
        if not child.channel.is_readable():
            return False
        report, descriptors = child.channel.receive_message()
        if report is None:
            # Check the fork server first: if its exit killed the child, do not report a task crash.
            self._read_server()
            self.handle_child_exit(child)
        elif handle := self.assigned.get(child):
            if isinstance(report, Finished):
                del self.assigned[child]
            handle.has_reported = True
            handle.on_report(handle, report, descriptors)
        return True

    def handle_child_exit(self, child: Child) -> None:
        if handle := self.assigned.pop(child, None):
            handle.on_report(handle, None, [])
        self.kill_child(child)

    def replace_frozen_processes(self, now: float) -> None:
        """Call at about 1 s intervals. The empty request is the fork server's heartbeat."""
        server = self._server
        children = {child.pid: child for child in self._children.values() if not child.is_paused}
        is_reply_pending = dict.fromkeys(children, False) | {
            child.pid: not (handle.has_reported or isinstance(handle.assignment.task, Load))
            for child, handle in self.assigned.items()
            if not child.is_paused
        }
        # A plugin that hangs while loading is bounded by `plugin_seconds` instead.
        is_reply_pending[server.process.pid] = server.is_busy and self._current_plugin is None
        faults = []
        for pid, must_replace in self._watchdog.check_processes(is_reply_pending, now).items():
            role = "child process" if pid in children else "fork server"
            if not must_replace:
                faults.append(f"{role} {pid} is frozen")
                continue
            log.warning("killing an unresponsive process", extra={"role": role, "pid": pid})
            if pid not in children:
                self._is_server_frozen = True
                server.process.kill()
            elif handle := self.assigned.get(children[pid]):
                handle.is_frozen = True
            if pid in children:
                self.handle_child_exit(children[pid])
        if not server.is_busy:
            server.send_request(0)
        if faults != self.faults:
            self.faults = faults
            self._on_change()

    def close(self) -> None:
        for child in list(self._children.values()):
            self.kill_child(child)
        self._server.close()
        linux.kill_descendants(self._server.unreaped_pids)

    def _attach_server(self, server: ForkServerProcess) -> None:
        self._server = ForkServerClient(server, self._settings)
        self.inventory: Inventory | None = None
        self._loaded = frozenset[str]()
        self._requested_kernels = set[str]()
        self._unsent_kernels = set[str]()
        self._current_plugin: str | None = None
        self._has_reserve = self._is_server_frozen = False
        self._poller.register(self._server.channel.fileno(), zmq.POLLIN)

    def _read_server(self) -> None:
        while self._server.channel.is_readable():
            match reply := self._server.channel.receive_message()[0]:
                case InPlugin(plugin):
                    self._current_plugin = plugin
                case Forked():
                    for child in self._server.complete_request(reply, self._loaded):
                        self._children[child.channel.fileno()] = child
                        self._poller.register(child.channel.fileno(), zmq.POLLIN)
                        self._idle.insert(0, child)
                case Inventory():
                    self._update_inventory(reply)
                case _:
                    self._replace_server()

    def _update_inventory(self, inventory: Inventory) -> None:
        for fault in inventory.broken:
            if not (self.inventory and fault in self.inventory.broken):
                log.warning(
                    "a plugin or engine failed to load",
                    extra={"what": fault["name"], "cause": fault["reason"]},
                )
        self.inventory, self._loaded = inventory, frozenset(inventory.loaded)
        for child in [child for child in self._idle if child.loaded != self._loaded]:
            self.kill_child(child)
        self._on_change()

    def _replace_server(self) -> None:
        self._poller.unregister(self._server.channel.fileno())
        cause = describe_exit_code(self._server.close())
        if self._current_plugin is not None and not self._is_server_frozen:
            self._settings.broken[self._current_plugin] = f"the plugin hung or crashed while loading: {cause}"
        elif not (self.inventory or self._is_server_frozen):
            raise WorkerError(f"the fork server could not start: {cause}")
        log.warning("replacing the fork server", extra={"cause": cause})
        for child in list(self._children.values()):
            self.kill_child(child)
        linux.kill_descendants()
        self._attach_server(launch_fork_server())
        self._on_reset()
