"""Messages from the daemon to a worker. Each of the four task messages starts that task."""

from typing import Any

from portfolio_protocol.structs import ExecutionId, Message, Record, TaskId


class JobSpec(Record):
    """The part of a client's request that a worker needs."""

    kind: str
    format: str
    sha256: str | None
    size: int | None
    params: dict[str, Any]
    engines: list[str] | None
    seed: int
    memory: int | None
    artifact_scope: str | None
    """Jobs with the same scope may reuse each other's artifacts."""

    secret: str | None
    """The key for fingerprints, if the cache is in use."""

    solver: str | None
    """The incremental solver that runs the job."""

    solver_bytes: int
    """The size of the clauses that this solver already holds."""


class ExecutionCommand(Message):
    execution: ExecutionId


class TaskCommand(ExecutionCommand):
    task: TaskId


class Load(TaskCommand):
    """Parse the input, which is the one frame or else is named by `job.sha256`."""

    job: JobSpec
    quick: bool = False
    """Whether to apply small limits, and try the quick engine with a conflict budget."""

    secondary: bool = False


class Solve(TaskCommand):
    engine: str
    goals: list[int]
    proved: list[int] = []
    safe_depth: int = -1
    """The depth to which this engine has already searched all of `goals`."""


class Subtask(TaskCommand):
    engine: str
    goal: int
    index: int | None
    """None repeats the engine's split, to create its artifact on this worker."""


class Verify(TaskCommand):
    """Check cached certificates. There is one frame for each goal."""

    goals: list[int]
    frame_names: list[str]


class Run(ExecutionCommand):
    kill: list[TaskId] = []
    pause: list[TaskId] = []
    resume: list[TaskId] = []


class DropGoal(ExecutionCommand, tag="drop-goal"):
    goal: int


class Release(ExecutionCommand):
    confirm: bool = False


class DropSolver(Message, tag="drop-solver"):
    solver: str


class ClearArtifacts(Message, tag="clear-shelf"):
    pass


class Chunk(Message):
    sha256: str
    offset: int


class Beat(Message):
    pass


class Rejoin(Message):
    pass


class Error(Message):
    message: str


AnyTask = Load | Solve | Subtask | Verify
Command = AnyTask | Run | DropGoal | Release | DropSolver | ClearArtifacts | Chunk | Beat | Rejoin | Error
