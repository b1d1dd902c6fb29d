"""The fields of an answer that mean the same for every kind of job. The daemon treats the rest as opaque."""

import math
from collections.abc import Iterable
from typing import Any

Answer = dict[str, Any]
"""Always has `status` and `checked`. `frames` names the raw frames that accompany it."""

NORMALISER = "normaliser"
"""The `engine` of an answer that was determined while the input was loaded."""

CACHE = "cache"
"""The name of an attempt that verified memos and hints from the cache."""

MEMO, HINT = "memo", "hint"
"""Trailing frames of a goal's answer, for the cache only. A worker rebuilds the answer from a memo. A hint
may prove a goal that has changed."""

STATUSES_WORST_FIRST = (
    *("error", "fail", "vacuous", "timeout", "cancelled", "memout", "unknown"),
    *("bounded", "pass", "counted", "unsat", "sat"),
)
"""A job has the worst status among its goals."""

GUARANTEES_WEAKEST_FIRST = ("heuristic", "pac", "exact")

INTERNAL_FIELDS = {"attempts", "warnings", "claim", "rank", "helps", "abandoned", "wins_by_default"}
"""Omitted from a goal's result. `claim` is a digest of the answer, `rank` orders the subtasks of a median,
`helps` marks a proved goal that other goals may assume, and `wins_by_default` is the engine's `Entry`'s."""


def rank_status(status: str) -> int:
    return (*STATUSES_WORST_FIRST, status).index(status)


def are_contradictory(first: Answer, second: Answer) -> bool:
    """Compare the `claim` digests if both exist. `log10` holds the part that may differ by rounding."""
    if "claim" not in first or "claim" not in second:
        return bool(first["status"] != second["status"])
    return first["claim"] != second["claim"] or not math.isclose(
        first.get("log10") or 0, second.get("log10") or 0, abs_tol=1e-9
    )


def find_contradiction(goals: Iterable[Answer]) -> str | None:
    """Goals that report satisfiability all refer to the job's one formula."""
    verdicts = {goal.get("verdict", goal["status"]) for goal in goals}
    return (
        "engines disagree on satisfiability: got both sat and unsat" if {"sat", "unsat"} <= verdicts else None
    )
