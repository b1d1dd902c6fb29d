"""Checks that each sample extends to a model.

Samples are checked 64 at a time, one per bit (lane) of a word. A projected sample needs values for the
remaining variables. Unit propagation computes them, with decision phases from a guide model that a SAT solver
found. That search is untrusted: only the final evaluation accepts a sample.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from portfolio.kernel import kernel
from portfolio.problems import Counting, Literals, Model, Samples, Sat
from portfolio.problems.clause_index import ClauseIndex, Indices

Words = NDArray[np.int64]

_MAX_GUIDE_MODELS = 6
_SOLVER_WORK_BUDGET = 5_000_000
"""Limit on literal count times SAT calls. Samples beyond the limit are not checked."""

_CONFLICT_LIMIT = 20_000


class InvalidSampleError(Exception):
    pass


class SampleChecker:
    def __init__(self, problem: Counting) -> None:
        self._problem = problem
        self._columns = problem.columns
        self._cnf = problem.formula.without_xors()

    def verify_samples(self, samples: Samples) -> bool:
        """Return whether all `samples` were proved to extend. Raises `InvalidSampleError` if one does not."""
        if len(self._columns) == self._problem.formula.variables:
            if not self._check_samples(samples, None).all():
                raise InvalidSampleError(
                    "a sample violates a clause or XOR constraint: "
                    f"sample index {np.argmin(self._check_samples(samples, None))} of {len(samples)}"
                )
            return True
        guide = np.zeros(self._cnf.variables, np.bool_)
        for _ in range(_MAX_GUIDE_MODELS):
            samples = samples[~self._check_samples(samples, guide)]
            if not len(samples):
                return True
            if (extension := self._extend_sample(samples[0])) is None:
                return False
            guide = extension
        max_calls = _SOLVER_WORK_BUDGET // (len(self._cnf.literals) + 1000)
        for start in range(0, min(len(samples), max_calls), 64):
            models = [self._extend_sample(sample) for sample in samples[start : start + 64]]
            if any(model is None for model in models):
                return False
            assignments = np.array(models)[:, : self._problem.formula.variables]
            if (
                assignments[:, self._columns] != samples[start : start + 64]
            ).any() or not self._evaluate_formula(_pack_samples(assignments), len(assignments)).all():
                return False
        return len(samples) <= max_calls

    def _check_samples(self, samples: Samples, guide: Model | None) -> NDArray[np.bool_]:
        pass_masks, batch_size = [], 64 * max(1, (1 << 20) // (self._cnf.variables + 1))
        for start in range(0, len(samples), batch_size):
            sample_words = _pack_samples(batch := samples[start : start + batch_size])
            values = np.zeros((len(sample_words), self._cnf.variables), np.int64)
            if guide is not None:
                self._complete_assignments(sample_words, guide, values)
            values[:, self._columns] = sample_words
            pass_masks.append(self._evaluate_formula(values, len(batch)))
        return np.concatenate(pass_masks)

    def _evaluate_formula(self, values: Words, sample_count: int) -> NDArray[np.bool_]:
        formula, pass_mask = self._problem.formula, np.full(len(values), -1, np.int64)
        _mask_satisfying_lanes(formula.literals, False, values.ravel(), pass_mask)
        _mask_satisfying_lanes(formula.xor_literals, True, values.ravel(), pass_mask)
        return np.unpackbits(pass_mask.view(np.uint8), count=sample_count, bitorder="little").view(np.bool_)

    def _complete_assignments(self, sample_words: Words, guide: Model, values: Words) -> None:
        literal_count = 2 * self._cnf.variables
        buffers = (
            np.zeros(literal_count, np.int64),
            np.zeros(literal_count, np.int32),
            np.zeros(literal_count, np.bool_),
        )
        _propagate_units(*self._index, self._columns, sample_words.ravel(), guide, values.ravel(), *buffers)

    def _extend_sample(self, sample: NDArray[np.bool_]) -> Model | None:
        self._solver.conf_budget(_CONFLICT_LIMIT)
        satisfiable = self._solver.solve_limited(((self._columns + 1) * (2 * sample - 1)).tolist())
        if satisfiable is False:
            literals = ((self._columns + 1) * (2 * sample - 1)).tolist()
            raise InvalidSampleError(
                f"the formula is unsatisfiable under a sample's assignment: literals {literals!r:.80}"
            )
        return Sat.of(self._solver.get_model(), self._cnf.variables).model if satisfiable else None

    @cached_property
    def _index(self) -> ClauseIndex:
        return ClauseIndex.from_cnf(self._cnf)

    @cached_property
    def _solver(self) -> Any:
        from pysat.solvers import Solver

        return Solver(name="minisat22", bootstrap_with=self._cnf.clauses())


def _pack_samples(samples: Samples) -> Words:
    """Bit-pack `samples`: one row per 64 samples, with one word per variable."""
    padded = np.pad(samples, ((0, -len(samples) % 64), (0, 0)), mode="edge" if samples.size else "constant")
    words = np.zeros((len(padded) // 64, samples.shape[1]), np.int64)
    _transpose_bits(padded.ravel(), samples.shape[1], words.ravel())
    return words


@kernel
def _transpose_bits(values: NDArray[np.bool_], column_count: int, words: Words) -> None:
    for sample in range(len(values) // max(column_count, 1)):
        # Python's integers do not wrap, so bit 63 is written as a negative value.
        bit = 1 << sample % 64 if sample % 64 < 63 else -(1 << 62) * 2
        row, source = words[sample // 64 * column_count :], values[sample * column_count :]
        for column in range(column_count):
            row[column] |= bit * source[column]


@kernel
def _mask_satisfying_lanes(literals: Literals, is_xor: bool, values: Words, pass_mask: Words) -> None:
    for word in range(len(pass_mask)):
        row = values[word * (len(values) // len(pass_mask)) :]
        lanes, true_lanes = pass_mask[word], 0
        for literal in literals:
            if literal == 0:
                lanes, true_lanes = lanes & true_lanes, 0
            else:
                value = row[abs(literal) - 1] ^ -int(literal < 0)
                true_lanes = true_lanes ^ value if is_xor else true_lanes | value
        pass_mask[word] = lanes


@kernel
def _propagate_units(
    clause_starts: Indices,
    literals: Indices,
    occurrence_starts: Indices,
    occurrences: Indices,
    columns: NDArray[np.intp],
    sample_words: Words,
    guide: Model,
    values: Words,
    true_lanes: Words,
    queue: NDArray[np.int32],
    queued: NDArray[np.bool_],
) -> None:
    """`true_lanes` masks the samples in which each literal is true. The evaluation detects conflicts."""
    variable_count, queue_size = len(guide), len(queue)

    def assign_literal(literal: int, lanes: int, tail: int) -> int:
        true_lanes[literal] |= lanes
        if lanes == 0 or queued[literal]:
            return tail
        queued[literal], queue[tail % queue_size] = True, literal
        return tail + 1

    def propagate_clause(clause: int, tail: int) -> int:
        at_least_one = at_least_two = 0
        for index in range(clause_starts[clause], clause_starts[clause + 1]):
            not_false = ~true_lanes[literals[index] ^ 1]
            at_least_one, at_least_two = at_least_one | not_false, at_least_two | at_least_one & not_false
        if at_least_one & ~at_least_two:
            for index in range(clause_starts[clause], clause_starts[clause + 1]):
                literal = literals[index]
                tail = assign_literal(
                    literal, ~(at_least_two | true_lanes[literal] | true_lanes[literal ^ 1]), tail
                )
        return tail

    for word in range(len(values) // variable_count):
        head = tail = 0
        for literal in range(queue_size):
            true_lanes[literal], queued[literal] = 0, False
        for column in range(len(columns)):
            true_lanes[2 * columns[column]] = sample_words[word * len(columns) + column]
            true_lanes[2 * columns[column] + 1] = ~sample_words[word * len(columns) + column]
        for clause in range(len(clause_starts) - 1):
            tail = propagate_clause(clause, tail)
        for variable in range(variable_count):
            while head < tail:
                literal = queue[head % queue_size]
                head, queued[literal] = head + 1, False
                for index in range(occurrence_starts[literal ^ 1], occurrence_starts[(literal ^ 1) + 1]):
                    tail = propagate_clause(occurrences[index], tail)
            unassigned = ~(true_lanes[2 * variable] | true_lanes[2 * variable + 1])
            tail = assign_literal(2 * variable + 1 - guide[variable], unassigned, tail)
            values[word * variable_count + variable] = true_lanes[2 * variable]
