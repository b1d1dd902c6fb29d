"""Simulated workers. They replay a real worker's reports for a real job, and replace solving with a timer."""

import heapq
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import zmq
from msgspec.structs import replace

from benchmarks.running import PORTFOLIO, Daemon
from portfolio.client import Client
from portfolio.worker.service import BEAT_SECONDS
from portfolio_protocol import commands, reports, sockets
from portfolio_protocol.frames import decode_message, encode_message
from portfolio_protocol.keys import Key
from portfolio_protocol.structs import ExecutionId, Parser, TaskId, to_wire

LOAD_SECONDS = 0.02
GIVE_UP_SECONDS = 0.01

_COMMAND_PARSER, _REPORT_PARSER = Parser(commands.Command), Parser(reports.Report)


class Recording(NamedTuple):
    join: reports.Join
    plan: reports.Planned
    """The quick load's plan. A regular load's plan is identical, except that `attempt` is None."""

    inapplicable_engines: set[str]
    """The engines whose outcome for the formula is `gave-up`."""


@contextmanager
def start_workerless_daemon(state_directory: str, *options: str) -> Iterator[Daemon]:
    command = [PORTFOLIO, "serve", "--state-dir", state_directory, "--cores", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            with Client(endpoint := f"ipc://{state_directory}/daemon.sock", connect_timeout=30) as client:
                client.health()
            yield Daemon(endpoint, process.pid)
        finally:
            process.kill()


def record_worker(formula: bytes) -> Recording:
    """Run one job through a proxy between a real worker and its daemon."""
    recorded_reports: list[reports.Report] = []
    with (
        tempfile.TemporaryDirectory() as directory,
        start_workerless_daemon(directory) as daemon,
        Client(daemon.endpoint) as client,
        sockets.connect_socket(daemon.endpoint, None) as daemon_socket,
        sockets.open_socket(zmq.Context.instance(), zmq.DEALER) as worker_socket,
    ):
        worker_socket.bind(proxy_endpoint := f"ipc://{directory}/proxy")
        with subprocess.Popen(
            [PORTFOLIO, "worker", "--connect", proxy_endpoint, "--cores", "1"], stderr=subprocess.DEVNULL
        ) as worker:
            try:
                job = client.submit(formula, run_timeout=2, timeout=600)
                while not job.done():
                    for command_parts in sockets.receive_parts(daemon_socket):
                        worker_socket.send_multipart(command_parts)
                    while worker_socket.poll(1):
                        daemon_socket.send_multipart(report_parts := worker_socket.recv_multipart())
                        recorded_reports.append(_REPORT_PARSER.parse_message(*decode_message(report_parts)))
            finally:
                worker.terminate()
        attempts = job.result().attempts
    join_report = next(report for report in recorded_reports if isinstance(report, reports.Join))
    plan = next(report for report in recorded_reports if isinstance(report, reports.Planned))
    # `attempts[0]` is the quick load's; its outcome is `gave-up` only because of the conflict budget.
    race_attempts = attempts[1:] if plan.attempt else attempts
    inapplicable_engines = {attempt["name"] for attempt in race_attempts if attempt["outcome"] == "gave-up"}
    return Recording(replace(join_report, waiting=[]), plan, inapplicable_engines)


@dataclass
class SimulatedExecution:
    id: ExecutionId
    remaining_seconds: float | None = None
    """The running time until the answer, independent of the core count. None until the first solve task."""

    tasks: set[TaskId] = field(default_factory=set)
    running_tasks: set[TaskId] = field(default_factory=set)
    """The solve tasks that are not paused."""

    running_since: float | None = None
    answered_at: float | None = None


class Simulator:
    """The event loop of all simulated workers, and their measurements."""

    def __init__(self, recording: Recording, model: bytes, job_seconds: float) -> None:
        self.recording, self.model, self.job_seconds = recording, model, job_seconds
        self.workers: dict[sockets.Socket, SimulatedWorker] = {}
        self.message_count = self.rejoin_count = 0
        self.release_latencies: list[float] = []
        """The seconds from each answer to its `Release` command."""
        self._timers: list[tuple[float, float, Callable[[], None]]] = []
        self._poller = zmq.Poller()

    @property
    def busy_slots(self) -> int:
        """Each running execution counts as one slot, even if it also uses otherwise idle slots."""
        return sum(min(worker.slot_count, len(worker.running_executions)) for worker in self.workers.values())

    def add_worker(self, endpoint: str, key: Key, slot_count: int) -> None:
        socket = sockets.connect_socket(endpoint, key)
        self.workers[socket] = SimulatedWorker(self, socket, slot_count, f"simulated-{len(self.workers)}")
        self._poller.register(socket, zmq.POLLIN)

    def schedule_callback(self, delay_seconds: float, callback: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (time.monotonic() + delay_seconds, random.random(), callback))

    def run_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (now := time.monotonic()) < deadline:
            while self._timers and self._timers[0][0] <= now:
                heapq.heappop(self._timers)[2]()
            for socket, _ in self._poller.poll(0):
                for header, frames in sockets.receive_messages(socket):
                    self.message_count += 1
                    self.workers[socket].execute_command(_COMMAND_PARSER.parse_message(header, frames))
            # Busy-polling hundreds of sockets would compete with the daemon for a core.
            time.sleep(0.005)

    def close(self) -> None:
        for socket in self.workers:
            socket.close()


class SimulatedWorker:
    def __init__(self, simulator: Simulator, socket: sockets.Socket, slot_count: int, name: str) -> None:
        self.slot_count = slot_count
        self.running_executions: set[ExecutionId] = set()
        self._simulator, self._socket = simulator, socket
        self._offer = replace(simulator.recording.join, cores=slot_count, name=name)
        self._executions: dict[ExecutionId, SimulatedExecution] = {}
        self._started_count = 0
        self._send_report(self._offer)
        simulator.schedule_callback(random.random() * BEAT_SECONDS, self._send_heartbeat)

    def execute_command(self, command: commands.Command) -> None:
        match command:
            case commands.Load():
                self._start_load(command)
            case commands.Solve() if execution := self._executions.get(command.execution):
                self._start_solve(execution, command)
            case commands.Run() if execution := self._executions.get(command.execution):
                execution.running_tasks -= set(command.pause)
                if execution.remaining_seconds is not None:
                    execution.running_tasks |= execution.tasks.intersection(command.resume)
                for task in command.kill:
                    self._end_task(execution, reports.Ended(task, "stopped"))
                self._update_timer(execution)
            case commands.Release():
                self._release_execution(command.execution)
                if command.confirm:
                    self._send_report(reports.Released(command.execution))
            case commands.Rejoin():
                self._simulator.rejoin_count += 1
                for execution in self._executions.values():
                    execution.tasks.clear()
                    execution.running_since = None
                self._executions.clear()
                self.running_executions.clear()
                self._send_report(self._offer)
            case commands.Error():
                raise SystemExit(f"the daemon rejected a simulated worker's report: {command.message}")

    def _start_load(self, load: commands.Load) -> None:
        execution = self._executions.setdefault(load.execution, SimulatedExecution(load.execution))
        execution.tasks.add(load.task)
        recorded_plan = self._simulator.recording.plan
        # A unique fingerprint prevents cache hits.
        goals = [reports.GoalSpec(fingerprint=os.urandom(32).hex())]
        attempt = recorded_plan.attempt if load.quick else None
        plan = replace(recorded_plan, task=load.task, goals=goals, attempt=attempt)
        self._simulator.schedule_callback(LOAD_SECONDS, partial(self._end_task, execution, plan))

    def _start_solve(self, execution: SimulatedExecution, solve: commands.Solve) -> None:
        if execution.remaining_seconds is None:
            # The first jobs start partly complete, so that their completion times are staggered.
            self._started_count += 1
            factor = random.uniform(0.5, 1.5) if self._started_count > self.slot_count else random.random()
            execution.remaining_seconds = factor * self._simulator.job_seconds
        execution.tasks.add(solve.task)
        execution.running_tasks.add(solve.task)
        self._send_report(reports.Started(solve.task))
        if solve.engine in self._simulator.recording.inapplicable_engines:
            end_report = reports.Ended(solve.task, "gave-up")
            self._simulator.schedule_callback(GIVE_UP_SECONDS, partial(self._end_task, execution, end_report))
        self._update_timer(execution)

    def _update_timer(self, execution: SimulatedExecution) -> None:
        """`remaining_seconds` decreases only while a solve task is running."""
        if execution.remaining_seconds is None:
            return
        now, is_running = time.monotonic(), execution.running_tasks and execution.answered_at is None
        if is_running and execution.running_since is None:
            execution.running_since = now
            self.running_executions.add(execution.id)
            callback = partial(self._report_answer, execution, now)
            self._simulator.schedule_callback(execution.remaining_seconds, callback)
        elif not is_running and execution.running_since is not None:
            execution.remaining_seconds -= now - execution.running_since
            execution.running_since = None
            self.running_executions.discard(execution.id)

    def _report_answer(self, execution: SimulatedExecution, running_since: float) -> None:
        """The timer is stale if the execution has been paused since `running_since`."""
        if execution.running_since == running_since:
            execution.answered_at, model = time.monotonic(), self._simulator.model
            answer = {"status": "sat", "checked": True, "variables": 8 * len(model), "frames": ["model"]}
            end_report = reports.Ended(
                min(execution.running_tasks), "answered", answer=answer, frames=[model]
            )
            self._end_task(execution, end_report)

    def _end_task(self, execution: SimulatedExecution, report: reports.Ended | reports.Planned) -> None:
        if report.task in execution.tasks:
            execution.tasks.remove(report.task)
            execution.running_tasks.discard(report.task)
            self._send_report(report)
            self._update_timer(execution)

    def _release_execution(self, execution_id: ExecutionId) -> None:
        if execution := self._executions.pop(execution_id, None):
            for task in list(execution.tasks):
                self._end_task(execution, reports.Ended(task, "stopped"))
            if execution.answered_at:
                self._simulator.release_latencies.append(time.monotonic() - execution.answered_at)

    def _send_heartbeat(self) -> None:
        self._send_report(reports.Beat())
        self._simulator.schedule_callback(BEAT_SECONDS, self._send_heartbeat)

    def _send_report(self, report: reports.Report) -> None:
        self._simulator.message_count += 1
        sockets.send_parts(self._socket, encode_message(*to_wire(report)))
