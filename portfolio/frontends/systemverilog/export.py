"""Numbers linked terms into the flat tables of a transition system."""

from collections.abc import Callable, Iterable, Iterator

from pyslang import ast

from portfolio.frontends.systemverilog.datatypes import (
    get_field_offset,
    get_fields,
    get_width,
    split_dimensions,
)
from portfolio.frontends.systemverilog.netlist import ABSTRACT, HIGH_Z, UNDEFINED, UNDRIVEN, Path
from portfolio.wordlevel.operators import CONST, EXTRACT, INPUT, ITE, STATE
from portfolio.wordlevel.system import Node, Signal, State
from portfolio.wordlevel.terms import BRANCH, KNOWN, Term, extract, sort_topologically

_OPERATORS = {BRANCH: ITE, ABSTRACT: INPUT, UNDEFINED: INPUT, HIGH_Z: INPUT, UNDRIVEN: INPUT}
_MAX_STRUCTURE_WORDS = 1024
"""A longer array of unpacked structures is shown by word, and not by member."""


class NodeTable:
    def __init__(self, link_term: Callable[[Term], Term]) -> None:
        self.nodes: list[Node] = []
        self.indices: dict[Term, int] = {}
        self.next_terms: dict[Term, Term] = {}
        self._link = link_term
        self._visited: set[Term] = set()

    def add_cone(self, roots: Iterable[Term]) -> None:
        """Add the linked terms `roots` and their sequential cone of influence."""
        nodes, indices = self.nodes, self.indices
        while order := sort_topologically(roots, self._visited):
            roots = []
            for term in order:
                op = term.op
                if op is KNOWN:
                    indices[term] = indices[term.args[0]]
                    continue
                if op is STATE:
                    self.next_terms[term] = next_term = self._link(term.value.next)
                    roots.append(next_term)
                indices[term] = len(nodes)
                value = term.value if op is CONST or op is EXTRACT else 0
                nodes.append((_OPERATORS.get(op, op), term.width, value, [indices[arg] for arg in term.args]))

    def list_states(self) -> list[State]:
        return [
            State(
                self.indices[term],
                self.indices[next_term],
                state.initial,
                state.known,
                state.word_width,
                state.name,
                state.offset,
            )
            for term, next_term in self.next_terms.items()
            for state in [term.value]
        ]


def split_signal(path: Path, data_type: ast.Type, term: Term, role: str) -> Iterator[tuple[Term, Signal]]:
    """Yield one signal for a vector or a memory, and one for each member of an unpacked structure."""
    dimensions, word_type = ([], data_type) if data_type.isIntegral else split_dimensions(data_type)
    if word_type.isScalar:
        bit_range = []
    elif word_type.isSimpleBitVector:
        bit_range = [word_type.fixedRange.left, word_type.fixedRange.right]
    else:
        bit_range = [get_width(word_type) - 1, 0]
    signal = Signal(list(path), -1, role, bit_range, dimensions)
    if not word_type.isUnpackedStruct or term.width > _MAX_STRUCTURE_WORDS * signal.word_width:
        yield term, signal
        return
    for index, suffix in enumerate(signal.get_word_suffixes()):
        for field in get_fields(word_type):
            member = extract(
                term, index * signal.word_width + get_field_offset(word_type, field), get_width(field.type)
            )
            yield from split_signal((*path[:-1], path[-1] + suffix, field.name), field.type, member, role)
