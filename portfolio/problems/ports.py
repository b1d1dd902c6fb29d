"""Groups named bits into ports: `a[0]` and `a[1]` are the port `a`, with its lowest index in bit 0."""

import re
from collections import defaultdict

from portfolio.problems.circuit import Design

Ports = dict[str, list[int]]
"""For each name, the positions of its bits in their AIGER section, least significant first."""

_BIT_NAME = re.compile(r"(.+)\[(-?\d{1,9})\]")

HIDDEN_PREFIX = "$"
"""The name prefix of a signal that is not a port, such as a value that the source leaves undefined."""


def group_ports(design: Design, section: str) -> Ports:
    bit_count = {"i": design.circuit.inputs, "l": design.circuit.latches, "o": len(design.outputs)}[section]
    names = [design.get_name(section, position) for position in range(bit_count)]
    groups = defaultdict[str, list[tuple[int, int]]](list)
    for position, name in enumerate(names):
        bit_match = _BIT_NAME.fullmatch(name)
        groups[bit_match[1] if bit_match else name].append((int(bit_match[2]) if bit_match else 0, position))
    ports: Ports = {}
    for name, bits in groups.items():
        indices, positions = zip(*sorted(bits), strict=True)
        if indices == tuple(range(indices[0], indices[0] + len(bits))):
            ports[name] = list(positions)
            continue
        # If `indices` has a gap or a duplicate, each bit becomes a separate port.
        for position in positions:
            is_duplicate = names[position] in ports or names[position] in groups
            ports[f"{names[position]}#{position}" if is_duplicate else names[position]] = [position]
    return ports


def filter_visible_ports(ports: Ports) -> Ports:
    return {name: positions for name, positions in ports.items() if not name.startswith(HIDDEN_PREFIX)}
