"""Certified SAT solving. Any engine may return a model, but unsat requires a verified LRAT proof."""

import tempfile
from dataclasses import replace
from typing import Any

import numpy as np

from portfolio.checks.lrat import Bytes, InvalidRefutationError, verify_refutation
from portfolio.engine import Run, SatEngine
from portfolio.kinds.base import EncodedAnswer, RejectedError
from portfolio.kinds.cnf import CnfGoal
from portfolio.kinds.sat_answers import encode_sat, encode_unsat, extract_model
from portfolio.problems import Cnf, Unsat

PROOF = "proof"

_MAX_SENT_PROOF_BYTES = 1 << 29
"""A proof is checked on disk, but sent from memory, where a longer one could turn `unsat` into `memout`."""

_PROOF_ENGINE_SHARE_MULTIPLIER = 1000


class CertifiedCnfGoal(CnfGoal):
    def __init__(self, original: Cnf, sends_proof: bool) -> None:
        super().__init__(original)
        self._sends_proof = sends_proof

    def get_share_multiplier(self, engine: Any) -> float:
        return _PROOF_ENGINE_SHARE_MULTIPLIER if PROOF in engine.capabilities.accepts else 1

    def solve_trivially(self) -> EncodedAnswer | None:
        if not self.normalised.refuted:
            return super().solve_trivially()
        clause_count, empty_clause_index = (
            self._original.clause_count,
            int(self._original.clause_lengths().argmin()),
        )
        return self._encode_refutation(
            np.frombuffer(
                b"a%b\0%b\0" % (_encode_varint(clause_count + 1), _encode_varint(empty_clause_index + 1)),
                np.uint8,
            )
        )

    def solve(self, engine: SatEngine, run: Run) -> EncodedAnswer | None:
        if PROOF not in engine.capabilities.accepts:
            encoded = super().solve(engine, run)
            return encoded if isinstance(encoded, EncodedAnswer) and encoded.fields["checked"] else None
        # Pass the original clauses, because an LRAT proof refers to them by index.
        with tempfile.TemporaryFile() as file:
            answer = engine.solve(self._original, replace(run, proof=f"/proc/self/fd/{file.fileno()}"))
            if answer is None:
                return None
            if not isinstance(answer, Unsat):
                return encode_sat(self._original, extract_model(answer, self._original.variables))
            if not file.seek(0, 2):
                raise RejectedError("the engine returned Unsat but wrote no proof to run.proof")
            return self._encode_refutation(np.asarray(np.memmap(file, mode="r")))

    def _encode_refutation(self, proof: Bytes) -> EncodedAnswer:
        try:
            proof = proof[: verify_refutation(self._original, proof)]
        except InvalidRefutationError as error:
            raise RejectedError(str(error)) from None
        fields = {**encode_unsat().fields, "checked": True}
        if not self._sends_proof:
            return EncodedAnswer(fields, [])
        if len(proof) > _MAX_SENT_PROOF_BYTES:
            message = f"proof not sent: {len(proof):,} bytes exceeds the limit of {_MAX_SENT_PROOF_BYTES:,}"
            return EncodedAnswer({**fields, "message": message}, [])
        return EncodedAnswer({**fields, "frames": [PROOF]}, [proof.tobytes()])


def _encode_varint(value: int) -> bytes:
    septets = [2 * value >> shift & 127 for shift in range(0, (2 * value).bit_length(), 7)]
    return bytes([*(septet | 128 for septet in septets[:-1]), septets[-1]])
