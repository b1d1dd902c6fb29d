"""Sequential equivalence: signal correspondence, and then a model checker on the logic that is left."""

from dataclasses import replace

from portfolio.engine import Capabilities, CircuitEngine, Run, hookimpl
from portfolio.engine.options import resolve_options
from portfolio.problems import Circuit, Proof, Safety, Trace
from portfolio.problems.circuit import FALSE, Verdict, make_literals
from portfolio.problems.miter import Miter
from portfolio.solvers.circuit.reduction import Reduction

_IC3_OPTIONS = {"inner": False, "abstract": False, "patience": 2}
_SHORTENING_SECONDS = 0.1


class Correspondence(CircuitEngine):
    """The option `max_k` is the greatest induction depth, which bounds how far registers may be retimed."""

    name, version = "correspondence", "1"
    capabilities = Capabilities(compiled=True)

    def __init__(self) -> None:
        self.options = {"max_k": 8}

    def solve(self, problem: Safety, run: Run) -> Verdict | None:
        from portfolio.solvers.circuit.bmc import shorten_trace
        from portfolio.solvers.circuit.correspondence import find_correspondence
        from portfolio.solvers.circuit.ic3.prover import run_ic3

        equals, k = find_correspondence(problem, resolve_options(self, run)["max_k"], run.seed)
        reduction = Reduction(replace(problem, members=make_literals()), equals)
        reduced = reduction.problem
        verdicts = (verdict for _, verdict in run_ic3(reduced, _IC3_OPTIONS))
        if (verdict := Proof(0) if reduced.bad == FALSE else next(verdicts, None)) is None:
            return None
        if isinstance(verdict, Trace) and not verdict.shortest:
            verdict = shorten_trace(reduced, verdict, _SHORTENING_SECONDS)
        if isinstance(verdict, Proof):
            verdict = replace(verdict, k=max(verdict.k, k))
        return reduction.lift_verdict(verdict)

    def share(self, problem: Safety) -> float:
        return 60 if isinstance(problem, Miter) and problem.circuit.latches else 0

    def warm_up(self) -> None:
        # The first fails and reaches IC3. The second is safe, and is swept.
        for gates in ([4, 6], [4, 7]):
            circuit = Circuit(1, make_literals([2, 2, 10]), make_literals([0, 0, 0]), make_literals(gates))
            self.solve(Safety(circuit, 8, depth=3), Run())


@hookimpl
def portfolio_engines() -> list[CircuitEngine]:
    return [Correspondence()]
