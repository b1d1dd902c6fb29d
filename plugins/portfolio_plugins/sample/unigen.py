"""UniGen, by Chakraborty, Fremont, Meel, Seshia and Vardi: sample a random cell, then a model in it.

The published version accepts any cell of 11 to 63 models, which proves a tolerance of only 16. This one
draws an index below 8, and retries if the index is out of range or the cell has more than 8 models. Every
model then has the same probability, times the probability that its cell does not overflow. While the mean
cell size is below 4, Cantelli's inequality bounds that factor between 0.8 and 1. Each sample uses new XORs.
"""

import random as stdlib_random
from collections.abc import Iterator

import numpy as np

from portfolio.engine import Capabilities, Run, SampleEngine, Sampler, hookimpl
from portfolio.problems import Counting, Samples, Unsat
from portfolio.problems.counting import sample_bernoulli
from portfolio.solvers.counting.cells import Cells, find_first_true
from portfolio.solvers.counting.reduce import reduce_problem
from portfolio.solvers.counting.support import find_independent_support
from portfolio.transforms.normalise_counting import NormalisedCounting

_CELL_CAPACITY = 8

_PILOT_CELLS, _MAX_PILOT_MEAN = 80, 2
"""With a true mean cell size of 4, `_PILOT_CELLS` cells have a mean this low with probability < 0.001."""


class UniGenSampler(Sampler):
    slow = True
    facts = {"epsilon": 0.25, "delta": 0.001}  # noqa: RUF012

    def __init__(
        self, reduced: NormalisedCounting, support: list[int], xor_count: int, column_count: int
    ) -> None:
        self._reduced, self._support, self._xor_count, self._column_count = (
            reduced,
            support,
            xor_count,
            column_count,
        )
        self.quota = min(max(4, (1 << 18) // (len(reduced.problem.formula.literals) * (xor_count + 1))), 128)

    def draw(self, random: np.random.Generator) -> Iterator[Samples]:
        hash_rng, problem = stdlib_random.Random(random.bytes(16)), self._reduced.problem
        while True:
            cells, model_index = (
                Cells(problem.formula, self._support, _CELL_CAPACITY + 1, hash_rng),
                hash_rng.randrange(_CELL_CAPACITY),
            )
            if model_index < cells.count_models(self._xor_count) <= _CELL_CAPACITY:
                # Sorted, so that the sample does not depend on the solver's enumeration order.
                model = sorted([values[variable] for variable in problem.counted] for values in cells.values)[
                    model_index
                ]
                yield self._reduced.restore_values(
                    np.array([model]), sample_bernoulli(random, 1, np.full(self._column_count, 0.5))
                )


class UniGen(SampleEngine):
    name = "unigen"
    version = "1"
    capabilities = Capabilities(accepts=frozenset({"projection"}), compiled=True, guarantee="almost-uniform")
    preference = 50

    def solve(self, problem: Counting, run: Run) -> Sampler | Unsat | None:
        reduced = reduce_problem(problem)
        if reduced.known_count == 0:
            return Unsat()
        formula, support = reduced.problem.formula, find_independent_support(reduced.problem)
        hash_rng = stdlib_random.Random(run.seed)
        cells = Cells(formula, support, 3 * _CELL_CAPACITY, hash_rng)
        if cells.count_models(0) == 0:
            return Unsat()
        xor_count = 0 if cells.is_small(0) else find_first_true(cells.is_small, initial_guess=1)
        # Extrapolate from a cell of 12 to 24 models, slightly underestimating `xor_count`.
        xor_count += max(0, cells.count_models(xor_count).bit_length() - 2)
        while True:
            model_count = 0
            for cell_count in range(1, _PILOT_CELLS + 1):
                model_count += Cells(formula, support, _CELL_CAPACITY, hash_rng).count_models(xor_count)
                if model_count > _MAX_PILOT_MEAN * min(cell_count + _CELL_CAPACITY, _PILOT_CELLS):
                    break
            else:
                return UniGenSampler(reduced, support, xor_count, len(problem.counted))
            xor_count += 1

    def share(self, problem: Counting) -> float:
        return 3


@hookimpl
def portfolio_engines() -> list[SampleEngine]:
    return [UniGen()]
