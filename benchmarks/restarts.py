"""Measure the steps per answer under each restart policy, on quasigroups with holes.

`any` is the talk's multi-instance setting: each run samples a formula, and any answer is accepted.
`one` is the single-instance setting of an engine: every run is on the same formula.
"""

import argparse
import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.prediction import (
    Lengths,
    collect_observations,
    compute_accuracies,
    create_solver,
    format_mean_ci,
    measure_run_lengths,
    select_instances,
)
from portfolio.solvers.cutoffs import generate_luby_sequence
from portfolio.solvers.instrumented import InstrumentedSolver
from portfolio.solvers.tails import find_best_cutoff
from portfolio_plugins.prediction import restarts
from portfolio_plugins.prediction.engines import Quasigroup
from portfolio_plugins.prediction.learning import learn_policy, record_runs
from portfolio_plugins.prediction.model import BUNDLED_MODEL_DIRECTORY, Model
from portfolio_plugins.prediction.summaries import Summaries

FIRST_TRAINING_SEED, FIRST_TEST_SEED = 1000, 2000

RUN_COUNT, HORIZON, MAX_STEPS, RESAMPLES = 20, 32, 512, 1000
UNITS = 1, 2, 4, 8, 16, 32, 64

LUBY_CUTOFFS = {
    unit: np.fromiter(
        itertools.takewhile(MAX_STEPS.__ge__, (unit * term for term in generate_luby_sequence())), np.int64
    )
    for unit in UNITS
}


def compute_luby_cost(lengths: Lengths, unit: int) -> float:
    """Exact expected steps for runs sampled from `lengths`, with Luby's sequence reset above `MAX_STEPS`."""
    cutoffs, indices = np.unique(LUBY_CUTOFFS[unit], return_inverse=True)
    survival = (lengths > cutoffs[:, None]).mean(axis=1)[indices].cumprod()
    expected_steps = np.minimum(lengths, cutoffs[:, None]).mean(axis=1)[indices]
    return float(expected_steps @ np.append(1, survival[:-1]) / (1 - survival[-1]))


def measure_dynamic_policy(solver: InstrumentedSolver, model: Model) -> tuple[int, int]:
    """Return the total steps and the answer count of `RUN_COUNT` runs."""
    total_steps = answer_count = 0
    for _ in range(RUN_COUNT):
        solver.restart_search()
        answer_count += restarts.run_with_checkpoints(solver, model) is not None
        total_steps += solver.steps
    return total_steps, answer_count


def compute_policy_costs(lengths: Lengths, dynamic_totals: NDArray[np.int64]) -> dict[str, float]:
    """The baselines' cutoff and unit are optimised on the test runs `lengths` themselves."""
    run_lengths = lengths.ravel()
    best_cutoff = find_best_cutoff(np.minimum(run_lengths, MAX_STEPS), run_lengths <= MAX_STEPS)
    return {
        "dynamic": dynamic_totals[:, 0].sum() / dynamic_totals[:, 1].sum(),
        "best fixed": best_cutoff.cost if best_cutoff else np.inf,
        "Luby": compute_luby_cost(run_lengths, 1),
        "Luby, best unit": min(compute_luby_cost(run_lengths, unit) for unit in UNITS),
    }


