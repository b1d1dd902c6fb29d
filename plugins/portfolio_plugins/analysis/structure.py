"""Structural metrics of a formula, in order of increasing cost."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from portfolio.problems import Cnf
from portfolio.problems.cnf import THRESHOLDS
from portfolio.problems.explanation import Facts
from portfolio.solvers.counting.gates import find_circuit
from portfolio.solvers.gauss import find_parities

_MAX_HISTOGRAM_LENGTH = 12
_MAX_TWO_SAT_LIKE_FRACTION = 0.4


def compute_metrics(formula: Cnf) -> Iterator[Facts]:
    clause_lengths = formula.clause_lengths()
    occurrences = np.bincount(
        2 * np.abs(formula.literals) + (formula.literals < 0), minlength=2 * formula.variables + 2
    )
    variable_occurrences = occurrences[2:].reshape(-1, 2)
    used_occurrences = variable_occurrences[variable_occurrences.any(axis=1)]
    xor_count = int(np.count_nonzero(formula.xor_literals == 0))
    histogram = np.bincount(clause_lengths.clip(max=_MAX_HISTOGRAM_LENGTH))
    all_literals = np.append(formula.literals, formula.xor_literals)
    yield {
        "used_variables": int(np.count_nonzero(np.bincount(np.abs(all_literals))[1:])),
        "literals": int(clause_lengths.sum()),
        "lengths": {
            str(length): int(clause_count) for length, clause_count in enumerate(histogram) if clause_count
        },
        "ratio": formula.clause_count / max(1, len(used_occurrences)),
        **_compare_with_random(histogram, used_occurrences.ravel()),
        "local_lemma": None
        if xor_count
        else _check_local_lemma(int(clause_lengths.min()), int(used_occurrences.sum(axis=1).max())),
    }
    yield _count_components(Cnf(formula.variables, all_literals))
    non_unit_formula = formula.only(clause_lengths > 1)
    parities = find_parities(Cnf(formula.variables, non_unit_formula.literals, formula.xor_literals))
    yield {
        "xors": len(parities.rows),
        "xor_lines": xor_count,
        "only_xors": bool(parities.rows) and parities.complete,
    }
    circuit = find_circuit(non_unit_formula, np.arange(1, formula.variables + 1))
    yield {"gates": len(circuit.gates)}


def _compare_with_random(histogram: np.ndarray, occurrences: np.ndarray) -> Facts:
    """In a random formula, the variance of the literal occurrence counts is close to their mean."""
    distinct_lengths, threshold, ternary_fraction = np.flatnonzero(histogram).tolist(), None, None
    if distinct_lengths and set(distinct_lengths) <= {2, 3}:
        ternary_fraction = float(histogram[3:].sum() / histogram.sum())
        threshold = 1 / (1 - ternary_fraction) if ternary_fraction <= _MAX_TWO_SAT_LIKE_FRACTION else None
    if len(distinct_lengths) == 1:
        threshold = THRESHOLDS.get(distinct_lengths[0])
    dispersion = float(occurrences.var() / occurrences.mean()) if len(occurrences) else 0.0
    looks_random = (len(distinct_lengths) == 1 or ternary_fraction is not None) and 0.6 < dispersion < 1.4
    return {"threshold": threshold, "ternary_share": ternary_fraction, "looks_random": looks_random}


def _check_local_lemma(width: int, degree: int) -> Facts:
    """`width` is the minimum clause length and `degree` the maximum number of clauses per variable."""
    return {
        "width": width,
        "degree": degree,
        "has_model": math.log2(math.e * width * degree) <= width,
        "mixes_rapidly": 20 * math.log2(width * degree) + 60 <= width,
    }


def _count_components(formula: Cnf) -> Facts:
    variables = np.abs(formula.literals)
    is_adjacent = (variables[1:] != 0) & (variables[:-1] != 0)
    edges = (
        np.ones(np.count_nonzero(is_adjacent), np.bool_),
        (variables[1:][is_adjacent], variables[:-1][is_adjacent]),
    )
    labels = connected_components(coo_array(edges, (formula.variables + 1,) * 2), directed=False)[1]
    component_sizes = np.bincount(labels[1:][np.bincount(variables, minlength=len(labels))[1:] > 0])
    return {
        "components": int(np.count_nonzero(component_sizes)),
        "largest_component": int(component_sizes.max()),
    }
