"""A fixed-length vector of summary statistics for a run, independent of the number of observed steps."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from portfolio.solvers.instrumented import ObservationTable

Summaries = NDArray[np.float32]
"""float32 is the precision in which scikit-learn selects thresholds."""

_DERIVATIVES = "", "1st derivative of ", "2nd derivative of "
_STATISTICS = "first", "last", "mean", "least", "greatest", "sign changes of"


def summarise_observations(observations: ObservationTable) -> Summaries:
    """A derivative is 0 if `observations` has too few rows to define it."""
    statistics = []
    for order in range(len(_DERIVATIVES)):
        series = (
            np.diff(observations, order, axis=0)
            if len(observations) > order
            else np.zeros((1, observations.shape[1]))
        )
        sign_changes = (series[1:] * series[:-1] < 0).sum(axis=0)
        statistics += [
            series[0],
            series[-1],
            series.mean(axis=0),
            series.min(axis=0),
            series.max(axis=0),
            sign_changes,
        ]
    return np.concatenate(statistics, dtype=np.float32)


def get_summary_names(feature_names: Sequence[str]) -> list[str]:
    return [
        f"{statistic} {derivative}[{name}]"
        for derivative, statistic, name in itertools.product(_DERIVATIVES, _STATISTICS, feature_names)
    ]
