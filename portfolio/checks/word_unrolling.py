"""Unrolls a word-level system into clauses, without expanding its large memories.

One step of the design is blasted with each read of a large memory as an input. In the unrolling, that input
is constrained by read-over-write rules and, at an unwritten memory, by Ackermann's functional consistency.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import numpy as np

from portfolio.checks.frames import open_cone_solver, unroll_circuit
from portfolio.problems.circuit import AigLiterals, Circuit, as_literals, make_literals, map_literals
from portfolio.transforms.bit_blasting import blast_system
from portfolio.transforms.gates import GateBuilder, GateLimitError, Word, to_list
from portfolio.transforms.memory_abstraction import MemoryAbstraction, list_port_nodes
from portfolio.wordlevel import operators as ops
from portfolio.wordlevel.memories import ARRAY_OPERANDS, Memory
from portfolio.wordlevel.safety import WordSafety
from portfolio.wordlevel.system import Signal, TransitionSystem

MAX_NODES = 1 << 24


class StepCircuit:
    """The design without its large memories. Its outputs are the roots and the memories' ports."""

    def __init__(self, problem: WordSafety, max_nodes: int) -> None:
        self.problem, self.system, self.max_nodes = problem, problem.system, max_nodes
        cone = set(problem.system.find_cone([*problem.members, *problem.constraints]))
        memories = [memory for memory in problem.memories if memory.is_large]
        abstraction = MemoryAbstraction(self.system._replace(statements=[]), memories, tracks_words=False)
        self.memories = [
            memory._replace(
                nodes=tuple(filter(cone.__contains__, memory.nodes)),
                reads=tuple(filter(cone.__contains__, memory.reads)),
            )
            for memory in memories
        ]
        ports = [
            port
            for memory in self.memories
            for port in (*memory.reads, *list_port_nodes(self.system, memory))
        ]
        outputs = [*dict.fromkeys([*problem.members, *problem.constraints, *ports])]
        widths = [self.system.nodes[node][1] for node in outputs]
        signals = [
            Signal([""], abstraction.images[node], "output", [width - 1, 0], [])
            for node, width in zip(outputs, widths, strict=True)
        ]
        system = abstraction.system._replace(signals=signals)
        self.design = blast_system(system, max_nodes, with_outputs=True).design
        self.columns = {
            node: slice(end - width, end)
            for node, width, end in zip(outputs, widths, accumulate(widths), strict=True)
        }


@contextmanager
def open_unrolling(
    step: StepCircuit, frame_count: int, from_reset: bool
) -> Iterator[tuple[Any, Iterator[list[int]]]]:
    """Yield a solver, and an iterator that adds each frame's constraints and yields its members' literals.

    Raises `GateLimitError` if the unrolling exceeds `step.max_nodes`.
    """
    unrolling = _Unrolling(step, frame_count, from_reset)
    circuit, axioms = unrolling.build_circuit()
    constraints, bads = map(unrolling.get_bits, (step.problem.constraints, step.problem.members))
    roots = np.concatenate([axioms, constraints.ravel(), bads.ravel()])
    with open_cone_solver(circuit, roots) as (solver, images):

        def assert_literals(literals: AigLiterals) -> None:
            solver.append_formula(as_literals(map_literals(images, literals)).reshape(-1, 1).tolist())

        def iterate_frames() -> Iterator[list[int]]:
            for frame in range(frame_count):
                assert_literals(constraints[frame])
                yield as_literals(map_literals(images, bads[frame])).tolist()

        assert_literals(axioms)
        yield solver, iterate_frames()


