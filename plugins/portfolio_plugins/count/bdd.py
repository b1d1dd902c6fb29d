"""Counting from a binary decision diagram of the reduced problem."""

import math
from importlib.metadata import version

from portfolio.engine import Capabilities, CountEngine, Run, hookimpl
from portfolio.problems import UNWEIGHTED, Cnf, Count, Counting
from portfolio.problems.counting import MIN_PROBABILITY
from portfolio.solvers.counting.reduce import compute_count_factor, project_onto_support, reduce_problem
from portfolio.solvers.dnnf.bdd import build_bdd
from portfolio.solvers.dnnf.graph import Dnnf


class BddCounter(CountEngine):
    name = "bdd"
    capabilities = Capabilities(accepts=frozenset({"projection", "weights", "marginals"}), compiled=True)

    def __init__(self) -> None:
        self.version = f"OxiDD {version('oxidd')}"

    def solve(self, problem: Counting, run: Run) -> Count | None:
        reduced = reduce_problem(project_onto_support(problem))
        residual, factor, probabilities = (
            reduced.problem,
            compute_count_factor(reduced),
            problem.chances()[0],
        )
        if reduced.known_count is not None:
            return Count(reduced.known_count * factor, marginals=probabilities)
        if residual.chances().min() < MIN_PROBABILITY or (diagram := build_bdd(residual)) is None:
            return None
        if not (residual.weighted or residual.marginals):
            return Count(diagram.count_models() * factor)
        dnnf = diagram.to_dnnf()
        marginals = (
            reduced.restore_values(dnnf.compute_marginals(residual), probabilities)
            if residual.marginals
            else None
        )
        if not residual.weighted:
            return Count(diagram.count_models() * factor, marginals=marginals)
        scale = math.prod(sum(residual.weights.get(variable, UNWEIGHTED)) for variable in residual.counted)
        return Count(
            dnnf.compute_weighted_count(residual.chances()).mass * scale * factor,
            marginals=marginals,
        )

    def share(self, problem: Counting) -> float:
        # BDD construction usually either finishes within a second or aborts at the node limit.
        return 9

    def warm_up(self) -> None:
        """Does not call OxiDD, which starts threads."""
        problem = Counting(Cnf.of([[1, 2]]))
        reduce_problem(project_onto_support(problem))
        Dnnf.from_constant(True).compute_marginals(problem)


@hookimpl
def portfolio_engines() -> list[CountEngine]:
    return [BddCounter()]
