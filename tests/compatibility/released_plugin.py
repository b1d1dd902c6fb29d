"""Brute-force engines written against `docs/plugins.md` of commit 1a5695c.

They use only the names in that manual and the data fields of the problem and answer classes.
Do not update this file when a name changes: it represents a third-party plugin.
"""

import itertools
import math

import numpy as np

from portfolio.engine import (
    Capabilities,
    CircuitEngine,
    CountEngine,
    SampleEngine,
    Sampler,
    SatEngine,
    hookimpl,
)
from portfolio.problems import Count, Safe, Sat, Trace, Unsat


def generate_models(formula):
    """Yield each model as a tuple with one signed literal per variable."""
    clauses, xors = list(formula.clauses()), list(formula.xors())
    for model in itertools.product(*((-variable, variable) for variable in range(1, formula.variables + 1))):
        true_literals = set(model)
        if all(true_literals.intersection(clause) for clause in clauses) and all(
            sum(literal in true_literals for literal in xor) % 2 for xor in xors
        ):
            yield model


def project_models(problem):
    models = generate_models(problem.formula)
    return sorted({tuple(model[variable - 1] > 0 for variable in problem.counted) for model in models})


def compute_weight(problem, row):
    weights = (problem.weights.get(variable, problem.default_weight) for variable in problem.counted)
    pairs = zip(weights, row, strict=True)
    return math.prod(weight.true if value else weight.false for weight, value in pairs)


def simulate_frame(problem, state, inputs):
    """Return whether the constraints hold, whether `problem.bad` is true, and the next state."""
    values = [bit for value in (False, *inputs, *state) for bit in (value, not value)]
    for left, right in problem.circuit.gates.reshape(-1, 2):
        value = values[left] and values[right]
        values += [value, not value]
    next_state = tuple(values[wire] for wire in problem.circuit.nexts)
    return all(values[wire] for wire in problem.constraints), values[problem.bad], next_state


class ReleasedSat(SatEngine):
    name = "released-sat"
    version = "1"
    capabilities = Capabilities(accepts=frozenset({"xor"}))

    def solve(self, problem, run):
        model = next(generate_models(problem), None)
        return Unsat() if model is None else Sat.of(model, problem.variables)

    def share(self, problem):
        return 0


class ReleasedCircuit(CircuitEngine):
    name = "released-circuit"
    version = "1"

    def solve(self, problem, run):
        """Search the reachable states breadth-first."""
        circuit = problem.circuit
        # A reset of 2 means uninitialised.
        initial_values = [(False, True) if reset == 2 else (bool(reset),) for reset in circuit.resets]
        frontier = {state: (state, []) for state in itertools.product(*initial_values)}
        visited = set(frontier)
        for _ in itertools.count() if problem.depth is None else range(problem.depth + 1):
            successors = {}
            for state, (initial, rows) in frontier.items():
                for inputs in itertools.product((False, True), repeat=circuit.inputs):
                    is_allowed, is_bad, next_state = simulate_frame(problem, state, inputs)
                    if is_allowed and is_bad:
                        return Trace(np.array(initial, bool), np.array([*rows, inputs], bool), shortest=True)
                    if is_allowed and next_state not in visited:
                        visited.add(next_state)
                        successors[next_state] = (initial, [*rows, inputs])
            if not (frontier := successors):
                break
        return Safe()

    def share(self, problem):
        return 0


class ReleasedCount(CountEngine):
    name = "released-count"
    version = "1"
    capabilities = Capabilities(accepts=frozenset({"projection", "weights", "negative-weights"}))

    def solve(self, problem, run):
        return Count(sum(compute_weight(problem, row) for row in project_models(problem)))

    def share(self, problem):
        return 0


class TableSampler(Sampler):
    quota = 4096

    def __init__(self, rows):
        self.rows = np.array(rows, bool)

    def draw(self, random):
        while True:
            yield self.rows[random.integers(len(self.rows), size=256)]


class ReleasedSample(SampleEngine):
    name = "released-sample"
    version = "1"
    capabilities = Capabilities(accepts=frozenset({"projection"}), guarantee="exact")
    preference = 95

    def solve(self, problem, run):
        rows = project_models(problem)
        return TableSampler(rows) if rows else Unsat()

    def share(self, problem):
        return 0


@hookimpl
def portfolio_engines():
    return [ReleasedSat(), ReleasedCircuit(), ReleasedCount(), ReleasedSample()]
