"""Measure how accurately the first steps predict a long run, on single quasigroups with holes."""

import argparse
import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from portfolio.generators.quasigroup import generate_qwh
from portfolio.solvers.instrumented import InstrumentedSolver
from portfolio.solvers.quasigroup.search import BrelazSolver
from portfolio_plugins.prediction.summaries import Summaries, get_summary_names, summarise_observations
from portfolio_plugins.prediction.tree_learning import fit_tree

Lengths = NDArray[np.int64]

PILOT_RUNS, MEDIAN_RUNS = 21, 401
MIN_MEDIAN, MAX_MEDIAN = 100, 3000
"""Below this range the horizon is too short to observe, and above it the benchmark would take hours."""

ELAPSED_FRACTIONS = 0, 0.25, 0.5
"""Elapsed steps, as fractions of the run length that separates long from short."""


def create_solver(order: int, hole_count: int, seed: int) -> BrelazSolver:
    if (solver := BrelazSolver.from_formula(generate_qwh(order, hole_count, seed=seed), seed)) is None:
        raise SystemExit(f"cannot recover a Latin square from the formula with seed {seed}")
    return solver


def measure_run_lengths(solver: InstrumentedSolver, run_count: int, max_steps: int) -> Lengths:
    """A run that reaches `max_steps` unfinished has length `max_steps` + 1."""
    run_lengths = []
    for _ in range(run_count):
        solver.restart_search()
        solver.run_search(max_steps)
        run_lengths.append(solver.steps + (solver.answer is None))
    return np.array(run_lengths)


def select_instances(order: int, hole_count: int) -> Iterator[tuple[int, BrelazSolver]]:
    """Yield (seed, solver) in seed order, skipping those whose median pilot run length is out of range."""
    for seed in itertools.count():
        solver = create_solver(order, hole_count, seed)
        if MIN_MEDIAN <= np.median(measure_run_lengths(solver, PILOT_RUNS, MAX_MEDIAN)) <= MAX_MEDIAN:
            yield seed, solver


def estimate_horizon_and_threshold(
    solver: InstrumentedSolver, max_steps: int = MAX_MEDIAN
) -> tuple[int, int]:
    """Return the horizon (under 10% of the median run length) and the median length of longer runs."""
    run_lengths = measure_run_lengths(solver, MEDIAN_RUNS, max_steps)
    horizon = max(1, int(np.median(run_lengths) - 1) // 10)
    length_threshold = int(np.median(run_lengths[run_lengths > horizon]))
    return (
        (horizon, length_threshold)
        if length_threshold <= max_steps
        else estimate_horizon_and_threshold(solver, 2 * max_steps)
    )


def collect_observations(
    solver: InstrumentedSolver, run_count: int, horizon: int, length_threshold: int
) -> tuple[Summaries, Lengths]:
    """Return the summaries and lengths of those of `run_count` runs that exceed `horizon` steps."""
    summaries, run_lengths = [], []
    for _ in range(run_count):
        solver.restart_search()
        observations = solver.observe_steps(horizon)
        if solver.answer is None:
            solver.run_search(length_threshold - horizon)
            summaries.append(summarise_observations(observations))
            run_lengths.append(solver.steps + (solver.answer is None))
    return np.array(summaries), np.array(run_lengths)


def compute_accuracies(
    training_set: tuple[Summaries, Lengths],
    test_set: tuple[Summaries, Lengths],
    length_threshold: int,
    elapsed_steps: float = 0,
) -> tuple[float, float]:
    """Return the accuracies of the tree and the marginal model, on runs longer than `elapsed_steps`."""
    (training_rows, training_labels), (test_rows, test_labels) = (
        (summaries[run_lengths > elapsed_steps], run_lengths[run_lengths > elapsed_steps] > length_threshold)
        for summaries, run_lengths in (training_set, test_set)
    )
    tree = fit_tree(training_rows, training_labels)
    predictions = np.array([tree.predict_long_probability(row) > 0.5 for row in test_rows])
    return (predictions == test_labels).mean(), ((training_labels.mean() > 0.5) == test_labels).mean()


def format_mean_ci(values: ArrayLike, digits: int = 3) -> str:
    ci_low, ci_high = stats.ttest_1samp(values, 0).confidence_interval()
    return f"{np.mean(np.asarray(values)):.{digits}f} ({ci_low:.{digits}f} to {ci_high:.{digits}f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--order", type=int, default=34)
    parser.add_argument("--holes", type=int, default=380)
    parser.add_argument("--formulas", type=int, default=10)
    parser.add_argument("--training", type=int, default=4000, help="training runs on each formula")
    parser.add_argument("--test", type=int, default=1000, help="test runs on each formula")
    parser.add_argument("--trees", action="store_true", help="print the decision trees")
    args = parser.parse_args()
    print("seed  horizon  median  accuracy (marginal model's) with", ELAPSED_FRACTIONS, "of the median spent")
    table = []
    for seed, solver in itertools.islice(select_instances(args.order, args.holes), args.formulas):
        horizon, length_threshold = estimate_horizon_and_threshold(solver)
        training_set, test_set = (
            collect_observations(solver, run_count, horizon, length_threshold)
            for run_count in (args.training, args.test)
        )
        table.append(
            [
                compute_accuracies(training_set, test_set, length_threshold, fraction * length_threshold)
                for fraction in ELAPSED_FRACTIONS
            ]
        )
        cells = (f"  {tree:.3f} ({marginal:.3f})" for tree, marginal in table[-1])
        print(f"{seed:4} {horizon:8} {length_threshold:7}", *cells, flush=True)
        if args.trees:
            print(
                *fit_tree(training_set[0], training_set[1] > length_threshold).format_lines(
                    get_summary_names(solver.feature_names)
                ),
                sep="\n",
            )
    print("Means, with 95% intervals over formulas")
    for fraction, (tree, marginal) in zip(ELAPSED_FRACTIONS, np.transpose(table, (1, 2, 0)), strict=True):
        print(f"{fraction:4} spent: tree {format_mean_ci(tree)}, marginal {format_mean_ci(marginal)}")


if __name__ == "__main__":
    main()
