"""SR(n) from NeuroSAT (Selsam et al.): SAT/UNSAT formula pairs that differ in one literal."""

from collections.abc import Iterator

import numpy as np

from portfolio.problems import Cnf


def generate_sr(variable_count: int, satisfiable: bool = True, seed: int = 0, binary: bool = False) -> Cnf:
    """Add random clauses until the formula is UNSAT. If `satisfiable`, negate a literal of the last clause.

    A clause has 2 + Bernoulli(0.3) + Geometric(0.4) literals, so at least three, which gives the sizes that
    Jaszczur, Łuszczak and Michalewski report. With `binary` it has 1 + Bernoulli(0.7) + Geometric(0.4), as in
    NeuroSAT itself, which is easier. Generation calls a solver, so it is slow for hundreds of variables.
    """
    from pysat.solvers import Solver

    if not 1 <= variable_count < 2**31:
        raise ValueError(f"variable_count must be from 1 to {2**31 - 1}, got {variable_count}")
    clauses: list[list[int]] = []
    model: set[int] = set()
    with Solver(name="minisat22") as solver:
        for clause in _generate_clauses(variable_count, binary, np.random.default_rng(seed)):
            clauses.append(clause)
            solver.add_clause(clause)
            if model.isdisjoint(clause):
                if not solver.solve():
                    break
                model = set(solver.get_model())
    if satisfiable:
        # Every model of the other clauses makes all the literals of the last one false.
        clauses[-1][0] *= -1
    return Cnf.of(clauses, variables=variable_count)


def _generate_clauses(variable_count: int, binary: bool, rng: np.random.Generator) -> Iterator[list[int]]:
    base_length, probability = (1, 0.7) if binary else (2, 0.3)
    while True:
        length = base_length + (rng.random() < probability) + rng.geometric(0.4)
        variables = rng.permutation(variable_count)[:length] + 1
        yield [variable if rng.random() < 0.5 else -variable for variable in variables.tolist()]
