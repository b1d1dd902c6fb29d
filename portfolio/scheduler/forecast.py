"""Predicts a race's best engine shares and remaining time from similar earlier races.

A stopped attempt or race is a censored observation: its time counts, but as neither success nor failure.
"""

import itertools
import statistics
from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

from pydantic import Field

from portfolio_protocol.messages import Message, Seconds
from portfolio_protocol.reports import Entry

_EXPLORATION_SHARE = 0.06
"""The share of the engine that is being explored, relative to the best engine's."""

_ADVICE_DURATION_FACTOR = 4.0
"""The default shares are restored at this multiple of the 75th percentile of similar races' durations."""

_DEFAULT_ENGINE_BIAS = 1.5
"""The win-rate ratio that another engine needs to replace the default max-share engine."""

_MIN_SAMPLE_COUNT = 5


class Advice(NamedTuple):
    """Shares that replace the engines' defaults for the first `seconds` of a race."""

    shares: Mapping[str, float]
    seconds: float


class EngineRecord(NamedTuple):
    wins: Annotated[int, Field(ge=0, le=10**6)]
    seconds: Seconds
    failed: bool
    """Whether it terminated without an answer."""


class RaceRecord(Message):
    question: str
    features: list[Annotated[float, Field(ge=-1e6, le=1e6)]]
    seconds: Annotated[Seconds, Field(gt=0)]
    finished: bool
    efforts: dict[str, EngineRecord]


class Forecast:
    def __init__(self, similar_races: Sequence[RaceRecord], entries: Sequence[Entry]) -> None:
        self._durations = sorted((race.seconds, not race.finished) for race in similar_races)
        self.advice = Advice(
            _compute_shares(similar_races, entries),
            _ADVICE_DURATION_FACTOR * self._durations[len(similar_races) * 3 // 4][0],
        )

    def estimate_remaining_seconds(self, age_seconds: float) -> list[float | None] | None:
        """The Kaplan-Meier 10th and 90th percentiles. The 90th is None if censoring leaves it undefined."""
        durations = [duration for duration in self._durations if duration[0] > age_seconds]
        if len(durations) < _MIN_SAMPLE_COUNT:
            return None
        # A new duration is equally likely to fall in each interval, including the two unbounded ones.
        survival_curve, survival = [(age_seconds, 1.0)], 1.0
        for index, (seconds, censored) in enumerate(durations):
            if not censored:
                survival *= 1 - 1 / (len(durations) - index + 1)
                survival_curve.append((seconds, survival))
        p10_seconds, p90_seconds = (
            _interpolate_crossing(survival_curve, 0.9),
            _interpolate_crossing(survival_curve, 0.1),
        )
        if p90_seconds is None and not durations[-1][1]:
            p90_seconds = age_seconds + (durations[-1][0] - age_seconds) * survival_curve[-1][1] / 0.1
        return [
            round((durations[-1][0] if p10_seconds is None else p10_seconds) - age_seconds, 3),
            p90_seconds and round(p90_seconds - age_seconds, 3),
        ]


def _interpolate_crossing(survival_curve: list[tuple[float, float]], threshold: float) -> float | None:
    for (start, start_survival), (end, end_survival) in itertools.pairwise(survival_curve):
        if end_survival <= threshold:
            return start + (end - start) * (start_survival - threshold) / (start_survival - end_survival)
    return None


def _compute_shares(similar_races: Sequence[RaceRecord], entries: Sequence[Entry]) -> dict[str, float]:
    """Each engine's answers per second, with a prior of one median race won in proportion to the shares."""
    median_seconds = max(statistics.median(race.seconds for race in similar_races), 1e-3)
    total_share = sum(entry.share for entry in entries)
    engine_records = {
        entry.name: [race.efforts[entry.name] for race in similar_races if entry.name in race.efforts]
        for entry in entries
    }
    win_counts = {name: sum(record.wins for record in records) for name, records in engine_records.items()}
    win_rates = {
        entry.name: (win_counts[entry.name] + entry.share / total_share)
        / (sum(record.seconds for record in engine_records[entry.name]) + median_seconds)
        for entry in entries
    }
    default_engine = max(entries, key=lambda entry: entry.share).name
    best_engine = max(
        win_rates,
        key=lambda name: (
            (win_counts[name] > 0 or name == default_engine)
            * win_rates[name]
            * (_DEFAULT_ENGINE_BIAS if name == default_engine else 1)
        ),
    )
    win_rates[best_engine] = max(win_rates.values()) * 1.01
    # Zero wins may be due to insufficient run time, so explore the engine with the minimum run time.
    zero_win_engines = [
        name
        for name, records in engine_records.items()
        if not win_counts[name] and 2 * sum(record.failed for record in records) <= len(records)
    ]
    if explored_engine := min(
        zero_win_engines,
        key=lambda name: sum(record.seconds for record in engine_records[name]),
        default=None,
    ):
        win_rates[explored_engine] = max(
            win_rates[explored_engine], _EXPLORATION_SHARE * win_rates[best_engine]
        )
    return win_rates
