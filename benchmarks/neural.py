"""Compare the network with DLIS and JW-OS on satisfiable SR(n), and attention with plain sums.

Training uses seeds from 2**32 up, so these formulas are held out. Brackets are 95% confidence intervals.
"""

import argparse
import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from benchmarks.running import describe_machine
from portfolio.generators.sr import generate_sr
from portfolio.problems import Cnf, Sat
from portfolio.solvers.cdcl.stepwise import StepwiseSolver
from portfolio.solvers.dpll.search import DpllSolver
from portfolio.solvers.native import NativeCadical
from portfolio_plugins.neural.examples import SolvedFormula, generate_dataset
from portfolio_plugins.neural.guidance import (
    BranchingHeuristic,
    compute_literal_weights,
    compute_two_sided_weights,
    make_network_heuristic,
    run_guided_search,
    select_max_weight_literal,
)
from portfolio_plugins.neural.model import DEFAULT_MODEL_PATH, Model
from portfolio_plugins.neural.phases import solve_with_phases

MAX_STEPS = 1000
_STEP_LIMITS = 20, 50, MAX_STEPS

Method = Callable[[Cnf], int]
"""Solves a formula and returns the step count, or `MAX_STEPS` + 1 if it reaches the limit."""


def _check_answer(answer: object, formula: Cnf, step_count: int) -> int:
    if answer is None:
        return MAX_STEPS + 1
    assert isinstance(answer, Sat)
    assert not formula.given(np.where(answer.model, 1, -1) * np.arange(1, formula.variables + 1)).clause_count
    return step_count


def solve_with_builtin_rule(rule: str, formula: Cnf) -> int:
    solver = DpllSolver(formula, rule)
    return _check_answer(solver.run_search(MAX_STEPS), formula, solver.steps)


def solve_with_heuristic(
    create_solver: Callable[[Cnf], DpllSolver | StepwiseSolver], heuristic: BranchingHeuristic, formula: Cnf
) -> int:
    solver = create_solver(formula)
    return _check_answer(run_guided_search(solver, formula, heuristic, MAX_STEPS), formula, solver.steps)


def solve_without_propagation(heuristic: BranchingHeuristic, formula: Cnf) -> int:
    """Count the recursive calls of textbook DPLL without unit propagation.

    To disable propagation in `DpllSolver`, each clause is extended by a literal that implies a conflict.
    """
    padding_variable = formula.variables + 1
    padding = [[-padding_variable, padding_variable + 1], [-padding_variable, -padding_variable - 1]]
    solver = DpllSolver(
        Cnf.of([*([*clause, padding_variable] for clause in formula.clauses()), *padding]), "dlis"
    )
    answer = None
    while answer is None and solver.steps + solver.backtracks < MAX_STEPS:
        answer = run_guided_search(solver, formula, heuristic, solver.steps + 1)
    answer = Sat(answer.model[: formula.variables]) if isinstance(answer, Sat) else answer
    return min(MAX_STEPS + 1, _check_answer(answer, formula, solver.steps + solver.backtracks))


def select_literal_by_weight(residual: Cnf) -> int:
    """Ablation without the network: select by maximum two-sided weight, then by literal weight."""
    literals = residual.literals[residual.literals != 0]
    return int(
        literals[
            np.lexsort(
                (compute_literal_weights(residual)[literals], compute_two_sided_weights(residual)[literals])
            )[-1]
        ]
    )


def solve_with_cadical(model: Model | None, formula: Cnf) -> int:
    """Return the conflict count. `MAX_STEPS` does not apply."""
    solver = NativeCadical({})
    solver.add(formula)
    answer = (
        solve_with_phases(solver, model.run_inference(formula).phases, 1000) if model else solver.solve([])
    )
    conflict_count = solver.conflicts
    solver.close()
    return _check_answer(answer, formula, conflict_count)


