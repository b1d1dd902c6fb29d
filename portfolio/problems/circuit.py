"""Sequential and-inverter graphs, safety problems on them, and their results.

As in AIGER, node n has the literal 2n and, negated, 2n + 1. Node 0 is constant false. The inputs follow,
then the latches, then the gates in topological order.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from portfolio.problems.cnf import Cnf, Literals

AigLiterals = NDArray[np.int32]
Bits = NDArray[np.bool_]

FALSE, TRUE = 0, 1
UNINITIALISED = 2


def make_literals(values: ArrayLike = ()) -> AigLiterals:
    return np.asarray(values, np.int32).ravel()


def map_literals(node_map: AigLiterals, literals: Any) -> AigLiterals:
    """Translate `literals` through `node_map`, which holds the new literal of each node."""
    return np.asarray(node_map[literals >> 1] ^ (literals & 1), np.int32)


def as_literals(literals: Any) -> Literals:
    """Convert AIG literals to DIMACS literals: node n is the variable n + 1."""
    return np.asarray(((literals >> 1) + 1) * (1 - 2 * (literals & 1)), np.int32)


@dataclass(frozen=True, eq=False)
class Circuit:
    inputs: int
    nexts: AigLiterals
    resets: AigLiterals
    """For each latch: `FALSE`, `TRUE` or `UNINITIALISED`."""

    gates: AigLiterals
    """Two fanin literals per gate."""

    @property
    def latches(self) -> int:
        return len(self.nexts)

    @property
    def first_latch(self) -> int:
        return 1 + self.inputs

    @property
    def first_gate(self) -> int:
        return self.first_latch + self.latches

    @property
    def nodes(self) -> int:
        return self.first_gate + len(self.gates) // 2

    def own_wires(self) -> AigLiterals:
        return np.arange(0, 2 * self.nodes, 2, dtype=np.int32)

    def merged(self, equals: AigLiterals) -> "Circuit":
        """Replace each fanin with its representative in `equals`, which must not be a later node."""
        return Circuit(
            self.inputs, map_literals(equals, self.nexts), self.resets, map_literals(equals, self.gates)
        )

    def to_cnf(self) -> Cnf:
        """Tseitin encoding of the gates, numbered by `as_literals`. Inputs and latches are free."""
        gate = as_literals(self.own_wires()[self.first_gate :])
        left, right, terminator = (
            as_literals(self.gates[0::2]),
            as_literals(self.gates[1::2]),
            np.zeros_like(gate),
        )
        rows = np.stack(
            [-gate, left, terminator, -gate, right, terminator, gate, -left, -right, terminator], axis=1
        )
        return Cnf(self.nodes, np.append(make_literals([-1, 0]), rows))


@dataclass(frozen=True, eq=False)
class Design:
    """The full contents of an AIGER file."""

    circuit: Circuit
    outputs: AigLiterals
    bads: AigLiterals
    constraints: AigLiterals
    justice: Sequence[AigLiterals]
    fairness: AigLiterals
    symbols: Mapping[str, Mapping[int, str]]
    """Symbol names, keyed by AIGER section letter and then by index."""

    def get_name(self, section: str, index: int) -> str:
        return self.symbols[section].get(index, f"{section}{index}")


@dataclass(frozen=True, eq=False)
class Safety:
    """The reachability of `bad` on a path that satisfies `constraints` in every frame, including the last."""

    circuit: Circuit
    bad: int
    constraints: AigLiterals = field(default_factory=make_literals)
    depth: int | None = None
    """If set, only frames 0 to `depth` are checked."""

    shortest: bool = False
    """Whether a counterexample must have minimum length."""

    facts: int = 0
    """The number of trailing `constraints` that are proved invariants, and so exclude no path."""

    members: AigLiterals = field(default_factory=make_literals)
    """For several properties, the bad literal of each. `bad` is their disjunction."""

    @property
    def roots(self) -> AigLiterals:
        return np.append(make_literals([self.bad]), self.constraints)

    @property
    def targets(self) -> AigLiterals:
        """The bad literal of each property."""
        return self.members if len(self.members) else make_literals([self.bad])

    def moved(self, circuit: Circuit, node_map: AigLiterals) -> "Safety":
        roots = map_literals(node_map, self.roots)
        members = map_literals(node_map, self.members)
        return replace(self, circuit=circuit, bad=int(roots[0]), constraints=roots[1:], members=members)


@dataclass(frozen=True, eq=False)
class Trace:
    """A counterexample: a path with `bad` true in its last frame."""

    initial: Bits
    inputs: Bits
    """One row per frame."""

    shortest: bool = False


@dataclass(frozen=True, eq=False)
class Proof:
    """A safety certificate: the property, strengthened by `clauses` and `equals`, is `k`-inductive."""

    k: int = 1
    clauses: Literals = field(default_factory=make_literals)
    """Lemmas, numbered by `as_literals`. They hold on every path that satisfies the constraints."""

    equals: AigLiterals | None = None
    """Each node's representative: its positive literal, or an equivalent literal of an earlier node."""

    start: int = 0
    """The first frame in which the clauses hold."""

    depths: AigLiterals | None = None
    """For each property, the number of earlier frames, at most `k`, that its inductive step needs."""


@dataclass(frozen=True)
class Safe:
    """No bad state is reachable within the problem's `depth`. There is no certificate."""

    path: Trace | None = None
    """A path that satisfies the constraints up to `depth`, which saves the search for one."""


@dataclass(frozen=True, eq=False)
class InductionTrace:
    """A counterexample to induction: from a state that may be unreachable, it ends in failing `members`."""

    members: Sequence[int]
    trace: Trace


Verdict = Trace | Proof | Safe

JointVerdict = tuple[Sequence[int], Verdict]
"""Indices into `Safety.targets`, and their verdict. A proof may assume the targets proved earlier."""


def solve_disjunction(problem: Safety, solve: Callable[[Safety], Verdict | None]) -> Iterator[JointVerdict]:
    """Apply an algorithm for one property to all targets. Its trace need only reach one of them."""
    if (verdict := solve(replace(problem, members=make_literals()))) is not None:
        yield range(len(problem.targets)), verdict
