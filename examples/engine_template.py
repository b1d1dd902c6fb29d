"""A template for an engine. Copy it into your package, and name the module in your `pyproject.toml`:

    [project.entry-points.solver_portfolio]
    my-engine = "my_package.my_engine"

The placeholder `solve` tries random assignments. `docs/plugins.md` documents the API.
"""

from collections.abc import Mapping

import numpy as np

from portfolio.engine import Capabilities, Run, SatEngine, hookimpl
from portfolio.problems import Cnf, Sat, Unsat


class MyEngine(SatEngine):
    name = "my-engine"  # The name used in --engines and config.yaml.
    version = "1"  # Change it whenever answers could change.
    capabilities = Capabilities(
        accepts=frozenset(),  # Add "xor" only if solve() enforces problem.xors().
        complete=False,  # True if solve() can return Unsat().
    )
    options: Mapping[str, int] = {"guesses": 10**6}  # Defaults, which config.yaml overrides.

    def solve(self, problem: Cnf, run: Run) -> Sat | Unsat | None:
        # Runs in a separate process, so it may block, print or crash. The worker kills it to cancel.
        rng = np.random.default_rng(run.seed)
        clauses = list(problem.clauses())  # Or problem.literals, one flat array.
        for _ in range(run.options["guesses"]):
            model = rng.random(problem.variables) < 0.5
            if all(any(model[abs(literal) - 1] == (literal > 0) for literal in clause) for clause in clauses):
                return Sat(model)  # The worker verifies the model.
        return None  # No answer. The other engines continue.

    def share(self, problem: Cnf) -> float:
        # CPU weight when engines are time-sliced. With 0, the engine runs only if the job names it.
        return 1.0 if problem.variables < 20 else 0.0


@hookimpl
def portfolio_engines() -> list[SatEngine]:
    return [MyEngine()]