def _format_bootstrap_ci(statistic: Callable[..., Any], *samples: ArrayLike, digits: int = 1) -> str:
    """Format `statistic` with its 95% confidence interval from a paired bootstrap of `samples`."""
    table = np.array(samples, np.float64)
    resamples = np.random.default_rng(0).integers(table.shape[1], size=(2000, table.shape[1]))
    ci_low, ci_high = np.percentile([statistic(*table[:, indices]) for indices in resamples], [2.5, 97.5])
    return f"{statistic(*table):.{digits}f} [{ci_low:.{digits}f}, {ci_high:.{digits}f}]"


def _format_proportion(success_count: int, trial_count: int) -> str:
    ci_low, ci_high = stats.binomtest(success_count, trial_count).proportion_ci(method="wilson")
    return f"{success_count / trial_count:.1%} [{100 * ci_low:.0f}, {100 * ci_high:.0f}]"


def compare_methods(title: str, methods: Mapping[str, Method], formulas: list[Cnf], baseline: str) -> None:
    steps_by_method, seconds_by_method = (
        {name: np.zeros(len(formulas)) for name in methods} for _ in range(2)
    )
    for method in methods.values():
        method(generate_sr(10))  # Warm-up: loads the compiled kernels.
    for index, formula in enumerate(formulas):
        for name, method in methods.items():
            start = time.process_time()
            steps_by_method[name][index] = method(formula)
            seconds_by_method[name][index] = time.process_time() - start
    print(f"\n{title}, on {len(formulas)} formulas of SR({formulas[0].variables})")
    print(
        "", *(f"within {limit}" for limit in _STEP_LIMITS), "steps", f"over {baseline}'s", "CPU ms", sep=" | "
    )
    for name, step_counts in steps_by_method.items():
        print(
            name,
            *(
                _format_proportion(int((step_counts <= limit).sum()), len(step_counts))
                for limit in _STEP_LIMITS
            ),
            _format_bootstrap_ci(np.mean, step_counts),
            _format_bootstrap_ci(
                lambda method_steps, baseline_steps: method_steps.sum() / max(1, baseline_steps.sum()),
                step_counts,
                steps_by_method[baseline],
                digits=2,
            ),
            _format_bootstrap_ci(np.mean, 1000 * seconds_by_method[name]),
            sep=" | ",
            flush=True,
        )


def _build_methods(
    solve: Callable[[BranchingHeuristic, Cnf], int], model: Model, weighted: bool
) -> dict[str, Method]:
    heuristics: dict[str, BranchingHeuristic] = {
        "DLIS": partial(select_max_weight_literal, base=1),
        "JW-OS": select_max_weight_literal,
    }
    heuristics |= {"weights alone": select_literal_by_weight} if weighted else {}
    heuristics |= {
        "network": make_network_heuristic(model, 0, weighted),
        "hybrid": make_network_heuristic(model, 0.3, weighted),
    }
    return {name: partial(solve, heuristic) for name, heuristic in heuristics.items()}


def benchmark_dpll(model: Model, formulas: list[Cnf], weighted: bool = True) -> None:
    methods = _build_methods(
        partial(solve_with_heuristic, partial(DpllSolver, branching="jw-os")), model, weighted
    )
    compiled_methods = {name: partial(solve_with_builtin_rule, name.lower()) for name in ("DLIS", "JW-OS")}
    compare_methods("DPLL", methods | compiled_methods, formulas, "JW-OS")


def benchmark_cdcl(model: Model, formulas: list[Cnf], weighted: bool = True) -> None:
    compare_methods(
        "CDCL",
        _build_methods(partial(solve_with_heuristic, StepwiseSolver), model, weighted),
        formulas,
        "JW-OS",
    )


def benchmark_without_propagation(model: Model, formulas: list[Cnf]) -> None:
    """Uses a quarter of `formulas` to limit run time: search without unit propagation is slow."""
    methods = _build_methods(solve_without_propagation, model, False)
    compare_methods("Unweighted, with no unit propagation", methods, formulas[::4], "JW-OS")


def benchmark_unweighted_heuristics(model: Model, formulas: list[Cnf]) -> None:
    """Uses half of `formulas` to limit the run time of the unweighted DPLL and CDCL benchmarks."""
    print("\nThe network's most probable literal, unweighted:")
    for benchmark in (benchmark_dpll, benchmark_cdcl):
        benchmark(model, formulas[::2], False)


