"""Replays a trace on the word-level system, which checks the bit-blaster and evaluates every signal."""

import json
from collections import defaultdict

from portfolio.formats.btor2 import encode_btor2_witness, is_from_btor2
from portfolio.kinds.base import RejectedError
from portfolio.transforms.bit_blasting import group_statements
from portfolio.wordlevel.operators import EXTRACT, READ, WRITE, join_bits
from portfolio.wordlevel.simulation import simulate_system
from portfolio.wordlevel.system import Signal, Stimulus, TransitionSystem

MAX_SHOWN_WORDS = 1024
"""For a memory with more words than this, the waveform includes only the words that the trace accesses."""


def encode_word_trace(
    system: TransitionSystem, stimulus: Stimulus, label: str, target: int | None
) -> dict[str, bytes]:
    """Return the frames of the waveform and, for a BTOR2 design, the witness of the property `label`."""
    frames = replay_words(system, stimulus, target)
    if is_from_btor2(system):
        frames["witness"] = encode_btor2_witness(system, label, simulate_system(system, *stimulus))
    return frames


def replay_words(system: TransitionSystem, stimulus: Stimulus, target: int | None) -> dict[str, bytes]:
    """Return the frames of the waveform. The node `target` must be 1 in the last frame."""
    accessed_words = _find_addressed_words(system, *stimulus)
    signal_table, columns = [], []
    for signal in system.signals:
        width, total_width = signal.word_width, system.nodes[signal.node][1]
        if total_width <= MAX_SHOWN_WORDS * width:
            signal_table += [_describe_word(signal, suffix) for suffix in signal.get_word_suffixes()]
            columns.append((signal.node, 0, total_width))
        else:
            for word in sorted(accessed_words[total_width, width]):
                if word * width < total_width:
                    signal_table.append(_describe_word(signal, signal.get_word_suffix(word)))
                    columns.append((signal.node, word * width, width))
    widths = [width for _, _, width in columns]
    rows: list[bytes] = []
    assumptions, row_bytes = (
        [statement.node for statement in group_statements(system)["c"]],
        sum(widths) // 8 + 1,
    )
    for values in simulate_system(system, *stimulus):
        if not all(values[node] for node in assumptions):
            false_node = next(node for node in assumptions if not values[node])
            raise RejectedError(
                "the trace violates an assumption of the word-level system: "
                f"node {false_node} is 0 in frame {len(rows)}"
            )
        row = [values[node] >> offset & (1 << width) - 1 for node, offset, width in columns]
        rows.append(join_bits(row, widths).to_bytes(row_bytes, "little"))
    if target is not None and not values[target]:
        raise RejectedError(
            "the trace does not reach its target in the word-level system: "
            f"node {target} is 0 in frame {len(rows) - 1}"
        )
    frames = {"signals": json.dumps(signal_table).encode(), "values": b"".join(rows)}
    return frames if is_from_btor2(system) else {**frames, "top": json.dumps(system.top).encode()}


def _describe_word(signal: Signal, suffix: str) -> list[object]:
    *scopes, name = signal.path
    role = signal.edge or signal.role
    return [signal.name + suffix, signal.word_width, role, [*scopes, name + suffix], signal.bit_range]


def _find_addressed_words(
    system: TransitionSystem, initial: dict[int, int], inputs: list[dict[int, int]]
) -> dict[tuple[int, int], set[int]]:
    """Map (memory width, word width) to accessed word indices. Memories of equal shape share an entry."""
    accessed_words = defaultdict[tuple[int, int], set[int]](set)
    nodes = system.nodes
    ports = _list_large_ports(system)
    for op, width, offset, args in nodes:
        if op == EXTRACT and nodes[args[0]][1] > MAX_SHOWN_WORDS * width:
            accessed_words[nodes[args[0]][1], width].add(offset // width)
    for values in simulate_system(system, initial, inputs) if ports else ():
        for shape, index in ports:
            accessed_words[shape].add(values[index])
    return accessed_words


def _list_large_ports(system: TransitionSystem) -> list[tuple[tuple[int, int], int]]:
    nodes = system.nodes
    ports = [
        ((nodes[args[0]][1], width if op == READ else nodes[args[2]][1]), args[1])
        for op, width, _, args in nodes
        if op in (READ, WRITE)
    ]
    return [port for port in ports if port[0][0] > MAX_SHOWN_WORDS * port[0][1]]
