"""Interfaces that a job kind implements to load its input and to get a checked answer from an engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO, Literal, NamedTuple

from portfolio.engine import Run
from portfolio.formats import Limits

Reducer = Literal["concatenate", "all", "median"]
GoalRole = Literal["reported", "auxiliary", "skipped"]
"""See `portfolio_protocol.reports.GoalSpec.role`."""


class RejectedError(Exception):
    """An engine's answer failed verification."""


class EncodedAnswer(NamedTuple):
    """Result fields, and the binary frames listed in `fields["frames"]`."""

    fields: dict[str, Any]
    frames: list[bytes]


class InterimAnswer(NamedTuple):
    """What a goal itself may pass to `Run.report`. It needs no further check, and is never dropped."""

    answer: EncodedAnswer
    score: float
    goals: list[int]


class Split(NamedTuple):
    """A goal divided into subtasks. `portfolio_protocol.reports.Split` documents most fields."""

    answer: EncodedAnswer
    """The answer without the subtasks' frames."""

    artifact: object
    """Shared input of the subtasks, or None if the worker has it cached."""

    subtask_count: int
    reducer: Reducer
    seconds: float = 0.0
    slow: bool = False
    digest: str = ""


class LoadedInput:
    """A parsed input. It is pickled once, and all attempts share its arrays."""

    task: str
    parts: frozenset[str]
    """Features that an engine's `capabilities.accepts` must include for it to be eligible."""

    guarantee = "exact"
    problem: Any
    """The argument passed to `Engine.share`."""

    tracks_depth = False
    """Whether engines may report and resume from a `safe_depth`."""

    @property
    def tasks(self) -> Sequence[str]:
        """The tasks whose engines are eligible for this input."""
        return [self.task]

    def get_problem(self, task: str) -> Any:
        return self.problem

    def get_share_multiplier(self, engine: Any) -> float:
        """Return the factor applied to the CPU share of `engine`."""
        return 1.0


class Goal(LoadedInput, ABC):
    """A single problem with its own engine race and answer."""

    traits: Sequence[str] = ()
    """The protocol flags (`optional`, `timed`) set on this goal of a `MultiGoalInput`."""

    def compute_fingerprint(self, secret: bytes) -> str | None:
        """Return the result cache key, which is equal only for inputs with the same answers."""
        return None

    def solve_trivially(self) -> EncodedAnswer | None:
        """Return the answer if loading the input already determined it, otherwise None."""
        return None

    @abstractmethod
    def solve(self, engine: Any, run: Run) -> EncodedAnswer | Split | None:
        """Run `engine` and check its answer against the original input. Raise `RejectedError` if invalid."""

    def encode_interim(self, answer: Any) -> tuple[EncodedAnswer, float] | None:
        """Check an interim `answer` as `solve` does. Return it encoded, with a score (higher is better)."""
        return None

    def split_goal(self, engine: Any, run: Run) -> EncodedAnswer | Split | None:
        """Like `solve`, on a worker that will run subtasks of a goal that another worker has split."""
        return self.solve(engine, run)

    def solve_subtask(self, artifact: Any, index: int, run: Run) -> EncodedAnswer | None:
        """Solve one subtask of a `Split`, and check its answer as `solve` does."""
        return None

    def compute_hint_key(self) -> str | None:
        """Return the hint cache key, which is equal for goals whose hints may be interchangeable."""
        return None

    def replay_memo(self, memo: bytes) -> EncodedAnswer | None:
        """Rebuild the answer from `memo`, which was cached for a goal with the same fingerprint."""
        return None

    def verify_hint(self, hint: bytes) -> EncodedAnswer | None:
        return None


class AnytimeGoal(Goal):
    """A goal whose final answer has the same type and encoding as its interim answers."""

    @abstractmethod
    def encode_interim(self, answer: object) -> tuple[EncodedAnswer, float]: ...

    def solve(self, engine: Any, run: Run) -> EncodedAnswer | None:
        answer = engine.solve(self.problem, run)
        return None if answer is None else self.encode_interim(answer)[0]


class MultiGoalInput(LoadedInput, ABC):
    """An input with several goals, each with a separate race, verdict and cache entry."""

    has_mixed_tasks = False
    """Whether the goals have different tasks, so that engines are selected per goal."""

    @abstractmethod
    def describe_goals(self) -> list[dict[str, Any]]:
        """Return the fields that identify each goal to the client, including `name`."""

    @abstractmethod
    def get_goal(self, index: int, proved: Sequence[int] = ()) -> Goal:
        """`proved` lists the indices of the goals whose answers had the field `helps` set."""

    def select_goals(self, descriptions: Sequence[Mapping[str, Any]]) -> list[GoalRole]:
        return ["reported"] * len(descriptions)

    def group_goals(self, indices: Sequence[int]) -> list[list[int]]:
        """Return the sets of goals, among `indices`, that `solve_group` accepts."""
        return []

    def solve_group(
        self, indices: Sequence[int], proved: Sequence[int], engine: Any, run: Run
    ) -> Iterator[tuple[list[int], EncodedAnswer | None]]:
        """Run `engine` once on all `indices`, and yield each checked answer with its goals."""
        return iter(())


class SplittableGoal(Goal):
    """A goal whose split artifacts the worker caches for later jobs."""

    ordered: bool
    """Whether engines are chosen by their `preference`."""

    @abstractmethod
    def compute_artifact_key(self) -> str:
        """Return a key that is equal only for inputs for which an engine builds the same artifact."""

    @abstractmethod
    def reuse_artifact(self, engine: Any, artifact: Any, run: Run) -> Split:
        """Like `solve`, with the cached artifact of an earlier job."""


Loader = Callable[[BinaryIO, str, Mapping[str, Any], Limits], tuple[LoadedInput, list[str]]]
"""Maps (file, format, job parameters, limits) to (loaded input, warnings). Raises `InputError`."""
