"""The goals of a design: each property is one, and safety properties are also solved in groups."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from portfolio.engine import CircuitEngine, Run
from portfolio.kinds.base import EncodedAnswer, GoalRole, MultiGoalInput
from portfolio.kinds.design_model import DesignModel
from portfolio.kinds.property_goals import PropertyGoal
from portfolio.kinds.property_group import PropertyGroup
from portfolio.kinds.property_selection import select_properties


class DesignInput(DesignModel, MultiGoalInput):
    task = "circuit"
    parts = frozenset[str]()
    tracks_depth = True

    def describe_goals(self) -> list[dict[str, Any]]:
        goals, abstractions = [], self.blasted.system.top.get("abstractions", {}) if self.blasted else {}
        for prop in map(self.get_property, range(self.property_count)):
            statement = self.get_statement(prop)
            location = {"file": statement.file or None, "line": statement.line} if statement else {}
            goals.append({"name": self.get_name(prop), "kind": prop.kind, **location})
            # Part of the description, since a cached verdict is shared by all designs with an equal cone.
            if statement and statement.name in abstractions:
                goals[-1]["abstractions"] = abstractions[statement.name]
        return goals

    def select_goals(self, descriptions: Sequence[Mapping[str, Any]]) -> list[GoalRole]:
        roles = select_properties(descriptions, self.params["properties"], self.params["property_kinds"])
        # A certificate needs every proof that others assume, and an auxiliary goal's is not reported.
        return ["skipped" if role == "auxiliary" and self.params["proof"] else role for role in roles]

    def get_goal(self, index: int, proved: Sequence[int] = ()) -> PropertyGoal:
        return PropertyGoal(self, index, proved)

    def group_goals(self, indices: Sequence[int]) -> list[list[int]]:
        return [
            [index for index in indices if self.get_property(index).kind == kind]
            for kind in ("assert", "cover")
        ]

    def solve_group(
        self, indices: Sequence[int], proved: Sequence[int], engine: CircuitEngine, run: Run
    ) -> Iterator[tuple[list[int], EncodedAnswer | None]]:
        return PropertyGroup(self, indices, proved).solve_goals(engine, run)
