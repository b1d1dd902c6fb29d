"""Kissat, by Armin Biere and others: the fastest solver on most families, so it has the largest share."""

from portfolio.engine import Run, SatEngine, hookimpl
from portfolio.problems import Cnf, Sat, Unsat
from portfolio.solvers.native import KISSAT_VERSION, solve_with_kissat


class Kissat(SatEngine):
    version = KISSAT_VERSION

    def __init__(self, name: str, share: float, **options: int) -> None:
        self.name, self._share, self.options = name, share, options

    def solve(self, problem: Cnf, run: Run) -> Sat | Unsat | None:
        return solve_with_kissat(problem, {"seed": run.seed, **run.options})

    def share(self, problem: Cnf) -> float:
        return self._share

    def warm_up(self) -> None:
        self.solve(Cnf.of([[1]]), Run())


@hookimpl
def portfolio_engines() -> list[SatEngine]:
    return [Kissat("kissat", 24), Kissat("kissat-sat", 0.25, target=2, restartint=50)]
