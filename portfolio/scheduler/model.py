"""The scheduler's entities. Only `portfolio.scheduler.transitions` modifies them."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from portfolio.scheduler.forecast import Forecast
from portfolio.scheduler.results import Result, SubtaskGroup
from portfolio_protocol.messages import Submit
from portfolio_protocol.reports import Entry, GoalSpec, Join, Outcome, Planned
from portfolio_protocol.structs import ExecutionId, TaskId

_SOLE_GOAL = GoalSpec()


class Phase(Enum):
    QUEUED = auto()
    QUICK_LOAD = auto()
    LOADING = auto()
    RACING = auto()
    CLOSING = auto()
    """The result is known, and the worker is killing the remaining tasks."""
    DONE = auto()


class TaskState(Enum):
    RUNNING = auto()
    PAUSED = auto()
    KILLED = auto()
    """The task's final report, which may still contain an answer, has not arrived."""


@dataclass(eq=False, repr=False)
class GoalState:
    index: int = 0
    spec: GoalSpec = field(default_factory=lambda: _SOLE_GOAL)
    result: Result | None = None
    bound: Result | None = None
    """The greatest `safe_depth` so far, with the engine that reported it."""

    reference_result: Result | None = None
    """An answer that the result must not contradict: the cache's, or that of a split."""

    certificate: Result | None = None
    """A memo or a hint from the cache, which is verified before any engine runs."""

    unconfirmed: list[tuple["Attempt", Result]] = field(default_factory=list)
    """The unchecked answers of engines that need confirmation."""

    interim: tuple[float, Result] | None = None
    disagreed: bool = False
    seconds: float | None = None
    """Wall time from the job's start to its verdict, if an engine found that in this execution."""

    cpu_seconds: float | None = None
    """The value of `core_seconds` at its verdict."""

    races: list["Race"] = field(default_factory=list)
    report_index: int = 0
    """Its index among the reported goals."""

    @property
    def core_seconds(self) -> float:
        return sum(race.seconds_per_goal for race in self.races)

    @property
    def is_reported(self) -> bool:
        return self.spec.role == "reported"


@dataclass(eq=False, repr=False)
class Attempt:
    entry: Entry
    race: "Race | None" = None
    started: bool = False
    has_answered: bool = False
    seconds: float = 0.0
    """Wall time on a core, summed over its tasks."""

    cpu_seconds: float = 0.0
    min_slice_seconds: float = 0.0
    """After an eviction, a time slice longer than the evicted task's run time."""

    outcome: Outcome | None = None
    reason: str | None = None
    subtasks: SubtaskGroup | None = None
    tasks: dict["Task", None] = field(default_factory=dict)
    spans: list[list[float]] = field(default_factory=list)
    """For a timed goal: the intervals in which it ran, relative to the start of the race."""

    def to_answer_fields(self) -> dict[str, Any]:
        return {"engine": self.entry.name, "wins_by_default": self.entry.wins_by_default}

    @property
    def is_prepared(self) -> bool:
        return self.subtasks is not None and self.subtasks.is_exclusive

    def to_record(self, seed: int) -> dict[str, Any]:
        outcome = self.outcome or ("prepared" if self.is_prepared else "stopped")
        return {
            "name": self.entry.name,
            "version": self.entry.version,
            "options": self.entry.options,
            "seed": seed,
            "outcome": "answered" if self.has_answered and self.outcome in (None, "gave-up") else outcome,
            "cpu_seconds": round(self.cpu_seconds or self.seconds, 6),
            **({"reason": self.reason} if self.reason else {}),
        }


@dataclass(eq=False, repr=False)
class Race:
    goals: list[GoalState]
    entries: list[Entry]
    weight: float = 1.0
    delay: float = 0.0
    """Added to its virtual time, so that races of equal weight do not all start at once."""

    decay_seconds: float = math.inf
    """The age at which its virtual time has doubled."""

    verifies: bool = False
    """Whether its one task verifies its goals' certificates."""

    attempts: list[Attempt] = field(default_factory=list)
    """Created when the race first gets a core."""

    started_at: float = math.inf
    age: float = 0.0
    """Wall time with any core."""

    seconds_per_goal: float = 0.0
    """Its tasks' time on cores, each divided evenly among the task's open goals."""

    incomplete_seconds: float = 0.0
    """The part of `age` after the last complete engine ended."""

    running_count: int = 0
    committed: Attempt | None = None
    """The attempt whose exclusive subtasks have started."""

    passed_over: list[str] = field(default_factory=list)

    @property
    def live_attempts(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.outcome is None]


