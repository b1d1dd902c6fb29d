"""Over-approximates memories by a few tracked words, and converts abstract traces to concrete ones.

A tracked address is frozen: it depends only on constants and on states that never change, such as `anyconst`.
The word at such an address is an ordinary register. A read at any other address is a free input.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from portfolio.wordlevel import operators as ops
from portfolio.wordlevel.builder import NodeBuilder
from portfolio.wordlevel.memories import ARRAY_OPERANDS, Memory
from portfolio.wordlevel.simulation import simulate_system
from portfolio.wordlevel.system import State, Stimulus, TransitionSystem

_MAX_TRACKED_WORDS = 16
_MAX_SUBSTITUTION_DEPTH = 6


class MemoryAbstraction:
    """`concrete` and `memories` come from `normalise_memories`. Every concrete path has an abstract one."""

    def __init__(
        self, concrete: TransitionSystem, memories: Sequence[Memory], tracks_words: bool = True
    ) -> None:
        abstractor = _Abstractor(concrete, memories, tracks_words)
        self.concrete, self.system = concrete, abstractor.build_system()
        self.memories = [*abstractor.addresses]
        """Omits each memory that has too many addresses to track."""

        self.images = abstractor.images
        """The abstract node of each concrete node that has one. An array has none."""

        self._approximated_leaves = abstractor.approximated_leaves
        self._exact_reads = abstractor.exact_reads

    def find_approximated_memories(self, roots: Sequence[int]) -> set[Memory]:
        """If there is none, the concrete nodes `roots` have the same behaviours in both systems."""
        cone = self.system.find_cone(self.images[root] for root in roots)
        return {self._approximated_leaves[node] for node in cone if node in self._approximated_leaves}

    def concretise_stimulus(self, stimulus: Stimulus, roots: Sequence[int]) -> tuple[Stimulus, set[Memory]]:
        """Choose memory contents that explain the reads in the cone of the concrete nodes `roots`.

        Also returns the memories that then give a read another value than it has in the abstract trace.
        """
        nodes, cone = self.concrete.nodes, set(self.concrete.find_cone(roots))
        reads = {read: memory for memory in self.memories for read in memory.reads if read in cone}
        ports = {*reads, *(arg for memory in self.memories for arg in list_port_nodes(self.concrete, memory))}
        frames = [
            {port: values[self.images[port]] for port in ports}
            for values in simulate_system(self.system, *stimulus)
        ]
        origins = {
            image: node for node, image in self.images.items() if nodes[node][0] in (ops.INPUT, ops.STATE)
        }
        initial, *inputs = (
            {origins[node]: value for node, value in values.items() if node in origins}
            for values in (stimulus[0], *stimulus[1])
        )
        for memory in set(reads.values()):
            # A tracked word is always right. Of the others, a late read is the most likely to matter.
            queries = sorted(
                (
                    (read in self._exact_reads, frame, read)
                    for read in cone.intersection(memory.reads)
                    for frame in range(len(frames))
                ),
                reverse=True,
            )
            for (leaf, frame), words in _explain_reads(
                self.concrete, frames, [query[1:] for query in queries]
            ).items():
                (initial if nodes[leaf][0] == ops.STATE else inputs[frame])[leaf] = memory.join_words(
                    0, words
                )
        misread_memories = {
            memory
            for expected, values in zip(frames, simulate_system(self.concrete, initial, inputs), strict=True)
            for read, memory in reads.items()
            if values[read] != expected[read]
        }
        return (initial, inputs), misread_memories


def list_port_nodes(system: TransitionSystem, memory: Memory) -> Iterator[int]:
    """Yield the operands of the memory's nodes and reads that are not arrays."""
    for node in (*memory.nodes, *memory.reads):
        op, _, _, args = system.nodes[node]
        yield from args[:1] if op == ops.ITE else args[1:]


