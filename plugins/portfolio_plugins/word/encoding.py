"""One frame of a word-level system as Bitwuzla terms, with its memories as arrays."""

from typing import Any

from bitwuzla import Kind, TermManager

from portfolio.wordlevel import operators as ops
from portfolio.wordlevel.memories import ARRAY_OPERANDS, Memory
from portfolio.wordlevel.safety import WordSafety
from portfolio.wordlevel.system import Node, State
from portfolio_plugins.word.arithmetic import find_wide_arithmetic

Term = Any

_KINDS = {
    ops.NOT: Kind.BV_NOT,
    ops.AND: Kind.BV_AND,
    ops.OR: Kind.BV_OR,
    ops.XOR: Kind.BV_XOR,
    ops.PARITY: Kind.BV_REDXOR,
    ops.ADD: Kind.BV_ADD,
    ops.SUB: Kind.BV_SUB,
    ops.MUL: Kind.BV_MUL,
    ops.UDIV: Kind.BV_UDIV,
    ops.UREM: Kind.BV_UREM,
    ops.EQ: Kind.BV_COMP,
}
_COMPARISONS = {ops.ULT: Kind.BV_ULT, ops.SLT: Kind.BV_SLT}
_SHIFTS = {ops.SHL: Kind.BV_SHL, ops.LSHR: Kind.BV_SHR, ops.ASHR: Kind.BV_ASHR}


