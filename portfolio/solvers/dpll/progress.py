"""Search tree features common to all solvers with binary decisions.

A decision is stored as its trail index, which is bitwise inverted while its second branch is explored.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from portfolio.solvers.instrumented import ObservationTable
from portfolio.solvers.jit import force_inline

Counters = NDArray[np.int64]

STEPS, BACKTRACKS, _LEAF_DEPTH_SUM, _MIN_LEAF_DEPTH, BASE_COUNTER_COUNT = range(5)
PAUSED, SATISFIED, EXHAUSTED = range(3)

TREE_FEATURES = (
    "backtracks",
    "depth",
    "mean depth of leaves",
    "least depth of leaves",
    "share of the tree ruled out",
)


@force_inline
def count_leaf(counters: Counters, depth: int) -> None:
    counters[_MIN_LEAF_DEPTH] = min(counters[_MIN_LEAF_DEPTH], depth) if counters[BACKTRACKS] else depth
    counters[_LEAF_DEPTH_SUM] += depth
    counters[BACKTRACKS] += 1


@force_inline
def record_observation(
    row: ObservationTable,
    counters: Counters,
    decisions: NDArray[Any],
    depth: int,
    solver_features: tuple[float, ...],
) -> None:
    """Write `TREE_FEATURES` to `row`, followed by `solver_features`."""
    refuted_fraction, subtree_fraction = 0.0, 1.0
    for level in range(depth):
        subtree_fraction /= 2
        refuted_fraction += subtree_fraction * (decisions[level] < 0)
    row[0], row[1], row[2] = (
        counters[BACKTRACKS],
        depth,
        counters[_LEAF_DEPTH_SUM] / max(1, counters[BACKTRACKS]),
    )
    row[3], row[4] = counters[_MIN_LEAF_DEPTH], refuted_fraction
    for index in range(len(solver_features)):
        row[len(TREE_FEATURES) + index] = solver_features[index]
