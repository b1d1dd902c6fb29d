"""Decision tree learning by Bayesian score (Chickering, Heckerman and Meek). Requires the extra `train`.

The score is the log marginal likelihood of the labels, with each leaf's P(long) integrated out, plus the log
of a structure prior. scikit-learn fits a full tree, which is pruned to its best-scoring subtree.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln

from portfolio_plugins.prediction.summaries import Summaries
from portfolio_plugins.prediction.tree import LEAF, Tree

try:
    from sklearn.tree import DecisionTreeClassifier
except ImportError as error:
    raise ImportError(
        "training requires scikit-learn: in the source directory, run pip install '.[train]'"
    ) from error

_THRESHOLDS_PER_FEATURE = 10
"""The structure prior treats a split as a uniform choice of a feature and one of this many thresholds."""

_MAX_DEPTH = 12


def fit_tree(summaries: Summaries, is_long: NDArray[np.bool_]) -> Tree:
    classifier = DecisionTreeClassifier(criterion="entropy", max_depth=_MAX_DEPTH, random_state=0)
    full_tree, paths = classifier.fit(summaries, is_long).tree_, classifier.decision_path(summaries)
    short_counts, long_counts = (paths.T @ labels.astype(np.int64) for labels in (~is_long, is_long))
    leaf_scores = betaln(short_counts + 1, long_counts + 1) - math.log(
        _THRESHOLDS_PER_FEATURE * summaries.shape[1]
    )

    def prune_subtree(node: int) -> tuple[float, list[tuple[int, int]]]:
        """Return the best score and the retained nodes, each with the offset of its right child."""
        leaf = leaf_scores[node], [(node, 0)]
        if full_tree.children_left[node] < 0:
            return leaf
        (left_score, left_nodes), (right_score, right_nodes) = (
            prune_subtree(full_tree.children_left[node]),
            prune_subtree(full_tree.children_right[node]),
        )
        return max(leaf, (left_score + right_score, [(node, 1 + len(left_nodes)), *left_nodes, *right_nodes]))

    retained_nodes, right_offsets = np.array(prune_subtree(0)[1]).T
    features = np.where(right_offsets > 0, full_tree.feature[retained_nodes], LEAF)
    return Tree(
        features,
        full_tree.threshold[retained_nodes],
        np.arange(len(retained_nodes)) + right_offsets,
        short_counts[retained_nodes],
        long_counts[retained_nodes],
    )
