"""Checks sat and unsat answers as far as possible, and encodes them as result fields and frames."""

from typing import Any

import numpy as np

from portfolio.checks.model import find_model_error, find_shape_error
from portfolio.engine import Engine
from portfolio.kinds.base import EncodedAnswer, RejectedError
from portfolio.problems import Cnf, Model, Sat


def extract_model(answer: object, variable_count: int) -> Model:
    """Return a copy of `answer.model`, so that the engine cannot mutate it after it is checked."""
    if not isinstance(answer, Sat):
        raise RejectedError(f"{type(answer).__name__} is not an answer: expected Sat")
    if error_message := find_shape_error(variable_count, answer.model):
        raise RejectedError(error_message)
    return np.array(answer.model)


def encode_sat(original: Cnf, model: Model) -> EncodedAnswer:
    if error_message := find_model_error(original, model):
        raise RejectedError(error_message)
    fields = {"status": "sat", "checked": True, "guarantee": "exact", "variables": original.variables}
    return EncodedAnswer({**fields, "frames": ["model"]}, [np.packbits(model, bitorder="little").tobytes()])


def encode_unsat(engine: Engine[Any, Any] | None = None, failed: list[int] | None = None) -> EncodedAnswer:
    if engine and not engine.capabilities.complete:
        raise RejectedError("an engine with complete=False cannot refute, but returned Unsat")
    fields = {"status": "unsat", "checked": False, "guarantee": "exact"}
    if failed is None:
        return EncodedAnswer(fields, [])
    return EncodedAnswer({**fields, "frames": ["failed"]}, [np.array(failed, "<i4").tobytes()])
