"""Reproduce the figures of the first two talks from local runs, and print a summary of each."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.running import start_warm_daemon
from portfolio.client import Client
from portfolio.generators import generate_chain, generate_ksat, generate_qwh, generate_two_plus_p
from portfolio.problems import Cnf, Sat
from portfolio.solvers.dpll.search import DpllSolver
from portfolio.solvers.native import NativeCadical
from portfolio.solvers.quasigroup.search import BrelazSolver
from portfolio.solvers.tails import estimate_tail_index, find_best_cutoff
from portfolio.solvers.walk import Walk
from portfolio.solvers.walk_policy import Policy
from portfolio_plugins.explain.backbones import search_backbone

_CADICAL = partial(NativeCadical, {"lucky": 0, "factor": 0})


def run_dpll(formula: Cnf, branching: str = "satz", max_steps: int = 20_000) -> DpllSolver:
    solver = DpllSolver(formula, branching)
    solver.run_search(max_steps)
    return solver


def plot_threshold(axes: Axes) -> str:
    ratios, variable_count = np.arange(3, 6.01, 0.1), 150
    runs = [
        [
            run_dpll(generate_ksat(variable_count, round(ratio * variable_count), seed=seed))
            for seed in range(100)
        ]
        for ratio in ratios
    ]
    mean_steps = [statistics.mean(solver.steps for solver in row) for row in runs]
    sat_fractions = [statistics.mean(isinstance(solver.answer, Sat) for solver in row) for row in runs]
    axes.set(
        title=f"Random 3-SAT, {variable_count} variables",
        xlabel="clauses per variable",
        ylabel="mean DPLL steps",
    )
    summary = _plot_transition(axes, ratios, mean_steps, sat_fractions, "fraction", "satisfiable")
    axes.axvline(4.26, color="grey", linestyle=":")
    return summary


def _plot_transition(
    axes: Axes,
    x_values: np.ndarray,
    costs: list[float],
    fractions: list[float],
    label: str,
    property_name: str,
) -> str:
    """Plot `costs`, and the decreasing `fractions` on a second axis. Report the peak and 50% crossover."""
    axes.plot(x_values, costs)
    second_axes = axes.twinx()
    second_axes.plot(x_values, fractions, color="C1")
    second_axes.set_ylabel(f"{label} {property_name}", color="C1")
    crossover = np.interp(-0.5, -np.array(fractions), x_values)
    return (
        f"the cost peaks at {x_values[np.argmax(costs)]:.2f}, and half are {property_name} at {crossover:.2f}"
    )


def measure_threshold_steps(variable_count: int, p: float, seed: int) -> int:
    """Add clauses in random order. Return the DPLL steps on the last SAT prefix plus the first UNSAT one."""
    formula, solver = generate_two_plus_p(variable_count, 5 * variable_count, p, seed), _CADICAL()
    clauses, order = list(formula.clauses()), np.random.default_rng(seed).permutation(formula.clause_count)
    answer, clause_count = solver.solve([]), 0
    while isinstance(answer, Sat):
        clause, clause_count = clauses[order[clause_count]], clause_count + 1
        solver.add(Cnf.of([clause], variables=variable_count))
        if clause_count == 1 or not any(
            answer.model[abs(literal) - 1] == (literal > 0) for literal in clause
        ):
            answer = solver.solve([])
    solver.close()
    return sum(
        run_dpll(formula.only(order.argsort() < end), "jw-os").steps
        for end in (clause_count - 1, clause_count)
    )


def plot_mixture(axes: Axes) -> str:
    summaries = []
    for p, max_size in ((0, 1200), (0.2, 1200), (0.4, 1200), (0.6, 1000), (0.8, 320)):
        variable_counts = [max_size * eighths // 8 for eighths in (1, 2, 4, 6, 8)]
        costs = [
            statistics.median(measure_threshold_steps(variable_count, p, seed) for seed in range(15))
            for variable_count in variable_counts
        ]
        axes.semilogy(variable_counts, costs, marker=".", label=f"p = {p}")
        summaries.append(f"{costs[-1] / costs[2]:.1f}x at p = {p}")
    axes.set(title="2+p-SAT at its threshold", xlabel="variables", ylabel="median DPLL steps")
    axes.legend()
    return f"the last doubling of the size costs {', '.join(summaries)}"


def plot_max_solvable_ratios(axes: Axes) -> str:
    published_limits = {
        "random-walk": (10_000, 2.5),
        "satz": (2000, 3.6),
        "gsat": (1000, 3.92),
        "walksat": (10_000, 4.1),
        "survey": (30_000, 4.2),
    }
    measured_ratios = []
    with start_warm_daemon() as daemon, Client(daemon.endpoint) as client:
        for engine, (variable_count, _) in published_limits.items():
            min_ratio, max_ratio = (4.0 if engine == "survey" else 1.0), 4.4
            while max_ratio - min_ratio > 0.03:
                ratio = (min_ratio + max_ratio) / 2
                formula = generate_ksat(variable_count, round(ratio * variable_count))
                is_solved = (
                    client.solve(formula.literals, engines=[engine], timeout=4, cache=False).status == "sat"
                )
                min_ratio, max_ratio = (ratio, max_ratio) if is_solved else (min_ratio, ratio)
            measured_ratios.append(min_ratio)
    names = [f"{engine}\nn = {variable_count:,}" for engine, (variable_count, _) in published_limits.items()]
    axes.barh(names, measured_ratios, label="solved within 4 s")
    axes.plot([ratio for _, ratio in published_limits.values()], names, "k|", markersize=22, label="the talk")
    axes.set(title="Maximum solvable ratio by algorithm", xlabel="clauses per variable", xlim=(0, 5.5))
    axes.legend(loc="lower right")
    return ", ".join(
        f"{engine} {ratio:.2f}" for engine, ratio in zip(published_limits, measured_ratios, strict=True)
    )


def plot_local_search_flips(axes: Axes) -> str:
    def count_flips(formula: Cnf, seed: int) -> int:
        walk = Walk(formula, Policy(weights=np.ones(1)), seed)
        walk.run_flips(10**7)
        return walk.flips + 1

    summaries = []
    for name, variable_counts in (
        (None, [16, 64, 256, 1024]),
        ("near", [8, 12, 16, 20, 24, 28]),
        ("half", [8, 16, 32, 64]),
        ("log", [16, 32, 64, 128, 256]),
    ):
        mean_flips = [
            statistics.mean(count_flips(generate_chain(variable_count, name), seed) for seed in range(30))
            for variable_count in variable_counts
        ]
        axes.loglog(variable_counts, mean_flips, marker=".", label=f"ternary, {name}" if name else "binary")
        exponent = np.polyfit(np.log(variable_counts[-3:]), np.log(mean_flips[-3:]), 1)[0]
        summaries.append(f"{name or 'binary'} n^{exponent:.1f}")
    axes.set(title="Random walks on chain formulas", xlabel="variables", ylabel="mean flips")
    axes.legend()
    return f"growth at the largest sizes: {', '.join(summaries)}"


def plot_restarts(axes: Axes) -> str:
    solver, max_steps = BrelazSolver.from_formula(generate_qwh(30, 380, balanced=False)), 20_000
    assert solver

    def count_steps(cutoff: int, seed: int) -> int:
        total_steps = 0
        solver.restart_search(seed)
        while not solver.run_search(cutoff) and total_steps + cutoff < max_steps:
            total_steps += cutoff
            solver.restart_search()
        return total_steps + solver.steps

    baseline_steps = np.array([count_steps(max_steps, seed) for seed in range(400)])
    best_cutoff = find_best_cutoff(baseline_steps, baseline_steps < max_steps)
    cutoff = int(best_cutoff.length) if best_cutoff else max_steps
    restart_steps = np.array([count_steps(cutoff, seed) for seed in range(400, 800)])
    for name, run_lengths in (
        ("no restarts", baseline_steps),
        (f"restarts every {cutoff} steps", restart_steps),
    ):
        axes.loglog(np.sort(run_lengths), np.linspace(1, 0, len(run_lengths), endpoint=False), label=name)
    axes.set(title="Restarts on one quasigroup", xlabel="decisions", ylabel="fraction of unfinished runs")
    axes.legend()
    return "; ".join(
        f"{name}: tail index {estimate_tail_index(run_lengths, run_lengths < max_steps) or 0:.2f},"
        f" mean {run_lengths.mean():,.0f} steps, {(run_lengths >= max_steps).sum()} censored"
        for name, run_lengths in (("plain", baseline_steps), ("restarted", restart_steps))
    )


def plot_quasigroups(axes: Axes) -> str:
    order, fractions, costs, backbones = 23, np.arange(0.25, 0.56, 0.025), [], []
    for hole_fraction in fractions:
        hole_count, conflict_counts, backbone_fractions = round(hole_fraction * order**2), [], []
        for seed in range(9):
            formula, solver = generate_qwh(order, hole_count, seed=seed), _CADICAL()
            solver.add(formula)
            answer = solver.solve([])
            assert isinstance(answer, Sat)
            conflict_counts.append(solver.conflicts)
            *_, backbone = [formula.literals[:0], *search_backbone(formula, answer.model, solver, 4)]
            backbone_fractions.append((backbone > 0).sum() / hole_count)
        costs.append(statistics.median(conflict_counts))
        backbones.append(statistics.mean(backbone_fractions))
    axes.set(
        title=f"Balanced quasigroups of order {order}", xlabel="fraction of holes", ylabel="median conflicts"
    )
    return _plot_transition(axes, fractions, costs, backbones, "fraction of holes", "in the backbone")


PANELS: dict[str, Callable[[Axes], str]] = {
    "threshold": plot_threshold,
    "mixture": plot_mixture,
    "reach": plot_max_solvable_ratios,
    "walks": plot_local_search_flips,
    "restarts": plot_restarts,
    "quasigroups": plot_quasigroups,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panels", nargs="*", metavar="PANEL", help=", ".join(PANELS))
    parser.add_argument("--out", type=Path, default=Path("figures.png"))
    args = parser.parse_args()
    figure = Figure(figsize=(11, 11), layout="constrained")
    for (name, plot_panel), axes in zip(PANELS.items(), figure.subplots(3, 2).flat, strict=True):
        if name in args.panels or not args.panels:
            print(f"{name}: {plot_panel(axes)}", flush=True)
    figure.savefig(args.out, dpi=80)


if __name__ == "__main__":
    main()
