"""Feature vectors, scaled so that problems of one family are within a distance of about 1."""

import math

import numpy as np

from portfolio.problems import Cnf, Counting, Qbf, Safety
from portfolio.problems.explanation import Explaining

_MAX_LITERALS, _SEGMENT_COUNT = 1 << 16, 16


def compute_features(problem: object) -> list[float]:
    """Return an empty list if the type of `problem` has no features."""
    match problem:
        case Cnf():
            return _compute_cnf_features(problem)
        case Counting():
            counted_fraction = len(problem.counted) / max(1, problem.formula.variables)
            return [*_compute_cnf_features(problem.formula), 3 * counted_fraction, 2.0 * problem.weighted]
        case Explaining():
            return _compute_cnf_features(problem.formula)
        case Qbf():
            return [*_compute_cnf_features(problem.formula), 2 * math.log1p(problem.levels.max(initial=0))]
        case Safety(circuit):
            dimensions = (
                circuit.inputs,
                circuit.latches,
                len(circuit.gates),
                len(problem.constraints),
                problem.depth or 0,
            )
            return [2 * math.log1p(dimension) for dimension in dimensions]
    return []


def _compute_cnf_features(formula: Cnf) -> list[float]:
    """A formula with over `_MAX_LITERALS` literals is sampled in evenly spaced segments."""
    literals, variable_count = formula.literals, max(1, formula.variables)
    if len(literals) > _MAX_LITERALS:
        literals = np.concatenate(
            [
                segment[: _MAX_LITERALS // _SEGMENT_COUNT]
                for segment in np.array_split(literals, _SEGMENT_COUNT)
            ]
        )
    clause_lengths = np.diff(np.flatnonzero(literals == 0), prepend=-1) - 1
    length_fractions = np.bincount(clause_lengths.clip(1, 6), minlength=7)[1:] / max(1, len(clause_lengths))
    occurrences = np.unique(np.abs(literals[literals != 0]), return_counts=True)[1]
    dispersion = math.log1p(occurrences.std() / occurrences.mean()) if len(occurrences) else 0.0
    negative_fraction = np.count_nonzero(literals < 0) / max(1, clause_lengths.sum())
    density, xor_density = (
        math.log1p(len(array) / variable_count) for array in (formula.literals, formula.xor_literals)
    )
    return [
        round(float(feature), 3)
        for feature in (
            math.log(variable_count),
            6 * density,
            3 * xor_density,
            3 * dispersion,
            4 * negative_fraction,
            *3 * np.sqrt(length_fractions),
        )
    ]
