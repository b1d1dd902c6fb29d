"""AIGER 1.9, in ASCII and in binary, by Armin Biere and others."""

import codecs
import itertools
import re
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from portfolio.formats.errors import NOT_TEXT, InputError, Limits, TooLargeError
from portfolio.formats.stream import is_aiger, iter_blocks, normalise_newlines
from portfolio.problems.circuit import (
    UNINITIALISED,
    AigLiterals,
    Circuit,
    Design,
    Safety,
    make_literals,
    map_literals,
)
from portfolio.transforms.cone import CycleError, sort_topologically

MAX_NODES = 1 << 26

Numbers = NDArray[np.int64]

_NUMBER, _SEPARATOR, _LINE_END = rb"\d{1,10}+", rb"[ \t]++", rb"[ \t]*+(?:\r\n?|\n|\Z)"
_HEADER = re.compile(rb"\s*+(a[ai]g)((?:%b%b){5,9})%b" % (_SEPARATOR, _NUMBER, _LINE_END))
_ASCII = re.compile(rb"\s*+aag")
_SYMBOL = re.compile(r"([ilobcjf])(\d{1,10})[ \t](.*)")


def read_aiger(file: BinaryIO, limits: Limits) -> Design:
    data = b"".join(iter_blocks(file, limits)).removeprefix(codecs.BOM_UTF8)
    if not is_aiger(data):
        cause = NOT_TEXT if b"\0" in data[:4] else "not AIGER: expected the header `aag` or `aig`"
        raise InputError(cause, 1)
    if _ASCII.match(data):
        data = normalise_newlines(data)
    return _Reader(data, min(limits.variables, MAX_NODES)).read_design()


def encode_aiger(problem: Safety) -> bytes:
    """Encode as binary AIGER, with `problem.bad` as the only output and no constraints."""
    empty = make_literals()
    return encode_design(Design(problem.circuit, make_literals([problem.bad]), empty, empty, [], empty, {}))


def encode_design(design: Design) -> bytes:
    """Encode as binary AIGER 1.9."""
    circuit = design.circuit
    counts = [
        circuit.nodes - 1,
        circuit.inputs,
        circuit.latches,
        len(design.outputs),
        len(circuit.gates) // 2,
    ]
    counts += np.trim_zeros(
        [*map(len, (design.bads, design.constraints, design.justice, design.fairness))], "b"
    )
    latch_literals = circuit.own_wires()[circuit.first_latch : circuit.first_gate]
    resets = np.where(circuit.resets == UNINITIALISED, latch_literals, circuit.resets)
    justice_sizes = make_literals([*map(len, design.justice)])
    sections = (
        design.outputs,
        design.bads,
        design.constraints,
        justice_sizes,
        *design.justice,
        design.fairness,
    )
    lines = [
        " ".join(map(str, ["aig", *counts])),
        *map("{} {}".format, circuit.nexts.tolist(), resets.tolist()),
        *map(str, np.concatenate(sections).tolist()),
    ]
    symbol_lines = [
        f"{section}{index} {' '.join(name.splitlines())}"
        for section, names in design.symbols.items()
        for index, name in names.items()
    ]
    return _join_lines(lines) + _encode_gates(circuit) + _join_lines(symbol_lines)


