"""QBF solving: the truth value, and the winning assignment of the outermost quantifier block."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from portfolio.checks.model import find_shape_error
from portfolio.checks.move import LosingMoveError, verify_move
from portfolio.engine import QbfEngine, Run
from portfolio.kinds.base import EncodedAnswer, Goal, RejectedError
from portfolio.problems import Model, Qbf, Winner
from portfolio.transforms.normalise import normalise_cnf


class QbfGoal(Goal):
    task = "qbf"
    parts = frozenset[str]()

    def __init__(self, original: Qbf, names: Sequence[str] = ()) -> None:
        """`names` lists the variable names of a QCIR input."""
        self._original = original
        self._names = [names[variable - 1] for variable in original.first] if names else []
        self.problem, self._normalised = original, None
        if not original.circuit and not (normalised := normalise_cnf(original.formula, dense=True)).refuted:
            variable_ids = normalised.original_numbers
            levels = original.levels if variable_ids is None else original.levels[variable_ids - 1]
            self.problem, self._normalised = Qbf(normalised.formula, levels).merged(), normalised

    def solve_trivially(self) -> EncodedAnswer | None:
        """Decide an empty matrix (true), or one with a clause that has no existential literal (false)."""
        formula = self.problem.formula
        values = np.zeros(formula.variables, np.bool_)
        if not len(formula.literals) or not formula.clause_lengths().all():
            return self._encode_answer(not len(formula.literals), self._restore_model(values))
        clause_ends = np.flatnonzero(formula.literals == 0)
        is_existential = np.append(False, self.problem.levels % 2 == 0)[np.abs(formula.literals)]
        for clause_index in np.flatnonzero(np.diff(is_existential.cumsum()[clause_ends], prepend=0) == 0)[:1]:
            literals = formula.literals[
                clause_ends[clause_index - 1] + 1 if clause_index else 0 : clause_ends[clause_index]
            ]
            values[np.abs(literals) - 1] = literals < 0
            return self._encode_answer(False, self._restore_model(values))
        return None

    def solve(self, engine: QbfEngine, run: Run) -> EncodedAnswer | None:
        answer = engine.solve(self.problem, run)
        if answer is None:
            return None
        if not isinstance(answer, Winner) or not isinstance(answer.true, bool):
            raise RejectedError(f"{answer!r:.40} is not an answer: expected a Winner whose `true` is a bool")
        if answer.move is None:
            return self._encode_answer(answer.true, None)
        if error_message := find_shape_error(self.problem.formula.variables, answer.move):
            raise RejectedError(error_message)
        return self._encode_answer(answer.true, self._restore_model(answer.move))

    def _restore_model(self, values: Model) -> Model:
        return values if self._normalised is None else self._normalised.restore_model(values)

    def _encode_answer(self, is_true: bool, values: Model | None) -> EncodedAnswer:
        original, outer_variables = self._original, self._original.first
        fields: dict[str, Any] = {
            "status": "sat" if is_true else "unsat",
            "checked": False,
            "guarantee": "exact",
        }
        fields["qbf"] = {"variables": original.formula.variables, "clauses": original.formula.clause_count}
        if (
            values is None
            or not len(outer_variables)
            or original.levels[outer_variables[0] - 1] % 2 == is_true
        ):
            return EncodedAnswer(fields, [])
        signs = np.where(values[outer_variables - 1], 1, -1)
        try:
            fields["checked"] = verify_move(original, is_true, (outer_variables * signs).astype(np.int32))
        except LosingMoveError as error:
            raise RejectedError(str(error)) from None
        if all(name.isdigit() and name[0] != "0" and len(name) < 10 for name in self._names):
            variable_ids = np.array(self._names, np.int32) if self._names else outer_variables
            move = (variable_ids * signs)[np.argsort(variable_ids)].astype("<i4").tobytes()
            return EncodedAnswer({**fields, "frames": ["move"]}, [move])
        move = (np.arange(1, len(outer_variables) + 1) * signs).astype("<i4").tobytes()
        return EncodedAnswer({**fields, "frames": ["move", "names"]}, [move, " ".join(self._names).encode()])
