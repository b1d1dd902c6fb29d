"""Equivalence checking. Circuit engines race on the miter, and so do SAT engines if it has no latch."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np

from portfolio.checks.induction import verify_proof
from portfolio.engine import Run, SatEngine
from portfolio.formats import InputError, Limits, TooLargeError
from portfolio.formats.aiger import MAX_NODES
from portfolio.kinds.base import EncodedAnswer, LoadedInput, MultiGoalInput, RejectedError
from portfolio.kinds.cnf import CnfGoal
from portfolio.kinds.design_model import LazyPickle, find_reset_literals
from portfolio.kinds.equiv_sides import (
    PORT_KINDS,
    SIDE_NAMES,
    Side,
    match_clock,
    match_ports,
    match_uninitialised_latches,
    read_side,
)
from portfolio.kinds.safety import SafetyGoal
from portfolio.kinds.waves import encode_waveform, simulate_signals
from portfolio.problems import Design, Proof, Safe, Safety, Trace
from portfolio.problems.circuit import as_literals
from portfolio.transforms.product import Matching, Prefix, Product

_MAX_LISTED_REGISTERS = 5
_CHECK_CONFLICT_LIMIT = 10_000


class MiterGoal(SafetyGoal):
    def __init__(self, sides: Sequence[Side], params: Mapping[str, Any], limits: Limits) -> None:
        designs = [side.design for side in sides]
        inputs, outputs = (match_ports(designs, section) for section in PORT_KINDS)
        matching, clock = Matching(inputs, outputs, match_uninitialised_latches(sides)), match_clock(sides)
        prefix = _create_prefix(designs, params, limits)
        self._product = product = Product(designs, matching, prefix)
        is_bounded = params["depth"] is not None and product.miter.circuit.latches
        self._base_problem = replace(
            product.miter, depth=params["depth"] - prefix.frame_count if is_bounded else None
        )
        # Only a trace needs the designs, whose symbols are slow to unpickle.
        self._designs = LazyPickle(designs)
        self._roles = {clock.port: clock.edge} if clock else {}
        self.has_undefined_values = product.has_undefined_values

        paired, independent = _list_free_registers(designs, matching, product)
        self._pass_notes, self._failure_notes = [], []
        if paired:
            self._pass_notes.append(
                f"assuming that uninitialised registers with the same name start equal ({paired})"
            )
        if clock and any(side.clocks is None and side.design.circuit.latches for side in sides):
            self._pass_notes.append(f"assuming that the AIGER file's latches are clocked by {clock}")
        if independent:
            self._failure_notes.append(
                f"possibly due to uninitialised registers that start independently ({independent})"
            )
        # A cached pass includes its notes, so they are part of the fingerprint.
        super().__init__(f"equivalence {prefix.frame_count} {self._pass_notes}", params)

    @property
    def base_problem(self) -> Safety:
        return self._base_problem

    def solve_trivially(self) -> EncodedAnswer | None:
        circuit, bad = self.problem.circuit, self.problem.bad
        if len(circuit.gates) or circuit.latches:
            return None
        inputs = np.full((1, circuit.inputs), bad & 1 == 0)
        return (
            self._check_answer(Trace(np.zeros(0, np.bool_), inputs))
            if bad
            else self._encode_unreachable(True, None)
        )

    def solve(self, engine: Any, run: Run) -> EncodedAnswer | None:
        if engine.task == self.task:
            return super().solve(engine, run)
        encoded = self.cnf_goal.solve(engine, run)
        if not isinstance(encoded, EncodedAnswer):
            return None
        if not encoded.frames:
            return self._check_answer(Safe())
        model = np.unpackbits(np.frombuffer(encoded.frames[0], np.uint8), bitorder="little").view(np.bool_)
        return self._check_answer(Trace(model[:0], model[None, 1 : self.problem.circuit.first_latch]))

    @cached_property
    def cnf_goal(self) -> CnfGoal:
        problem = self.problem
        return CnfGoal(problem.circuit.to_cnf().with_clauses([as_literals(problem.roots).tolist()]))

    def _verify_proof(self, proof: Proof) -> bool:
        """Without `certify`, skip a combinational sweep's proof, which is slower to verify than to find."""
        if self._params["certify"]:
            return super()._verify_proof(proof)
        return bool(self.problem.circuit.latches) and verify_proof(self.problem, proof, _CHECK_CONFLICT_LIMIT)

    def _encode_reachable(self, trace: Trace) -> EncodedAnswer:
        designs, traces = self._designs.value, self._product.lift_trace(trace)
        side_signals = [simulate_signals(*pair, "ol") for pair in zip(designs, traces, strict=True)]
        (first_signals, second_signals), depth = side_signals, len(traces[0].inputs) - 1
        output_names = [name for name, (role, _) in first_signals.items() if role == "output"]
        differing_names = [
            name for name in output_names if (first_signals[name][1] != second_signals[name][1])[-1].any()
        ]
        if not differing_names:
            raise RejectedError(
                f"invalid counterexample: the two circuits have equal outputs in its last frame, {depth}"
            )
        signals = simulate_signals(designs[0], traces[0], "i")
        for name in first_signals | second_signals:
            for side_name, values in zip(SIDE_NAMES, side_signals, strict=True):
                signals |= {f"{side_name}.{name}": values[name]} if name in values else {}
        frames = encode_waveform(signals, depth + 1, self._roles)
        fields = {"status": "fail", "checked": True, "depth": depth, "differing": differing_names[:1000]}
        return EncodedAnswer(
            {**fields, **_encode_notes(self._failure_notes), "frames": [*frames]}, [*frames.values()]
        )

    def _encode_unreachable(self, checked: bool, proof: Proof | None) -> EncodedAnswer:
        status = "pass" if self.problem.depth is None else "bounded"
        return EncodedAnswer({"status": status, "checked": checked, **_encode_notes(self._pass_notes)}, [])