def _join_lines(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode(errors="replace")


def _encode_gates(circuit: Circuit) -> bytes:
    min_operands, max_operands = np.sort(circuit.gates.reshape(-1, 2)).T
    deltas = np.stack(
        [circuit.own_wires()[circuit.first_gate :] - max_operands, max_operands - min_operands], axis=1
    ).reshape(-1, 1)
    shifted_deltas = deltas >> np.arange(0, 35, 7)
    varint_bytes = shifted_deltas & 127 | (shifted_deltas > 127) << 7
    is_encoded = (shifted_deltas > 0) | (np.arange(5) == 0)
    return bytes(varint_bytes[is_encoded].astype(np.uint8))


class _Reader:
    def __init__(self, data: bytes, max_nodes: int) -> None:
        header = _HEADER.match(data)
        if header is None:
            header_line = bytes(data[:60]).partition(b"\n")[0].decode(errors="replace")
            raise InputError(
                "expected five to nine numbers in the header: M I L O A [B C J F], "
                f"found {header_line!r:.60}",
                1,
            )
        self._data, self._offset, self._binary = data, header.end(), header[1] == b"aig"
        self._max_variable, *header_counts = map(int, header[2].split())
        self._counts = dict(itertools.zip_longest("iloabcjf", header_counts, fillvalue=0))
        self._starts: dict[str, int] = {}
        defined_count = sum(self._counts[section] for section in "ila")
        if defined_count > max_nodes:
            raise TooLargeError(
                f"{defined_count:,} inputs, latches and gates exceed the limit of {max_nodes:,}", 1
            )
        if defined_count > self._max_variable or (self._binary and defined_count != self._max_variable):
            raise InputError(
                f"invalid header: M is {self._max_variable:,}, but I + L + A is {defined_count:,}", 1
            )
        if self._binary and header[0].endswith((b"\r\n", b"\r")):
            raise InputError(
                "expected LF after a binary AIGER header, found CR: the file was converted as text", 1
            )

    def read_design(self) -> Design:
        section_counts, is_binary = self._counts, self._binary
        inputs = (
            2 * np.arange(1, section_counts["i"] + 1)
            if is_binary
            else self._read_section("input", section_counts["i"]).ravel()
        )
        latches = self._read_latches()
        used_literals = {"next state": latches[:, 1]}
        for section_name, section in (("output", "o"), ("bad state", "b"), ("constraint", "c")):
            used_literals[section_name] = self._read_section(section_name, section_counts[section]).ravel()
        justice_sizes = self._read_section("justice size", section_counts["j"]).ravel()
        used_literals["justice literal"] = self._read_section(
            "justice literal", int(justice_sizes.sum())
        ).ravel()
        used_literals["fairness"] = self._read_section("fairness", section_counts["f"]).ravel()
        gates = self._read_binary_gates() if is_binary else self._read_section("gate", section_counts["a"], 3)
        used_literals["gate"] = gates[:, 1:]
        self._starts["next state"] = self._starts["latch"]
        resets = np.where(latches[:, 2] == latches[:, 0], UNINITIALISED, latches[:, 2])
        for index in np.flatnonzero((latches[:, 2] > 1) & (latches[:, 2] != latches[:, 0]))[:1]:
            cause = f"expected a reset value of 0, 1 or the latch's literal, found {latches[index, 2]}"
            raise self._create_error("latch", index, cause)
        dense_literals = self._renumber_literals(
            {"input": inputs, "latch": latches[:, 0], "gate": gates[:, 0]}, used_literals
        )
        circuit = Circuit(
            section_counts["i"],
            dense_literals.pop("next state"),
            make_literals(resets),
            dense_literals.pop("gate"),
        )
        circuit, node_map = self._sort_gates(circuit)
        outputs, bads, constraints, justice, fairness = (
            map_literals(node_map, literals) for literals in dense_literals.values()
        )
        justice_sets = np.split(justice, justice_sizes.cumsum())[:-1]
        return Design(circuit, outputs, bads, constraints, justice_sets, fairness, self._read_symbols())

    def _read_lines(self, section_name: str, line_count: int, min_numbers: int, max_numbers: int) -> bytes:
        self._starts[section_name] = start = self._offset
        line_pattern = rb"\s*+%b(?:%b%b){%d,%d}%b" % (
            _NUMBER,
            _SEPARATOR,
            _NUMBER,
            min_numbers - 1,
            max_numbers - 1,
            _LINE_END,
        )
        if line_count > len(self._data) or not (
            match := re.compile(rb"(?:%b){%d}+" % (line_pattern, line_count)).match(self._data, start)
        ):
            valid_prefix = re.compile(rb"(?:%b)*+\s*" % line_pattern).match(self._data, start)
            end = valid_prefix.end() if valid_prefix else start
            line_format = (
                f"{min_numbers} or {max_numbers} numbers"
                if min_numbers < max_numbers
                else f"{max_numbers} number{'s' * (max_numbers > 1)}"
            )
            cause = (
                "unexpected end of file" if end == len(self._data) else f"expected a line of {line_format}"
            )
            raise InputError(f"{cause} in the {section_name} section", self._get_line_number(end))
        self._offset = match.end()
        # With no final line break, a truncated literal is detectable only if no valid literal extends it.
        if match[0][-1:].isdigit() and 0 < 10 * int(match[0][-11:].split()[-1]) <= 2 * self._max_variable + 1:
            raise InputError(
                f"no line break after the last literal of the {section_name} section: "
                "the file is probably truncated",
                self._get_line_number(self._offset),
            )
        return match[0]

    def _read_section(self, section_name: str, line_count: int, column_count: int = 1) -> Numbers:
        return np.fromstring(
            self._read_lines(section_name, line_count, column_count, column_count), np.int64, sep=" "
        ).reshape(line_count, column_count)

    def _read_latches(self) -> Numbers:
        """Return one row per latch: literal, next-state literal and reset value."""
        column_count, latch_count = 3 - self._binary, self._counts["l"]
        lines = self._read_lines("latch", latch_count, column_count - 1, column_count).splitlines()
        rows = [[*map(int, line.split()), 0][:column_count] for line in lines if line.strip()]
        table = np.array(rows, np.int64).reshape(latch_count, column_count)
        latch_literals = 2 * (self._counts["i"] + 1 + np.arange(latch_count))
        return np.column_stack([latch_literals, table]) if self._binary else table

    def _read_binary_gates(self) -> Numbers:
        gate_count, data = self._counts["a"], np.frombuffer(self._data, np.uint8)[self._offset :]
        varint_ends = np.flatnonzero(data[: 10 * gate_count] < 128)[: 2 * gate_count] + 1
        if len(varint_ends) < 2 * gate_count:
            raise InputError(
                "the file is truncated or corrupt:"
                f" expected {gate_count:,} gates, found {len(varint_ends) // 2:,}"
            )
        varint_lengths = np.diff(varint_ends, prepend=0)
        deltas = np.zeros(2 * gate_count, np.int64)
        for byte_index in range(5):
            delta_indices = np.flatnonzero(varint_lengths > byte_index)
            deltas[delta_indices] |= (
                data[varint_ends[delta_indices] - varint_lengths[delta_indices] + byte_index] & 127
            ).astype(np.int64) << 7 * byte_index
        gate_literals = 2 * (self._max_variable - gate_count + 1 + np.arange(gate_count))
        gates = np.column_stack(
            [gate_literals, gate_literals - deltas[0::2], gate_literals - deltas[0::2] - deltas[1::2]]
        )
        if (varint_lengths > 5).any() or (gates[:, 2] < 0).any() or not deltas[0::2].all():
            is_corrupt = (varint_lengths > 5).reshape(-1, 2).any(axis=1) | (gates[:, 2] < 0)
            gate_index = np.argmax(is_corrupt | (deltas[0::2] == 0))
            raise InputError(
                "the binary gate section is corrupt: expected operand literals below the gate literal, "
                "in varints of at most 5 bytes; "
                f"gate {gates[gate_index, 0]} has operands {gates[gate_index, 1:].tolist()}"
            )
        self._offset += int(varint_lengths.sum())
        return gates

    def _renumber_literals(
        self, defined_literals: dict[str, Numbers], used_literals: dict[str, Numbers]
    ) -> dict[str, AigLiterals]:
        """Return the literals in `used_literals`, with variables renumbered in definition order."""
        definitions = np.concatenate([[0], *defined_literals.values()])
        order = np.argsort(definitions, kind="stable")
        is_invalid = (definitions & 1 == 1) | (definitions > 2 * self._max_variable)
        is_invalid[order[1:]] |= np.diff(definitions[order]) == 0
        for index in np.flatnonzero(is_invalid)[:1].tolist():
            literal = definitions[index]
            cause = "is odd" if literal & 1 else "is defined twice" if literal else "is a constant"
            cause = "is above the header's M" if literal > 2 * self._max_variable else cause
            for section_name, literals in defined_literals.items():
                if index <= len(literals):
                    raise self._create_error(section_name, index - 1, f"the {section_name} {literal} {cause}")
                index -= len(literals)
        dense_literals, is_sorted = {}, np.array_equal(definitions, 2 * np.arange(len(definitions)))
        for section_name, literals in used_literals.items():
            ranks = literals >> 1 if is_sorted else np.searchsorted(definitions[order], literals & ~1)
            nodes = order[np.minimum(ranks, len(definitions) - 1)]
            for position in np.argwhere(definitions[nodes] != literals & ~1)[:1]:
                raise self._create_error(
                    section_name, position[0], f"the literal {literals[tuple(position)]} is not defined"
                )
            dense_literals[section_name] = make_literals(2 * nodes + (literals & 1))
        return dense_literals

    def _sort_gates(self, circuit: Circuit) -> tuple[Circuit, AigLiterals]:
        node_map, first_gate = circuit.own_wires(), circuit.first_gate
        if (circuit.gates < node_map[first_gate:].repeat(2)).all():
            return circuit, node_map
        try:
            order = sort_topologically(circuit, node_map[first_gate:])
        except CycleError as error:
            raise self._create_error(
                "gate", error.args[0] - first_gate, "combinational cycle: the gate depends on itself"
            ) from None
        order = order[order >= first_gate]
        node_map[order] = node_map[first_gate:].copy()
        gates = map_literals(node_map, circuit.gates.reshape(-1, 2)[order - first_gate].ravel())
        return Circuit(circuit.inputs, map_literals(node_map, circuit.nexts), circuit.resets, gates), node_map

    def _read_symbols(self) -> dict[str, dict[int, str]]:
        symbols: dict[str, dict[int, str]] = {section: {} for section in "ilobcjf"}
        for line_offset, line in enumerate(self._data[self._offset :].decode(errors="replace").split("\n")):
            if (symbol := _SYMBOL.match(line)) and int(symbol[2]) < self._counts[symbol[1]]:
                if name := symbol[3].strip():
                    symbols[symbol[1]][int(symbol[2])] = name
            # ABC writes extension data directly after the `c` that starts the comment section.
            elif line.startswith("c") and not symbol:
                break
            elif line.strip():
                cause = (
                    "a symbol whose index is out of range"
                    if symbol
                    else "not a symbol, and exceeds the header's counts"
                )
                raise InputError(
                    f"{line.strip()!r:.40} is {cause}", self._get_line_number(self._offset) + line_offset
                )
        return symbols

    def _create_error(self, section: str, index: int, cause: str) -> InputError:
        lines = re.compile(rb"\S[^\n]*").finditer(self._data, self._starts[section])
        return InputError(cause, self._get_line_number(next(itertools.islice(lines, index, None)).start()))

    def _get_line_number(self, offset: int) -> int:
        return self._data.count(b"\n", 0, offset) + 1
