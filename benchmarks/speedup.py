"""Speed-up over a reference solver: the geometric mean of wall-time ratios."""

import statistics
from collections.abc import Mapping
from typing import NamedTuple

SHIFT_SECONDS = 0.1
EASY_SECONDS = 0.5

Times = Mapping[str, float | None]
"""Seconds for each instance, or None where it was not solved."""


class Speedup(NamedTuple):
    ratios: dict[str, float]
    """Ratio per instance, excluding instances that are easy for both solvers or solved by neither."""

    overheads: dict[str, float]
    """Portfolio seconds minus reference seconds, where both are at most `EASY_SECONDS`."""

    @property
    def geometric_mean(self) -> float:
        return statistics.geometric_mean(self.ratios.values())

    @property
    def worst_instance(self) -> str:
        return min(self.ratios, key=self.ratios.__getitem__)


def compute_speedup(portfolio_times: Times, peer_times: Times, timeout: float) -> Speedup:
    result = Speedup({}, {})
    for instance, times in (
        (instance, (portfolio_times[instance], peer_times[instance])) for instance in portfolio_times
    ):
        if times == (None, None):
            continue
        portfolio_seconds, peer_seconds = (2 * timeout if seconds is None else seconds for seconds in times)
        if None not in times and max(portfolio_seconds, peer_seconds) <= EASY_SECONDS:
            result.overheads[instance] = portfolio_seconds - peer_seconds
        else:
            result.ratios[instance] = (peer_seconds + SHIFT_SECONDS) / (portfolio_seconds + SHIFT_SECONDS)
    return result