def benchmark_multi_instance(order: int, hole_count: int, formula_count: int) -> None:
    training_solvers, test_solvers = (
        [create_solver(order, hole_count, first_seed + offset) for offset in range(formula_count)]
        for first_seed in (FIRST_TRAINING_SEED, FIRST_TEST_SEED)
    )
    model = learn_policy(record_runs(training_solvers, RUN_COUNT, 1, MAX_STEPS))
    lengths = np.array([measure_run_lengths(solver, RUN_COUNT, MAX_STEPS) for solver in test_solvers])
    dynamic_totals = np.array([measure_dynamic_policy(solver, model) for solver in test_solvers])
    resamples = np.random.default_rng(0).integers(formula_count, size=(RESAMPLES, formula_count))
    costs, resampled_costs = (
        compute_policy_costs(lengths, dynamic_totals),
        [compute_policy_costs(lengths[indices], dynamic_totals[indices]) for indices in resamples],
    )
    print("Steps to an answer, and dynamic's share of them, with 95% intervals from resampling the formulas")
    for name, cost in costs.items():
        pairs = [(sample[name], sample["dynamic"] / sample[name]) for sample in resampled_costs]
        (low, ratio_low), (high, ratio_high) = np.quantile(pairs, [0.025, 0.975], axis=0)
        ratio = costs["dynamic"] / cost
        print(
            f"{name:16}{cost:7.1f} ({low:.1f} to {high:.1f})"
            f"  {ratio:.2f} ({ratio_low:.2f} to {ratio_high:.2f})"
        )
    tree_accuracy, marginal_accuracy = compute_accuracies(
        pool_observations(training_solvers), pool_observations(test_solvers), MAX_STEPS
    )
    print(
        f"Over {MAX_STEPS} steps or not, predicted after {HORIZON}:"
        f" tree {tree_accuracy:.3f}, marginal {marginal_accuracy:.3f}"
    )


def pool_observations(solvers: Sequence[InstrumentedSolver]) -> tuple[Summaries, Lengths]:
    runs = [
        batch for solver in solvers if len((batch := collect_observations(solver, 5, HORIZON, MAX_STEPS))[1])
    ]
    return np.concatenate([batch[0] for batch in runs]), np.concatenate([batch[1] for batch in runs])


def benchmark_single_instance(order: int, hole_count: int, formula_count: int) -> None:
    cutoff, table = Quasigroup.options["cutoff"], []
    with tempfile.TemporaryDirectory() as directory:
        trained_path, bundled_path = (
            Path(directory, "trained.npz"),
            BUNDLED_MODEL_DIRECTORY / "quasigroup.npz",
        )
        policies = {
            "none": ("none", trained_path),
            "luby": ("luby", trained_path),
            "dynamic, bundled model": ("dynamic", bundled_path),
            "dynamic, per-instance model": ("dynamic", trained_path),
        }
        print("seed", *policies, sep=" | ")
        for seed, solver in itertools.islice(select_instances(order, hole_count), formula_count):
            learn_policy(record_runs([solver], 25 * RUN_COUNT, 4, 2 * MAX_STEPS)).save_to_file(trained_path)
            table.append(
                [
                    measure_mean_steps(solver, name, cutoff, model_path)
                    for name, model_path in policies.values()
                ]
            )
            print(seed, *np.round(table[-1]), sep=" | ", flush=True)
    print("Mean step count relative to Luby, with 95% intervals over formulas")
    for name, mean_steps in zip(policies, np.transpose(table), strict=True):
        if name != "luby":
            print(f"{name:24}{format_mean_ci(mean_steps / np.array(table)[:, 1], 2)}")


def measure_mean_steps(solver: InstrumentedSolver, policy: str, cutoff: int, model_path: Path) -> float:
    total_steps = 0
    for _ in range(RUN_COUNT):
        solver.restart_search()
        total_steps += restarts.solve_with_restarts(solver, policy, cutoff, model_path)[1]
    return total_steps / RUN_COUNT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setting", nargs="?", choices=["any", "one"], default="any")
    parser.add_argument("--order", type=int, default=34)
    parser.add_argument("--holes", type=int, default=380)
    parser.add_argument("--formulas", type=int, help="formulas per set (default: 150 for `any`, 5 for `one`)")
    args = parser.parse_args()
    if args.setting == "any":
        benchmark_multi_instance(args.order, args.holes, args.formulas or 150)
    else:
        benchmark_single_instance(args.order, args.holes, args.formulas or 5)


if __name__ == "__main__":
    main()
