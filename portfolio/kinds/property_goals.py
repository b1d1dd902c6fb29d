"""The goal of one property on its cone of influence."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from portfolio.checks.induction import InvalidProofError, verify_proof
from portfolio.checks.trace import find_first_bad_frame, replay_trace
from portfolio.engine import CircuitEngine, Run
from portfolio.formats.certificates import encode_certificate_frames
from portfolio.kinds.base import EncodedAnswer, InterimAnswer, RejectedError
from portfolio.kinds.design_model import DesignModel
from portfolio.kinds.hints import Keys, decode_hint, encode_hint
from portfolio.kinds.induction_traces import encode_induction_trace
from portfolio.kinds.safety import SafetyGoal
from portfolio.kinds.waves import encode_waveform, encode_witness, simulate_signals
from portfolio.kinds.word_waves import encode_word_trace
from portfolio.problems import Proof, Safety, Trace
from portfolio.problems.circuit import FALSE, AigLiterals, InductionTrace, make_literals, map_literals
from portfolio.transforms.builder import Builder
from portfolio.transforms.cone import Cone, canonicalise_operands, extract_cone, find_dependent_nodes
from portfolio.transforms.monitors import convert_liveness_to_safety
from portfolio.transforms.witness_circuit import extract_invariant
from portfolio_protocol.answers import HINT

_HINT_CONFLICT_LIMIT = 20_000
_MAX_LOOP_REPEATS = 256


class PropertyGoal(SafetyGoal):
    def __init__(self, model: DesignModel, index: int, proved: Sequence[int]) -> None:
        self._model, self._index, self._property, self._proved = (
            model,
            index,
            model.get_property(index),
            proved,
        )
        super().__init__(self._property.kind, model.params)

    @cached_property
    def base_problem(self) -> Safety:
        return self._build_problem(self._cone, [])

    @cached_property
    def problem(self) -> Safety:
        return (
            self._build_problem(self._extended_cone, self._helper_invariants)
            if self._helper_invariants
            else self.base_problem
        )

    def compute_fingerprint(self, secret: bytes) -> str | None:
        """Extract the cone from the shard, which is faster. Traversal-order numbering makes it identical."""
        if self._params["proof"]:
            # A certificate refers to the whole design, so it is not valid for another with an equal cone.
            return None
        shard, model = self._model.extract_shard(self._index), self._model
        targets = map_literals(shard.images, map_literals(model.images, self._property.literals))
        constraints = map_literals(shard.images, model.constraints)
        cone = extract_cone(shard.circuit, np.concatenate([targets, constraints]))
        return self._hash_problem(self._map_problem(cone, targets, constraints, 0))

    def compute_hint_key(self) -> str | None:
        name = f"{self._model.interface_digest} {self._model.get_name(self._property)}"
        return None if self._property.is_liveness else hashlib.sha256(name.encode()).hexdigest()

    def solve_trivially(self) -> EncodedAnswer | None:
        """Pass a constant-true assertion without an engine. Design parameters often disable assertions."""
        is_constant = self._property.kind == "assert" and self._property.literals[0] == FALSE
        # With assumptions, the vacuity check would delay the start of every engine.
        if not (is_constant and self._model.blasted) or len(self._model.constraints) or self._params["proof"]:
            return None
        return EncodedAnswer({**self._encode_unreachable(True, None).fields, "helps": False}, [])

    def solve(self, engine: CircuitEngine, run: Run) -> EncodedAnswer | None:
        return super().solve(engine, self._prepare_run(run))

    def _prepare_run(self, run: Run) -> Run:
        """If the job asks for counterexamples to induction, report each as an interim answer."""
        if not self._params["induction_traces"] or self._property.kind != "assert":
            return run
        cone, report = self._extended_cone, run.report

        def report_trace(counterexample: InductionTrace) -> None:
            answer = encode_induction_trace(
                self._model, cone.lift_trace(counterexample.trace, self._model.circuit)
            )
            indices = self._get_property_indices(counterexample.members)
            report(InterimAnswer(answer, answer.fields["induction_depth"], indices))

        return replace(run, report=report_trace, needs_induction_traces=True)

    def _get_property_indices(self, members: Sequence[int]) -> list[int]:
        return [self._index]

    def verify_hint(self, hint: bytes) -> EncodedAnswer | None:
        with suppress(InvalidProofError):
            if verify_proof(
                self.problem, proof := decode_hint(hint, self._compute_node_keys()), _HINT_CONFLICT_LIMIT
            ):
                return self._encode_unreachable(True, proof)
        return None

    @cached_property
    def _cone(self) -> Cone:
        return self._model.extract_property_cone(self._property.literals)

    @cached_property
    def _proved_invariants(self) -> AigLiterals:
        model, indices = self._model, [] if self._property.is_liveness else self._proved
        bads = make_literals([model.get_property(index).literals[0] for index in indices])
        return make_literals(np.unique(map_literals(model.images, bads)) ^ 1)

    @cached_property
    def _helper_invariants(self) -> list[int]:
        """Invariant literals of the proved properties whose latches are all in this property's cone."""
        circuit, invariants = self._model.circuit, self._proved_invariants
        if not len(invariants):
            return []
        other_latches = circuit.first_latch + np.setdiff1d(np.arange(circuit.latches), self._cone.latches)
        return [*invariants[~find_dependent_nodes(circuit, other_latches)[invariants >> 1]].tolist()]

    @cached_property
    def _extended_cone(self) -> Cone:
        return (
            self._model.extract_property_cone(self._property.literals, self._helper_invariants)
            if self._helper_invariants
            else self._cone
        )

    def _build_problem(self, cone: Cone, invariants: list[int]) -> Safety:
        targets = map_literals(self._model.images, self._property.literals)
        constraints = np.append(self._model.constraints, make_literals(invariants))
        return self._map_problem(cone, targets, constraints, len(invariants))

    def _map_problem(
        self, cone: Cone, targets: AigLiterals, constraints: AigLiterals, fact_count: int
    ) -> Safety:
        circuit, targets, members = cone.circuit, map_literals(cone.images, targets), make_literals()
        if len(targets) > 1 and not self._property.is_liveness:
            builder = Builder(circuit.inputs, circuit.latches)
            builder.append_circuit(circuit)
            members, targets = targets, make_literals([builder.reduce_or(np.setdiff1d(targets, [FALSE]))])
            circuit = builder.build_circuit(circuit.nexts, circuit.resets)
        depth, shortest = self._params["depth"], self._params["shortest"]
        problem = Safety(circuit, FALSE, map_literals(cone.images, constraints), depth, shortest, fact_count)
        if self._property.is_liveness:
            return convert_liveness_to_safety(problem, targets)
        return replace(problem, bad=int(targets[0]), members=members)

    def _compute_node_keys(self) -> Keys:
        cone = self._extended_cone
        leaves = np.append(cone.inputs, cone.latches + self._model.circuit.inputs)
        return canonicalise_operands(self.problem.circuit, self._model.leaf_keys[leaves], rounds=1)[1]

    def _record_path(self, path: Trace) -> None:
        if replay_trace(self.problem.circuit, path, self.problem.constraints).all():
            self._model.record_path_length(len(path.inputs))

    def _project_trace(self, trace: Trace) -> Trace:
        return (
            self._cone.project_trace(self._extended_cone.lift_trace(trace, self._model.circuit))
            if self._helper_invariants
            else trace
        )

    def _encode_reachable(self, trace: Trace) -> EncodedAnswer:
        design, prop, cone = self._model.design, self._property, self._cone
        fields: dict[str, Any] = {"status": "pass" if prop.expects_trace else "fail", "checked": True}
        path = cone.lift_trace(
            Trace(trace.initial[: len(cone.latches)], trace.inputs[:, : len(cone.inputs)]), design.circuit
        )
        if prop.is_liveness:
            fields["loop"] = int(trace.inputs[:, -1].argmax())
            if lasso := self._close_loop(path, fields["loop"]):
                path, fields["loop"] = lasso
            else:
                fields["message"] = (
                    "the trace loops only in the property's cone of influence, "
                    "so it is not a valid witness for the whole design"
                )
        elif (
            bad_frame := find_first_bad_frame(design.circuit, path, prop.literals[0], design.constraints)
        ) < len(path.inputs) - 1:
            raise RejectedError(
                "the trace reaches the bad state earlier on the full design than on the cone: "
                f"expected frame {len(path.inputs) - 1}, got frame {bad_frame}"
            )
        if blasted := self._model.blasted:
            statement = self._model.get_statement(prop)
            target = None if prop.is_liveness or not statement else statement.node
            frames = encode_word_trace(blasted.system, blasted.lift_trace(path), prop.label, target)
        else:
            clock = self._params["clock"] or ""
            roles = {clock.removeprefix("!"): "negedge" if clock.startswith("!") else "posedge"}
            frames = encode_waveform(simulate_signals(design, path), len(path.inputs), roles)
        if "witness" not in frames:
            frames["witness"] = encode_witness(
                prop.label, path.initial[: self._model.original_latch_count], path.inputs
            )
        return EncodedAnswer(
            {**fields, "depth": len(path.inputs) - 1, "frames": [*frames]}, [*frames.values()]
        )

    def _close_loop(self, path: Trace, start: int) -> tuple[Trace, int] | None:
        """Unroll the loop until all latches repeat, and return (lasso, loop start), or None at the limit."""
        design, loop_length = self._model.design, len(path.inputs) - start
        circuit = design.circuit
        latches = circuit.own_wires()[circuit.first_latch : circuit.first_gate]
        probe_literals = [latches, circuit.nexts, design.constraints, self._property.literals]
        for repeat_count in (1, min(_MAX_LOOP_REPEATS, 1 + (1 << 26) // (circuit.nodes * loop_length))):
            unrolled_path = Trace(
                path.initial, np.vstack([path.inputs[:start], *[path.inputs[start:]] * repeat_count])
            )
            values = replay_trace(circuit, unrolled_path, np.concatenate(probe_literals))
            states, next_states, constraint_values, justice_values = np.split(
                values, np.cumsum([*map(len, probe_literals[:-1])]), axis=1
            )
            is_visited = justice_values[start : start + loop_length].any(axis=0)
            if not (states[start] == next_states[len(path.inputs) - 1])[self._cone.latches].all():
                raise _make_lasso_error("the loop does not return to its start state", path, start)
            if not (is_valid := constraint_values.all(axis=1)).all():
                raise _make_lasso_error(f"a constraint is false in frame {is_valid.argmin()}", path, start)
            if not is_visited.all():
                raise _make_lasso_error(
                    f"justice literal {is_visited.argmin()} is never true in the loop", path, start
                )
            frame_by_state = {}
            for frame in range(start, len(values), loop_length):
                frame_by_state[states[frame].tobytes()] = frame
                if (
                    loop_start := frame_by_state.get(next_states[frame + loop_length - 1].tobytes())
                ) is not None:
                    return Trace(path.initial, unrolled_path.inputs[: frame + loop_length]), loop_start
        return None

    def _encode_unreachable(self, checked: bool, proof: Proof | None) -> EncodedAnswer:
        model, kind, depth = self._model, self._property.kind, self._params["depth"]
        fields: dict[str, Any] = {"status": "pass" if depth is None else "bounded", "checked": checked}
        depth_suffix = "" if depth is None else f" by frame {depth}"
        longest_path = model.longest_path
        if depth is None and len(model.constraints) and not self._property.is_liveness:
            fields["longest_path"] = longest_path.kind
            if longest_path.kind == "unknown":
                fields["message"] = (
                    f"the assumptions can hold for {longest_path.frame_count} frames, and perhaps no longer"
                )
        if longest_path.kind == "finite":
            fields |= {
                "status": "vacuous",
                "message": f"the assumptions end every path in frame {longest_path.frame_count}",
            }
        elif kind == "fairness":
            path = "infinite path" if depth is None else f"loop that closes{depth_suffix}"
            fields |= {"status": "vacuous", "message": f"no {path} satisfies the assumptions"}
        elif kind == "cover":
            fields |= {"status": "fail", "message": f"the cover is unreachable{depth_suffix}"}
        elif kind == "assert" and checked and depth is None:
            fields["helps"] = True
        if fields.get("helps") and proof and self._params["proof"]:
            frames = self._encode_certificate(proof)
            return EncodedAnswer({**fields, "frames": [*frames]}, [*frames.values()])
        if checked and proof and not self._property.is_liveness:
            return EncodedAnswer(
                {**fields, "frames": [HINT]}, [encode_hint(proof, self._compute_node_keys())]
            )
        return EncodedAnswer(fields, [])

    def _encode_certificate(self, proof: Proof) -> dict[str, bytes]:
        model, cone = self._model, self._extended_cone
        targets = map_literals(cone.images, map_literals(model.images, self._property.literals))
        indices = self._get_property_indices(np.flatnonzero(np.isin(targets, self.problem.targets)).tolist())
        leaves = make_literals(2 * np.append(1 + cone.inputs, model.circuit.first_latch + cone.latches))
        return encode_certificate_frames(
            model.design, indices, extract_invariant(self.problem, proof, leaves)
        )


def _make_lasso_error(cause: str, path: Trace, start: int) -> RejectedError:
    frames = f"loop frames {start} to {len(path.inputs) - 1}"
    return RejectedError(f"the trace is not a fair lasso of the design: {cause} ({frames})")
