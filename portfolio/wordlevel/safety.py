"""Safety problems on word-level transition systems, and their results."""

from collections.abc import Sequence
from dataclasses import dataclass

from portfolio.wordlevel.memories import Memory
from portfolio.wordlevel.system import TransitionSystem


@dataclass(frozen=True, eq=False)
class WordSafety:
    """For each member: its reachability on a path that satisfies `constraints` in every frame."""

    system: TransitionSystem
    members: Sequence[int]
    """One one-bit node for each property, which is 1 in a bad state."""

    constraints: Sequence[int] = ()
    depth: int | None = None
    """If set, only frames 0 to `depth` are checked."""

    shortest: bool = False
    """Whether a counterexample must have minimum length."""

    memories: Sequence[Memory] = ()
    """The nodes that may be treated as arrays. See `normalise_memories`."""


@dataclass(frozen=True, eq=False)
class WordTrace:
    """A counterexample. The keys are state and input nodes, and a missing value is 0."""

    initial: dict[int, int]
    inputs: list[dict[int, int]]
    """One entry per frame."""

    shortest: bool = False


@dataclass(frozen=True)
class WordProof:
    """A safety certificate: the conjunction of the members that it is reported for is `k`-inductive."""

    k: int
