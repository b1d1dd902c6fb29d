"""Survey propagation with decimation (Mézard, Parisi and Zecchina), for random formulas near the threshold.

A survey from a clause to a variable is the probability that no other variable satisfies the clause. The most
biased variables are fixed until the surveys are trivial, and the residual formula is easy for local search.

Each literal stores the product of (1 - survey) over its clauses, so a sweep reads the clauses sequentially
and makes one prefetched 8-byte random access per edge.
"""

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems import Cnf, Literals
from portfolio.problems.circuit import as_literals
from portfolio.problems.clause_index import Indices
from portfolio.solvers.jit import ONE, prefetch
from portfolio.solvers.units import Propagator

Floats = NDArray[np.float32]

_TOLERANCE = 0.001
"""Bounds the mean change per edge. The maximum change over millions of edges converges too slowly."""

_MAX_SWEEPS = 1000
_TRIVIAL_MEAN_SURVEY = 0.005
_PREFETCH_DISTANCE = np.uint64(48)
_ONE, _EPSILON, _MAX_SURVEY = np.float32(1), np.float32(1e-30), np.float32(1 - 1e-5)


def decimate_formula(formula: Cnf, fix_fraction: float, seed: int) -> tuple[Literals, Cnf] | None:
    """Fix `fix_fraction` of the variables per step. Return (fixed literals, residual formula) or None."""
    propagator = Propagator(formula)
    starts, literals = propagator.index.clause_starts.copy(), propagator.index.literals.copy()
    surveys = np.random.default_rng(seed).random(len(literals), np.float32)
    products, consistent = np.empty(2 * formula.variables, np.float32), propagator.consistent
    while consistent:
        starts = starts[: _simplify_clauses(starts, literals, surveys, propagator.is_true, products) + 1]
        edge_count = int(starts[-1])
        if not any(
            _update_surveys(starts, literals, surveys, products) <= _TOLERANCE * edge_count
            for _ in range(_MAX_SWEEPS)
        ):
            return None
        positive_products, negative_products = products[0::2], products[1::2]
        bias = (negative_products - positive_products) / (
            positive_products + negative_products - positive_products * negative_products + _EPSILON
        )
        if surveys[:edge_count].sum() <= _TRIVIAL_MEAN_SURVEY * edge_count:
            residual = np.insert(
                as_literals(literals[:edge_count].astype(np.int32)), starts[1:].astype(np.intp), 0
            )
            return propagator.get_true_literals(), Cnf(formula.variables, residual)
        fix_count = max(1, int(fix_fraction * formula.variables))
        selected = np.argpartition(-np.abs(bias), fix_count - 1)[:fix_count]
        selected = selected[np.argsort(-np.abs(bias[selected]))]
        selected = selected[bias[selected] != 0]
        consistent = bool(len(selected)) and propagator.assign_literals(
            2 * selected + (bias[selected] < 0), strict=False
        )
    return None


@compiled
def _simplify_clauses(
    starts: Indices, literals: Indices, surveys: Floats, is_true: NDArray[np.uint8], products: Floats
) -> int:
    """Remove satisfied clauses and false literals, and return the remaining clause count.

    `products` is recomputed, which discards accumulated rounding error.
    """
    for literal in range(len(products)):
        products[literal] = 1
    clause_count = end = first_edge = np.uint64(0)
    for clause in range(uint64(len(starts) - 1)):
        start, satisfied, end_edge = end, False, uint64(starts[clause + ONE])
        for edge in range(first_edge, end_edge):
            prefetch_literal = uint64(literals[min(edge + _PREFETCH_DISTANCE, uint64(len(literals) - 1))])
            prefetch(products, prefetch_literal)
            prefetch(is_true, prefetch_literal)
            satisfied |= is_true[literals[edge]] != 0
            literals[end], surveys[end] = literals[edge], surveys[edge]
            end += uint64(not is_true[literals[edge] ^ ONE])
        first_edge, end = end_edge, start if satisfied else end
        for edge in range(start, end):
            products[literals[edge]] *= _ONE - surveys[edge]
        clause_count += uint64(not satisfied)
        starts[clause_count] = end
    return int(clause_count)


@compiled
def _update_surveys(starts: Indices, literals: Indices, surveys: Floats, products: Floats) -> float:
    """Update every survey once, and return their total change."""
    total_change, last_edge = 0.0, uint64(len(literals) - 1)
    factors, cavities = np.empty(64, np.float32), np.empty(64, np.float32)
    for clause in range(uint64(len(starts) - 1)):
        first_edge, clause_length, clause_product = (
            uint64(starts[clause]),
            uint64(starts[clause + ONE] - starts[clause]),
            _ONE,
        )
        for offset in range(clause_length):
            prefetch(products, uint64(literals[min(first_edge + offset + _PREFETCH_DISTANCE, last_edge)]))
            literal = literals[first_edge + offset]
            same_product = cavities[offset] = min(
                products[literal] / (_ONE - surveys[first_edge + offset]), _ONE
            )
            opposite_product = products[literal ^ ONE]
            factors[offset] = max(
                same_product
                * (_ONE - opposite_product)
                / (same_product + opposite_product - same_product * opposite_product + _EPSILON),
                np.float32(1e-9),
            )
            clause_product *= factors[offset]
        for offset in range(clause_length):
            survey = min(clause_product / factors[offset], _MAX_SURVEY)
            total_change += abs(survey - surveys[first_edge + offset])
            surveys[first_edge + offset], products[literals[first_edge + offset]] = (
                survey,
                cavities[offset] * (_ONE - survey),
            )
    return total_change
