"""Verifies a QBF's outermost assignment. One SAT call suffices if only opponent variables remain."""

import numpy as np
from numpy.typing import NDArray

from portfolio.problems import Cnf, Qbf


class LosingMoveError(Exception):
    pass


def verify_move(qbf: Qbf, is_true: bool, move: NDArray[np.int32]) -> bool:
    """Return whether `move` was proved winning. Raises `LosingMoveError` if it was refuted."""
    is_unassigned = qbf.occurring()
    is_unassigned[np.abs(move) - 1] = False
    if qbf.circuit:
        is_unassigned[qbf.circuit.inputs :] = False
    if (qbf.levels[is_unassigned] % 2 != is_true).any():
        return False
    if not is_true:
        refuted = _is_satisfiable(qbf.formula, move.tolist())
    elif qbf.circuit:
        refuted = _is_satisfiable(qbf.circuit.to_cnf(), [*move.tolist(), -qbf.circuit.output])
    else:
        # The universal player can falsify any non-tautological clause that `move` does not satisfy.
        move_literals = set(move.tolist())
        refuted = any(
            move_literals.isdisjoint(clause) and {-literal for literal in clause}.isdisjoint(clause)
            for clause in qbf.formula.clauses()
        )
    if refuted:
        raise LosingMoveError(
            f"the outermost assignment does not prove the QBF {'true' if is_true else 'false'}: "
            "the remaining variables have a counterexample"
        )
    return True


def _is_satisfiable(formula: Cnf, units: list[int]) -> bool:
    from pysat.solvers import Solver

    with Solver(name="cadical153") as solver:
        for clause in formula.with_clauses([unit] for unit in units).clauses():
            solver.add_clause(clause)
        return bool(solver.solve())