class EquivalenceInput(MultiGoalInput):
    task, parts = MiterGoal.task, MiterGoal.parts

    def __init__(self, miter: MiterGoal) -> None:
        self._miter = miter

    @property
    def tasks(self) -> list[str]:
        return [self.task] if self._miter.problem.circuit.latches else [self.task, SatEngine.task]

    def get_problem(self, task: str) -> Any:
        return self._miter.cnf_goal.problem if task == SatEngine.task else self._miter.problem

    def get_share_multiplier(self, engine: Any) -> float:
        """Exclude specialist engines: recovering structure from CNF is redundant for a circuit input."""
        return float(not engine.capabilities.specialist)

    def describe_goals(self) -> list[dict[str, Any]]:
        return [{"name": "equivalence", "kind": "equivalence"}]

    def get_goal(self, index: int, proved: Sequence[int] = ()) -> MiterGoal:
        return self._miter


def load_input(
    file: BinaryIO, _format: str, params: Mapping[str, Any], limits: Limits
) -> tuple[LoadedInput, list[str]]:
    if not params["split"]:
        raise InputError(
            "equiv requires two circuits, with `split` set to the first one's size in bytes, "
            f"got split={params['split']}"
        )
    contents = file.read(params["split"]), file.read()
    sides = [
        read_side(data, name, limits)
        for data, name in zip(contents, params["names"] or SIDE_NAMES, strict=True)
    ]
    warnings = []
    for section, port_kind in PORT_KINDS.items():
        named_designs = [side.design for side in sides if side.design.symbols[section]]
        if len(named_designs) == 1 and params["by_name"]:
            raise InputError(f"the AIGER file must name its {port_kind}s to be compared with Verilog")
        if len(named_designs) == 1:
            warnings.append(f"only one circuit names its {port_kind}s, so they are matched by their order")
            sides = [_copy_symbols(side, section, named_designs[0]) for side in sides]
    miter = MiterGoal(sides, params, limits)
    if miter.has_undefined_values:
        warnings.append("undefined values are treated as free inputs, independently in each circuit")
    return EquivalenceInput(miter), warnings


def _copy_symbols(side: Side, section: str, source: Design) -> Side:
    symbols = {**side.design.symbols, section: source.symbols[section]}
    return side._replace(design=replace(side.design, symbols=symbols))


def _create_prefix(designs: Sequence[Design], params: Mapping[str, Any], limits: Limits) -> Prefix:
    resets = find_reset_literals(designs[0], params["reset"])
    if len(np.unique(resets)) != len(np.unique(resets >> 1)):
        raise InputError(f"an input cannot be a reset of both polarities, got reset={params['reset']}")
    reset_frames = params["reset_frames"] if len(resets) else 0
    frame_count = reset_frames + params["ignore_frames"]
    if params["depth"] is not None and params["depth"] < frame_count:
        raise InputError(
            f"outputs are compared from frame {frame_count} on, which is past the depth ({params['depth']}): "
            "no frame would be checked"
        )
    max_nodes = min(limits.variables, MAX_NODES)
    if frame_count * sum(design.circuit.nodes for design in designs) > max_nodes:
        raise TooLargeError(
            f"unrolling the {frame_count} frames before the comparison exceeds the limit of "
            f"{max_nodes:,} inputs, latches and gates"
        )
    return Prefix(frame_count, resets, reset_frames)


def _list_free_registers(designs: Sequence[Design], matching: Matching, product: Product) -> tuple[str, str]:
    """Name the registers whose initial value the miter reads: the paired ones, and the independent ones."""
    paired_names, independent_names = [], []
    for side_name, design, is_read, paired in zip(
        SIDE_NAMES, designs, product.reads_start_value, matching.latches, strict=True
    ):
        latches = np.flatnonzero(is_read)
        paired_names += [design.get_name("l", index) for index in np.intersect1d(latches, paired).tolist()]
        independent_names += [
            f"{side_name}.{design.get_name('l', index)}" for index in np.setdiff1d(latches, paired).tolist()
        ]
    return _summarise_bit_names(paired_names), _summarise_bit_names(independent_names)


def _summarise_bit_names(bit_names: Iterable[str]) -> str:
    names = sorted({re.sub(r"(\[-?\d+\])+$", "", name) for name in bit_names})
    omitted_count = len(names) - _MAX_LISTED_REGISTERS
    return ", ".join(names[:_MAX_LISTED_REGISTERS]) + (
        f" and {omitted_count} more" if omitted_count > 0 else ""
    )


def _encode_notes(notes: Sequence[str]) -> dict[str, str]:
    return {"message": "; ".join(notes)} if notes else {}