def _explain_reads(
    system: TransitionSystem, frames: list[dict[int, int]], queries: list[tuple[int, int]]
) -> dict[tuple[int, int], dict[int, int]]:
    """Follow each (frame, read) back to the (leaf, frame) that supplies it. The first claim on a bit wins."""
    next_nodes = {state.node: state.next for state in system.states}
    words = defaultdict[tuple[int, int], dict[int, int]](dict)
    claimed_bits = defaultdict[tuple[int, int, int], int](int)
    for frame, read in queries:
        _, width, _, (array, index) = system.nodes[read]
        word, address, mask = frames[frame][read], frames[frame][index], (1 << width) - 1
        while mask and system.nodes[array][0] != ops.CONST:
            (op, _, _, args), values = system.nodes[array], frames[frame]
            if op == ops.ITE:
                array = args[1 if values[args[0]] else 2]
            elif op == ops.WRITE:
                array, mask = args[0], mask & ~values[args[3]] if values[args[1]] == address else mask
            else:
                mask &= ~claimed_bits[array, frame, address]
                claimed_bits[array, frame, address] |= mask
                if op == ops.INPUT or not frame:
                    words[array, frame][address] = words[array, frame].get(address, 0) | word & mask
                    break
                array, frame = next_nodes[array], frame - 1
    return words


