"""Checks the QBF algorithms on formulas one clause or literal away from the other truth value.

The oracle is Kissat on the universal expansion. The environment variable NEAR_MISS_SEEDS sets the seed count.
"""

import bisect
import functools
import itertools
import os
import random

import numpy as np
import pytest

from portfolio.engine import Run
from portfolio.kinds.qbf import QbfGoal
from portfolio.problems import Cnf, Qbf, Sat
from portfolio.solvers.native import solve_with_kissat
from portfolio_plugins.qbf import bdd, engines

SEED_COUNT = int(os.environ.get("NEAR_MISS_SEEDS", "4"))
ENGINES = {engine.name: engine for engine in (*engines.portfolio_engines(), *bdd.portfolio_engines())}
OUTER, UNIVERSAL, INNER = range(1, 7), range(7, 11), range(11, 23)


def get_levels(seed):
    """For an odd `seed` the variables of `OUTER` are innermost too, which leaves two blocks."""
    return np.repeat([2 * (seed % 2), 1, 2], [len(OUTER), len(UNIVERSAL), len(INNER)]).astype(np.int32)


def evaluate_by_expansion(clauses, levels):
    """Copy the inner variables once for each assignment to the universal ones."""
    expansion = []
    assignments = itertools.product(*((variable, -variable) for variable in UNIVERSAL))
    for index, assignment in enumerate(assignments):
        offset = index * len(levels)
        expansion += [
            [
                literal + offset * np.sign(literal) * (levels[abs(literal) - 1] == 2)
                for literal in clause
                if abs(literal) not in UNIVERSAL
            ]
            for clause in clauses
            if set(assignment).isdisjoint(clause)
        ]
    return isinstance(solve_with_kissat(Cnf.of(expansion), {}), Sat)


@functools.cache
def generate_cases(seed):
    """Return (clauses, truth value) for the first false prefix of random clauses, and its near misses."""
    rng, levels = random.Random(seed), get_levels(seed)
    clauses = [
        [
            rng.choice([1, -1]) * variable
            for variable in (*rng.sample(range(1, INNER[0]), 2), *rng.sample(INNER, 2))
        ]
        for _ in range(250)
    ]
    length = bisect.bisect(
        range(len(clauses)), False, key=lambda end: not evaluate_by_expansion(clauses[:end], levels)
    )
    *prefix, last = clauses[:length]
    variants = [[*prefix, last], prefix, [*prefix, [*last[:-1], -last[-1]]], [*prefix[1:], last]]
    return [
        (rng.sample(variant, len(variant)), evaluate_by_expansion(variant, levels)) for variant in variants
    ]


@pytest.mark.parametrize("name", ENGINES)
def test_engine_agrees_with_expansion_on_near_misses(name):
    verdicts = set()
    for seed in range(SEED_COUNT):
        levels = get_levels(seed)
        first_block = np.flatnonzero(levels == levels.min()) + 1
        for clauses, expected in generate_cases(seed):
            goal = QbfGoal(Qbf(Cnf.of(clauses, variables=len(levels)), levels, first=first_block))
            if answer := goal.solve(ENGINES[name], Run()):
                assert answer.fields["status"] == ("sat" if expected else "unsat"), (seed, clauses)
                verdicts.add(expected)
    assert verdicts == {True, False}
