"""Backdoor search: a small set of variables whose assignment lets unit propagation decide the formula."""

import json
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from portfolio.checks.backdoor import BackdoorResult, InvalidBackdoorError, verify_backdoor
from portfolio.formats import InputError, Limits
from portfolio.formats.source import Source, read_source
from portfolio.kinds.base import AnytimeGoal, EncodedAnswer, Goal, RejectedError
from portfolio.kinds.sat_answers import encode_sat
from portfolio.problems import Cnf
from portfolio.problems.explanation import Backdoor, Study
from portfolio.transforms.normalise import Normalised, normalise_cnf


class BackdoorGoal(AnytimeGoal):
    task, parts = "analysis", frozenset({"backdoor"})

    def __init__(self, source: Source, normalised: Normalised, effort: float, strong: bool = False) -> None:
        self._source, self._normalised = source, normalised
        self.problem = Study(normalised.formula, effort, strong)

    def solve_trivially(self) -> EncodedAnswer | None:
        empty_backdoor = Backdoor(np.zeros(1, np.int32), strong=True, smallest=True)
        if self._normalised.refuted:
            return self._encode_answer(empty_backdoor, BackdoorResult(None, np.zeros(0, np.int32)))
        return None if self.problem.formula.clause_count else self.encode_interim(empty_backdoor)[0]

    def encode_interim(self, answer: object) -> tuple[EncodedAnswer, float]:
        if not isinstance(answer, Backdoor) or answer.strong < self.problem.strong:
            actual_type = "strong=False" if isinstance(answer, Backdoor) else type(answer).__name__
            raise RejectedError(f"expected a {'strong ' * self.problem.strong}Backdoor, got {actual_type}")
        try:
            return self._encode_answer(answer, verify_backdoor(self.problem.formula, answer)), -len(
                answer.variables
            )
        except InvalidBackdoorError as error:
            raise RejectedError(str(error)) from None

    def _encode_answer(self, answer: Backdoor, propagation: BackdoorResult) -> EncodedAnswer:
        if propagation.model is not None:
            encode_sat(self._source.formula, self._normalised.restore_model(propagation.model))
        weak_literals = answer.decisions[np.sort(np.unique(answer.decisions, return_index=True)[1])]
        literals = self._normalised.restore_literals(answer.variables if answer.strong else weak_literals)
        fields: dict[str, Any] = {
            "status": "unsat" if propagation.model is None else "sat",
            "checked": True,
            "guarantee": "exact",
        }
        fields |= {
            "strong": bool(answer.strong),
            "smallest": bool(answer.smallest),
            "frames": ["backdoor", "labels"],
        }
        labels = json.dumps(self._source.get_variable_names(literals.tolist())).encode()
        return EncodedAnswer(fields, [literals.astype("<i4").tobytes(), labels])


def load_input(
    file: BinaryIO, input_format: str, params: Mapping[str, Any], limits: Limits
) -> tuple[Goal, list[str]]:
    source, warnings = read_source(file, input_format, params, limits)
    if source.formula.parts:
        raise InputError("backdoor does not support XOR lines: unit propagation applies only to clauses")
    return BackdoorGoal(source, normalise_cnf(source.formula), params["effort"], params["strong"]), warnings


def warm_up() -> None:
    verify_backdoor(Cnf.of([[1]]), Backdoor(np.zeros(0, np.int32)))
