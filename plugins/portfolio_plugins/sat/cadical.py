"""CaDiCaL, by Armin Biere and others."""

from portfolio.engine import Capabilities, IncrementalSolver, Run, SatEngine, hookimpl
from portfolio.problems import Cnf, Sat, Unsat
from portfolio.solvers.native import INCREMENTAL_OPTIONS, NativeCadical


class Cadical(SatEngine):
    name = "cadical"
    version = "3.0.0"
    capabilities = Capabilities(accepts=frozenset({"assumptions", "proof"}))

    def solve(self, problem: Cnf, run: Run) -> Sat | Unsat | None:
        if run.proof:
            return NativeCadical({**_build_options(run), "lrat": 1, "binary": 1}).solve_with_proof(
                problem, run.proof
            )
        solver = NativeCadical(_build_options(run))
        solver.add(problem)
        return solver.solve([])

    def open(self, run: Run) -> IncrementalSolver:
        # `factor` is forced off, since variables are added between queries.
        return NativeCadical({**INCREMENTAL_OPTIONS, **_build_options(run), "factor": 0})

    def share(self, problem: Cnf) -> float:
        return 0.5

    def warm_up(self) -> None:
        self.solve(Cnf.of([[1]]), Run())
        self.solve(Cnf.of([[1], [-1]]), Run())


def _build_options(run: Run) -> dict[str, int]:
    # The seed has no effect unless random decisions (`randec`) are enabled.
    return {"seed": run.seed, "randec": int(run.seed != 0), **run.options}


@hookimpl
def portfolio_engines() -> list[SatEngine]:
    return [Cadical()]
