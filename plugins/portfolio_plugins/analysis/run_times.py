"""Solves one formula repeatedly, each time with its variables randomly permuted and negated."""

import math
import time
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from portfolio.problems import Cnf
from portfolio.problems.cnf import draw_variable_map, rename_literals
from portfolio.problems.explanation import Facts
from portfolio.solvers.native import INCREMENTAL_OPTIONS, NativeCadical
from portfolio.solvers.oracle import solve_until_deadline
from portfolio.solvers.tails import compute_cutoff_costs, estimate_tail_index, find_best_cutoff

_MAX_BUDGET_FRACTION = 0.2
_TIMEOUT_FACTOR = 30
"""A run's timeout as a multiple of the median run time, once 5 runs have finished."""


def sample_runs(
    formula: Cnf, max_runs: int, budget_seconds: float, rng: np.random.Generator
) -> Iterator[Facts]:
    end_time = time.process_time() + budget_seconds
    run_seconds, conflict_counts, finished = list[float](), list[int](), list[bool]()
    while len(run_seconds) < max_runs and (start_time := time.process_time()) < end_time:
        median_seconds = float(np.median(run_seconds)) if sum(finished) >= 5 else math.inf
        literals = rename_literals(formula.literals, draw_variable_map(formula.variables, rng))
        with closing(NativeCadical(INCREMENTAL_OPTIONS)) as solver:
            solver.add(Cnf(formula.variables, literals))
            deadline = start_time + min(
                _MAX_BUDGET_FRACTION * budget_seconds, _TIMEOUT_FACTOR * median_seconds
            )
            finished.append(solve_until_deadline(solver, literals[:0], deadline) is not None)
            conflict_counts.append(solver.conflicts)
        run_seconds.append(round(time.process_time() - start_time, 6))
        yield _summarise_runs(run_seconds, conflict_counts, finished)


def _summarise_runs(run_seconds: list[float], conflict_counts: list[int], finished: list[bool]) -> Facts:
    """The tail index uses noise-free `conflict_counts`; restart costs use `run_seconds`, with load time."""
    cutoff = find_best_cutoff(run_seconds, finished)
    return {
        "seconds": run_seconds,
        "conflicts": conflict_counts,
        "finished": finished,
        "tail_index": estimate_tail_index(conflict_counts, finished),
        "restart_costs": [
            [length, round(cost, 6)] for length, cost in compute_cutoff_costs(run_seconds, finished)
        ],
        "best_cutoff": cutoff and cutoff.length,
        "restart_gain": cutoff and sum(run_seconds) / sum(finished) / cutoff.cost,
    }
