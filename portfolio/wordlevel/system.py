"""A word-level transition system with its source map, as a flat table that can be serialised."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from portfolio.wordlevel.operators import STATE

MAGIC = b"portfolio-wordlevel 1\n"

MAX_WIDTH = 1 << 28

Node = tuple[str, int, int, list[int]]
"""Operator, width, value and operand indices. Each operand precedes its node."""

Stimulus = tuple[dict[int, int], list[dict[int, int]]]
"""The initial value of each state node, and the value of each input node in each frame."""


class State(NamedTuple):
    node: int
    next: int
    initial: int
    known: int
    """The mask of the bits that have an initial value."""

    word_width: int
    """Nonzero for a memory."""

    name: str
    offset: int
    """The bit of the signal `name` at which it starts."""

    def apply_reset(self, value: int) -> int:
        """Return `value` with the initialised bits replaced."""
        return self.initial & self.known | value & ~self.known


class Statement(NamedTuple):
    """A property or an assumption."""

    kind: str
    """`assert`, `cover`, `assume`, `live` or `fair`."""

    node: int
    """Respectively: a failure, a hit, a constraint, and for the last two what holds infinitely often."""

    name: str
    file: str
    line: int
    initial: bool
    """Whether it is evaluated only in frame 0, and so counts during `--reset`."""


class Signal(NamedTuple):
    path: list[str]
    """Scopes, then the signal's own name."""

    node: int
    role: str
    """`input`, `output`, `register`, `wire`, or `free` if no logic drives it."""

    bit_range: list[int]
    """The declared left and right index of a word; empty for a scalar."""

    dimensions: list[list[int]]
    """The unpacked ranges. The leftmost word is the most significant."""

    edge: str = ""
    """For the clock: `posedge` or `negedge`, whichever starts a frame."""

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def word_width(self) -> int:
        return abs(self.bit_range[0] - self.bit_range[1]) + 1 if self.bit_range else 1

    def get_word_suffix(self, word: int) -> str:
        """Return the indices, such as `[0][3]`, of the word that is `word` above the least significant."""
        suffix = ""
        for left, right in reversed(self.dimensions):
            word, offset = divmod(word, abs(left - right) + 1)
            suffix = f"[{right + offset if left >= right else right - offset}]{suffix}"
        return suffix

    def get_word_suffixes(self) -> list[str]:
        return [
            *map(
                self.get_word_suffix,
                range(math.prod(abs(left - right) + 1 for left, right in self.dimensions)),
            )
        ]


class TransitionSystem(NamedTuple):
    nodes: list[Node]
    states: list[State]
    statements: list[Statement]
    signals: list[Signal]
    top: dict[str, Any]
    """What a testbench needs to instantiate the design: `module`, `parameters`, `ports` and `clocks`."""

    def to_bytes(self) -> bytes:
        """Wide integers are written in hexadecimal, since decimal conversion takes quadratic time."""
        document = self._replace(
            nodes=[
                (node[0], node[1], hex(node[2]), node[3]) if node[2] >> 53 else node  # type: ignore[misc]
                for node in self.nodes
            ],
            states=[
                (node, next_node, hex(initial), hex(known), *rest)  # type: ignore[misc]
                for node, next_node, initial, known, *rest in self.states
            ],
        )
        return MAGIC + json.dumps(document._asdict(), separators=(",", ":"), check_circular=False).encode()

    def renumber_nodes(self, nodes: list[Node], images: Mapping[int, int]) -> "TransitionSystem":
        """Drop states and signals with no image. Freeze a state whose `next` has none."""
        return self._replace(
            nodes=nodes,
            states=[
                state._replace(node=images[state.node], next=images.get(state.next, images[state.node]))
                for state in self.states
                if state.node in images
            ],
            statements=[statement._replace(node=images[statement.node]) for statement in self.statements],
            signals=[
                signal._replace(node=images[signal.node]) for signal in self.signals if signal.node in images
            ],
        )

    def find_cone(self, roots: Iterable[int]) -> list[int]:
        """Return the sorted nodes in the sequential cone of influence of `roots`."""
        nodes, visited, stack = self.nodes, set(), list(roots)
        next_nodes: dict[int, int] = {}
        while stack:
            if (node := stack.pop()) not in visited:
                visited.add(node)
                stack += nodes[node][3]
                if nodes[node][0] == STATE:
                    next_nodes = next_nodes or {state.node: state.next for state in self.states}
                    stack.append(next_nodes[node])
        return sorted(visited)
