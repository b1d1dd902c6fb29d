"""Projected model enumeration: one model per assignment to the counted variables."""

from collections.abc import Iterator

from pysat.solvers import Solver

from portfolio.problems import Counting


def enumerate_models(problem: Counting, conflict_limit: int | None = None) -> Iterator[list[int] | None]:
    """Yield the counted variables' literals per model, then None if `conflict_limit` was reached."""
    with Solver(name="glucose42", bootstrap_with=problem.formula.clauses()) as solver:
        if conflict_limit is not None:
            solver.conf_budget(conflict_limit)
        while satisfiable := solver.solve_limited():
            model = solver.get_model()
            yield (literals := [model[variable - 1] for variable in problem.counted])
            solver.add_clause([-literal for literal in literals])
        if satisfiable is None:
            yield None
