"""Reads the two sides of an equivalence check, and matches their ports, clocks and registers by name."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from portfolio.formats import InputError, Limits
from portfolio.kinds.design_input import read_design
from portfolio.problems import Design
from portfolio.problems.circuit import UNINITIALISED, AigLiterals, make_literals
from portfolio.problems.ports import HIDDEN_PREFIX, Ports, filter_visible_ports, group_ports
from portfolio.transforms.bit_blasting import BlastedSystem, list_bit_names
from portfolio.transforms.cone import extract_cone
from portfolio.wordlevel.operators import CONCAT, EXTRACT

SIDE_NAMES = "first", "second"
PORT_KINDS = {"i": "input", "o": "output"}


class Clock(NamedTuple):
    port: str
    bit: int
    edge: str

    def __str__(self) -> str:
        return f"{self.edge} {self.port}" + (f" (bit {self.bit})" if self.bit else "")


class Side(NamedTuple):
    design: Design
    """Its latch symbols are the registers' own names, one to a latch."""

    aliases: list[tuple[str, int]]
    """Each other name of a latch, with the latch's index."""

    clocks: list[Clock] | None
    """None for AIGER, which has no clocks."""


def read_side(data: bytes, name: str, limits: Limits) -> Side:
    try:
        design, blasted = read_design(io.BytesIO(data), limits, with_outputs=True)
    except InputError as error:
        error.file = name
        raise
    if len(design.constraints) or design.bads.any() or design.justice or len(design.fairness):
        raise InputError(
            "equiv compares only outputs, but the design has assertions or assumptions: "
            f"{len(design.constraints)} constraints, {np.count_nonzero(design.bads)} bad states, "
            f"{len(design.justice)} justice properties, {len(design.fairness)} fairness constraints",
            file=name,
        )
    if blasted:
        latch_names, aliases = dict(_name_state_bits(blasted)), [*_list_aliases(blasted)]
    else:
        # Yosys lists all of a latch's names in one symbol.
        aliases = [(alias, index) for index, text in design.symbols["l"].items() for alias in text.split()]
        latch_names = {index: alias for alias, index in reversed(aliases)}
    design = replace(design, symbols={**design.symbols, "l": latch_names})
    return Side(design, aliases, _list_clocks(blasted) if blasted else None)


def match_ports(designs: Sequence[Design], section: str) -> list[AigLiterals]:
    """Return each design's bit indices in `section`, in the first design's port order."""
    ports: list[Ports] = [group_ports(design, section) for design in designs]
    ports = [*map(filter_visible_ports, ports)] if section == "i" else ports
    for side, (side_ports, other_ports) in enumerate((ports, ports[::-1])):
        for name, indices in side_ports.items():
            if len(indices) != len(other_ports.get(name, ())):
                mismatch = f"{len(other_ports[name])} in" if name in other_ports else "is not in"
                raise InputError(
                    f"the {PORT_KINDS[section]} {name} has {len(indices)} bit{'s' * (len(indices) > 1)} "
                    f"in the {SIDE_NAMES[side]} circuit, but {mismatch} the {SIDE_NAMES[1 - side]}"
                )
    if section == "o" and not ports[0]:
        raise InputError("the circuits have no outputs to compare")
    return [
        make_literals([index for name in ports[0] for index in design_ports[name]]) for design_ports in ports
    ]


def match_uninitialised_latches(sides: Sequence[Side]) -> list[AigLiterals]:
    """Pair them by name. Pairs are one-to-one, so every start state of either design is still checked."""
    names = [[*_list_uninitialised_names(side)] for side in sides]
    second_latches = dict(reversed(names[1]))
    pairs: dict[int, int] = {}
    paired_latches = set()
    for name, latch in names[0]:
        partner = second_latches.get(name)
        if partner is not None and latch not in pairs and partner not in paired_latches:
            pairs[latch] = partner
            paired_latches.add(partner)
    return [make_literals([*pairs]), make_literals([*pairs.values()])]


def match_clock(sides: Sequence[Side]) -> Clock | None:
    """Return the clock whose cycle is a frame on both sides, or raise `InputError` if they disagree."""
    clock_lists = [side.clocks for side in sides if side.clocks is not None and side.design.circuit.latches]
    if len(clock_lists) == 2 and clock_lists[0] != clock_lists[1]:
        first, second = (", ".join(map(str, clocks)) or "no clock" for clocks in clock_lists)
        raise InputError(
            f"the first circuit has {first} and the second has {second}: comparing them requires --multiclock"
        )
    if not (clock_lists and clock_lists[0]):
        return None
    clock = clock_lists[0][0]
    for side_name, (design, _, _) in zip(SIDE_NAMES, sides, strict=True):
        bits = group_ports(design, "i").get(clock.port, [])[clock.bit : clock.bit + 1]
        if not bits:
            raise InputError(f"the clock {clock.port} is not an input of the {side_name} circuit")
        if bits[0] in extract_cone(design.circuit, design.circuit.nexts).inputs:
            raise InputError(
                f"the {side_name} circuit also stores the clock {clock.port} as data, "
                "which requires --multiclock"
            )
    return clock


def _list_clocks(blasted: BlastedSystem) -> list[Clock]:
    clock_bits = blasted.system.top.get("clock_bits", ())
    return sorted(Clock(port, bit, "posedge" if level else "negedge") for port, bit, level in clock_bits)


def _list_uninitialised_names(side: Side) -> Iterator[tuple[str, int]]:
    """Yield (name, latch index), own names first. `r` and `r[0]` are one name."""
    is_uninitialised = (side.design.circuit.resets == UNINITIALISED).tolist()
    own_names = [(name, index) for index, name in side.design.symbols["l"].items()]
    for name, index in own_names + side.aliases:
        if is_uninitialised[index] and not name.startswith(HIDDEN_PREFIX):
            yield name.removesuffix("[0]"), index


def _name_state_bits(blasted: BlastedSystem) -> Iterator[tuple[int, str]]:
    """Unlike the design's symbols, these names have a memory's word index, as a netlist's do."""
    signals = {signal.name: signal for signal in blasted.system.signals}
    bit_names: dict[str, list[str]] = {}
    for state in blasted.system.states:
        if state.name in signals and state.node in blasted.latches and state.name not in bit_names:
            bit_names[state.name] = list_bit_names(signals[state.name])
        names = bit_names.get(state.name, [])
        for bit, index in enumerate(blasted.latches.get(state.node, ()), state.offset):
            yield index, names[bit] if bit < len(names) else f"{state.name or HIDDEN_PREFIX}[{bit}]"


def _list_aliases(blasted: BlastedSystem) -> Iterator[tuple[str, int]]:
    """Yield the bits of signals that are wired directly to a latch."""
    nodes = blasted.system.nodes
    latch_indices: dict[int, Sequence[int]] = dict(blasted.latches)
    for node, (op, width, offset, args) in enumerate(nodes):
        if op == EXTRACT and args[0] in latch_indices:
            latch_indices[node] = latch_indices[args[0]][offset : offset + width]
        elif op == CONCAT and any(arg in latch_indices for arg in args):
            latch_indices[node] = [
                index for arg in args for index in latch_indices.get(arg) or [-1] * nodes[arg][1]
            ]
    for signal in blasted.system.signals:
        if signal.node in latch_indices:
            bits = zip(list_bit_names(signal), latch_indices[signal.node], strict=False)
            yield from ((name, index) for name, index in bits if index >= 0)
