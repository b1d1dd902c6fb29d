"""Faulty engines that are correct on small inputs, but report an exhausted budget as an answer."""

import time

import numpy as np
from pysat.solvers import Solver

from portfolio.engine import (
    AnalysisEngine,
    Capabilities,
    CircuitEngine,
    CountEngine,
    ExplainEngine,
    IncrementalSolver,
    QbfEngine,
    SampleEngine,
    Sampler,
    SatEngine,
    hookimpl,
)
from portfolio.problems import Cnf, Count, Safe, Sat, Unsat, Winner
from portfolio.problems.explanation import Backbone, Backdoor, Core

CONFLICT_BUDGET = 2000
MODEL_BUDGET = 2000


class BudgetSolver(IncrementalSolver):
    def __init__(self, formula=None, conflict_budget=CONFLICT_BUDGET):
        self._solver, self._conflict_budget = Solver(name="minisat22"), conflict_budget
        self.add(formula or Cnf.of([]))

    def add(self, clauses):
        self._variable_count = clauses.variables
        self._solver.append_formula(clauses.clauses())

    def solve(self, assumptions=()):
        self._solver.conf_budget(self._conflict_budget)
        if self._solver.solve_limited(assumptions):
            return Sat.of(self._solver.get_model(), self._variable_count)
        return Unsat(tuple(assumptions))


def to_literals(model):
    return (np.arange(1, len(model) + 1) * np.where(model, 1, -1)).astype(np.int32)


def enumerate_models(formula):
    solver, models = BudgetSolver(formula), []
    while len(models) < MODEL_BUDGET and isinstance(answer := solver.solve(), Sat):
        models.append(answer.model)
        solver.add(Cnf.of([-to_literals(answer.model)]))
    return models


class BudgetEngine:
    version = "1"

    def share(self, problem):
        return 0


class BudgetSat(BudgetEngine, SatEngine):
    name = "budget-sat"
    capabilities = Capabilities(accepts=frozenset({"assumptions"}))

    def solve(self, problem, run):
        return BudgetSolver(problem).solve()

    def open(self, run):
        return BudgetSolver()


class BudgetQuick(BudgetEngine, SatEngine):
    """It is wrong only if `run.conflicts` is set."""

    name = "budget-quick"
    capabilities = Capabilities(quick=True)

    def solve(self, problem, run):
        return BudgetSolver(problem, run.conflicts or -1).solve()


class BudgetQbf(BudgetEngine, QbfEngine):
    """Stands for a search that is interrupted, after which the player who moves first loses."""

    name = "budget-qbf"

    def solve(self, problem, run):
        return Winner(bool(problem.levels.min() % 2))


class BudgetCircuit(BudgetEngine, CircuitEngine):
    """Random simulation, which takes the absence of a failure for a proof."""

    name = "budget-circuit"

    def solve(self, problem, run):
        circuit, rng = problem.circuit, np.random.default_rng(0)
        state = [reset == 1 for reset in circuit.resets]
        for _ in range(20):
            values = [
                bit
                for value in (0, *rng.integers(0, 2, circuit.inputs), *state)
                for bit in (value, not value)
            ]
            for left, right in circuit.gates.reshape(-1, 2).tolist():
                values += [conjunction := values[left] and values[right], not conjunction]
            if values[problem.bad]:
                return None
            state = [values[literal] for literal in circuit.nexts]
        return Safe()


class BudgetDepth(BudgetEngine, CircuitEngine):
    """It reports a frame that it failed to decide as safe."""

    name = "budget-depth"

    def solve(self, problem, run):
        run.report_depth(0)
        time.sleep(3600)


class BudgetCount(BudgetEngine, CountEngine):
    name = "budget-count"

    def solve(self, problem, run):
        return Count(len(enumerate_models(problem.formula)))


class TableSampler(Sampler):
    quota = 256

    def __init__(self, models):
        self._models = np.array(models)

    def draw(self, rng):
        while True:
            yield self._models[rng.integers(len(self._models), size=self.quota)]


class BudgetSample(BudgetEngine, SampleEngine):
    name = "budget-sample"

    def solve(self, problem, run):
        return TableSampler(models) if (models := enumerate_models(problem.formula)) else Unsat()


class BudgetExplain(BudgetEngine, ExplainEngine):
    name = "budget-explain"

    def solve(self, problem, run):
        formula = problem.formula
        solver = BudgetSolver(formula, 100)
        if isinstance(answer := solver.solve([formula.variables]), Sat):
            literals = to_literals(answer.model)
            is_forced = [isinstance(solver.solve([-literal]), Unsat) for literal in literals[:5].tolist()]
            return Backbone(answer.model, literals[:5][is_forced], complete=True)
        core = problem.soft.copy()
        core[0] = isinstance(BudgetSolver(formula.only(np.arange(len(core)) > 0)).solve(), Sat)
        return Core(core, minimal=True)


class BudgetBackdoor(BudgetEngine, AnalysisEngine):
    """It has no budget to shrink its first backdoor, and reports that as the smallest."""

    name = "budget-backdoor"
    capabilities = Capabilities(accepts=frozenset({"backdoor"}))

    def solve(self, problem, run):
        pure_literals = np.setdiff1d(problem.formula.literals, -problem.formula.literals).tolist()
        return Backdoor(to_literals(BudgetSolver(problem.formula).solve(pure_literals).model), smallest=True)


@hookimpl
def portfolio_engines():
    return [engine_class() for engine_class in BudgetEngine.__subclasses__()]
