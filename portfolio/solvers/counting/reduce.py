"""Count-preserving preprocessing, after Lagniez, Lonca and Marquis's B+E.

Eliminating a variable by resolution preserves exactly the assignments to the other variables that extend to
a model. It is therefore sound only for variables that are not counted.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction

from portfolio.problems import Cnf, Counting
from portfolio.solvers.counting.support import find_independent_support
from portfolio.solvers.native import NativeCadical
from portfolio.transforms.normalise_counting import NormalisedCounting, normalise_counting

_DISABLED_OPTIONS = ("factor", "block", "cover", "condition", "instantiate", "lucky")
"""Each of these CaDiCaL options adds variables, changes the model set, or stops at the first model."""

_SIMPLIFY_ROUNDS = 3


def reduce_problem(problem: Counting) -> NormalisedCounting:
    return normalise_counting(
        replace(problem, formula=eliminate_unfrozen_variables(problem.formula, problem.counted))
    )


def eliminate_unfrozen_variables(formula: Cnf, frozen_variables: Iterable[int]) -> Cnf:
    solver = NativeCadical(dict.fromkeys(_DISABLED_OPTIONS, 0))
    solver.add(formula)
    return solver.simplify_formula(frozen_variables, _SIMPLIFY_ROUNDS)


def project_onto_support(problem: Counting) -> Counting:
    """Project onto an independent support that includes the weighted variables. No-op for marginals."""
    if problem.marginals:
        return problem
    return replace(problem, projection=find_independent_support(problem, problem.weights))


def compute_count_factor(reduced: NormalisedCounting) -> Fraction:
    return Fraction(math.prod(factor**exponent for factor, exponent in reduced.factors.items()))
