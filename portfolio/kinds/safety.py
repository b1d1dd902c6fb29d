"""Base class of safety goals: computes the cache fingerprint and checks traces and proofs."""

import hashlib
import io
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from portfolio.checks.induction import InvalidProofError, verify_proof
from portfolio.checks.trace import InvalidTraceError, find_first_bad_frame
from portfolio.engine import CircuitEngine, Run
from portfolio.kinds.base import EncodedAnswer, Goal, RejectedError
from portfolio.problems import Proof, Safe, Safety, Trace
from portfolio_protocol.answers import MEMO


class SafetyGoal(Goal):
    task = "circuit"
    parts = frozenset[str]()

    def __init__(self, kind: str, params: Mapping[str, Any]) -> None:
        self._kind, self._params = kind, params

    @property
    @abstractmethod
    def base_problem(self) -> Safety:
        """Canonically numbered, so that changes to logic outside the cone do not affect it."""

    @cached_property
    def problem(self) -> Safety:
        """`base_problem`, optionally with proved invariants added as constraints."""
        return self.base_problem

    @abstractmethod
    def _encode_reachable(self, trace: Trace) -> EncodedAnswer:
        """Encode `trace`, a trace of `base_problem`. Must replay it on the original input."""

    @abstractmethod
    def _encode_unreachable(self, checked: bool, proof: Proof | None) -> EncodedAnswer: ...

    def compute_fingerprint(self, secret: bytes) -> str | None:
        return self._hash_problem(self.base_problem)

    def _hash_problem(self, problem: Safety) -> str:
        circuit = problem.circuit
        options = [self._params[name] for name in ("depth", "shortest")]
        digest = hashlib.sha256(f"{self._kind} {options} {circuit.first_gate} {circuit.latches}".encode())
        for array in (circuit.nexts, circuit.resets, circuit.gates, problem.roots):
            digest.update(len(array).to_bytes(8) + array.tobytes())
        return digest.hexdigest()

    def solve(self, engine: CircuitEngine, run: Run) -> EncodedAnswer | None:
        return self._check_verdict(engine, engine.solve(self.problem, run))

    def _check_verdict(self, engine: CircuitEngine, answer: object) -> EncodedAnswer | None:
        if isinstance(answer, Proof | Safe) and not engine.capabilities.complete:
            raise RejectedError(
                f"an engine with complete=False cannot prove, but returned {type(answer).__name__}"
            )
        return self._check_answer(answer)

    def replay_memo(self, memo: bytes) -> EncodedAnswer | None:
        arrays = np.load(io.BytesIO(memo))
        inputs = np.unpackbits(arrays["inputs"], axis=1, count=int(arrays["input_count"])).view(np.bool_)
        trace = Trace(arrays["initial"], inputs, shortest=True)
        return self._encode_with_memo(trace)

    def _check_answer(self, answer: object) -> EncodedAnswer | None:
        try:
            match answer:
                case None:
                    return None
                case Trace():
                    trace = self._validate_trace(answer)
                    return self._encode_with_memo(trace) if trace else None
                case Proof():
                    checked = self._verify_proof(answer)
                    return (
                        self._encode_unreachable(checked, answer)
                        if checked or self._allows_unchecked
                        else None
                    )
                case Safe():
                    if answer.path is not None:
                        self._record_path(answer.path)
                    return self._encode_unreachable(False, None) if self._allows_unchecked else None
        except (InvalidTraceError, InvalidProofError) as error:
            raise RejectedError(str(error)) from None
        raise RejectedError(f"{type(answer).__name__} is not an answer: expected Trace, Proof or Safe")

    def _record_path(self, path: Trace) -> None:
        """`path` is claimed to satisfy the constraints of `problem`."""

    @property
    def _allows_unchecked(self) -> bool:
        return not (self._params["certify"] or self._params["proof"])

    def _verify_proof(self, proof: Proof) -> bool:
        return verify_proof(self.problem, proof)

    def _validate_trace(self, trace: Trace) -> Trace | None:
        """Return `trace` as a trace of `base_problem`, or None if it violates `depth` or `shortest`."""
        problem = self.problem
        try:
            bad_frame = find_first_bad_frame(problem.circuit, trace, problem.targets, problem.constraints)
        except InvalidTraceError as error:
            raise RejectedError(str(error)) from None
        if problem.depth is not None and bad_frame > problem.depth:
            return None
        if problem.shortest and bad_frame and not trace.shortest:
            return None
        return self._project_trace(Trace(trace.initial, trace.inputs[: bad_frame + 1]))

    def _project_trace(self, trace: Trace) -> Trace:
        """Convert a trace of `problem` to a trace of `base_problem`."""
        return trace

    def _encode_with_memo(self, trace: Trace) -> EncodedAnswer:
        fields, frames = self._encode_reachable(trace)
        inputs, input_count = np.packbits(trace.inputs, axis=1), trace.inputs.shape[1]
        np.savez(memo := io.BytesIO(), initial=trace.initial, inputs=inputs, input_count=input_count)
        return EncodedAnswer({**fields, "frames": [*fields["frames"], MEMO]}, [*frames, memo.getvalue()])
