"""Tail-index and restart-cutoff estimates from a sample of a randomised solver's run lengths.

A run that was stopped is censored: its length is only a lower bound.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_TAIL_FRACTION = 0.2
_MIN_EVENTS = 5


class Cutoff(NamedTuple):
    length: float
    cost: float
    """The expected total length of the runs up to the first success."""


def estimate_tail_index(lengths: ArrayLike, finished: ArrayLike) -> float | None:
    """Hill's estimate of a in P(T > t) ~ t^-a, from the longest 20% of the finished runs.

    The variance is infinite for a < 2, and the mean for a < 1. None below `2 * _MIN_EVENTS` finished runs.
    """
    run_lengths, uncensored = np.maximum(np.asarray(lengths, np.float64), 1), np.asarray(finished, np.bool_)
    event_count = max(_MIN_EVENTS, int(_TAIL_FRACTION * uncensored.sum()))
    if uncensored.sum() < 2 * event_count:
        return None
    tail_threshold = np.sort(run_lengths[uncensored])[-event_count - 1]
    log_excess = np.log(run_lengths[run_lengths > tail_threshold] / tail_threshold).sum()
    return float((uncensored & (run_lengths > tail_threshold)).sum() / log_excess) if log_excess else None


def compute_cutoff_costs(lengths: ArrayLike, finished: ArrayLike) -> list[Cutoff]:
    """One cutoff per finished run, by increasing length, with cost = total truncated length / successes."""
    order = np.argsort(lengths, kind="stable")
    run_lengths, uncensored = np.asarray(lengths, np.float64)[order], np.asarray(finished, np.bool_)[order]
    total_lengths = run_lengths.cumsum() + run_lengths * np.arange(len(run_lengths))[::-1]
    return [
        *map(
            Cutoff,
            run_lengths[uncensored].tolist(),
            (total_lengths[uncensored] / uncensored.cumsum()[uncensored]).tolist(),
        )
    ]


def find_best_cutoff(lengths: ArrayLike, finished: ArrayLike) -> Cutoff | None:
    """The Luby-Sinclair-Zuckerman optimal cutoff, among those with at least `_MIN_EVENTS` successes."""
    return min(
        compute_cutoff_costs(lengths, finished)[_MIN_EVENTS - 1 :],
        key=lambda cutoff: cutoff.cost,
        default=None,
    )
