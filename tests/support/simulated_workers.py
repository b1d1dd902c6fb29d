"""Workers that follow the task protocol, and simulate solving by waiting."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from portfolio_protocol import commands, reports

ENGINE_NAMES = ("a", "b", "c", "d", "walk")


@dataclass
class Workload:
    """How a job behaves on a simulated worker. The engine `walk` is incomplete."""

    shares: dict = field(default_factory=lambda: {"a": 2, "b": 1})
    get_seconds: Callable = lambda engine, goal: math.inf
    """The time that an engine needs for a goal. For a group, the slowest goal counts."""

    goal_count: int = 0
    """0 for a job whose only goal is implicit."""

    splits: dict = field(default_factory=dict)
    outcomes: dict = field(default_factory=dict)
    subtask_seconds: float = 0.5
    plan_fields: dict = field(default_factory=dict)
    status: str = "unsat"
    payload: bytes = b"start"


@dataclass
class Process:
    command: commands.AnyTask
    fork_seconds: float
    is_paused: bool = False
    has_started: bool = False
    seconds: float = 0.0


def make_entry(name, share=1.0):
    return reports.Entry(name, "1", {}, complete=name != "walk", share=share)


def make_offer(cores, engines=ENGINE_NAMES, version="1", **fields):
    descriptions = [
        reports.Description(name, version, {}, True, "sat", "p", True, [], True, False) for name in engines
    ]
    return reports.Join(cores, descriptions, [], reports.TASK_PROTOCOL, **fields)


class SimulatedWorker:
    def __init__(self, offer, get_workload, fork_seconds=0.0):
        self.offer, self.get_workload, self.fork_seconds = offer, get_workload, fork_seconds
        self.processes, self.workloads, self.artifacts, self.outbox = {}, {}, set(), []
        self.digest, self.failure = "", None
        self.history = []
        """Every task that was sent to it."""

    @property
    def running(self):
        return [process.command for process in self.processes.values() if not process.is_paused]

    def execute_command(self, command):
        match command:
            case commands.TaskCommand():
                self.history.append(command)
                self.processes[command.task] = Process(command, self.fork_seconds)
                if isinstance(command, commands.Load):
                    self.workloads[command.execution] = self.get_workload(command)
                assert command.execution in self.workloads
            case commands.Run():
                self._kill_tasks(command.kill)
                for task in self.processes.keys() & {*command.pause, *command.resume}:
                    self.processes[task].is_paused = task in command.pause
            case commands.Release(execution, confirm):
                self._kill_tasks(
                    [
                        task
                        for task, process in self.processes.items()
                        if process.command.execution == execution
                    ]
                )
                self.workloads.pop(execution, None)
                self.outbox += [reports.Released(execution)] * confirm

    def advance_time(self, seconds):
        for task, process in list(self.processes.items()):
            if process.is_paused:
                continue
            if process.has_started:
                process.seconds += seconds
            else:
                process.fork_seconds -= seconds
                if process.fork_seconds > 0:
                    continue
                process.has_started = True
                self.outbox += [] if isinstance(process.command, commands.Load) else [reports.Started(task)]
            if report := self._get_final_report(process.command, process.seconds + 1e-9):
                del self.processes[task]
                self.outbox.append(report)

    def _kill_tasks(self, tasks):
        self.outbox += [reports.Ended(task, "stopped") for task in tasks if self.processes.pop(task, None)]

    def _get_final_report(self, command, seconds):
        workload, task = self.workloads[command.execution], command.task
        answer = {"status": workload.status, "checked": True, "frames": ["payload"]}
        if isinstance(command, commands.Load):
            return self._make_plan(command, workload)
        if isinstance(command, commands.Verify):
            return reports.Ended(task, "answered", answer=answer, frames=[workload.payload])
        if isinstance(command, commands.Subtask) and command.index is not None:
            assert (command.execution, command.goal, command.engine) in self.artifacts
            required_seconds = workload.subtask_seconds
        else:
            goals = command.goals if isinstance(command, commands.Solve) else [command.goal]
            required_seconds = max(workload.get_seconds(command.engine, goal) for goal in goals)
        if seconds < required_seconds:
            return None
        if outcome := self.failure or workload.outcomes.get(command.engine):
            return reports.Ended(task, outcome)
        if isinstance(command, commands.Subtask) and command.index is not None:
            return reports.Ended(
                task, "answered", answer={**answer, "rank": command.index}, frames=[b"%d" % command.index]
            )
        if split := workload.splits.get(command.engine):
            self.artifacts.add((command.execution, goals[0], command.engine))
            split = reports.Split(**split, digest=self.digest)
            return reports.Ended(task, "prepared", answer=answer, split=split, frames=[workload.payload])
        return reports.Ended(task, "answered", answer=answer, frames=[workload.payload])

    def _make_plan(self, load, workload):
        names = load.job.engines or list(workload.shares)
        if load.job.engines and not set(names) <= {engine.name for engine in self.offer.engines}:
            return reports.Refused(load.task, "error", "no such engine", unable=True)
        entries = [make_entry(name, workload.shares[name]) for name in names]
        goals = [
            reports.GoalSpec({"name": str(index)}, load.job.secret and f"{workload.payload.hex()}-{index}")
            for index in range(workload.goal_count)
        ]
        return reports.Planned(
            load.task,
            goals or [reports.GoalSpec()],
            [],
            entries,
            group_entries=entries,
            **workload.plan_fields,
        )
