"""Finds the wide bit vectors that are accessed only by word, and so can be treated as arrays."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from portfolio.wordlevel import operators as ops
from portfolio.wordlevel.builder import NodeBuilder
from portfolio.wordlevel.system import Node, Stimulus, TransitionSystem

_MIN_WORD_COUNT = 16
_LARGE_WORD_COUNT, _LARGE_BIT_COUNT = 64, 1024

ARRAY_OPERANDS = {ops.WRITE: slice(0, 1), ops.ITE: slice(1, 3)}
"""For each operator that can yield an array: the operands that are arrays."""


def is_large_memory(word_count: int, word_width: int) -> bool:
    """Whether expansion into latches and gates is likely to dominate the solving time."""
    return word_count >= _LARGE_WORD_COUNT and word_count * word_width >= _LARGE_BIT_COUNT


def has_large_memory(system: TransitionSystem) -> bool:
    """A quick test on the declarations alone."""
    return any(
        state.word_width
        and is_large_memory(system.nodes[state.node][1] // state.word_width, state.word_width)
        for state in system.states
    )


class Memory(NamedTuple):
    """Array-valued nodes that are connected by `WRITE`, `ITE` and next-state functions."""

    nodes: tuple[int, ...]
    """States, inputs, writes and ites. An array operand or a next state may also be a constant."""

    reads: tuple[int, ...]
    word_width: int
    word_count: int

    @property
    def index_width(self) -> int:
        return (self.word_count - 1).bit_length()

    @property
    def is_large(self) -> bool:
        return is_large_memory(self.word_count, self.word_width)

    def replicate_word(self, word: int) -> int:
        """Return the contents in which every word is `word`."""
        for level in range(self.index_width):
            word |= word << (self.word_width << level)
        return word & (1 << self.word_width * self.word_count) - 1

    def join_words(self, default: int, words: dict[int, int]) -> int:
        """Return the contents that have `words` at their indices. An index past the end is ignored."""
        indices = sorted(index for index in words if index < self.word_count)
        bounds = [0, *indices, self.word_count]
        widths = [(end - start) * self.word_width for start, end in pairwise(bounds)]
        differences = [0, *(words[index] ^ default for index in indices)]
        return self.replicate_word(default) ^ ops.join_bits(differences, widths)

    def split_words(self, contents: int) -> tuple[int, dict[int, int]]:
        """Return a frequent word, and the words that differ from it by index."""
        candidates = (
            0,
            contents & (1 << self.word_width) - 1,
            contents >> self.word_width * (self.word_count - 1),
        )
        default = min(candidates, key=lambda word: (contents ^ self.replicate_word(word)).bit_count())
        differences = ops.iterate_nonzero_words(contents ^ self.replicate_word(default), self.word_width)
        return default, {index: difference ^ default for index, difference in differences}


class NormalisedSystem(NamedTuple):
    system: TransitionSystem
    memories: list[Memory]
    images: Sequence[int]
    """The new index of each original node."""

    def lift_stimulus(self, stimulus: Stimulus) -> Stimulus:
        """Convert to the original system's nodes, dropping any node that was added later."""
        origins = {image: node for node, image in enumerate(self.images)}
        initial, *inputs = (
            {origins[node]: value for node, value in values.items() if node in origins}
            for values in (stimulus[0], *stimulus[1])
        )
        return initial, inputs


