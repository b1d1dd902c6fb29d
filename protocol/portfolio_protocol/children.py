"""The messages that a worker exchanges with its fork server and with the child processes."""

from typing import Any

from portfolio_protocol.commands import AnyTask, JobSpec
from portfolio_protocol.reports import Answered, Depth, Description, Ended, Interim, Planned, Refused, Started
from portfolio_protocol.structs import Message

NUMBA = "+numba"
"""Among the loaded kernels: Numba itself, with the kernels that parse a formula."""

Layout = list[tuple[int, int]]
"""The offset and size of each part of a memory file."""


class Configure(Message):
    engines: dict[str, dict[str, Any]]
    limits: dict[str, int]
    quick_conflicts: int
    incremental_engine: str
    plugin_seconds: int
    warm: bool
    compile_ahead: bool
    broken: dict[str, str] = {}


class Fork(Message):
    """Fork one child for each attached descriptor. The reply, `Forked`, precedes the next request."""

    reap: list[int] = []
    load_kernels: list[str] = []


class Forked(Message):
    pids: list[int]
    """Fewer than were requested if a fork failed."""

    inherited_bytes: int


class InPlugin(Message):
    plugin: str | None


class Inventory(Message):
    engines: list[Description]
    broken: list[dict[str, str]]
    loaded: list[str]
    """`NUMBA`, and the engines that later children can run without compiling."""


class Assignment(Message):
    """The attached descriptors are the input file, or else the problem and any artifact."""

    task: AnyTask
    job: JobSpec
    problem: Layout = []
    artifact: Layout = []
    is_multi_goal: bool = False
    suspects: list[str] = []
    """The process names under which earlier loads of this job crashed."""


class Finished(Message):
    report: Ended | Planned | Refused
    process_cpu_seconds: float = 0.0
    descendants_cpu_seconds: float = 0.0
    layout: Layout = []
    """The layout of the attached memory file: the problem after a load, or the artifact after a split."""

    is_large: bool = False
    artifact_key: str | None = None
    solver_bytes: int | None = None
    """The size of the clauses in the incremental solver, if that can be used again."""


ForkServerReply = Forked | InPlugin | Inventory
ChildReport = Started | Answered | Interim | Depth | Finished
