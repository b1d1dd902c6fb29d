"""A prenex quantified Boolean formula: two players assign the variables, block by block."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from portfolio.problems.cnf import Cnf, Model

Levels = NDArray[np.int32]
"""The quantifier level of variable v, at index v - 1. Lower levels are outer; even ones are existential."""


@dataclass(frozen=True, eq=False)
class Gates:
    """A circuit. The variables after its inputs are gates, each the OR of one clause over earlier ones."""

    inputs: int
    clauses: Cnf
    output: int

    def to_cnf(self) -> Cnf:
        """Tseitin encoding of the gates, with `output` unconstrained."""
        literals, lengths = self.clauses.literals, self.clauses.clause_lengths()
        gates = np.arange(self.inputs + 1, self.clauses.variables + 1, dtype=np.int32)
        long_clauses = np.insert(literals, np.flatnonzero(literals == 0), -gates)
        operands = literals[literals != 0]
        binary_clauses = np.stack([gates.repeat(lengths), -operands, np.zeros_like(operands)], axis=1)
        return Cnf(self.clauses.variables, np.append(long_clauses, binary_clauses))


@dataclass(frozen=True, eq=False)
class Qbf:
    """True if the existential player can always satisfy the formula."""

    formula: Cnf
    levels: Levels
    circuit: Gates | None = None
    """Set for circuit input. `formula` is then its Tseitin encoding, with the gates innermost."""

    first: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    """The variables of the file's outermost block, over which a move is reported."""

    @classmethod
    def from_circuit(cls, circuit: Gates, levels: Levels) -> "Qbf":
        gate_level = (int(levels.max(initial=0)) + 1) & ~1
        gate_levels = np.full(circuit.clauses.variables - circuit.inputs, gate_level, np.int32)
        return cls(circuit.to_cnf().with_clauses([[circuit.output]]), np.append(levels, gate_levels), circuit)

    @property
    def parts(self) -> frozenset[str]:
        return frozenset()

    @property
    def depth(self) -> int:
        """The innermost level, not counting a circuit's gates."""
        return int(self.levels[: self.circuit.inputs if self.circuit else None].max(initial=0))

    def occurring(self) -> NDArray[np.bool_]:
        return np.bincount(np.abs(self.formula.literals), minlength=self.formula.variables + 1)[1:] > 0

    def given(self, literals: ArrayLike) -> "Qbf":
        return Qbf(self.formula.given(literals), self.levels)

    def merged(self) -> "Qbf":
        """Merge blocks so that only level 0 can be empty. Unused variables move to level 0."""
        is_occurring = self.occurring()
        used_levels, level_indices = np.unique(self.levels[is_occurring], return_inverse=True)
        levels = np.zeros_like(self.levels)
        levels[is_occurring] = np.cumsum(np.diff(used_levels % 2, prepend=0) != 0)[level_indices]
        return replace(self, levels=levels)


@dataclass(frozen=True, eq=False)
class Winner:
    true: bool
    move: Model | None = None
    """A value for each variable. If the winner moves first, the outermost block's are a winning move."""