def normalise_memories(system: TransitionSystem, roots: Sequence[int]) -> NormalisedSystem:
    """Return an equivalent system, and the memories in the cone of `roots`.

    In that cone, a memory is used only by its own nodes and its `reads`. Each index has `index_width` bits,
    and a word past the end has no effect on a root.
    """
    memories = [*_find_memories(system, roots)]
    if not memories:
        return NormalisedSystem(system, [], range(len(system.nodes)))
    memory_by_node = {node: memory for memory in memories for node in (*memory.nodes, *memory.reads)}
    builder, images, reads = NodeBuilder(), list[int](), dict[int, int]()
    for node, (op, width, value, args) in enumerate(system.nodes):
        copy = op, width, value, [images[arg] for arg in args]
        if node not in memory_by_node or op not in (ops.READ, ops.EXTRACT, ops.WRITE):
            images.append(builder.append_node(copy))
        elif op == ops.WRITE:
            images.append(_normalise_write(builder, memory_by_node[node], copy))
        else:
            reads[node], image = _normalise_read(builder, memory_by_node[node], copy)
            images.append(image)
    return NormalisedSystem(
        system.renumber_nodes(builder.nodes, dict(enumerate(images))),
        [
            memory._replace(
                nodes=tuple(images[node] for node in memory.nodes),
                reads=tuple(dict.fromkeys(reads[node] for node in memory.reads)),
            )
            for memory in memories
        ],
        images,
    )


def _mask_out_of_range(builder: NodeBuilder, memory: Memory, index: int, word: int) -> int:
    if memory.word_count >> (index_width := builder.get_width(index)):
        return word
    is_in_range = builder.add_operation(ops.ULT, index, builder.add_constant(memory.word_count, index_width))
    return builder.add_operation(ops.ITE, is_in_range, word, builder.add_constant(0, memory.word_width))


def _normalise_write(builder: NodeBuilder, memory: Memory, write: Node) -> int:
    array, index, data, mask = write[3]
    mask = _mask_out_of_range(builder, memory, index, mask)
    return builder.append_node(
        (*write[:3], [array, builder.resize_word(index, memory.index_width), data, mask])
    )


def _normalise_read(builder: NodeBuilder, memory: Memory, read: Node) -> tuple[int, int]:
    """Return the new `READ`, and the node that replaces `read`."""
    op, width, offset, args = read
    index = (
        args[1] if op == ops.READ else builder.add_constant(offset // memory.word_width, memory.index_width)
    )
    word = builder.add_node(
        ops.READ, memory.word_width, 0, [args[0], builder.resize_word(index, memory.index_width)]
    )
    if op == ops.READ:
        return word, _mask_out_of_range(builder, memory, index, word)
    return word, builder.extract_bits(word, offset % memory.word_width, width)


def _find_memories(system: TransitionSystem, roots: Sequence[int]) -> Iterator[Memory]:
    nodes, cone = system.nodes, system.find_cone(roots)
    next_nodes = {state.node: state.next for state in system.states}
    neighbours, users = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
    flat_nodes, accesses = set(roots), dict[int, int]()
    for node in cone:
        op, width, _, args = nodes[node]
        arrays = [next_nodes[node]] if op == ops.STATE else args[ARRAY_OPERANDS.get(op, slice(0))]
        for array in arrays:
            if nodes[array][0] != ops.CONST:
                neighbours[node].append(array)
                neighbours[array].append(node)
        if op in (ops.READ, ops.EXTRACT):
            users[args[0]].append(node)
        if op in (ops.READ, ops.WRITE):
            accesses[node] = width if op == ops.READ else nodes[args[2]][1]
        if op != ops.ITE:
            flat_nodes.update(args[op in (ops.READ, ops.EXTRACT, ops.WRITE) :])
        if op not in (ops.STATE, ops.INPUT, ops.WRITE, ops.ITE):
            flat_nodes.add(node)
    visited: set[int] = set()
    for access, word_width in accesses.items():
        start = access if nodes[access][0] == ops.WRITE else nodes[access][3][0]
        if start in visited or (word_count := nodes[start][1] // word_width) < _MIN_WORD_COUNT:
            continue
        component = [start]
        visited.add(start)
        for node in component:
            component += (unvisited := set(neighbours[node]) - visited)
            visited |= unvisited
        reads = sorted(user for node in component for user in users[node])
        ports = [*reads, *(node for node in component if nodes[node][0] == ops.WRITE)]
        if flat_nodes.isdisjoint(component) and all(
            accesses[port] == word_width
            if port in accesses
            else nodes[port][2] % word_width + nodes[port][1] <= word_width
            for port in ports
        ):
            yield Memory(tuple(sorted(component)), tuple(reads), word_width, word_count)
