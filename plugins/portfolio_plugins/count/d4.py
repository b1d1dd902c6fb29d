"""d4, by Jean-Marie Lagniez and Pierre Marquis: a top-down compiler to d-DNNF, and a counter."""

from decimal import Decimal
from fractions import Fraction
from importlib.metadata import version
from importlib.util import find_spec

from portfolio.engine import Capabilities, CountEngine, Run, hookimpl
from portfolio.problems import UNWEIGHTED, Count, Counting
from portfolio.solvers.dnnf.d4 import DECIMAL_CONTEXT, open_d4, read_nnf


class D4(CountEngine):
    name = "d4"
    capabilities = Capabilities(accepts=frozenset({"projection", "weights", "marginals"}))

    def __init__(self) -> None:
        self.version = version("d4solver")

    def solve(self, problem: Counting, run: Run) -> Count:
        from py_d4 import WeightType

        if run.options:
            raise ValueError(f"d4 accepts no options, got {sorted(run.options)}")
        with open_d4(problem) as solver:
            if not (problem.weighted or problem.marginals):
                return Count(int(Decimal(solver.count().getResult())))
            if problem.weighted:
                weights = {
                    sign * variable: f"{DECIMAL_CONTEXT.divide(weight.numerator, weight.denominator):e}"
                    for variable in range(1, problem.formula.variables + 1)
                    for sign, weight in zip((1, -1), problem.weights.get(variable, UNWEIGHTED), strict=True)
                }
                solver.setWeights(weights, WeightType.FLOAT)
            # `solver.count` returns 6 digits at any precision setting; `compiled_form.count` is unrounded.
            compiled_form = solver.compile()
            marginals = (
                read_nnf(compiled_form.getNNFString(), problem).compute_marginals(problem)
                if problem.marginals
                else None
            )
            return Count(Fraction(Decimal(compiled_form.count([]))), marginals=marginals)

    def share(self, problem: Counting) -> float:
        return 8


@hookimpl
def portfolio_engines() -> list[CountEngine]:
    return [D4()] if find_spec("py_d4") else []
