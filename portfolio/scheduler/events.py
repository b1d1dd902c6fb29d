"""The scheduler's inputs and outputs."""

from collections.abc import Mapping
from typing import NamedTuple

from portfolio.scheduler.forecast import Forecast
from portfolio.scheduler.model import Execution, GoalState
from portfolio.scheduler.results import Result
from portfolio_protocol import commands, reports


class Submitted(NamedTuple):
    execution: Execution


class Stopped(NamedTuple):
    execution: Execution
    reason: Result


class Reprioritised(NamedTuple):
    """The jobs that share an execution have changed. The highest-ranked (priority, client) applies."""

    execution: Execution
    priority_clients: set[tuple[int, str]]


class SolverClosed(NamedTuple):
    solver: str


class WorkerJoined(NamedTuple):
    worker_id: bytes
    offer: reports.Join


class WorkerLost(NamedTuple):
    worker_id: bytes


class CachedGoal(NamedTuple):
    reference_result: Result | None = None
    usable_result: Result | None = None
    """An answer, memo or hint that satisfies the request."""

    bound: Result | None = None


class Reported(NamedTuple):
    """`cached` and `forecast` accompany a plan."""

    worker_id: bytes
    report: reports.AnyTaskReport | reports.Released
    cached: Mapping[int, CachedGoal] = {}
    forecast: Forecast | None = None


class DrainStarted(NamedTuple):
    """No queued execution starts from now on."""


class Tick(NamedTuple):
    """Triggers the admissions and task switches that are due."""


Event = (
    Submitted
    | Stopped
    | Reprioritised
    | SolverClosed
    | WorkerJoined
    | WorkerLost
    | Reported
    | DrainStarted
    | Tick
)


class Send(NamedTuple):
    """The caller attaches the inline input to a `Load`."""

    worker_id: bytes
    message: commands.Command


class GoalsUpdated(NamedTuple):
    execution: Execution
    goals: list[GoalState]


class Finished(NamedTuple):
    execution: Execution


Command = Send | GoalsUpdated | Finished
