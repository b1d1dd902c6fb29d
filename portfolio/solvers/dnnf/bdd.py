"""Bottom-up compilation to a binary decision diagram, with OxiDD.

Each uncounted variable is existentially quantified as soon as its clauses are conjoined. A top-down search
must distinguish all their values, so this is much faster on arithmetic whose operands are projected out.
"""

import os

import numpy as np

from portfolio.engine import memory_file
from portfolio.problems import Counting
from portfolio.solvers.dnnf.factors import MAX_VARIABLES, Factors
from portfolio.solvers.dnnf.graph import Dnnf


class Bdd:
    def __init__(self, problem: Counting) -> None:
        factors = Factors(problem.formula)
        factors.quantify_existentially(np.delete(factors.levels, problem.columns).tolist())
        self._problem, self._levels, self._manager = problem, factors.levels, factors.manager
        self._function = factors.conjoin_factors()

    def count_models(self) -> int:
        return int(self._function.sat_count(len(self._levels))) >> len(self._levels) - len(
            self._problem.counted
        )

    def to_dnnf(self) -> Dnnf:
        if self._function.node_level() is None:
            return Dnnf.from_constant(self._function.valid())
        with os.fdopen(memory_file("diagram")) as file:
            self._manager.export_dddmp(f"/proc/self/fd/{file.fileno()}", [self._function], ascii=True)
            header, _, body = file.read().partition(".nodes")
        fields = {name: values for name, *values in map(str.split, header.splitlines())}
        # A row is a node ID, its variable's index in `.ids`, and its two children. Terminals come first.
        body = body.removesuffix(".end\n").replace("T", "-1").replace("F", "-2")
        rows = np.fromstring(body, np.int64, sep=" ").reshape(-1, 4)
        conjunctions, internal_nodes = np.append(False, rows[:, 1] == -1), rows[rows[:, 1] >= 0]
        labels = np.outer(np.array(fields[".ids"], np.int64)[internal_nodes[:, 1]] + 1, [1, -1]).ravel()
        root, edges = int(fields[".rootids"][0]), np.arange(len(labels))
        dnnf = Dnnf(
            conjunctions, root, internal_nodes[:, 0].repeat(2), internal_nodes[:, 2:].ravel(), edges, labels
        )
        return dnnf.rename_variables(
            self._levels[self._problem.columns], np.arange(len(self._problem.counted))
        )


def build_bdd(problem: Counting) -> Bdd | None:
    """Return None if `problem` exceeds the variable limit or the BDD exceeds the node limit."""
    from oxidd.util import DDMemoryError

    try:
        return Bdd(problem) if problem.formula.variables <= MAX_VARIABLES else None
    except DDMemoryError:
        return None
