"""Restart schedules."""

import itertools
from collections.abc import Iterator


def generate_cutoffs(restarts: str, unit: int) -> Iterator[int]:
    """Yield the cutoff of each run under the `restarts` policy, in multiples of `unit`."""
    if restarts == "luby":
        return (unit * factor for factor in generate_luby_sequence())
    if restarts not in ("none", "fixed"):
        raise ValueError(f"restarts must be none, fixed or luby, got {restarts}")
    return itertools.repeat(unit if restarts == "fixed" else 2**62)


def generate_luby_sequence() -> Iterator[int]:
    """Yield 1, 1, 2, 1, 1, 2, 4, ..., which is within a logarithmic factor of the best fixed cutoff."""
    for index in itertools.count(1):
        yield from (1 << power for power in range((index & -index).bit_length()))
