"""Restart policies for backtracking solvers: none, fixed cutoff, Luby sequence, or dynamic (predicted)."""

import logging
from pathlib import Path

import numpy as np

from portfolio.problems import Sat, Unsat
from portfolio.solvers.cutoffs import generate_cutoffs
from portfolio.solvers.instrumented import InstrumentedSolver
from portfolio_plugins.prediction.model import MAX_RUN_STEPS, Model, load_model
from portfolio_plugins.prediction.summaries import summarise_observations

POLICIES = "none", "fixed", "luby", "dynamic"

_MAX_COST_RATIO = 10
"""The dynamic policy is abandoned once its steps reach this multiple of the model's training cost."""


def solve_with_restarts(
    solver: InstrumentedSolver, policy: str, cutoff: int, model_path: Path
) -> tuple[Sat | Unsat, int]:
    """Return the answer and the total steps. "dynamic" falls back to "luby" if the model is unusable."""
    if policy not in POLICIES:
        raise ValueError(f"restarts must be one of {', '.join(POLICIES)}, got {policy}")
    if cutoff < 1:
        raise ValueError(f"cutoff must be at least 1, got {cutoff}")
    total_steps = 0
    if policy == "dynamic":
        policy, model = "luby", _try_load_model(solver, model_path)
        while (
            model and solver.answer is None and total_steps < _MAX_COST_RATIO * min(model.cost, MAX_RUN_STEPS)
        ):
            if run_with_checkpoints(solver, model) is None:
                total_steps += solver.steps
                solver.restart_search()
    cutoff_sequence = generate_cutoffs(policy, cutoff)
    while (answer := solver.run_search(next(cutoff_sequence))) is None:
        total_steps += solver.steps
        solver.restart_search()
    return answer, total_steps + solver.steps


def run_with_checkpoints(solver: InstrumentedSolver, model: Model) -> Sat | Unsat | None:
    """Run until an answer, a checkpoint where P(long) exceeds the threshold, or `model.max_steps`."""
    observations = []
    for checkpoint_step, tree, threshold in model.checkpoints:
        observations.append(solver.observe_steps(checkpoint_step - solver.steps))
        if (
            solver.answer is not None
            or tree.predict_long_probability(summarise_observations(np.concatenate(observations))) > threshold
        ):
            return solver.answer
    return solver.run_search(model.max_steps - solver.steps)


def _try_load_model(solver: InstrumentedSolver, path: Path) -> Model | None:
    try:
        if (model := load_model(path)).feature_names != solver.feature_names:
            raise ValueError(
                f"{path}: expected the feature_names of {type(solver).__name__}, "
                f"{solver.feature_names}, got {model.feature_names!s:.200}"
            )
    except ValueError as error:
        logging.getLogger(__name__).warning("falling back to Luby restarts: %s", error)
        return None
    return model
