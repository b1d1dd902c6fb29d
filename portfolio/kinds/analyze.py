"""Hardness analysis of a formula, with one goal each for structure, engine race, backdoor and run times."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, BinaryIO

from portfolio.checks.backdoor import BackdoorResult
from portfolio.engine import AnalysisEngine, Run
from portfolio.formats import Limits
from portfolio.formats.source import Source, read_source
from portfolio.formats.variable_graph import GraphLayout
from portfolio.kinds.backdoor import BackdoorGoal
from portfolio.kinds.base import AnytimeGoal, EncodedAnswer, Goal, LoadedInput, MultiGoalInput, RejectedError
from portfolio.kinds.cnf import CnfGoal
from portfolio.problems.explanation import Backdoor, Study


class _RaceGoal(CnfGoal):
    traits = ("timed",)

    def compute_fingerprint(self, secret: bytes) -> None:
        """Bypass the result cache, because this goal measures the race's timing."""


class _MeasurementGoal(AnytimeGoal):
    task, traits = "analysis", ("optional",)

    def __init__(self, part: str, study: Study, extra_facts: Mapping[str, Any] = {}) -> None:
        self.problem, self.parts, self._extra_facts = study, study.formula.parts | {part}, extra_facts

    def encode_interim(self, answer: object) -> tuple[EncodedAnswer, float]:
        if not isinstance(answer, Mapping):
            raise RejectedError(f"expected a mapping of measurements, got {type(answer).__name__}")
        facts = json.dumps({**answer, **self._extra_facts}, allow_nan=False).encode()
        return EncodedAnswer({"status": "measured", "checked": False, "frames": ["facts"]}, [facts]), 0


class _StructureGoal(_MeasurementGoal):
    def solve(self, engine: AnalysisEngine, run: Run) -> EncodedAnswer | None:
        if (encoded := super().solve(engine, run)) is None:
            return None
        graph = json.dumps(GraphLayout(self.problem.formula).to_json()).encode()
        return EncodedAnswer({**encoded.fields, "frames": ["facts", "graph"]}, [*encoded.frames, graph])


class _BackdoorGraphGoal(BackdoorGoal):
    traits = ("optional",)

    @cached_property
    def _graph_layout(self) -> GraphLayout:
        return GraphLayout(self.problem.formula)

    def _encode_answer(self, answer: Backdoor, propagation: BackdoorResult) -> EncodedAnswer:
        fields, frames = super()._encode_answer(answer, propagation)
        if not len(answer.variables):
            return EncodedAnswer(fields, frames)
        graph = json.dumps(self._graph_layout.to_json(propagation.steps)).encode()
        return EncodedAnswer({**fields, "frames": [*fields["frames"], "graph"]}, [*frames, graph])


class AnalysisInput(MultiGoalInput):
    task, has_mixed_tasks = "analysis", True
    parts = frozenset[str]()

    def __init__(self, source: Source, effort: float) -> None:
        race_goal, original = _RaceGoal(source.formula), source.formula
        normalised = race_goal.normalised
        size_facts = {"variables": original.variables, "clauses": original.clause_count}
        study = Study(normalised.formula, effort)
        self._goals: dict[str, Goal] = {"race": race_goal}
        if not race_goal.solve_trivially():
            self._goals = {"structure": _StructureGoal("structure", study, size_facts), **self._goals}
            if not original.parts:
                self._goals["backdoor"] = _BackdoorGraphGoal(source, normalised, effort)
            self._goals["run_times"] = _MeasurementGoal("run-times", study)

    def describe_goals(self) -> list[dict[str, Any]]:
        return [{"name": name, "part": name} for name in self._goals]

    def get_goal(self, index: int, proved: Sequence[int] = ()) -> Goal:
        return [*self._goals.values()][index]


def load_input(
    file: BinaryIO, input_format: str, params: Mapping[str, Any], limits: Limits
) -> tuple[LoadedInput, list[str]]:
    source, warnings = read_source(file, input_format, params, limits)
    return AnalysisInput(source, params["effort"]), warnings
