"""One execution on this worker: its loaded problem, its artifacts and its tasks."""

from collections.abc import Callable
from typing import NamedTuple

from portfolio.worker import usage
from portfolio.worker.file_cache import FileCache, OpenFile
from portfolio.worker.inputs import Inputs
from portfolio.worker.linux import SHARE_PROCESS_PREFIX
from portfolio.worker.pool import Pool, TaskHandle
from portfolio.worker.sessions import SolverSessions
from portfolio_protocol import commands
from portfolio_protocol.children import Assignment, ChildReport, Finished
from portfolio_protocol.reports import Ended, Outcome, Planned, Refused, Report
from portfolio_protocol.structs import ExecutionId, TaskId

_LARGE_INPUT_BYTES = 1 << 20
"""Above this input size, loading waits for compiled kernels."""

_CACHED_ARTIFACT_SHARE_FACTOR = 1000
"""An engine whose artifact is cached is scheduled first, since it needs no preparation."""

_RESEND_MESSAGE = "solver session not found: resend all clauses"


class Services(NamedTuple):
    pool: Pool
    inputs: Inputs
    artifact_cache: FileCache
    sessions: SolverSessions
    send_report: Callable[[Report], None]
    remove_runner: Callable[[ExecutionId], object]


class JobRunner:
    def __init__(self, load: commands.Load, services: Services) -> None:
        self.load = load
        self.tasks: dict[TaskId, TaskHandle] = {}
        self.problem: OpenFile | None = None
        (
            self._pool,
            self._inputs,
            self._artifact_cache,
            self._sessions,
            self._transmit,
            self._remove_runner,
        ) = services
        self._input: OpenFile | None = None
        self._is_large = self._is_multi_goal = False
        self._artifacts: dict[tuple[int, str], OpenFile] = {}
        self._artifact_key: str | None = None
        self._excluded_processes: list[str] = []
        self._hung_engines: set[str] = set()

    def start_load(self, load: commands.Load) -> None:
        self.load, job = load, load.job
        needs_numba = (job.size or 0) > _LARGE_INPUT_BYTES or job.solver is not None
        assignment = Assignment(load, job, suspects=self._excluded_processes)
        self.tasks[load.task] = TaskHandle(assignment, [], needs_numba, self._handle_load_report)
        if job.sha256:
            self._inputs.request_input(job.sha256, job.size or 0, self._submit_load)
        else:
            self._submit_load(None)

    def start_task(self, task: commands.Solve | commands.Subtask | commands.Verify) -> None:
        if self.problem is None:
            self._send_report(Ended(task.task, "crashed", reason="the input is not loaded"))
            return
        assignment, files = (
            Assignment(task, self.load.job, self.problem.layout, [], self._is_multi_goal),
            [self.problem],
        )
        if artifact := self._artifacts.get(_get_artifact_name(task)):
            assignment.artifact = artifact.layout
            files.append(artifact)
        descriptors = [file.descriptor for file in files]
        handle = TaskHandle(assignment, descriptors, self._is_large, self._handle_report)
        self.tasks[task.task] = handle
        self._pool.submit_task(handle)

    def switch_tasks(self, command: commands.Run) -> None:
        self._kill_tasks(command.kill)
        for task_id in (*command.pause, *command.resume):
            if handle := self.tasks.get(task_id):
                handle.is_paused = task_id in command.pause
                if handle.child:
                    handle.child.set_paused(handle.is_paused)

    def drop_artifacts(self, goal: int) -> None:
        self._artifacts = {name: file for name, file in self._artifacts.items() if name[0] != goal}

    def abort_task(self, handle: TaskHandle, outcome: Outcome, reason: str | None = None) -> None:
        task = handle.assignment.task
        report: Report = Ended(task.task, outcome, reason=reason)
        if isinstance(task, commands.Load) and not task.quick and outcome != "stopped":
            report = Refused(
                task.task,
                "memout" if outcome == "memout" else "error",
                f"the job's process terminated unexpectedly: {reason}",
            )
        self._end_task(handle, report)

    def release_resources(self) -> None:
        self._inputs.cancel_request(self.load.job.sha256 or "", self._submit_load)
        self._kill_tasks(list(self.tasks))

    def _send_report(self, report: Report) -> None:
        if self.load.quick and not self.problem:
            # A quick load that retains no problem file needs no Release command.
            self._remove_runner(self.load.execution)
        self._transmit(report)

    def _kill_tasks(self, task_ids: list[TaskId]) -> None:
        for task_id in task_ids:
            # Read pending reports before the kill, to detect an answer that contradicts the accepted one.
            while (
                (handle := self.tasks.get(task_id)) and handle.child and self._pool.read_child(handle.child)
            ):
                continue
            if handle := self.tasks.get(task_id):
                self.abort_task(handle, "stopped")

    def _end_task(self, handle: TaskHandle, report: Report) -> None:
        if isinstance(report, Ended) and handle.child:
            report.cpu_seconds = usage.measure_task_cpu(handle.child) + handle.descendants_cpu_seconds
        del self.tasks[handle.assignment.task.task]
        self._pool.cancel_task(handle)
        self._send_report(report)

    def _submit_load(self, source: OpenFile | Exception | None) -> None:
        handle, job = self.tasks[self.load.task], self.load.job
        if isinstance(source, Exception):
            self._end_task(
                handle, Refused(self.load.task, "error", f"failed to fetch input {job.sha256}: {source}")
            )
            return
        self._input, handle.descriptors = source, [source.descriptor] if source else []
        if not (job.solver and job.solver_bytes):
            self._pool.submit_task(handle)
        elif child := self._sessions.take_child(job.solver, job.solver_bytes):
            self._pool.assign_task(handle, child)
        else:
            self._end_task(handle, Refused(self.load.task, "resend", _RESEND_MESSAGE))

    def _handle_load_report(
        self, handle: TaskHandle, message: ChildReport | None, descriptors: list[int]
    ) -> None:
        child, job = handle.child, self.load.job
        assert child
        if not isinstance(message, Finished):
            if (name := child.read_process_name()).startswith(SHARE_PROCESS_PREFIX) and not handle.is_frozen:
                self._excluded_processes.append(name)
                self.start_load(self.load)
            elif job.solver_bytes:
                # The solver process may have exited while idle, so retry once in a new process.
                self._end_task(handle, Refused(self.load.task, "resend", _RESEND_MESSAGE))
            else:
                self._handle_report(handle, None, [])
            return
        del self.tasks[self.load.task]
        child.earlier_cpu_seconds, report = message.process_cpu_seconds, message.report
        if job.solver and message.solver_bytes is not None:
            child.set_paused(False)
            self._sessions.drop_solvers(job.solver)
            self._sessions[job.solver] = child, message.solver_bytes
        elif (self.load.quick or descriptors) and not message.is_large:
            self._pool.recycle_child(child)
        else:
            self._pool.kill_child(child)
        if descriptors and isinstance(report, Planned):
            self.problem, self._is_large = OpenFile(descriptors[0], message.layout), message.is_large
            self._artifact_key, self._is_multi_goal = (
                message.artifact_key,
                report.goals[0].description is not None,
            )
            self._prepare_engines(report)
        self._send_report(report)

    def _prepare_engines(self, plan: Planned) -> None:
        entries = [*plan.entries, *(entry for goal in plan.goals for entry in goal.entries or ())]
        names, inventory = {entry.name for entry in entries}, self._pool.inventory
        self._pool.request_kernels(
            {engine.task for engine in inventory.engines if engine.name in names} if inventory else ()
        )
        for entry in plan.entries if self._artifact_key else ():
            if artifact := self._artifact_cache.get((self._artifact_key, entry.name)):
                self._artifacts[0, entry.name] = artifact
                entry.share *= _CACHED_ARTIFACT_SHARE_FACTOR

    def _handle_report(self, handle: TaskHandle, message: ChildReport | None, descriptors: list[int]) -> None:
        name = _get_artifact_name(handle.assignment.task)
        if message is None and handle.is_frozen:
            # The daemon restarts a task that ends as stopped. An engine's second hang counts as a crash.
            self.abort_task(
                handle,
                "crashed" if name[1] in self._hung_engines else "stopped",
                "the engine process is unresponsive",
            )
            self._hung_engines.add(name[1])
        elif message is None:
            self.abort_task(handle, "crashed", handle.child.describe_exit() if handle.child else None)
        elif isinstance(message, Finished):
            if descriptors:
                self._artifacts[name] = OpenFile(descriptors[0], message.layout)
                if self._artifact_key:
                    self._artifact_cache.add_file((self._artifact_key, name[1]), self._artifacts[name])
            handle.descendants_cpu_seconds = message.descendants_cpu_seconds
            self._end_task(handle, message.report)
        else:
            self._send_report(message)


def _get_artifact_name(task: commands.AnyTask) -> tuple[int, str]:
    if isinstance(task, commands.Solve):
        return task.goals[0], task.engine
    return (task.goal, task.engine) if isinstance(task, commands.Subtask) else (0, "")
