"""The built-in circuit engines. Methods import Numba lazily, so that listing the engines stays fast."""

import math
import time
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from portfolio.engine import Capabilities, CircuitEngine, Run, hookimpl
from portfolio.engine.options import resolve_options
from portfolio.problems import Circuit, Proof, Safety, Trace
from portfolio.problems.circuit import FALSE, JointVerdict, Verdict, make_literals, solve_disjunction
from portfolio.solvers.circuit.reduction import Reduction, find_equivalent_latches
from portfolio.solvers.native import solve_with_kissat

_SHORTENING_SECONDS = 0.05
_EXHAUSTIVE_STEPS = 1 << 43
_JOINT_CAPABILITIES = Capabilities(compiled=True, joint=True)


class ReducingEngine(CircuitEngine):
    """Merges equivalent nodes before solving. The option `sweep` is the SAT sweeping budget, in 1e6 ticks."""

    version = "1"
    capabilities = Capabilities(compiled=True)

    def __init__(self, name: str, share: float, sprint: float, sweep: float = 0, **options: Any) -> None:
        self.name, self._share, self.sprint, self.options = name, share, sprint, {"sweep": sweep, **options}

    @abstractmethod
    def solve_reduced_problem(
        self, problem: Safety, options: dict[str, Any], run: Run
    ) -> Iterator[JointVerdict]: ...

    def solve(self, problem: Safety, run: Run) -> Verdict | None:
        return next((verdict for _, verdict in self.solve_jointly(problem, run)), None)

    def solve_jointly(self, problem: Safety, run: Run) -> Iterator[JointVerdict]:
        from portfolio.solvers.circuit.bmc import shorten_trace
        from portfolio.solvers.circuit.sweeping import find_equivalent_nodes

        options, circuit, start_time = resolve_options(self, run), problem.circuit, time.process_time()
        # In a group the properties strengthen each other, and sweeping would only delay that.
        tick_budget = options.pop("sweep") * 1e6 * (len(problem.targets) == 1)
        representatives = find_equivalent_nodes(circuit, 1000, tick_budget) if tick_budget else None
        reduction = Reduction(
            problem, find_equivalent_latches(circuit) if representatives is None else representatives
        )
        reduced, report = reduction.problem, run.report
        if reduced.bad == FALSE:
            yield range(len(problem.targets)), reduction.lift_verdict(Proof(0))
            return
        if run.needs_induction_traces:
            run = replace(run, report=lambda trace: report(reduction.lift_induction_trace(trace)))
        for indices, verdict in self.solve_reduced_problem(reduced, options, run):
            if isinstance(verdict, Trace) and not verdict.shortest:
                timeout_seconds = _SHORTENING_SECONDS + (time.process_time() - start_time) / 20
                verdict = shorten_trace(
                    replace(reduced, members=reduced.targets[list(indices)]),
                    verdict,
                    math.inf if problem.shortest else timeout_seconds,
                )
                start_time = time.process_time()
            yield indices, reduction.lift_verdict(verdict)

    def share(self, problem: Safety) -> float:
        return self._share if problem.circuit.latches else 0

    def warm_up(self) -> None:
        circuit = Circuit(1, make_literals([2, 2, 10]), make_literals([0, 0, 0]), make_literals([4, 6]))
        self.solve(Safety(circuit, 8, depth=3), Run())


class Ic3(ReducingEngine):
    capabilities = _JOINT_CAPABILITIES

    def solve_reduced_problem(
        self, problem: Safety, options: dict[str, Any], run: Run
    ) -> Iterator[JointVerdict]:
        from portfolio.solvers.circuit.ic3.prover import run_ic3

        return run_ic3(problem, options)


class Bmc(ReducingEngine):
    capabilities, group_factor = _JOINT_CAPABILITIES, 2.0

    def solve_reduced_problem(
        self, problem: Safety, options: dict[str, Any], run: Run
    ) -> Iterator[JointVerdict]:
        from portfolio.solvers.circuit.bmc import run_bmc

        return run_bmc(problem, run)

    def share(self, problem: Safety) -> float:
        if not problem.circuit.latches:
            return 1
        return self._share if problem.depth is None else 8 * self._share


