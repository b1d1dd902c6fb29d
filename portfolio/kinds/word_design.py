"""Model checking of a SystemVerilog or BTOR2 design, by bit-level and word-level engines in one race."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from portfolio.checks.trace import InvalidTraceError
from portfolio.engine import CircuitEngine, Run
from portfolio.engine.word import WordEngine
from portfolio.kinds.base import EncodedAnswer, RejectedError
from portfolio.kinds.design_goals import DesignInput
from portfolio.kinds.property_goals import PropertyGoal
from portfolio.kinds.word_group import Unreachable, WordGroup
from portfolio.transforms.bit_blasting import BlastedSystem, group_statements, lower_stimulus
from portfolio.wordlevel.safety import WordSafety
from portfolio.wordlevel.system import Stimulus, TransitionSystem

Answers = Iterator[tuple[list[int], EncodedAnswer | None]]


class WordDesignInput(DesignInput):
    def __init__(self, blasted: BlastedSystem, params: Mapping[str, Any]) -> None:
        super().__init__(blasted.design, blasted, params)

    @property
    def system(self) -> TransitionSystem:
        """The design as it was read."""
        assert self.blasted
        return self.blasted.system

    @property
    def tasks(self) -> Sequence[str]:
        return [self.task, WordEngine.task]

    def get_problem(self, task: str) -> Any:
        if task == WordEngine.task:
            return WordSafety(self.system, [], [], self.params["depth"], self.params["shortest"])
        return self.problem

    def get_goal(self, index: int, proved: Sequence[int] = ()) -> "WordPropertyGoal":
        return WordPropertyGoal(self, index, proved)

    def solve_group(
        self, indices: Sequence[int], proved: Sequence[int], engine: CircuitEngine | WordEngine, run: Run
    ) -> Answers:
        if isinstance(engine, WordEngine):
            return self._solve_word_level(indices, proved, engine, run)
        return self._solve_bit_level(indices, proved, engine, run)

    def _solve_bit_level(
        self, indices: Sequence[int], proved: Sequence[int], engine: CircuitEngine, run: Run
    ) -> Answers:
        return super().solve_group(indices, proved, engine, run)

    def _solve_word_level(
        self, indices: Sequence[int], proved: Sequence[int], engine: WordEngine, run: Run
    ) -> Answers:
        if self.get_property(indices[0]).is_liveness:
            return
        statements = group_statements(self.system)["b"]
        members, facts = ([statements[index] for index in group] for group in (indices, proved))
        for positions, result in WordGroup(self.system, members, facts, self.params).iterate_results(
            engine, run
        ):
            goal = self.get_goal(indices[positions[0]])
            yield (
                [indices[position] for position in positions],
                goal.encode_word_proof(result)
                if isinstance(result, Unreachable)
                else goal.encode_stimulus(result),
            )


class WordPropertyGoal(PropertyGoal):
    _model: WordDesignInput

    def solve(self, engine: CircuitEngine | WordEngine, run: Run) -> EncodedAnswer | None:
        return (
            self._solve_as_group(engine, run)
            if isinstance(engine, WordEngine)
            else super().solve(engine, run)
        )

    def encode_word_proof(self, result: Unreachable) -> EncodedAnswer:
        return self._encode_unreachable(result.checked, None)

    def encode_stimulus(self, stimulus: Stimulus) -> EncodedAnswer:
        """Convert to a trace of the cone, which is the form that the cache shares between designs."""
        path = lower_stimulus(self._model.system, stimulus)
        reset_latch_count = self._model.circuit.latches - len(path.initial)
        path = replace(path, initial=np.pad(path.initial, (0, reset_latch_count)))
        try:
            return self._encode_with_memo(self._cone.project_trace(path))
        except InvalidTraceError as error:
            raise RejectedError(f"the trace fails on the bit-blasted design: {error}") from None

    def _solve_as_group(self, engine: CircuitEngine | WordEngine, run: Run) -> EncodedAnswer | None:
        return next(
            (answer for _, answer in self._model.solve_group([self._index], self._proved, engine, run)), None
        )
