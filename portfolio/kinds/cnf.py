"""SAT solving of a CNF formula."""

import hashlib
import pickle

import numpy as np

from portfolio.engine import Cubes, Run, SatEngine
from portfolio.kinds.base import EncodedAnswer, Goal, Split
from portfolio.kinds.sat_answers import encode_sat, encode_unsat, extract_model
from portfolio.problems import Cnf, Unsat
from portfolio.problems.fingerprint import compute_fingerprint
from portfolio.transforms.normalise import normalise_cnf


class CnfGoal(Goal):
    task = "sat"

    def __init__(self, original: Cnf) -> None:
        self._original = original
        self.normalised = normalise_cnf(original)
        self.problem = self.normalised.formula
        self.parts = self.problem.parts

    def compute_fingerprint(self, secret: bytes) -> str | None:
        return compute_fingerprint(self._original, secret)

    def solve_trivially(self) -> EncodedAnswer | None:
        if self.normalised.refuted:
            return encode_unsat()
        if len(self.problem.literals) == len(self.problem.xor_literals) == 0:
            return encode_sat(self._original, np.zeros(self._original.variables, np.bool_))
        return None

    def solve(self, engine: SatEngine, run: Run) -> EncodedAnswer | Split | None:
        answer = engine.solve(self.problem, run)
        if isinstance(answer, Cubes):
            digest = hashlib.sha256(pickle.dumps(answer)).hexdigest()
            return Split(encode_unsat(engine), answer, len(answer), "all", digest=digest)
        return self._encode_answer(answer, engine)

    def solve_subtask(self, cubes: Cubes, index: int, run: Run) -> EncodedAnswer | None:
        return self._encode_answer(cubes.conquer(self.problem, index, run))

    def _encode_answer(self, answer: object, engine: SatEngine | None = None) -> EncodedAnswer | None:
        if answer is None:
            return None
        if isinstance(answer, Unsat):
            return encode_unsat(engine)
        return encode_sat(
            self._original, self.normalised.restore_model(extract_model(answer, self.problem.variables))
        )
