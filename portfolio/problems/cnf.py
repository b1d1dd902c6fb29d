"""A propositional formula and its SAT and UNSAT results."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

Literals = NDArray[np.int32]
"""Signed variable numbers, with a 0 after each clause, as in DIMACS."""

Model = NDArray[np.bool_]
"""The value of variable v, at index v - 1."""

THRESHOLDS = {2: 1.0, 3: 4.267, 4: 9.931, 5: 21.117, 6: 43.37, 7: 87.79}
"""The satisfiability threshold of random k-SAT in clauses per variable, by k."""

_BATCH_CLAUSES = 512
"""Clauses are converted to lists in batches that fit the CPU cache."""


@dataclass(frozen=True, eq=False)
class Cnf:
    """Clauses and XOR constraints over the variables 1 to `variables`.

    An XOR constraint holds when an odd number of its literals are true.

    >>> list(Cnf.of([[1, -2], [2]]).clauses())
    [[1, -2], [2]]
    """

    variables: int
    literals: Literals
    xor_literals: Literals = field(default_factory=lambda: np.empty(0, np.int32))

    def __post_init__(self) -> None:
        self.literals.flags.writeable = False
        self.xor_literals.flags.writeable = False

    @classmethod
    def of(
        cls, clauses: Iterable[Sequence[int]], xors: Iterable[Sequence[int]] = (), variables: int = 0
    ) -> "Cnf":
        literals, xor_literals = _flatten_clauses(clauses), _flatten_clauses(xors)
        max_variable = max(np.abs(literals).max(initial=variables), np.abs(xor_literals).max(initial=0))
        return cls(int(max_variable), literals, xor_literals)

    def with_clauses(self, clauses: Iterable[Sequence[int]]) -> "Cnf":
        """Return the formula with `clauses` appended, extending `variables` if necessary."""
        new_clauses = Cnf.of(clauses, variables=self.variables)
        return (
            Cnf(new_clauses.variables, np.append(self.literals, new_clauses.literals), self.xor_literals)
            if len(new_clauses.literals)
            else self
        )

    def given(self, literals: ArrayLike) -> "Cnf":
        """Condition on `literals`: drop the satisfied clauses and the falsified literals."""
        signs = np.zeros(self.variables + 1, np.int8)
        signs[np.abs(literals)] = np.sign(literals)
        literal_values, clause_indices = (
            signs[np.abs(self.literals)] * np.sign(self.literals),
            self.owners(),
        )
        is_satisfied = np.bincount(clause_indices, literal_values > 0) > 0
        return Cnf(self.variables, self.literals[(literal_values == 0) & ~is_satisfied[clause_indices]])

    def without_xors(self) -> "Cnf":
        """Encode the XORs as clauses. Auxiliary variables are defined, so the model count is preserved."""
        return Cnf(self.variables, self.literals).with_clauses(_encode_xors(self))

    @property
    def parts(self) -> frozenset[str]:
        """The features beyond plain clauses that an engine's `accepts` must include."""
        return frozenset(["xor"] if len(self.xor_literals) else [])

    @cached_property
    def clause_count(self) -> int:
        return len(self.literals) - int(np.count_nonzero(self.literals))

    def clause_lengths(self) -> NDArray[np.intp]:
        return np.diff(np.flatnonzero(self.literals == 0), prepend=-1) - 1

    def owners(self) -> NDArray[np.int32]:
        """Return the 0-based clause index of each entry of `literals`."""
        is_terminator = self.literals == 0
        return np.asarray(np.cumsum(is_terminator, dtype=np.int32) - is_terminator)

    def only(self, mask: NDArray[np.bool_]) -> "Cnf":
        """Return the clauses for which `mask` is true."""
        return Cnf(self.variables, self.literals[mask[self.owners()]])

    def violated(self, model: Model) -> NDArray[np.bool_]:
        """Return a mask of the clauses that `model` falsifies."""
        literal_values = np.concatenate([[False], model[: self.variables], ~model[: self.variables][::-1]])
        return np.asarray(
            np.diff(np.cumsum(literal_values[self.literals])[self.literals == 0], prepend=0) == 0
        )

    def clauses(self) -> Iterator[list[int]]:
        return _split_clauses(self.literals)

    def xors(self) -> Iterator[list[int]]:
        return _split_clauses(self.xor_literals)


@dataclass(frozen=True, eq=False)
class Sat:
    model: Model

    @classmethod
    def of(cls, true_literals: Iterable[int], variables: int) -> "Sat":
        """Build the model in which `true_literals` hold and every other variable is false."""
        literals = np.fromiter(true_literals, np.int64)
        model = np.zeros(variables, np.bool_)
        model[literals[literals > 0] - 1] = True
        return cls(model)


@dataclass(frozen=True)
class Unsat:
    failed: tuple[int, ...] = ()
    """The failed assumptions: a subset of the assumptions under which the formula is unsatisfiable."""


@dataclass(frozen=True, eq=False)
class Script:
    """An iCNF file: clauses interleaved with queries."""

    formula: Cnf
    queries: Cnf
    """One clause per query, holding its assumptions."""

    positions: Sequence[int]
    """For each query, the length of the prefix of `formula.literals` that precedes it."""


def rename_literals(literals: Literals, variable_map: NDArray[np.integer]) -> Literals:
    """Replace each variable v in `literals` with the literal `variable_map[v]`."""
    return np.asarray(variable_map[np.abs(literals)] * np.sign(literals), np.int32)


def draw_variable_map(variable_count: int, rng: np.random.Generator) -> NDArray[np.integer]:
    """Return a `variable_map` that permutes the variables and negates about half of them."""
    return np.append(0, (rng.permutation(variable_count) + 1) * rng.choice([-1, 1], variable_count))


def _flatten_clauses(clauses: Iterable[Sequence[int]]) -> Literals:
    return np.fromiter((literal for clause in clauses for literal in (*clause, 0)), np.int32)


def _split_clauses(literals: Literals) -> Iterator[list[int]]:
    clause_ends = np.append(-1, np.flatnonzero(literals == 0))
    for first_clause in range(0, len(clause_ends) - 1, _BATCH_CLAUSES):
        bounds = clause_ends[first_clause : first_clause + _BATCH_CLAUSES + 1]
        batch_literals = literals[bounds[0] + 1 : bounds[-1]].tolist()
        yield from [
            batch_literals[start : end - 1]
            for start, end in itertools.pairwise((bounds - bounds[0]).tolist())
        ]


def _encode_xors(formula: Cnf) -> Iterator[list[int]]:
    last_variable = formula.variables
    for xor in formula.xors():
        parity = xor[:1]
        for literal in xor[1:]:
            last_variable += 1
            yield from (
                [-last_variable, parity[0], literal],
                [-last_variable, -parity[0], -literal],
                [last_variable, -parity[0], literal],
                [last_variable, parity[0], -literal],
            )
            parity = [last_variable]
        yield parity
