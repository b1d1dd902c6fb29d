"""Messages from a worker to the daemon. A report's frames belong to its answer."""

import json
from typing import Annotated, Any, Literal

from msgspec import Meta

from portfolio_protocol.answers import Answer
from portfolio_protocol.structs import ExecutionId, Index, Message, Record, Seconds, Sha256, TaskId, Word

TASK_PROTOCOL = 2
"""The version of the messages about tasks. A worker's must equal its daemon's."""

Outcome = Literal[
    "answered", "prepared", "gave-up", "rejected", "crashed", "memout", "stopped", "unconfirmed"
]


def validate_answer(answer: Answer | None) -> None:
    if answer is not None and not (isinstance(answer.get("status"), str) and "checked" in answer):
        raise ValueError(
            f"expected answer fields status (str) and checked, got {list(answer)!s:.200}"
            f" with status of type {type(answer.get('status')).__name__}"
        )


class EngineIdentity(Record, omit_defaults=False):
    """The fields that determine an engine's behaviour, apart from the seed."""

    name: Word
    version: str
    options: dict[str, bool | int | float | str]
    complete: bool


def encode_identity(name: str, version: str, options: dict[str, Any]) -> str:
    return json.dumps([name, version, sorted(options.items())])


class Description(EngineIdentity):
    task: str
    plugin: str
    enabled: bool
    accepts: list[str]
    quick: bool
    compiled: bool
    guarantee: str = "exact"
    specialist: bool = False
    trusted: bool = False


class Entry(EngineIdentity):
    """An engine that takes part in a race."""

    share: Annotated[float, Meta(gt=0)]
    sprint: Seconds = 0.0
    joint: bool = False
    needs_confirmation: bool = False
    """Whether it is neither trusted nor named by the job, so that only its checked answers count."""

    wins_by_default: bool = True
    """Whether its unchecked answer could end the race of a job that names no engine."""


class Join(Message, omit_defaults=False):
    cores: Annotated[int, Meta(gt=0, le=65536)]
    engines: list[Description]
    broken: list[dict[str, str]]
    task_protocol: int = 1
    name: Word = ""
    local: bool = False
    """Whether the daemon started it."""

    draining: bool = False
    waiting: list[Word] = []
    """The engines whose kernels are not loaded yet."""

    faults: list[str] = []


class Beat(Message):
    pass


class Fetch(Message):
    sha256: Sha256
    offset: Annotated[int, Meta(ge=0, le=2**62)]


class Released(Message):
    execution: ExecutionId


class TaskReport(Message):
    task: TaskId


class Started(TaskReport):
    """The task's process is running, and has mapped its input. Not sent for a load."""


class Answered(TaskReport):
    """The verdict on some of a task's goals. The task continues."""

    goals: list[Index]
    answer: Answer

    def __post_init__(self) -> None:
        validate_answer(self.answer)


class Interim(TaskReport):
    """If the goal gets no verdict, the client receives the interim answer of the highest `score`."""

    answer: Answer
    score: float
    goals: list[Index] = []
    """Default: all of the task's."""

    def __post_init__(self) -> None:
        validate_answer(self.answer)


class Depth(TaskReport):
    """None of the task's open goals fails in the frames up to `safe_depth`."""

    safe_depth: Index


class Split(Record):
    """The engine has divided its goal into subtasks."""

    subtask_count: Annotated[int, Meta(gt=0)]
    reducer: Literal["concatenate", "all", "median"]
    """`concatenate` appends the subtasks' frames in index order, and uses only one engine's subtasks.
    `all` confirms the split's answer unless a subtask has another status. `median` selects by `rank`."""

    seconds: Seconds = 0.0
    """The estimated time for all subtasks, which bounds the wait for a better engine."""

    slow: bool = False
    """Whether the engine is last in the preference order."""

    digest: Word = ""
    """Equal on two workers only if their artifacts are interchangeable."""


class Ended(TaskReport):
    outcome: Outcome
    cpu_seconds: Seconds = 0.0
    reason: str | None = None
    answer: Answer | None = None
    split: Split | None = None
    """With the outcome `prepared`. `answer` then lacks the subtasks' frames."""

    def __post_init__(self) -> None:
        validate_answer(self.answer)


class GoalSpec(Record):
    description: dict[str, Any] | None = None
    """The fields by which the client identifies it. None if the goal's result is the job's result."""

    fingerprint: Word | None = None
    hint_key: Word | None = None
    """Equal for goals that may be able to use each other's hints."""

    answer: Answer | None = None
    """The answer, if loading determined it. Its frames come with the plan, in goal order."""

    entries: list[Entry] | None = None
    """The goal's engines, if they differ from the plan's."""

    role: Literal["reported", "auxiliary", "skipped"] = "reported"
    """Only a reported goal is awaited and appears in the result. An auxiliary one is solved in its group."""

    optional: bool = False
    """Whether the job's status ignores it."""

    timed: bool = False
    """Whether its result lists when each engine ran."""

    def __post_init__(self) -> None:
        validate_answer(self.answer)


class Planned(TaskReport):
    """A load has ended."""

    goals: Annotated[list[GoalSpec], Meta(min_length=1)]
    warnings: list[str] = []
    entries: list[Entry] = []
    groups: list[list[Index]] = []
    """Sets of goals that one task can solve together, with the engines in `group_entries`."""

    group_entries: list[Entry] = []
    """By decreasing share."""

    loading_seconds: Seconds = 0.0
    """For a large problem, an engine's estimated load time."""

    preference: list[Word] = []
    """The order in which engines with a `concatenate` split are chosen, if it must not depend on timing."""

    features: Annotated[list[Annotated[float, Meta(ge=-1e6, le=1e6)]], Meta(max_length=64)] = []
    """Close for problems that the same engines solve in about the same time."""

    attempt: tuple[Entry, Ended] | None = None
    """An attempt made by the load itself."""


class Refused(TaskReport):
    """A load has failed."""

    status: Literal["error", "memout", "unknown", "resend"]
    message: str
    line: int | None = None
    """Set for an error in the input, to 0 if it has no line. The daemon adds the input's name."""

    file: str | None = None
    """The file name, if the input contains several files."""

    unable: bool = False
    """Whether a worker with other engines might accept the job."""


AnyTaskReport = Started | Answered | Interim | Depth | Ended | Planned | Refused
Report = AnyTaskReport | Released | Join | Beat | Fetch
