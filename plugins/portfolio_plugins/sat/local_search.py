"""Local search, which flips one variable of a random assignment at a time and cannot prove UNSAT.

It finds models of random and some crafted formulas much faster than CDCL. probSAT is by Balint and Schöning;
GSAT by Selman, Levesque and Mitchell; WalkSAT by Selman, Kautz and Cohen.
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from portfolio.engine import Capabilities, Run, SatEngine, hookimpl
from portfolio.engine.options import resolve_options
from portfolio.problems import Cnf, Sat
from portfolio.solvers.cutoffs import generate_cutoffs
from portfolio.solvers.walk_policy import Policy
from portfolio_plugins.sat.features import get_uniform_length

if TYPE_CHECKING:
    from portfolio.solvers.walk import Walk

_PROBSAT_BASES = {4: 2.85, 5: 3.7, 6: 5.1, 7: 5.4}
_COOLING_STEPS = 50


class LocalSearch(SatEngine):
    version = "1"
    capabilities = Capabilities(complete=False, compiled=True)
    options: Mapping[str, Any] = {"restarts": "none", "cutoff": 100}
    """`cutoff` is in flips per variable."""

    sprint = 0.4
    shares: tuple[float, float] = 0, 0
    """The default share, and the share on a formula with uniform clause length."""

    @abstractmethod
    def make_policy(self, problem: Cnf, options: Mapping[str, Any]) -> Policy: ...

    def solve(self, problem: Cnf, run: Run) -> Sat | None:
        # Imported lazily, so that listing the engines does not load Numba.
        from portfolio.solvers.walk import Walk

        options = resolve_options(self, run)
        walk = Walk(problem, self.make_policy(problem, options), run.seed)
        for max_flips in generate_cutoffs(
            options["restarts"], max(1, int(options["cutoff"] * problem.variables))
        ):
            if self.run_until_cutoff(walk, max_flips, options):
                break
            walk.restart_search()
        return Sat(walk.model)

    def run_until_cutoff(self, walk: "Walk", max_flips: int, options: Mapping[str, Any]) -> bool:
        return walk.run_flips(max_flips)

    def share(self, problem: Cnf) -> float:
        default_share, uniform_share = self.shares
        return (
            uniform_share if uniform_share != default_share and get_uniform_length(problem) else default_share
        )

    def warm_up(self) -> None:
        self.solve(Cnf.of([[1]]), Run())


class ProbSat(LocalSearch):
    name = "probsat"
    shares = 0.5, 6

    def make_policy(self, problem: Cnf, options: Mapping[str, Any]) -> Policy:
        clause_length = round(len(problem.literals) / problem.clause_count) - 1
        break_counts = np.arange(64, dtype=np.float64)
        return Policy(
            weights=(0.9 + break_counts) ** -2.06
            if clause_length <= 3
            else _PROBSAT_BASES[min(clause_length, 7)] ** -break_counts
        )


class WalkSat(LocalSearch):
    name = "walksat"
    shares = 1, 1
    options: Mapping[str, Any] = {**LocalSearch.options, "noise": 0.5}

    def make_policy(self, problem: Cnf, options: Mapping[str, Any]) -> Policy:
        return Policy(noise=float(options["noise"]))


class Gsat(LocalSearch):
    name = "gsat"
    options: Mapping[str, Any] = {"restarts": "fixed", "cutoff": 10}

    def make_policy(self, problem: Cnf, options: Mapping[str, Any]) -> Policy:
        return Policy(greedy=True)


class RandomWalk(LocalSearch):
    """Flips a random variable of a violated clause, with Schöning's restarts."""

    name = "random-walk"
    options: Mapping[str, Any] = {"restarts": "fixed", "cutoff": 3}

    def make_policy(self, problem: Cnf, options: Mapping[str, Any]) -> Policy:
        return Policy(weights=np.ones(1))


class MoserTardos(LocalSearch):
    name = "moser-tardos"

    def make_policy(self, problem: Cnf, options: Mapping[str, Any]) -> Policy:
        return Policy(resample=True)


class Annealing(LocalSearch):
    """Simulated annealing (Kirkpatrick, Gelatt and Vecchi), with geometric cooling over each Luby run."""

    name = "annealing"
    options: Mapping[str, Any] = {"restarts": "luby", "cutoff": 500, "hot": 0.4, "cold": 0.1}

    def make_policy(self, problem: Cnf, options: Mapping[str, Any]) -> Policy:
        return _make_metropolis_policy(options["hot"])

    def run_until_cutoff(self, walk: "Walk", max_flips: int, options: Mapping[str, Any]) -> bool:
        for temperature in np.geomspace(options["hot"], options["cold"], _COOLING_STEPS):
            walk.set_policy(_make_metropolis_policy(temperature))
            if walk.run_flips(max_flips // _COOLING_STEPS + 1):
                return True
        return False


def _make_metropolis_policy(temperature: float) -> Policy:
    return Policy(annealing=1.0, acceptance=np.exp(-np.arange(64) / temperature))


@hookimpl
def portfolio_engines() -> list[SatEngine]:
    return [ProbSat(), WalkSat(), Gsat(), RandomWalk(), MoserTardos(), Annealing()]
