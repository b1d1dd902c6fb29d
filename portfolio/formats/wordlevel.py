"""Reads the word-level transition system that a front end sends. See `protocol/README.md`."""

import json
import math
from collections.abc import Callable
from typing import Any, BinaryIO

from portfolio.formats.errors import InputError, Limits, TooLargeError
from portfolio.formats.stream import iter_blocks
from portfolio.wordlevel import operators as ops
from portfolio.wordlevel.system import MAGIC, MAX_WIDTH, Node, Signal, State, Statement, TransitionSystem

_Rule = Callable[[int, int, list[int]], bool]


def _make_equal_width_rule(operand_count: int) -> _Rule:
    return lambda width, _, widths: widths == [width] * operand_count


_RULES: dict[str, _Rule] = {
    ops.CONST: lambda width, value, widths: not widths and not value >> width,
    **dict.fromkeys((ops.INPUT, ops.STATE), _make_equal_width_rule(0)),
    ops.NOT: _make_equal_width_rule(1),
    **dict.fromkeys(
        (ops.AND, ops.OR, ops.XOR, ops.ADD, ops.SUB, ops.MUL, ops.UDIV, ops.UREM), _make_equal_width_rule(2)
    ),
    **dict.fromkeys((ops.SHL, ops.LSHR, ops.ASHR), lambda width, _, widths: widths[:-1] == [width]),
    **dict.fromkeys(
        (ops.EQ, ops.ULT, ops.SLT), lambda width, _, widths: width == 1 and widths == widths[:1] * 2 != []
    ),
    ops.PARITY: lambda width, _, widths: width == len(widths) == 1,
    ops.ITE: lambda width, _, widths: widths == [1, width, width],
    ops.SEXT: lambda width, _, widths: len(widths) == 1 and widths[0] <= width,
    ops.CONCAT: lambda width, _, widths: sum(widths) == width,
    ops.EXTRACT: lambda width, value, widths: len(widths) == 1 and 0 <= value <= widths[0] - width,
    ops.READ: lambda width, _, widths: len(widths) == 2 and not widths[0] % width,
    ops.WRITE: lambda width, _, widths: (
        widths[:1] == [width] and widths[2:] == widths[3:] * 2 != [] and not width % widths[2]
    ),
}
"""Whether a node's width, value and operand widths fit its operator."""


def is_wordlevel(header_bytes: bytes) -> bool:
    return header_bytes.startswith(MAGIC)


def read_wordlevel(file: BinaryIO, limits: Limits) -> TransitionSystem:
    data = b"".join(iter_blocks(file, limits))
    try:
        document = json.loads(data[len(MAGIC) :])
        system = TransitionSystem(
            _read_nodes(document["nodes"]),
            [
                State(node, next_node, int(initial_value, 16), int(known_mask, 16), *other_fields)
                for node, next_node, initial_value, known_mask, *other_fields in document["states"]
            ],
            [Statement(*row) for row in document["statements"]],
            [Signal(*row) for row in document["signals"]],
            document["top"],
        )
        _check_references(system)
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise InputError(f"the word-level system is malformed: {error}") from None
    return system


def _read_nodes(rows: list[Any]) -> list[Node]:
    nodes: list[Node] = []
    for op, width, value, args in rows:
        if width > MAX_WIDTH:
            raise TooLargeError(
                f"node {len(nodes)} has width {width:,}, over the limit of {MAX_WIDTH:,} bits"
            )
        value = value if type(value) is int else int(value, 16)
        if (
            width < 1
            or min(args, default=0) < 0
            or not _RULES[op](width, value, [nodes[arg][1] for arg in args])
        ):
            raise ValueError(
                f"the widths of node {len(nodes)} do not match the operator {op}: "
                f"got width={width}, args={args!r:.40}"
            )
        nodes.append((op, width, value, args))
    return nodes


def _check_references(system: TransitionSystem) -> None:
    nodes = system.nodes
    if sorted(state.node for state in system.states) != [
        index for index, node in enumerate(nodes) if node[0] == ops.STATE
    ]:
        raise ValueError(f"expected exactly one state entry per state node, got {len(system.states)} entries")
    expected_widths = [(state.next, nodes[state.node][1]) for state in system.states]
    expected_widths += [(statement.node, 1) for statement in system.statements]
    expected_widths += [
        (
            signal.node,
            signal.word_width * math.prod(abs(left - right) + 1 for left, right in signal.dimensions),
        )
        for signal in system.signals
    ]
    for node, width in expected_widths:
        if node < 0 or nodes[node][1] != width:
            actual_width = "a negative node index" if node < 0 else nodes[node][1]
            raise ValueError(f"expected node {node} to have {width} bits, got {actual_width}")
    if unknown_kinds := {statement.kind for statement in system.statements} - {
        "assert",
        "cover",
        "assume",
        "live",
        "fair",
    }:
        raise ValueError(f"unknown statement kind {unknown_kinds.pop()!r:.40}")
