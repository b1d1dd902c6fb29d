"""Bit-blasts the cone of influence of a word-level system to an and-inverter graph."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from portfolio.problems.circuit import UNINITIALISED, AigLiterals, Bits, Design, Trace, make_literals
from portfolio.problems.ports import HIDDEN_PREFIX
from portfolio.transforms.gates import (
    VECTOR_BITS,
    GateBuilder,
    GateLimitError,
    Word,
    concat_words,
    invert_word,
    pad_word,
    to_list,
)
from portfolio.wordlevel import operators as ops
from portfolio.wordlevel.system import Signal, Statement, Stimulus, TransitionSystem

_MAX_NAMED_BITS = 1 << 16
"""Latches of wider memories are unnamed, since naming would cost more than gate construction."""

_SECTIONS = {"b": ("assert", "cover"), "c": ("assume",), "j": ("live",), "f": ("fair",)}

_OPERATORS: dict[str, Callable[..., Any]] = {
    ops.NOT: lambda gates, a: invert_word(a),
    ops.AND: lambda gates, a, b: [*map(gates.make_and, a, b)],
    ops.OR: lambda gates, a, b: [*map(gates.make_or, a, b)],
    ops.XOR: lambda gates, a, b: [*map(gates.make_xor, a, b)],
    ops.PARITY: lambda gates, a: [gates.reduce_word(gates.make_xor, a)],
    ops.ADD: lambda gates, a, b: gates.add_words(a, b)[0],
    ops.SUB: lambda gates, a, b: gates.subtract_words(a, b)[0],
    ops.MUL: GateBuilder.multiply_words,
    ops.UDIV: lambda gates, a, b: gates.divide_words(a, b)[0],
    ops.UREM: lambda gates, a, b: gates.divide_words(a, b)[1],
    ops.SHL: lambda gates, a, b: gates.shift_right(a[::-1], b)[::-1],
    ops.LSHR: GateBuilder.shift_right,
    ops.ASHR: lambda gates, a, b: gates.shift_right(a, b, a[-1]),
    ops.EQ: lambda gates, a, b: [gates.is_equal(a, b)],
    ops.ULT: lambda gates, a, b: [gates.is_less(a, b)],
    ops.SLT: lambda gates, a, b: [gates.is_less([*a[:-1], a[-1] ^ 1], [*b[:-1], b[-1] ^ 1])],
}


class BlastedSystem(NamedTuple):
    system: TransitionSystem
    design: Design
    statements: dict[str, list[Statement]]
    """Keyed by AIGER section letter, in the same order as in `design`."""

    inputs: dict[int, range]
    latches: dict[int, range]
    """For each input or state node in the cone, the indices of its bits."""

    def lift_trace(self, trace: Trace) -> Stimulus:
        """Return the initial value of each state node, and the value of each input node in each frame."""
        return _pack_words(trace.initial, self.latches), [
            _pack_words(row, self.inputs) for row in trace.inputs
        ]


def blast_system(system: TransitionSystem, max_nodes: int, with_outputs: bool) -> BlastedSystem:
    """Raise `GateLimitError` above `max_nodes`. Free signals get input names unless `with_outputs`."""
    nodes = system.nodes
    ports, outputs, cone, inputs, latches = _lay_out_leaves(system, with_outputs)
    bit_counts = [sum(map(len, leaves.values())) for leaves in (inputs, latches)]
    if sum(bit_counts) > max_nodes:
        raise GateLimitError
    gates = GateBuilder(bit_counts[0], bit_counts[1], max_nodes)
    words: dict[int, Any] = {}
    for leaves, literals in ((inputs, gates.inputs), (latches, gates.latches)):
        words |= {node: _unbox_short_word(literals[bits.start : bits.stop]) for node, bits in leaves.items()}
    _blast_nodes(system, [node for node in cone if node not in words], gates, words)

    states = sorted(state for state in system.states if state.node in latches)
    next_states = [make_literals(words[state.next]) for state in states]
    resets = [
        np.where(_unpack_bits(state.known, width), _unpack_bits(state.initial, width), UNINITIALISED)
        for state in states
        for width in [nodes[state.node][1]]
    ]
    gates.flush_gates()
    circuit = gates.build_circuit(
        np.concatenate([make_literals(), *next_states]), np.concatenate([make_literals(), *resets])
    )

    statements = group_statements(system)
    symbols = {
        section: dict(enumerate(statement.name for statement in section_statements))
        for section, section_statements in statements.items()
    }
    symbols["o"] = dict(enumerate(name for signal in outputs for name in list_bit_names(signal)))
    symbols["i"] = dict.fromkeys(range(bit_counts[0]), HIDDEN_PREFIX)
    free_signals = [
        signal
        for signal in system.signals
        if signal.role == "free" and signal.node in inputs and not with_outputs
    ]
    for signal in (*free_signals, *ports):
        symbols["i"] |= {
            (literal >> 1) - 1: name
            for literal, name in zip(to_list(words[signal.node]), list_bit_names(signal), strict=True)
        }
    symbols["l"] = {
        index: f"{state.name}[{bit}]" if state.name else HIDDEN_PREFIX
        for state in states
        if len(latches[state.node]) <= _MAX_NAMED_BITS
        for bit, index in enumerate(latches[state.node], state.offset)
    }
    bads, constraints, justice, fairness = (
        make_literals([words[statement.node][0] for statement in section_statements])
        for section_statements in statements.values()
    )
    output_literals = make_literals(concat_words([words[signal.node] for signal in outputs]))
    design = Design(
        circuit, output_literals, bads, constraints, list(justice.reshape(-1, 1)), fairness, symbols
    )
    return BlastedSystem(system, design, statements, inputs, latches)


def group_statements(system: TransitionSystem) -> dict[str, list[Statement]]:
    """Return the statements by AIGER section letter."""
    return {
        section: [statement for kind in kinds for statement in system.statements if statement.kind == kind]
        for section, kinds in _SECTIONS.items()
    }


def lower_stimulus(system: TransitionSystem, stimulus: Stimulus) -> Trace:
    """Return the trace of the design that `blast_system` would build, without building it."""
    layout, (initial, inputs) = _lay_out_leaves(system, with_outputs=False), stimulus
    initial = {state.node: state.apply_reset(initial.get(state.node, 0)) for state in system.states}
    rows = [_unpack_words(values, layout.inputs) for values in inputs]
    return Trace(_unpack_words(initial, layout.latches), np.array(rows))


class _Layout(NamedTuple):
    ports: list[Signal]
    outputs: list[Signal]
    cone: list[int]
    inputs: dict[int, range]
    latches: dict[int, range]


def _lay_out_leaves(system: TransitionSystem, with_outputs: bool) -> _Layout:
    nodes = system.nodes
    ports = [signal for signal in system.signals if signal.role == "input"]
    outputs = [signal for signal in system.signals if signal.role == "output" and with_outputs]
    if not with_outputs:
        # Sort `ports` into witness order.
        ports.sort(key=lambda signal: signal.path)
    roots = [signal.node for signal in (*ports, *outputs)] + [
        statement.node for statement in system.statements
    ]
    if any(statement.kind == "live" for statement in system.statements):
        # Include all states, so that a lasso closes on every register in the trace.
        roots += [state.node for state in system.states]
    cone = system.find_cone(roots)
    port_leaves = [leaf for port in ports for leaf in system.find_cone([port.node])]
    inputs = _assign_bit_indices(
        system, [node for node in (*port_leaves, *cone) if nodes[node][0] == ops.INPUT]
    )
    latches = _assign_bit_indices(system, [node for node in cone if nodes[node][0] == ops.STATE])
    return _Layout(ports, outputs, cone, inputs, latches)


def _assign_bit_indices(system: TransitionSystem, leaves: list[int]) -> dict[int, range]:
    bit_ranges, bit_count = {}, 0
    for node in dict.fromkeys(leaves):
        bit_ranges[node] = range(bit_count, bit_count := bit_count + system.nodes[node][1])
    return bit_ranges


def _blast_nodes(
    system: TransitionSystem, sorted_nodes: list[int], gates: GateBuilder, words: dict[int, Any]
) -> None:
    for node in sorted_nodes:
        op, width, value, args = system.nodes[node]
        gates.reserve_gates(width)
        operands = [words[arg] for arg in args]
        if operator := _OPERATORS.get(op):
            word = operator(gates, *map(to_list, operands))
        elif op == ops.ITE:
            word = gates.select_word(int(operands[0][0]), *operands[1:])
        elif op == ops.EXTRACT:
            word = _unbox_short_word(operands[0][value : value + width])
        elif op == ops.CONCAT:
            word = concat_words(operands)
        elif op == ops.CONST:
            word = (
                [value >> bit & 1 for bit in range(width)]
                if width < VECTOR_BITS
                else make_literals(_unpack_bits(value, width))
            )
        elif op == ops.SEXT:
            word = pad_word(narrow_word := to_list(operands[0]), width, narrow_word[-1])
        elif op == ops.READ:
            word = gates.read_memory(operands[0], to_list(operands[1]), width)
        else:
            word = gates.write_memory(operands[0], *map(to_list, operands[1:]))
        words[node] = word


def _unbox_short_word(word: Any) -> Word | AigLiterals:
    return to_list(word) if len(word) < VECTOR_BITS else word


def list_bit_names(signal: Signal) -> list[str]:
    bits = [f"[{bit}]" for bit in range(signal.word_width)] if signal.word_width > 1 else [""]
    return [signal.name + word + bit for word in signal.get_word_suffixes() for bit in bits]


def _unpack_bits(value: int, width: int) -> Bits:
    data = np.frombuffer((value & (1 << width) - 1).to_bytes((width + 7) // 8, "little"), np.uint8)
    return np.unpackbits(data, count=width, bitorder="little").view(np.bool_)


def _unpack_words(values: dict[int, int], words: dict[int, range]) -> Bits:
    widths = [*map(len, words.values())]
    return _unpack_bits(ops.join_bits([values.get(node, 0) for node in words], widths), sum(widths))


def _pack_words(bits: Bits, words: dict[int, range]) -> dict[int, int]:
    data = np.packbits(bits, bitorder="little").tobytes()
    return {
        node: int.from_bytes(data[span.start >> 3 : (span.stop + 7) >> 3], "little") >> (span.start & 7)
        & (1 << len(span)) - 1
        for node, span in words.items()
    }
