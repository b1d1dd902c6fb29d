"""Selects a design's properties by name and kind, for `--property` and `--kind`."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import translate
from typing import Any

from portfolio.formats import InputError
from portfolio.kinds.base import GoalRole

_MAX_LISTED_NAMES = 10


def select_properties(
    descriptions: Sequence[Mapping[str, Any]], patterns: Sequence[str], kinds: Sequence[str]
) -> list[GoalRole]:
    """Unselected assertions are auxiliary, since a selected one may be inductive only together with them."""
    candidates = {
        index: description["name"]
        for index, description in enumerate(descriptions)
        if description["kind"] != "fairness" and (not kinds or description["kind"] in kinds)
    }
    if not candidates:
        raise InputError(f"the design has no property of kind {' or '.join(kinds)}")
    selected = set() if patterns else set(candidates)
    for pattern in patterns:
        matches = [*filter(lambda index: _match_name(pattern, candidates[index]), candidates)]
        if not matches:
            names = ", ".join([*candidates.values()][:_MAX_LISTED_NAMES])
            raise InputError(f"no property matches {pattern!r:.200}; the properties include {names:.1000}")
        selected.update(matches)
    selected_kinds = {descriptions[index]["kind"] for index in selected}

    def get_role(index: int, kind: str) -> GoalRole:
        if index in selected or (kind == "fairness" and "live" in selected_kinds):
            return "reported"
        return "auxiliary" if kind == "assert" and "assert" in selected_kinds else "skipped"

    return [get_role(index, description["kind"]) for index, description in enumerate(descriptions)]


def _match_name(pattern: str, name: str) -> bool:
    """The pattern may omit leading scopes. Brackets are literal, since they index generate blocks."""
    return bool(re.match(r"(?:.*\.)?" + translate(pattern.replace("[", "[[]")), name))
