"""Base classes of engines, and the capabilities, settings and run parameters that they use."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from portfolio.problems import Cnf, Count, Counting, Qbf, Safety, Samples, Sat, Unsat, Winner
from portfolio.problems.circuit import JointVerdict, Verdict, solve_disjunction
from portfolio.problems.explanation import Backbone, Backdoor, Core, Explaining, Facts, Study

Problem = TypeVar("Problem")
Answer = TypeVar("Answer")

GUARANTEE_STRENGTHS = {"exact": 2, "pac": 1, "almost-uniform": 1, "heuristic": 0}
"""An engine is eligible if its guarantee is at least as strong as the job's."""


@dataclass(frozen=True)
class Capabilities:
    accepts: frozenset[str] = frozenset()
    """Problem features, such as "xor", that the engine supports. Other features make it ineligible."""

    complete: bool = True
    """Whether the engine can refute. An incomplete engine's `Unsat`, `Proof` or `Safe` is rejected."""

    quick: bool = False
    """Whether the engine respects `Run.conflicts` and frees its memory, so its process can be reused."""

    compiled: bool = False
    """Whether `solve` must wait for `Engine.warm_up`."""

    joint: bool = False
    """Whether the engine continues with a group's other goals after a verdict, and so needs no restart."""

    specialist: bool = False
    """Whether the engine returns None for problems that lack the structure that it targets."""

    guarantee: str = "exact"
    """The guarantee of the engine's counts or samples: a key of `GUARANTEE_STRENGTHS`."""

    def __post_init__(self) -> None:
        if self.guarantee not in GUARANTEE_STRENGTHS:
            raise ValueError(
                f"guarantee must be one of {', '.join(GUARANTEE_STRENGTHS)}, got {self.guarantee!r:.40}"
            )
        if not isinstance(self.accepts, frozenset) or not all(isinstance(part, str) for part in self.accepts):
            raise TypeError(f"accepts must be a frozenset of strings, got {self.accepts!r:.80}")
        for name in ("complete", "quick", "compiled", "joint", "specialist"):
            if not isinstance(value := getattr(self, name), bool):
                raise TypeError(f"{name} must be a bool, got {value!r:.40}")


def _discard_report(answer: object, urgent: bool = False) -> None:
    pass


@dataclass(frozen=True)
class Run:
    seed: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)
    conflicts: int | None = None
    """Approximate conflict limit, after which `solve` returns None. Set only for quick engines."""

    proof: str | None = None
    """For an engine that accepts "proof": the binary LRAT output path. If set, the CNF is not normalised."""

    then: "tuple[Engine[Any, Any], Run] | None" = None
    """The engine named by the option `then`, and the `Run` to pass to it."""

    report: Callable[..., None] = _discard_report
    """Callback for a valid interim explanation or analysis, which the client receives on timeout.
    Calls are rate-limited, and may be dropped unless they pass `urgent=True`."""

    report_depth: Callable[[int], None] = _discard_report
    """For a circuit engine: call it with the last frame up to which no trace exists."""

    needs_induction_traces: bool = False
    """For a circuit engine: whether to pass each counterexample to induction to `report`."""

    safe_depth: int = -1
    """The last such frame that this engine reported for this problem in an earlier run."""


@dataclass(frozen=True)
class Setting:
    """One entry under `engines` in `config.yaml`."""

    enabled: bool = True
    share: float | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    command: Sequence[str] | None = None
    format: str = "dimacs"
    """The input format of `command`."""

    trusted: bool = False
    """Whether its unchecked answers end a default race, as those of a built-in engine do."""


class Engine(ABC, Generic[Problem, Answer]):
    """A solver for one task. It runs in a separate process, which is killed on cancellation."""

    task: ClassVar[str]
    name: str
    version: str
    """May be a property that raises if a dependency is missing: the engine is then listed as broken."""

    capabilities: Capabilities = Capabilities()
    options: Mapping[str, Any] = {}
    """Defaults, which `config.yaml` overrides by name."""

    sprint: float = 0.0
    """Seconds at the start of a race with 10x the share, for an engine that wins early or never."""

    group_factor: float = 1.0
    """The factor on its share when several goals are solved together."""

    preference: int = 100
    """Priority (lowest first) where engine selection must be deterministic, as for seeded samples."""

    runs_command: ClassVar[bool] = False
    """Whether the engine runs `Setting.command`. If so, it replaces any other engine of the same name."""

    @abstractmethod
    def solve(self, problem: Problem, run: Run) -> Answer | None:
        """Return the answer, or None if the result is unknown."""

    def serves(self, tasks: Sequence[str], parts: frozenset[str]) -> bool:
        return self.task in tasks and parts <= self.capabilities.accepts

    def share(self, problem: Problem) -> float:
        """Return the CPU weight for `problem`. The largest is not preempted; 0 runs only on request."""
        return 1.0

    def warm_up(self) -> None:
        """Compile or load what `solve` needs. May be interrupted and rerun. Must not start threads."""


