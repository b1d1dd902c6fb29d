"""A decision tree that predicts the probability of a long run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from portfolio_plugins.prediction.summaries import Summaries

LEAF = -1


class Tree(NamedTuple):
    """Arrays indexed by node in preorder. The child for values <= the threshold is at index node + 1."""

    features: NDArray[np.int64]
    """The index of the split feature, or `LEAF`."""

    thresholds: NDArray[np.float64]
    above: NDArray[np.int64]
    """The index of the child for values above the threshold."""

    short: NDArray[np.int64]
    long: NDArray[np.int64]
    """`short` and `long` count the training runs of each class that reached the node."""

    def predict_long_probability(self, summaries: Summaries) -> float:
        node = 0
        while (feature := self.features[node]) != LEAF:
            node = node + 1 if summaries[feature] <= self.thresholds[node] else self.above[node]
        return self._estimate_probability(node)

    def format_lines(self, feature_names: Sequence[str], node: int = 0) -> Iterator[str]:
        if self.features[node] == LEAF:
            run_count = self.short[node] + self.long[node]
            yield f"P(long) = {self._estimate_probability(node):.3f}, from {run_count} runs"
            return
        yield f"if {feature_names[self.features[node]]} <= {self.thresholds[node]:.5g}:"
        yield from (f"  {line}" for line in self.format_lines(feature_names, node + 1))
        yield "else:"
        yield from (f"  {line}" for line in self.format_lines(feature_names, self.above[node]))

    def is_valid(self, feature_count: int) -> bool:
        """Return whether every path from the root ends at a leaf with a valid probability."""
        is_internal, nodes = self.features != LEAF, np.arange(len(self.features))
        return bool(
            len(nodes)
            and all(column.shape == nodes.shape for column in self)
            and ((self.features >= LEAF) & (self.features < feature_count)).all()
            and ((nodes < self.above) & (self.above < len(nodes)))[is_internal].all()
            and min(self.short.min(), self.long.min()) >= 0
        )

    def _estimate_probability(self, node: int) -> float:
        """Return the posterior mean under a uniform prior."""
        return float((self.long[node] + 1) / (self.short[node] + self.long[node] + 2))