class NonIncrementalBmc(ReducingEngine):
    group_factor = 0.5

    def solve_reduced_problem(
        self, problem: Safety, options: dict[str, Any], run: Run
    ) -> Iterator[JointVerdict]:
        from portfolio.solvers.circuit.bmc import run_non_incremental_bmc

        solve = partial(solve_with_kissat, options={"seed": run.seed})
        return solve_disjunction(
            problem, lambda disjunction: run_non_incremental_bmc(disjunction, solve, run)
        )


class KInduction(ReducingEngine):
    version, capabilities, group_factor = "2", _JOINT_CAPABILITIES, 40.0
    """Assertions are often inductive only together."""

    def solve_reduced_problem(
        self, problem: Safety, options: dict[str, Any], run: Run
    ) -> Iterator[JointVerdict]:
        from portfolio.solvers.circuit.induction import JointInduction

        return JointInduction(problem, run).iterate_verdicts()

    def share(self, problem: Safety) -> float:
        return self._share if problem.circuit.latches else 2


class Simulation(ReducingEngine):
    def solve_reduced_problem(
        self, problem: Safety, options: dict[str, Any], run: Run
    ) -> Iterator[JointVerdict]:
        from portfolio.solvers.circuit.exhaustive import simulate_exhaustively
        from portfolio.solvers.circuit.simulation import find_random_trace

        return solve_disjunction(
            problem,
            lambda disjunction: (
                simulate_exhaustively(disjunction, _EXHAUSTIVE_STEPS)
                or find_random_trace(disjunction, run.seed)
            ),
        )

    def share(self, problem: Safety) -> float:
        return 50 if _fits_exhaustive_budget(problem.circuit) else self._share

    def warm_up(self) -> None:
        super().warm_up()
        self.solve(Safety(Circuit(1, make_literals(), make_literals(), make_literals()), 2), Run())


class Sweep(CircuitEngine):
    """SAT sweeping for combinational problems. Kissat solves the reduced circuit."""

    name, version = "sweep", "1"
    capabilities = Capabilities(compiled=True)

    def solve(self, problem: Safety, run: Run) -> Verdict | None:
        from portfolio.solvers.circuit.bmc import run_non_incremental_bmc
        from portfolio.solvers.circuit.sweeping import find_equivalent_nodes

        if problem.circuit.latches:
            return None
        representatives = find_equivalent_nodes(problem.circuit, 2000, math.inf, run.seed)
        reduction = Reduction(
            problem, problem.circuit.own_wires() if representatives is None else representatives
        )
        reduced = reduction.problem
        if reduced.bad == FALSE:
            return reduction.lift_verdict(Proof(0))
        verdict = run_non_incremental_bmc(reduced, partial(solve_with_kissat, options={"seed": run.seed}))
        return verdict and reduction.lift_verdict(verdict if isinstance(verdict, Trace) else Proof(0))

    def share(self, problem: Safety) -> float:
        return 0 if problem.circuit.latches else 60

    def warm_up(self) -> None:
        self.solve(
            Safety(Circuit(2, make_literals(), make_literals(), make_literals([2, 4, 3, 6])), 8), Run()
        )


def _fits_exhaustive_budget(circuit: Circuit) -> bool:
    return not circuit.latches and circuit.nodes << min(circuit.inputs, 64) <= _EXHAUSTIVE_STEPS


@hookimpl
def portfolio_engines() -> list[CircuitEngine]:
    return [
        Ic3("ic3", 24, 0.05, sweep=0, inner=False, abstract=False, patience=2),
        Ic3("ic3-inner", 3, 0.05, sweep=50, inner=True, abstract=False, patience=10),
        Ic3("ic3-abstract", 3, 0, sweep=50, inner=False, abstract=True, patience=0),
        Bmc("bmc", 8, 0.5),
        NonIncrementalBmc("bmc-kissat", 10, 0),
        KInduction("k-induction", 5, 0.1, sweep=50),
        Simulation("simulation", 1.5, 0.3),
        Sweep(),
    ]