@dataclass(eq=False, repr=False)
class WorkerState:
    id: bytes
    offer: Join
    identities: dict[str, str] = field(default_factory=dict)
    """The version and options of each enabled engine."""

    engine_set: int = 0
    """A hash of `identities`."""

    quick_loads: set["Task"] = field(default_factory=set)
    tasks: dict["Task", None] = field(default_factory=dict)
    """The running and paused tasks, excluding `quick_loads`."""

    primaries: dict["Execution", "Allocation"] = field(default_factory=dict)
    secondaries: dict["Execution", "Allocation"] = field(default_factory=dict)

    @property
    def allocations(self) -> dict["Execution", "Allocation"]:
        return self.primaries | self.secondaries

    @property
    def idle_cores(self) -> int:
        return max(0, self.offer.cores - sum(allocation.cores for allocation in self.allocations.values()))

    @property
    def free_cores(self) -> int:
        """The number of cores that remain if every primary execution is reduced to one core."""
        return self.offer.cores - len(self.primaries)

    @property
    def execution_count(self) -> int:
        return len(self.primaries) + len(self.secondaries) + len(self.quick_loads)


@dataclass(eq=False, repr=False)
class Allocation:
    """An execution's cores and tasks on one worker."""

    worker: WorkerState
    last_used_at: float
    cores: int = 0
    is_loaded: bool = False
    excluded_engines: set[str] = field(default_factory=set)
    tasks: dict["Task", None] = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class Task:
    id: TaskId
    execution: "Execution"
    worker: WorkerState
    attempt: Attempt | None = None
    """None for a load."""

    goals: set[int] = field(default_factory=set)
    """The indices of the task's unanswered goals."""

    subtask: int | None = None
    repeats_split: bool = False
    state: TaskState = TaskState.RUNNING
    started: bool = False
    """Whether its process has reported that it runs."""

    slice_seconds: float = 0.0
    slice_end: float = math.inf
    seconds: float = 0.0
    is_stale: bool = False
    """Whether it should restart, because other goals' verdicts have simplified its problem."""


@dataclass(eq=False, repr=False)
class Execution:
    id: ExecutionId
    request: Submit
    client: str
    """The client whose fair share it counts against."""

    priority: int
    queued_at: float
    secret: str | None = None
    solver: str | None = None
    goals: list[GoalState] = field(default_factory=lambda: [GoalState()])
    phase: Phase = Phase.QUEUED
    stop_reason: Result | None = None
    """The result of the goals that are still open."""

    plan: Planned | None = None
    forecast: Forecast | None = None
    open_count: int = 1
    """The number of reported goals with no result."""

    stop_age: float = math.inf
    """Under `fail_fast`, the `age` at which it ends."""

    proved: list[int] = field(default_factory=list)
    races: dict[Race, None] = field(default_factory=dict)
    idle_races: list[tuple[float, int, Race]] = field(default_factory=list)
    """A heap of the races with no running task."""

    blocked_races: list[Race] = field(default_factory=list)
    """The races blocked on certificate verification."""

    attempts: list[Attempt] = field(default_factory=list)
    tasks: dict[TaskId, Task] = field(default_factory=dict)
    primary_worker: WorkerState | None = None
    allocations: dict[WorkerState, Allocation] = field(default_factory=dict)
    """The primary worker's allocation is first."""

    excluded_engine_sets: set[int] = field(default_factory=set)
    excluded_workers: set[WorkerState] = field(default_factory=set)
    core_demand: int = 1
    started_at: float | None = None
    charged_at: float = 0.0
    age: float = 0.0
    """Wall time with a started task on any core."""

    lost_primary_count: int = 0
    lost_secondary_count: int = 0

    @property
    def precedence(self) -> tuple[int, int]:
        return -self.priority, self.id

    @property
    def is_multi_goal(self) -> bool:
        return self.goals[0].spec.description is not None

    @property
    def running_tasks(self) -> list[Task]:
        return [task for task in self.tasks.values() if task.state is TaskState.RUNNING]
