"""Branching heuristics, neural and classical, and the loop that applies one to a solver."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from portfolio.problems import Cnf, Sat, Unsat
from portfolio_plugins.neural.model import Model

if TYPE_CHECKING:
    from portfolio.solvers.cdcl.stepwise import StepwiseSolver
    from portfolio.solvers.dpll.search import DpllSolver

BranchingHeuristic = Callable[[Cnf], int]
"""Maps the residual formula to the next decision literal."""

_PROBABILITY_EXPONENT = 4
"""The exponent of a literal's probability in its score."""


def run_guided_search(
    solver: "DpllSolver | StepwiseSolver", formula: Cnf, heuristic: BranchingHeuristic, max_steps: int
) -> Sat | Unsat | None:
    """Branch by `heuristic` until `search.steps` reaches `max_steps`. Learned clauses are ignored."""
    while solver.answer is None:
        values = solver.assignment
        residual = formula.given((np.flatnonzero(values) + 1) * values[values != 0])
        if not residual.clause_count:
            return Sat(values > 0)
        if solver.steps >= max_steps:
            break
        solver.decide_literal(heuristic(residual))
    return solver.answer


def make_network_heuristic(model: Model, threshold: float, weighted: bool = True) -> BranchingHeuristic:
    """Fall back to JW-OS if P(sat) < `threshold`: the policy is trained only on satisfiable formulas.

    The most probable literal often does not simplify the formula, and after a wrong decision each such
    decision doubles the search tree. `weighted` therefore prefers variables that shorten clauses in both
    polarities.
    """

    def select_literal(residual: Cnf) -> int:
        sat_probability, literals, logits = model.run_inference(residual)
        if sat_probability < threshold:
            return select_max_weight_literal(residual)
        scores = (
            expit(logits) ** _PROBABILITY_EXPONENT * compute_two_sided_weights(residual)[literals]
            if weighted
            else logits
        )
        return int(literals[scores.argmax()])

    return select_literal


def select_max_weight_literal(residual: Cnf, base: float = 2) -> int:
    """JW-OS with `base` 2, DLIS with `base` 1."""
    literals = residual.literals[residual.literals != 0]
    return int(literals[compute_literal_weights(residual, base)[literals].argmax()])


def compute_literal_weights(residual: Cnf, base: float = 2) -> NDArray[np.float64]:
    """Sum `base`^-length over each literal's clauses. Indexed by signed literal (negatives from the end)."""
    clause_lengths, literal_count = residual.clause_lengths(), 2 * residual.variables + 1
    clause_weights = np.repeat((1 / base) ** clause_lengths, clause_lengths + 1)
    return np.asarray(
        np.bincount(residual.literals % literal_count, clause_weights, literal_count), np.float64
    )


def compute_two_sided_weights(residual: Cnf) -> NDArray[np.float64]:
    """Multiply each literal's weight by its negation's. An offset makes the product positive."""
    weights = compute_literal_weights(residual) + 1e-3
    return weights * weights[-np.arange(len(weights))]
