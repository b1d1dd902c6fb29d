"""Formulas for the conformance suites that are hard to solve, but whose answers are known by construction.

An engine that reports an exhausted budget as an answer is correct on every input small enough for brute
force. These formulas exhaust any such budget. All are small enough for a quick engine's `Run.conflicts`.
"""

import itertools
import random
from typing import NamedTuple

Clauses = list[list[int]]


class PlantedFormula(NamedTuple):
    variable_count: int
    clauses: Clauses


def plant_random_formula() -> PlantedFormula:
    """Return random 4-SAT at the threshold ratio, with two complementary models and so no backbone.

    Planting both models leaves no bias in the literals' signs that would reveal either.
    """
    rng, variable_count, clauses = random.Random(11), 300, Clauses()
    model = [rng.choice([variable, -variable]) for variable in range(1, variable_count + 1)]
    while len(clauses) < 10 * variable_count:
        if len(set(signs := rng.choices([1, -1], k=4))) == 2:
            clauses.append(
                [sign * literal for sign, literal in zip(signs, rng.sample(model, 4), strict=True)]
            )
    return PlantedFormula(variable_count, clauses)


def plant_parity_formula(variable_count: int, xor_count: int) -> tuple[PlantedFormula, int]:
    """Return a satisfiable system of 4-variable XORs as clauses, and its model count.

    The complement of a model is a model, so there is no backbone. A square system is hard for resolution
    and for local search. A sparse one is easy to satisfy, but has too many models to enumerate.
    """
    rng, clauses, basis = random.Random(12), Clauses(), list[int]()
    model = [rng.choice([variable, -variable]) for variable in range(1, variable_count + 1)]
    odd_signs = [signs for signs in itertools.product([1, -1], repeat=4) if signs.count(-1) % 2]
    for _ in range(xor_count):
        literals = rng.sample(model, 4)
        clauses += [
            [sign * literal for sign, literal in zip(signs, literals, strict=True)] for signs in odd_signs
        ]
        row = sum(1 << abs(literal) for literal in literals)
        for basis_row in basis:
            row = min(row, row ^ basis_row)
        basis += [row] if row else []
    return PlantedFormula(variable_count, clauses), 2 ** (variable_count - len(basis))


def plant_few_models() -> tuple[PlantedFormula, int]:
    return plant_parity_formula(300, 300)


def plant_many_models() -> tuple[PlantedFormula, int]:
    return plant_parity_formula(100, 40)
