"""The three backdoor searches of Williams, Gomes and Selman.

Each yields backdoors of decreasing size, and None between steps so that the caller can check its deadline.
"""

import itertools
import math
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from portfolio.problems.circuit import AigLiterals, make_literals
from portfolio.problems.explanation import Backdoor, Study
from portfolio.solvers.native import INCREMENTAL_OPTIONS, NativeCadical
from portfolio.solvers.oracle import solve_until_deadline
from portfolio_plugins.analysis.propagation import CONFLICT, UnitPropagator
from portfolio_plugins.analysis.weak import search_weak_backdoors

BackdoorIterator = Iterator[Backdoor | None]

_WORK_LIMIT, _UNLIMITED = 1 << 26, 1 << 62
_MAX_CANDIDATES, _MAX_STALLED_ROUNDS = 500, 30


def run_exhaustive_search(
    study: Study, propagator: UnitPropagator, rng: np.random.Generator, deadline: float
) -> BackdoorIterator:
    """Enumerate variable subsets by increasing size, so the first backdoor found has minimum size."""
    variables = (propagator.get_unassigned_literals()[::2] >> 1).tolist()
    for subset_size in range(1, len(variables) + 1):
        for subset in itertools.combinations(variables, subset_size):
            backdoor = propagator.build_decision_tree(
                make_literals(subset), study.strong, _UNLIMITED
            ).backdoor
            yield backdoor and backdoor._replace(smallest=True)


def run_random_search(
    study: Study, propagator: UnitPropagator, rng: np.random.Generator, deadline: float
) -> BackdoorIterator:
    """Sample subsets of size 2b. At least 1 in (n/b - 1)^b contains a backdoor of b of the n variables."""
    variables = propagator.get_unassigned_literals()[::2] >> 1
    for backdoor_size in itertools.count(1):
        for _ in range(2 * math.ceil(max(1, len(variables) / backdoor_size - 1)) ** backdoor_size):
            subset = rng.choice(variables, min(2 * backdoor_size, len(variables)), replace=False)
            if backdoor := propagator.build_decision_tree(subset, study.strong, _WORK_LIMIT).backdoor:
                yield from _shrink_backdoor(backdoor, propagator)
                return
            yield None


def run_heuristic_search(
    study: Study, propagator: UnitPropagator, rng: np.random.Generator, deadline: float
) -> BackdoorIterator:
    """Repeat a greedy construction that uses a randomised branching heuristic."""
    if not study.strong:
        with closing(NativeCadical(INCREMENTAL_OPTIONS)) as solver:
            solver.add(study.formula)
            if (satisfiable := solve_until_deadline(solver, make_literals(), deadline)) is None:
                return
            if satisfiable:
                yield from search_weak_backdoors(propagator, solver, rng)
                return
    min_size, stalled_rounds = math.inf, 0
    while stalled_rounds < _MAX_STALLED_ROUNDS:
        stalled_rounds += 1
        for backdoor in _grow_backdoor(propagator, rng):
            if backdoor and len(backdoor.variables) < min_size:
                min_size, stalled_rounds = len(backdoor.variables), 0
                yield backdoor
            yield None


SEARCHES = {
    "deterministic": run_exhaustive_search,
    "randomised": run_random_search,
    "heuristic": run_heuristic_search,
}


def _grow_backdoor(propagator: UnitPropagator, rng: np.random.Generator) -> BackdoorIterator:
    """For each unresolved branch, add the variable with the best two-sided lookahead score to `subset`."""
    subset, root_trail_size = make_literals(), propagator.trail_size
    while (result := propagator.build_decision_tree(subset, True, _WORK_LIMIT)).unresolved_branch is not None:
        propagator.assume_literals(result.unresolved_branch)
        subset = np.append(subset, _select_variable(propagator, rng))
        propagator.backtrack_to(root_trail_size)
        yield None
    if result.backdoor:
        yield from _shrink_backdoor(result.backdoor, propagator)


def _select_variable(propagator: UnitPropagator, rng: np.random.Generator) -> AigLiterals:
    literals = propagator.get_unassigned_literals()[::2]
    positive_counts, negative_counts = propagator.occurrences[literals], propagator.occurrences[literals + 1]
    weights = (positive_counts + 1.0) * (negative_counts + 1) * rng.random(len(literals))
    literals = literals[np.argsort(-weights)[:_MAX_CANDIDATES]]
    polarity_gains = np.stack(
        [propagator.compute_gains(literals)[:, 0], propagator.compute_gains(literals + 1)[:, 0]]
    )
    scores = (np.where(polarity_gains == CONFLICT, 2 * polarity_gains.max() + 2, polarity_gains) + 1.0).prod(
        axis=0
    )
    return make_literals(literals[(scores * rng.uniform(0.7, 1, len(scores))).argmax()] >> 1)


def _shrink_backdoor(backdoor: Backdoor, propagator: UnitPropagator) -> BackdoorIterator:
    yield backdoor
    for variable in backdoor.variables[::-1]:
        if variable in (variables := backdoor.variables):
            reduced_backdoor = propagator.build_decision_tree(
                variables[variables != variable] - 1, backdoor.strong, _WORK_LIMIT
            ).backdoor
            backdoor = reduced_backdoor or backdoor
            yield reduced_backdoor
