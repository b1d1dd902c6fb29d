"""Learns a restart policy from runs on one or more formulas.

A run is long if its remaining steps exceed the expected cost of restarting with the best fixed cutoff. Each
checkpoint has a tree that predicts this. Backward induction gives each checkpoint the threshold with maximum
gain, where the reward for an answer is the policy's cost in steps. Iterating with the updated cost converges
to the minimum (Dinkelbach).
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from portfolio.solvers.instrumented import InstrumentedSolver, ObservationTable
from portfolio.solvers.tails import find_best_cutoff
from portfolio_plugins.prediction.model import Checkpoint, Model
from portfolio_plugins.prediction.summaries import Summaries, summarise_observations
from portfolio_plugins.prediction.tree_learning import fit_tree

_CHECKPOINT_RATIO = 4


class RunData(NamedTuple):
    feature_names: tuple[str, ...]
    checkpoints: Sequence[int]
    max_steps: int
    lengths: NDArray[np.int64]
    finished: NDArray[np.bool_]
    summaries: list[Summaries]
    """For each checkpoint, the summaries of the runs longer than its step count."""


def record_runs(
    solvers: Iterable[InstrumentedSolver], run_count: int, horizon: int, max_steps: int
) -> RunData:
    """Record `run_count` runs of each solver. The first checkpoint is at step `horizon`."""
    checkpoints = [
        checkpoint_step
        for power in range(max_steps.bit_length())
        if (checkpoint_step := horizon * _CHECKPOINT_RATIO**power) < max_steps
    ]
    summaries: list[list[Summaries]] = [[] for _ in checkpoints]
    run_lengths, finished = [], []
    for solver in solvers:
        for _ in range(run_count):
            solver.restart_search()
            observations = solver.observe_steps(checkpoints[-1])
            finished.append(solver.run_search(max_steps - solver.steps) is not None)
            run_lengths.append(solver.steps)
            for checkpoint_step, rows in zip(checkpoints, summaries, strict=True):
                if checkpoint_step < solver.steps:
                    rows.append(summarise_observations(observations[:checkpoint_step]))
    tables = [np.array(rows) for rows in summaries if rows]
    return RunData(
        solver.feature_names,
        checkpoints[: len(tables)],
        max_steps,
        np.array(run_lengths),
        np.array(finished),
        tables,
    )


def learn_policy(runs: RunData) -> Model:
    if (fixed_cutoff := find_best_cutoff(runs.lengths, runs.finished)) is None:
        raise ValueError(
            f"too few runs finished to train a model: {runs.finished.sum()} of {len(runs.finished)} "
            f"within --longest ({runs.max_steps} steps)"
        )
    if not runs.checkpoints:
        raise ValueError(
            f"no training data: expected a run longer than --horizon, got at most {runs.lengths.max()} steps"
        )
    trees, probabilities = [], []
    for checkpoint_step, summaries in zip(runs.checkpoints, runs.summaries, strict=True):
        is_long = ~runs.finished | (runs.lengths - checkpoint_step > fixed_cutoff.cost)
        trees.append(fit_tree(summaries, is_long[runs.lengths > checkpoint_step]))
        probabilities.append(np.array([trees[-1].predict_long_probability(row) for row in summaries]))
    thresholds, cost = _optimise_thresholds(runs, probabilities, runs.lengths.sum() / runs.finished.sum())
    while (candidate := _optimise_thresholds(runs, probabilities, cost))[1] < cost:
        thresholds, cost = candidate
    checkpoints = list(map(Checkpoint, runs.checkpoints, trees, thresholds))
    if 0 in thresholds[1:]:
        # Threshold 0 restarts every run, so later checkpoints are unreachable.
        last_index = thresholds.index(0, 1)
        return Model(runs.feature_names, checkpoints[:last_index], runs.checkpoints[last_index], cost)
    return Model(runs.feature_names, checkpoints, runs.max_steps, cost)


def _optimise_thresholds(
    runs: RunData, probabilities: list[ObservationTable], answer_reward: float
) -> tuple[list[float], float]:
    """Return the optimal thresholds for `answer_reward`, and the resulting mean steps per answer."""
    steps_used, answered, thresholds = runs.lengths.copy(), runs.finished.copy(), list[float]()
    for checkpoint_step, probability in zip(runs.checkpoints[::-1], probabilities[::-1], strict=True):
        active_runs = np.flatnonzero(runs.lengths > checkpoint_step)
        probability_levels, level_indices = np.unique(probability, return_inverse=True)
        gains = np.bincount(
            level_indices, answer_reward * answered[active_runs] - (steps_used[active_runs] - checkpoint_step)
        ).cumsum()
        thresholds.insert(0, float(probability_levels[gains.argmax()]) if gains.max() >= 0 else 0.0)
        restarted_runs = active_runs[probability > thresholds[0]]
        steps_used[restarted_runs], answered[restarted_runs] = checkpoint_step, False
    return thresholds, steps_used.sum() / answered.sum() if answered.any() else np.inf
