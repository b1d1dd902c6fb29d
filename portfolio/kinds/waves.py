"""Encodes a trace as waveform frames or as an AIGER witness."""

import json
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from portfolio.checks.trace import replay_trace
from portfolio.problems import Design, Trace
from portfolio.problems.circuit import AigLiterals, Bits, make_literals
from portfolio.problems.ports import filter_visible_ports, group_ports
from portfolio_protocol.witnesses import pack_witness

Signals = dict[str, tuple[str, Bits]]
"""Maps a signal name to (role, values). `values` has one row per frame and one column per bit."""

_ROLES = {"i": "input", "o": "output", "l": "register"}


def simulate_signals(design: Design, trace: Trace, sections: str = "iol") -> Signals:
    """Replay `trace` for the signals in the AIGER `sections`. A duplicate name takes its first section."""
    columns, literals = _list_signals(design, sections)
    values = replay_trace(design.circuit, trace, literals)
    return {name: (role, values[:, span]) for name, (role, span) in columns.items()}


@lru_cache(maxsize=1)
def _list_signals(design: Design, sections: str) -> tuple[dict[str, tuple[str, slice]], AigLiterals]:
    """Return each signal's role and columns, and each column's literal. A design's traces share them."""
    node_literals = design.circuit.own_wires()
    section_literals = {
        "i": node_literals[1:],
        "o": design.outputs,
        "l": node_literals[design.circuit.first_latch :],
    }
    columns: dict[str, tuple[str, slice]] = {}
    literals: list[int] = []
    for section in sections:
        ports = group_ports(design, section)
        for name, indices in (ports if section == "o" else filter_visible_ports(ports)).items():
            if name not in columns:
                columns[name] = _ROLES[section], slice(len(literals), len(literals) + len(indices))
                literals += section_literals[section][indices].tolist()
    return columns, make_literals(literals)


def encode_waveform(signals: Signals, frame_count: int, roles: Mapping[str, str] = {}) -> dict[str, bytes]:
    table = [[name, values.shape[1], roles.get(name, role)] for name, (role, values) in signals.items()]
    # A padding column makes every row at least one byte long.
    rows = np.hstack([*(values for _, values in signals.values()), np.zeros((frame_count, 1), np.bool_)])
    return {
        "signals": json.dumps(table).encode(),
        "values": np.packbits(rows, axis=1, bitorder="little").tobytes(),
    }


def encode_witness(label: str, initial: Bits, inputs: Bits) -> bytes:
    rows = np.packbits(initial).tobytes() + np.packbits(inputs, axis=1).tobytes()
    return pack_witness(label, len(initial), inputs.shape[1], len(inputs), rows)
