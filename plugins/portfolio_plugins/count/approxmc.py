"""ApproxMC, by Chakraborty, Meel and Vardi.

Each random XOR halves the model count in expectation. A round adds XORs until the remaining cell is small
enough to enumerate, and multiplies its size by the number of cells. The constants are from the 2016
analysis: a round is outside the tolerance with probability at most 0.36, and the median of enough rounds
meets delta.
"""

import itertools
import math
import random
from dataclasses import dataclass

from portfolio.engine import Capabilities, CountEngine, Rounds, Run, hookimpl
from portfolio.problems import Cnf, Count, Counting
from portfolio.solvers.counting.cells import Cells, find_first_true
from portfolio.solvers.counting.reduce import compute_count_factor, project_onto_support, reduce_problem

_ROUND_FAILURE_PROBABILITY = 0.36


@dataclass
class _HashingRounds(Rounds):
    formula: Cnf
    support: list[int]
    threshold: int
    factor: int
    seed: int
    round_count: int
    xor_count: int = 1
    """The previous round's XOR count. It is the next search's initial guess and affects only speed."""

    def __len__(self) -> int:
        return self.round_count

    def estimate(self, number: int) -> int:
        cells = Cells(self.formula, self.support, self.threshold, random.Random(f"{self.seed} {number}"))
        self.xor_count = find_first_true(cells.is_small, initial_guess=self.xor_count)
        return (cells.count_models(self.xor_count) << self.xor_count) * self.factor


class ApproxMC(CountEngine):
    name = "approxmc"
    version = "1"
    capabilities = Capabilities(accepts=frozenset({"projection"}), guarantee="pac", compiled=True)

    def solve(self, problem: Counting, run: Run) -> Count | Rounds | None:
        if problem.tolerance is None:
            return None
        epsilon, delta = problem.tolerance
        threshold = math.ceil(1 + 9.84 * (1 + epsilon / (1 + epsilon)) * (1 + 1 / epsilon) ** 2)
        reduced = reduce_problem(project_onto_support(problem))
        factor, rng = int(compute_count_factor(reduced)), random.Random(run.seed)
        if reduced.known_count is not None:
            return Count(reduced.known_count * factor)
        formula, support = reduced.problem.formula, list(reduced.problem.counted)
        cells = Cells(formula, support, threshold, rng)
        if cells.is_small(0):
            return Count(cells.count_models(0) * factor)
        return _HashingRounds(formula, support, threshold, factor, run.seed, compute_round_count(delta))

    def warm_up(self) -> None:
        reduce_problem(project_onto_support(Counting(Cnf.of([[1, 2]]))))

    def share(self, problem: Counting) -> float:
        return 20


def compute_round_count(delta: float) -> int:
    """Return the minimum odd round count for which a majority fails with probability at most `delta`."""

    def compute_majority_failure_probability(round_count: int) -> float:
        failure_counts = range(round_count // 2 + 1, round_count + 1)
        return sum(
            math.comb(round_count, failure_count)
            * _ROUND_FAILURE_PROBABILITY**failure_count
            * (1 - _ROUND_FAILURE_PROBABILITY) ** (round_count - failure_count)
            for failure_count in failure_counts
        )

    return next(
        round_count
        for round_count in itertools.count(1, 2)
        if compute_majority_failure_probability(round_count) <= delta
    )


@hookimpl
def portfolio_engines() -> list[CountEngine]:
    return [ApproxMC()]
