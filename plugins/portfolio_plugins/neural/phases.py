"""Runs CaDiCaL with initial phases."""

from portfolio.problems import Literals, Sat, Unsat
from portfolio.solvers.native import NativeCadical


def solve_with_phases(solver: NativeCadical, phases: Literals, conflict_limit: int) -> Sat | Unsat | None:
    """Forced `phases` override phase saving, so they are cleared after `conflict_limit` conflicts."""
    solver.set_phases(phases)
    solver.set_conflict_limit(conflict_limit)
    if answer := solver.solve([]):
        return answer
    solver.clear_phases(phases)
    return solver.solve([])