class _Abstractor:
    def __init__(self, system: TransitionSystem, memories: Sequence[Memory], tracks_words: bool) -> None:
        self._system, self._builder = system, NodeBuilder()
        self._states = {state.node: state for state in system.states}
        self.images: dict[int, int] = {}
        self.approximated_leaves: dict[int, Memory] = {}
        self.exact_reads: set[int] = set()
        self._words: dict[int, list[int]] = {}
        """For each array: its word at each tracked address."""

        self._registers: list[tuple[State, Memory, int]] = []
        """Each tracked word's state, which still has the array's `next`, with its index among the words."""

        self._frozen_nodes = self._copy_frozen_nodes({node for memory in memories for node in memory.nodes})
        self._frozen_partners = {
            node: partner
            for op, _, _, args in system.nodes
            if op == ops.EQ
            for node, partner in (args, args[::-1])
            if partner in self._frozen_nodes and system.nodes[partner][0] != ops.CONST
        }
        self.addresses = {
            memory: addresses
            for memory in memories
            if len(addresses := self._choose_addresses(memory) if tracks_words else []) <= _MAX_TRACKED_WORDS
        }

    def build_system(self) -> TransitionSystem:
        images = self.images
        arrays = {node: memory for memory in self.addresses for node in memory.nodes}
        reads = {node: memory for memory in self.addresses for node in memory.reads}
        for node, row in enumerate(self._system.nodes):
            if node in arrays:
                self._words[node] = self._abstract_array(arrays[node], node)
            elif node in reads:
                images[node] = self._abstract_read(reads[node], node)
            elif node not in images and all(arg in images for arg in row[3]):
                images[node] = self._builder.copy_node(row, [images[arg] for arg in row[3]])
        registers = [
            state._replace(next=self._get_words(memory, state.next)[index])
            for state, memory, index in self._registers
        ]
        system = self._system.renumber_nodes(self._builder.nodes, images)
        return system._replace(states=system.states + registers)

    def _copy_frozen_nodes(self, arrays: set[int]) -> set[int]:
        """These come first, so that a tracked address precedes the arrays."""
        for node, row in enumerate(self._system.nodes):
            op, _, _, args = row
            is_frozen = self._states[node].next == node if op == ops.STATE else op != ops.INPUT
            if is_frozen and node not in arrays and all(arg in self.images for arg in args):
                self.images[node] = self._builder.copy_node(row, [self.images[arg] for arg in args])
        return set(self.images)

    def _choose_addresses(self, memory: Memory) -> list[int]:
        addresses = (
            self._freeze_node(self._system.nodes[read][3][1], _MAX_SUBSTITUTION_DEPTH)
            for read in memory.reads
        )
        return [*dict.fromkeys(address for address in addresses if address is not None)]

    def _freeze_node(self, node: int, max_depth: int) -> int | None:
        """Return a frozen node that `node` may equal, as `a + 1` for `address + 1` given `address == a`."""
        if node in self._frozen_nodes:
            return self.images[node]
        if node in self._frozen_partners:
            return self.images[self._frozen_partners[node]]
        row, args = self._system.nodes[node], list[int]()
        for arg in row[3]:
            if not max_depth or (frozen_arg := self._freeze_node(arg, max_depth - 1)) is None:
                return None
            args.append(frozen_arg)
        return self._builder.copy_node(row, args) if args else None

    def _get_words(self, memory: Memory, array: int) -> list[int]:
        op, _, contents, _ = self._system.nodes[array]
        if op != ops.CONST:
            return self._words[array]
        builder = self._builder
        return [
            builder.add_node(ops.READ, memory.word_width, 0, [self.images[array], address])
            if (word := self._get_constant_word(memory, contents, address)) is None
            else builder.add_constant(word, memory.word_width)
            for address in self.addresses[memory]
        ]

    def _get_constant_word(self, memory: Memory, contents: int, address: int) -> int | None:
        """Return None if the word of `contents` depends on the value of `address`."""
        index = self._builder.get_constant(address)
        word = contents >> (index or 0) * memory.word_width & (1 << memory.word_width) - 1
        return word if index is not None or contents == memory.replicate_word(word) else None

    def _select_word(self, memory: Memory, index: int, words: list[int], default: int) -> int:
        """Return the first of `words` whose tracked address equals `index`."""
        builder = self._builder
        for address, word in reversed([*zip(self.addresses[memory], words, strict=False)]):
            default = builder.add_operation(
                ops.ITE, builder.add_operation(ops.EQ, index, address), word, default
            )
        return default

    def _abstract_array(self, memory: Memory, node: int) -> list[int]:
        builder, addresses = self._builder, self.addresses[memory]
        op, _, _, args = self._system.nodes[node]
        operands = [self._get_words(memory, array) for array in args[ARRAY_OPERANDS.get(op, slice(0))]]
        if op == ops.ITE:
            return [
                builder.add_operation(ops.ITE, self.images[args[0]], *words)
                for words in zip(*operands, strict=True)
            ]
        if op == ops.WRITE:
            index, data, mask = (self.images[arg] for arg in args[1:])
            return [
                builder.add_operation(
                    ops.ITE,
                    builder.add_operation(ops.EQ, index, address),
                    builder.blend_bits(word, data, mask),
                    word,
                )
                for address, word in zip(addresses, operands[0], strict=True)
            ]
        leaves = [builder.add_leaf(op, memory.word_width) for _ in addresses]
        for index, leaf in enumerate(leaves if op == ops.STATE else ()):
            self._add_register(memory, self._states[node], index, leaf)
        # Two tracked addresses may be equal, and then the first one's word counts.
        return [
            self._select_word(memory, address, leaves[:index], leaves[index])
            for index, address in enumerate(addresses)
        ]

    def _add_register(self, memory: Memory, state: State, index: int, leaf: int) -> None:
        initial, known = (
            self._get_constant_word(memory, contents, self.addresses[memory][index])
            for contents in (state.initial & state.known, state.known)
        )
        if initial is None or known is None:
            initial, known, self.approximated_leaves[leaf] = 0, 0, memory
        name = state.name and f"{state.name}@{index}"
        self._registers.append((State(leaf, state.next, initial, known, 0, name, 0), memory, index))

    def _abstract_read(self, memory: Memory, node: int) -> int:
        array, index = self._system.nodes[node][3]
        if (index := self.images[index]) in self.addresses[memory]:
            self.exact_reads.add(node)
            return self._words[array][self.addresses[memory].index(index)]
        free_word = self._builder.add_leaf(ops.INPUT, memory.word_width)
        self.approximated_leaves[free_word] = memory
        return self._select_word(memory, index, self._words[array], free_word)
