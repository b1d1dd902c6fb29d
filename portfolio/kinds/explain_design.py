"""Explains each property's verdict by a minimal set of assumptions or input values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from portfolio.checks.frames import unroll_circuit
from portfolio.checks.induction import InvalidProofError, verify_proof
from portfolio.checks.trace import InvalidTraceError, find_first_bad_frame
from portfolio.checks.vacuity import measure_longest_path
from portfolio.engine import CircuitEngine, Run
from portfolio.kinds.base import EncodedAnswer, RejectedError
from portfolio.kinds.design_goals import DesignInput
from portfolio.kinds.influence import FIXED_GROUP, minimize_input_groups
from portfolio.kinds.property_goals import PropertyGoal
from portfolio.problems import Design, Proof, Safe, Safety, Trace
from portfolio.problems.circuit import TRUE, UNINITIALISED, make_literals, map_literals
from portfolio.problems.ports import HIDDEN_PREFIX, group_ports
from portfolio.transforms.bit_blasting import BlastedSystem
from portfolio.transforms.monitors import convert_liveness_to_safety

Assumption = tuple[str, int]
"""(AIGER section letter, index in that section)."""

_RECHECK_CONFLICT_LIMIT = 2000

_URGENT_REPORT_COUNT = 2
"""The first reports contain the verdict and most of the minimisation, so they are never throttled."""


class InconclusiveError(Exception):
    pass


def _minimize_assumptions(
    candidates: list[Assumption], is_sufficient: Callable[[list[Assumption]], bool]
) -> Iterator[list[Assumption]]:
    """Yield shrinking subsets of `candidates` that satisfy `is_sufficient`. The last one is minimal."""
    required: list[Assumption] = []
    chunk_size = len(candidates)
    yield candidates
    while candidates:
        chunk_size = min(chunk_size, len(candidates))
        if is_sufficient(required + candidates[chunk_size:]):
            candidates = candidates[chunk_size:]
            yield required + candidates
        elif chunk_size > 1:
            chunk_size //= 2
        else:
            required, candidates = [*required, candidates[0]], candidates[1:]


class DesignExplanationInput(DesignInput):
    tracks_depth = False

    def __init__(self, design: Design, blasted: BlastedSystem | None, params: Mapping[str, Any]) -> None:
        super().__init__(design, blasted, params)
        self.without_reset = (
            DesignExplanationInput(design, blasted, {**params, "reset": []}) if params["reset"] else self
        )

    def group_goals(self, indices: Sequence[int]) -> list[list[int]]:
        return []

    def get_goal(self, index: int, proved: Sequence[int] = ()) -> "PropertyExplanationGoal":
        """Ignore `proved`: assuming a proved property would hide the assumptions that its proof needs."""
        return PropertyExplanationGoal(self, index)


class PropertyExplanationGoal(PropertyGoal):
    _trace: Trace
    _proof: Proof | None = None

    def __init__(self, design_input: DesignExplanationInput, index: int) -> None:
        super().__init__(design_input, index, [])
        without_reset = design_input.without_reset
        self._without_reset = (
            self if without_reset is design_input else PropertyExplanationGoal(without_reset, index)
        )

    def compute_fingerprint(self, secret: bytes) -> None:
        """Bypass the result cache: the answer contains names, which the fingerprint does not cover."""

    def solve_trivially(self) -> None:
        """Never trivial: even a constant assertion needs an explanation if the assumptions conflict."""

    def encode_interim(self, answer: Any) -> tuple[EncodedAnswer, float] | None:
        return answer if isinstance(answer, tuple) and isinstance(answer[0], EncodedAnswer) else None

    def solve(self, engine: CircuitEngine, run: Run) -> EncodedAnswer | None:
        """Use `engine` for the verdict and for every query of the minimisation."""
        if (encoded := super().solve(engine, run)) is None:
            return None
        fields = {**encoded.fields, "helps": False}
        try:
            for report_index, (explanation, explanation_size) in enumerate(
                self._iterate_explanations(fields, engine, run)
            ):
                interim = EncodedAnswer(fields | explanation | {"minimal": False}, encoded.frames)
                run.report((interim, -explanation_size), urgent=report_index < _URGENT_REPORT_COUNT)
        except InconclusiveError:
            return None
        return EncodedAnswer(fields | explanation | {"minimal": True}, encoded.frames)

    def _encode_reachable(self, trace: Trace) -> EncodedAnswer:
        self._trace = trace
        return super()._encode_reachable(trace)

    def _encode_unreachable(self, checked: bool, proof: Proof | None) -> EncodedAnswer:
        self._proof = proof
        return super()._encode_unreachable(checked, proof)

    def _iterate_explanations(self, fields: dict[str, Any], engine: CircuitEngine, run: Run) -> Iterator[Any]:
        design = self._model.design
        if "depth" in fields:
            yield from self._iterate_input_explanations(fields["depth"])
            return
        assumptions = [("c", index) for index in range(len(design.constraints))]
        if self._is_vacuous(assumptions):
            subsets = _minimize_assumptions(assumptions, self._is_vacuous)
        else:
            assumptions += [
                ("f", index) for index in range(len(design.fairness) * self._property.is_liveness)
            ]
            subsets = _minimize_assumptions(
                assumptions, lambda subset: self._holds_under_assumptions(subset, engine, run)
            )
        for subset in subsets:
            yield {"assumptions": [design.get_name(*assumption) for assumption in subset]}, len(subset)

    def _get_assumption_literals(self, assumptions: list[Assumption], section: str) -> Any:
        design_input = self._model
        literals = design_input.design.constraints if section == "c" else design_input.design.fairness
        return map_literals(
            design_input.images, literals[[index for letter, index in assumptions if letter == section]]
        )

    def _is_vacuous(self, assumptions: list[Assumption]) -> bool:
        constraints = self._get_assumption_literals(assumptions, "c")
        return measure_longest_path(self._model.circuit, constraints, self._params["depth"]).kind == "finite"

    def _build_problem_with_assumptions(self, assumptions: list[Assumption]) -> Safety:
        design_input, images = self._model, self._cone.images
        constraints = make_literals(
            np.setdiff1d(map_literals(images, self._get_assumption_literals(assumptions, "c")), [TRUE])
        )
        if not self._property.is_liveness:
            return replace(self.base_problem, constraints=constraints, shortest=False)
        justice = self._property.literals[: len(self._property.literals) - len(design_input.design.fairness)]
        fair_literals = map_literals(
            images,
            np.append(
                map_literals(design_input.images, justice), self._get_assumption_literals(assumptions, "f")
            ),
        )
        problem = replace(
            design_input.problem, circuit=self._cone.circuit, constraints=constraints, shortest=False
        )
        return convert_liveness_to_safety(problem, fair_literals)

    def _holds_under_assumptions(
        self, assumptions: list[Assumption], engine: CircuitEngine, run: Run
    ) -> bool:
        # Reset frames are not checked, so a proof is independent of the reset only if it covers them too.
        design_constraint_count = len(self._without_reset._model.design.constraints)
        uses_reset = any(
            section == "c" and index >= design_constraint_count for section, index in assumptions
        )
        problem = (self if uses_reset else self._without_reset)._build_problem_with_assumptions(assumptions)
        with suppress(InvalidProofError):
            if self._proof and verify_proof(problem, self._proof, _RECHECK_CONFLICT_LIMIT):
                return True
        try:
            answer = engine.solve(problem, run)
            if isinstance(answer, Trace):
                bad_frame = find_first_bad_frame(problem.circuit, answer, problem.bad, problem.constraints)
                if problem.depth is None or bad_frame <= problem.depth:
                    return False
            elif isinstance(answer, Proof) and verify_proof(problem, answer):
                self._proof = answer
                return True
        except (InvalidTraceError, InvalidProofError) as error:
            raise RejectedError(str(error)) from None
        if isinstance(answer, Proof | Safe) and self._allows_unchecked and engine.capabilities.complete:
            return True
        raise InconclusiveError

    def _iterate_input_explanations(self, depth: int) -> Iterator[tuple[dict[str, Any], int]]:
        for keys in self._minimize_signal_frames():
            inputs: dict[str, list[int]] = {}
            for name, frame in keys:
                inputs.setdefault(name, []).extend(self._list_repeated_frames(frame, depth))
            yield {"inputs": {name: sorted(inputs[name]) for name in sorted(inputs)}}, len(keys)

    def _minimize_signal_frames(self) -> Iterator[list[tuple[str, int]]]:
        """Yield shrinking sets of (signal, frame) whose trace values imply that the last frame is bad."""
        circuit, trace = self.base_problem.circuit, self._trace
        ports = self._group_cone_bits("i", self._cone.inputs)
        uninitialised = np.where(self._cone.circuit.resets == UNINITIALISED, self._cone.latches, -1)
        registers = self._group_cone_bits("l", uninitialised)
        frame_count = len(trace.inputs)
        keys = [*dict.fromkeys([*product(ports, range(frame_count)), *product(registers, [0])])]
        # The full set is sufficient, so report the verdict before calling the SAT solver.
        yield keys
        group_by_key = {key: group for group, key in enumerate(keys, FIXED_GROUP + 1)}
        latch_groups, input_groups = (
            np.full(circuit.latches, FIXED_GROUP),
            np.full(trace.inputs.shape, FIXED_GROUP),
        )
        for name, indices in ports.items():
            input_groups[:, indices] = [[group_by_key[name, frame]] for frame in range(frame_count)]
        for name, indices in registers.items():
            latch_groups[indices] = group_by_key[name, 0]
        combinational, rows = unroll_circuit(circuit, frame_count, from_reset=True)
        bad, values = (
            int(map_literals(rows[-1], self.base_problem.bad)),
            np.append(trace.initial, trace.inputs),
        )
        for groups in minimize_input_groups(
            combinational, bad, values, make_literals(np.append(latch_groups, input_groups))
        ):
            yield [keys[group - FIXED_GROUP - 1] for group in groups.tolist()]

    def _list_repeated_frames(self, frame: int, depth: int) -> range:
        """Return the occurrences of `frame` in the reported trace, which may unroll the engine's loop."""
        frame_count = len(self._trace.inputs)
        loop_start = int(self._trace.inputs[:, -1].argmax()) if self._property.is_liveness else frame_count
        return (
            range(frame, depth + 1, frame_count - loop_start)
            if frame >= loop_start
            else range(frame, frame + 1)
        )

    def _group_cone_bits(self, section: str, cone_bits: Any) -> dict[str, list[int]]:
        """Map each port or register name in `section` to the indices of its bits in `cone_bits`."""
        cone_index_of, bits_by_name = (
            {index: cone_index for cone_index, index in enumerate(cone_bits.tolist())},
            dict[str, list[int]](),
        )
        for name, indices in group_ports(self._model.design, section).items():
            if bits := [cone_index_of[index] for index in indices if index in cone_index_of]:
                bits_by_name.setdefault(
                    "(undefined values)" if name.startswith(HIDDEN_PREFIX) else name, []
                ).extend(bits)
        return bits_by_name
