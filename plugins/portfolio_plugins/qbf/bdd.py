"""Eliminates the quantifier blocks from innermost to outermost, on binary decision diagrams.

It does no search, so it quickly solves low-width formulas, such as equalities and parities, on which search
takes exponential time.
"""

from importlib.metadata import version

import numpy as np

from portfolio.engine import Capabilities, QbfEngine, Run, hookimpl
from portfolio.problems import Cnf, Qbf, Winner
from portfolio.solvers.dnnf.factors import MAX_VARIABLES, Factors
from portfolio.transforms.normalise import normalise_cnf


class Elimination(QbfEngine):
    name = "elimination"
    capabilities = Capabilities(compiled=True)

    def __init__(self) -> None:
        self.version = f"OxiDD {version('oxidd')}"

    def solve(self, problem: Qbf, run: Run) -> Winner | None:
        from oxidd.util import DDMemoryError

        from portfolio_plugins.qbf.preprocess import preprocess_qbf

        simplified = preprocess_qbf(problem, expand_universals=False)
        normalised = normalise_cnf(simplified.formula, dense=True)
        if normalised.refuted or not normalised.formula.variables:
            return Winner(not normalised.refuted, np.zeros(problem.formula.variables, np.bool_))
        if normalised.formula.variables > MAX_VARIABLES:
            return None
        try:
            winner = _eliminate_blocks(Qbf(normalised.formula, simplified.levels[simplified.occurring()]))
        except DDMemoryError:
            return None
        return Winner(winner.true, None if winner.move is None else normalised.restore_model(winner.move))

    def share(self, problem: Qbf) -> float:
        return 3

    def warm_up(self) -> None:
        from portfolio_plugins.qbf.preprocess import preprocess_qbf

        preprocess_qbf(Qbf(Cnf.of([[1, 2], [-1, -2]]), np.array([1, 2], np.int32)), expand_universals=False)


def _eliminate_blocks(problem: Qbf) -> Winner:
    factors, first_level = Factors(problem.formula), int(problem.levels.min())
    variable_order = np.argsort(-problem.levels, kind="stable")
    for block in np.split(variable_order, np.flatnonzero(np.diff(problem.levels[variable_order])) + 1)[:-1]:
        quantify_block = (
            factors.quantify_universally if problem.levels[block[0]] % 2 else factors.quantify_existentially
        )
        quantify_block(factors.levels[block].tolist())
    # The first player's winning moves: those that falsify any one factor, or that satisfy them all.
    if first_level:
        moves = next((~factor for factor in factors.get_functions()), factors.manager.false())
    else:
        moves = factors.conjoin_factors()
    if not moves.satisfiable():
        return Winner(bool(first_level), np.zeros(problem.formula.variables, np.bool_))
    return Winner(not first_level, np.array(moves.pick_cube(), np.bool_)[factors.levels])


@hookimpl
def portfolio_engines() -> list[QbfEngine]:
    return [Elimination()]