class IncrementalSolver(ABC):
    """A solver that keeps learnt clauses between queries. Variables are numbered densely."""

    @abstractmethod
    def add(self, clauses: Cnf) -> None:
        """Add non-empty, unnormalised `clauses`. `clauses.variables` counts all variables so far."""

    @abstractmethod
    def solve(self, assumptions: Sequence[int]) -> Sat | Unsat | None: ...


class Cubes(ABC):
    """One or more cubes that together cover all models of a formula. Pickled to other processes."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def conquer(self, problem: Cnf, number: int, run: Run) -> Sat | Unsat | None: ...


class SatEngine(Engine[Cnf, Sat | Unsat | Cubes]):
    """Decides a formula that is normalised (see `portfolio.transforms.normalise`) and not empty."""

    task = "sat"

    def open(self, run: Run) -> IncrementalSolver:
        """Needed only by an engine that accepts "assumptions"."""
        raise NotImplementedError


class QbfEngine(Engine[Qbf, Winner]):
    """Decides a quantified formula, whose clauses are normalised. Only its first block can be empty."""

    task = "qbf"


class CircuitEngine(Engine[Safety, Verdict]):
    """Decides one property on its structurally hashed cone. `share` gets the full design, bad=FALSE."""

    task = "circuit"

    def solve_jointly(self, problem: Safety, run: Run) -> Iterator[JointVerdict]:
        """Yield each verdict on some of `problem.targets`. By default, `solve` gets their disjunction."""
        return solve_disjunction(problem, lambda disjunction: self.solve(disjunction, run))


class ExplainEngine(Engine[Explaining, Core | Backbone]):
    """Finds a minimal core, with an optional repair, or the complete backbone, of a normalised formula."""

    task = "explain"


class AnalysisEngine(Engine[Study, Backdoor | Facts]):
    """Analyses a normalised formula. It may accept "backdoor", "structure" or "run-times"."""

    task = "analysis"


class Rounds(ABC):
    """Independent estimates, whose lower median is the answer. Pickled to other processes."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def estimate(self, number: int) -> int:
        """Return round `number`'s estimate. It must depend only on `number` and the original `Run.seed`."""


class CountEngine(Engine[Counting, Count | Rounds]):
    """Counts a problem that is normalised (see `portfolio.transforms.normalise_counting`).

    It may accept "projection", "weights", "negative-weights" and "marginals".
    """

    task = "count"


class Sampler(ABC):
    """The result of `SampleEngine.solve`. It is pickled, cached for later jobs and used by many processes."""

    quota: int = 1 << 16
    """Number of samples that one process draws from one seed. Drawing them should take at least 50 ms."""

    slow: bool = False
    """Whether a seeded job should prefer any sampler with slow=False. Must not depend on timing."""

    facts: Mapping[str, Any] = {}
    """Extra result fields, such as `epsilon`."""

    @abstractmethod
    def draw(self, random: np.random.Generator) -> Iterator[Samples]:
        """Yield batches indefinitely, small ones first, determined by `random`. Return to abort."""


class SampleEngine(Engine[Counting, Sampler | Unsat]):
    """Builds a `Sampler` for a problem that is normalised as for counting.

    It may accept "projection" and "weights". `solve` must be deterministic, so `Run.seed` is 0.
    """

    task = "sample"

    def warm_up(self) -> None:
        if self.capabilities.compiled:
            sampler = self.solve(Counting(Cnf.of([[1, 2, 3], [-1, -2, -3]])), Run(options=self.options))
            if isinstance(sampler, Sampler):
                next(sampler.draw(np.random.default_rng(0)))