class _Unrolling:
    def __init__(self, step: StepCircuit, frame_count: int, from_reset: bool) -> None:
        self._step, self._frame_count, self._from_reset = step, frame_count, from_reset
        self._states = {state.node: state for state in step.system.states}
        fresh_count = sum(_count_fresh_bits(step.system, memory, frame_count) for memory in step.memories)
        if frame_count * step.design.circuit.nodes + fresh_count > step.max_nodes:
            raise GateLimitError
        unrolled, frame_literals = unroll_circuit(step.design.circuit, frame_count, from_reset)
        self._gates = GateBuilder(unrolled.inputs + fresh_count, 0, step.max_nodes)
        self._fresh_bits = self._gates.inputs[unrolled.inputs :]
        node_map = self._gates.append_circuit(unrolled)
        self._outputs = np.array(
            [
                map_literals(node_map, map_literals(literals, step.design.outputs))
                for literals in frame_literals
            ]
        )
        self._words = defaultdict[tuple[Memory, tuple[int, ...]], dict[tuple[int, int], Word]](dict)
        """By memory and address: the word of each (frame, array)."""

        self._leaf_reads = defaultdict[tuple[int, int], list[tuple[Word, Word]]](list)
        """By (frame, leaf): each address at which it was read, with its fresh word."""

    def get_bits(self, nodes: Sequence[int]) -> AigLiterals:
        """Return the literals of one-bit `nodes`, with a row for each frame."""
        return self._outputs[:, [self._step.columns[node].start for node in nodes]]

    def build_circuit(self) -> tuple[Circuit, AigLiterals]:
        """Also returns the literals that are true if every read has its memory's word."""
        axioms = [
            self._gates.is_equal(self._get_word(frame, read), self._read_word(memory, frame, read))
            for frame in range(self._frame_count)
            for memory in self._step.memories
            for read in memory.reads
        ]
        self._gates.flush_gates()
        return self._gates.build_circuit(), make_literals(axioms)

    def _get_word(self, frame: int, node: int) -> Word:
        return to_list(self._outputs[frame, self._step.columns[node]])

    def _list_sources(self, frame: int, array: int) -> list[tuple[int, int]]:
        op, _, _, args = self._step.system.nodes[array]
        if op == ops.STATE and frame:
            return [(frame - 1, self._states[array].next)]
        return [(frame, arg) for arg in args[ARRAY_OPERANDS.get(op, slice(0))]]

    def _read_word(self, memory: Memory, frame: int, read: int) -> Word:
        array, index = self._step.system.nodes[read][3]
        address = self._get_word(frame, index)
        words = self._words[memory, tuple(address)]
        missing_keys, stack = set(), [(frame, array)]
        while stack:
            if (key := stack.pop()) not in words and key not in missing_keys:
                missing_keys.add(key)
                stack += self._list_sources(*key)
        for key in sorted(missing_keys):
            sources = [words[source] for source in self._list_sources(*key)]
            words[key] = self._compute_word(memory, *key, address, sources)
        return words[frame, array]

    def _compute_word(
        self, memory: Memory, frame: int, array: int, address: Word, sources: list[Word]
    ) -> Word:
        gates, (op, _, contents, args) = self._gates, self._step.system.nodes[array]
        gates.reserve_gates(0)
        if op == ops.CONST:
            return self._read_contents(memory, contents, address)
        if op == ops.ITE:
            return to_list(gates.select_word(self._get_word(frame, args[0])[0], *sources))
        if op == ops.WRITE:
            index, data, mask = (self._get_word(frame, arg) for arg in args[1:])
            is_hit = gates.is_equal(index, address)
            enables = {bit: gates.make_and(is_hit, bit) for bit in dict.fromkeys(mask)}
            return [*map(gates.make_mux, map(enables.__getitem__, mask), data, sources[0])]
        if sources:
            return sources[0]
        word, self._fresh_bits = (
            to_list(self._fresh_bits[: memory.word_width]),
            self._fresh_bits[memory.word_width :],
        )
        self._leaf_reads[frame, array].append((address, word))
        for earlier_address, earlier_word in self._leaf_reads[frame, array][-2::-1]:
            word = to_list(gates.select_word(gates.is_equal(earlier_address, address), earlier_word, word))
        if op == ops.INPUT or not self._from_reset or not (state := self._states[array]).known:
            return word
        known, initial = (
            self._read_contents(memory, bits, address) for bits in (state.known, state.initial & state.known)
        )
        return [*map(gates.make_mux, known, initial, word)]

    def _read_contents(self, memory: Memory, contents: int, address: Word) -> Word:
        gates, (default, words) = self._gates, memory.split_words(contents)
        gates.reserve_gates(len(words) * (memory.word_width + len(address)))
        result = _to_bits(default, memory.word_width)
        for index, word in words.items():
            is_hit = gates.is_equal(_to_bits(index, len(address)), address)
            result = to_list(gates.select_word(is_hit, _to_bits(word, memory.word_width), result))
        return result


def _to_bits(value: int, width: int) -> Word:
    return [value >> bit & 1 for bit in range(width)]


def _count_fresh_bits(system: TransitionSystem, memory: Memory, frame_count: int) -> int:
    """An upper bound: each read may reach every state in frame 0, and every input in every frame."""
    leaf_count = sum(
        {ops.STATE: 1, ops.INPUT: frame_count}.get(system.nodes[node][0], 0) for node in memory.nodes
    )
    return leaf_count * len(memory.reads) * frame_count * memory.word_width