class Encoding:
    """The states and inputs are placeholders, which an unrolling replaces in each frame."""

    def __init__(self, problem: WordSafety) -> None:
        self.manager, self._nodes = TermManager(), problem.system.nodes
        self._bit_values = [self._make_value(bit, 1) for bit in (0, 1)]
        self._memories = {node: memory for memory in problem.memories for node in memory.nodes}
        self._terms: dict[int, Term] = {}
        cone = problem.system.find_cone([*problem.members, *problem.constraints])
        for node in cone:
            if self._nodes[node][0] != ops.CONST:
                self._terms[node] = self._encode_node(node)
        self.states = [state for state in problem.system.states if state.node in self._terms]
        self.wide_terms = [
            self._terms[node] for node in find_wide_arithmetic(problem.system) if node in self._terms
        ]
        self.inputs = [node for node in cone if self._nodes[node][0] == ops.INPUT]
        self.next_terms = [self.get_term(state.next, self._memories.get(state.node)) for state in self.states]
        self.bads, self.constraints = (
            [self._is_one(self.get_term(node)) for node in nodes]
            for nodes in (problem.members, problem.constraints)
        )

    def get_term(self, node: int, memory: Memory | None = None) -> Term:
        """A constant is an array if `memory` is set."""
        op, width, value, _ = self._nodes[node]
        if op != ops.CONST:
            return self._terms[node]
        return self._make_array(memory, value) if memory else self._make_value(value, width)

    def create_variable(self, node: int) -> Term:
        memory = self._memories.get(node)
        sort = self._get_array_sort(memory) if memory else self.manager.mk_bv_sort(self._nodes[node][1])
        return self.manager.mk_const(sort)

    def apply_reset(self, state: State, variable: Term) -> Term:
        """Return the initial value of `state`, whose uninitialised bits come from `variable`."""
        memory, width = self._memories.get(state.node), self._nodes[state.node][1]
        initial = state.initial & state.known & (1 << width) - 1
        if memory is None:
            return self._blend_bits(
                variable, self._make_value(initial, width), self._make_value(state.known, width)
            )
        if state.known.bit_count() == width:
            return self._make_array(memory, initial)
        words = dict(ops.iterate_nonzero_words(initial, memory.word_width))
        for index, mask in ops.iterate_nonzero_words(state.known, memory.word_width):
            variable = self._write_array(
                variable,
                self._make_value(index, memory.index_width),
                *(self._make_value(word, memory.word_width) for word in (words.get(index, 0), mask)),
            )
        return variable

    def decode_value(self, node: int, value: Term) -> int:
        """Convert a model value to an integer. An array's value is a chain of stores on a constant array."""
        if (memory := self._memories.get(node)) is None:
            return int(value.value(16), 16)
        words: dict[int, int] = {}
        while value.kind() == Kind.ARRAY_STORE:
            value, index, word = value.children()
            words.setdefault(int(index.value(16), 16), int(word.value(16), 16))
        return memory.join_words(int(value[0].value(16), 16), words)

    def _encode_node(self, node: int) -> Term:
        op, _, _, args = row = self._nodes[node]
        if not args:
            return self.create_variable(node)
        if memory := self._memories.get(node):
            arrays = [self.get_term(arg, memory) for arg in args[ARRAY_OPERANDS[op]]]
            if op == ops.ITE:
                return self._select_term(self.get_term(args[0]), *arrays)
            return self._write_array(*arrays, *map(self.get_term, args[1:]))
        operands = [*map(self.get_term, args)]
        if args[0] in self._memories:
            return self._apply(Kind.ARRAY_SELECT, *operands)
        return self._encode_vector(row, operands)

    def _encode_vector(self, node: Node, operands: list[Term]) -> Term:
        op, width, value, _ = node
        if op in _KINDS:
            return self._apply(_KINDS[op], *operands)
        if op in _COMPARISONS:
            return self._apply(Kind.ITE, self._apply(_COMPARISONS[op], *operands), *self._bit_values[::-1])
        if op in _SHIFTS:
            word, amount = operands
            common_width = max(width, _get_width(amount))
            operands = [self._extend(word, common_width, op == ops.ASHR), self._extend(amount, common_width)]
            return self._extract(self._apply(_SHIFTS[op], *operands), 0, width)
        match op:
            case ops.ITE:
                return self._select_term(*operands)
            case ops.EXTRACT:
                return self._extract(operands[0], value, width)
            case ops.SEXT:
                return self._extend(operands[0], width, signed=True)
            case ops.CONCAT:
                return self._concat(operands)
            case ops.READ:
                return self._read_vector(operands[0], operands[1], width)
        return self._write_vector(*operands)

    def _read_vector(self, vector: Term, index: Term, width: int) -> Term:
        """A multiplexer tree. Words past the end are 0."""
        words, zero = self._split_vector(vector, width), self._make_value(0, width)
        for bit in self._split_vector(index, 1):
            pairs = zip(words[0::2], [*words[1::2], zero], strict=False)
            words = [self._select_term(bit, odd_word, even_word) for even_word, odd_word in pairs]
        return words[0]

    def _write_vector(self, vector: Term, index: Term, data: Term, mask: Term) -> Term:
        words, index_width = self._split_vector(vector, _get_width(data)), _get_width(index)
        for address, word in enumerate(words[: 1 << min(index_width, 32)]):
            is_hit = self._apply(Kind.EQUAL, index, self._make_value(address, index_width))
            words[address] = self._apply(Kind.ITE, is_hit, self._blend_bits(word, data, mask), word)
        return self._concat(words)

    def _write_array(self, array: Term, index: Term, data: Term, mask: Term) -> Term:
        old_word = self._apply(Kind.ARRAY_SELECT, array, index)
        return self._apply(Kind.ARRAY_STORE, array, index, self._blend_bits(old_word, data, mask))

    def _make_array(self, memory: Memory, contents: int) -> Term:
        default, words = memory.split_words(contents)
        array = self.manager.mk_const_array(
            self._get_array_sort(memory), self._make_value(default, memory.word_width)
        )
        for index, word in words.items():
            operands = self._make_value(index, memory.index_width), self._make_value(word, memory.word_width)
            array = self._apply(Kind.ARRAY_STORE, array, *operands)
        return array

    def _get_array_sort(self, memory: Memory) -> Any:
        return self.manager.mk_array_sort(
            *map(self.manager.mk_bv_sort, (memory.index_width, memory.word_width))
        )

    def _blend_bits(self, old_value: Term, data: Term, mask: Term) -> Term:
        if mask.is_bv_value_ones():
            return data
        if mask.is_bv_value_zero():
            return old_value
        kept_bits = self._apply(Kind.BV_AND, old_value, self._apply(Kind.BV_NOT, mask))
        return self._apply(Kind.BV_OR, kept_bits, self._apply(Kind.BV_AND, data, mask))

    def _apply(self, kind: Any, *operands: Term) -> Term:
        return self.manager.mk_term(kind, list(operands))

    def _make_value(self, value: int, width: int) -> Term:
        return self.manager.mk_bv_value(self.manager.mk_bv_sort(width), f"{value & (1 << width) - 1:x}", 16)

    def _is_one(self, bit: Term) -> Term:
        return self._apply(Kind.EQUAL, bit, self._bit_values[1])

    def _select_term(self, bit: Term, *branches: Term) -> Term:
        return self._apply(Kind.ITE, self._is_one(bit), *branches)

    def _extract(self, term: Term, offset: int, width: int) -> Term:
        return self.manager.mk_term(Kind.BV_EXTRACT, [term], [offset + width - 1, offset])

    def _extend(self, term: Term, width: int, signed: bool = False) -> Term:
        kind = Kind.BV_SIGN_EXTEND if signed else Kind.BV_ZERO_EXTEND
        return self.manager.mk_term(kind, [term], [width - _get_width(term)])

    def _split_vector(self, vector: Term, width: int) -> list[Term]:
        return [self._extract(vector, offset, width) for offset in range(0, _get_width(vector), width)]

    def _concat(self, parts: list[Term]) -> Term:
        """A balanced tree, since a chain takes quadratic time to blast."""
        if len(parts) == 1:
            return parts[0]
        midpoint = len(parts) // 2
        return self._apply(Kind.BV_CONCAT, self._concat(parts[midpoint:]), self._concat(parts[:midpoint]))


def _get_width(term: Term) -> int:
    return int(term.sort().bv_size())