def benchmark_phases(model: Model, formulas: list[Cnf]) -> None:
    methods = {
        "CaDiCaL": partial(solve_with_cadical, None),
        "with phases": partial(solve_with_cadical, model),
    }
    compare_methods("CaDiCaL's conflicts", methods, formulas, "CaDiCaL")


def _compute_error_rates(model: Model, solved_formula: SolvedFormula) -> tuple[float, float]:
    """Return the error rates of the policy head, and of the satisfiability head on the SAT/UNSAT pair."""
    sat_prediction, unsat_prediction = (
        model.run_inference(solved_formula.formula),
        model.run_inference(solved_formula.make_unsat_example().formula),
    )
    policy_errors = (sat_prediction.logits > 0) != solved_formula.make_sat_example().in_some_model[
        sat_prediction.literals
    ]
    return policy_errors.mean(), np.mean(
        [sat_prediction.satisfiable <= 0.5, unsat_prediction.satisfiable > 0.5], dtype=float
    )


def benchmark_errors(model: Model, formulas: list[Cnf]) -> None:
    policy_errors, sat_errors = np.transpose(
        [
            _compute_error_rates(model, solved_formula)
            for solved_formula in map(SolvedFormula.from_formula, formulas)
            if solved_formula
        ]
    )
    print(f"\nErrors on {len(sat_errors)} pairs of SR({formulas[0].variables})")
    print(
        f"policy {_format_bootstrap_ci(np.mean, policy_errors, digits=3)},"
        f" sat {_format_bootstrap_ci(np.mean, sat_errors, digits=3)}"
    )


def benchmark_attention(_: Model, formulas: list[Cnf], step_count: int = 800, seed_count: int = 3) -> None:
    """For each seed, both variants train on the same examples in the same order."""
    from portfolio_plugins.neural.training import train_network

    dataset, test_set = (
        generate_dataset(2000, 40, 0),
        [solved_formula for solved_formula in map(SolvedFormula.from_formula, formulas) if solved_formula],
    )
    print(
        f"\nPolicy error on {len(test_set)} formulas of SR({formulas[0].variables}), after {step_count} steps"
    )
    for name, uses_attention in (("attention", True), ("sums", False)):
        start, error_rates = time.process_time(), []
        for seed in range(seed_count):
            ((_loss, weights),) = deque(
                train_network(dataset, step_count, 32, uses_attention, seed), maxlen=1
            )
            error_rates.append(
                np.mean(
                    [
                        _compute_error_rates(Model(weights, rounds=24), solved_formula)[0]
                        for solved_formula in test_set
                    ]
                )
            )
        ci_low, ci_high = stats.t.interval(0.95, seed_count - 1, np.mean(error_rates), stats.sem(error_rates))
        seconds = (time.process_time() - start) / seed_count
        print(
            f"{name}: {np.mean(error_rates):.3f} [{ci_low:.3f}, {ci_high:.3f}]"
            f" over {seed_count} runs of {seconds:.0f} s",
            flush=True,
        )


def main() -> None:
    benchmarks: dict[str, Callable[[Model, list[Cnf]], None]] = {
        "dpll": benchmark_dpll,
        "cdcl": benchmark_cdcl,
        "unweighted": benchmark_unweighted_heuristics,
        "plain": benchmark_without_propagation,
        "phases": benchmark_phases,
        "errors": benchmark_errors,
        "attention": benchmark_attention,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=benchmarks, default=list(benchmarks))
    parser.add_argument("-n", "--variables", type=int, default=50)
    parser.add_argument("--formulas", type=int, default=200)
    parser.add_argument("--binary", action="store_true", help="use NeuroSAT's shorter clause lengths")
    parser.add_argument("--model", default=DEFAULT_MODEL_PATH)
    args = parser.parse_args()
    print(describe_machine())
    formulas = [generate_sr(args.variables, True, seed, args.binary) for seed in range(args.formulas)]
    for benchmark in args.parts:
        benchmarks[benchmark](Model.from_file(args.model), formulas)


if __name__ == "__main__":
    main()
