"""Signal correspondence (van Eijk), with k-induction for retimed circuits (Bjesse and Claessen).

Simulation from reset gives candidate classes, which are split until they are inductive. Several passes run in
order of cost, each on the circuit that the earlier ones have merged. The union of their equivalences is
inductive for the largest k, so it is a `Proof` on its own once it makes `bad` constant.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from portfolio.problems import Safety
from portfolio.problems.circuit import (
    FALSE,
    UNINITIALISED,
    AigLiterals,
    Circuit,
    make_literals,
    map_literals,
)
from portfolio.solvers.cdcl.state import MAX_VARIABLES
from portfolio.solvers.circuit.simulation import Words
from portfolio.solvers.circuit.sweeping import (
    ALL_LANES,
    EquivalenceClasses,
    SweepQuery,
    append_frame,
    create_classes,
    refine_classes,
    simulate_classes,
    simulate_path,
    sweep_classes,
)
from portfolio.transforms.builder import Builder
from portfolio.transforms.cone import sort_topologically

_CONFLICT_LIMIT = 2000
_PATH_COUNT = 20
_PATTERN_WORDS = 8

Unrolled = tuple[Circuit, AigLiterals]
"""A combinational circuit, and for each frame to check a row with the literal of each original node."""


def find_correspondence(problem: Safety, max_k: int, seed: int) -> tuple[AigLiterals, int]:
    """Return `Proof.equals`, and the k for which it is inductive. The constraints are not used."""
    search = _Search(problem, np.random.default_rng(seed))
    passes = [(search.match_latches, 1)]
    for k in (1 << exponent for exponent in range(max_k.bit_length())):
        passes += [(search.match_across_frames, k), (search.match_under_assumptions, k)][: 1 + (k <= 2)]
    for run_pass, k in passes:
        if (
            search.bad == FALSE
            or not search.is_bad_candidate
            or (k + 3) * problem.circuit.nodes > MAX_VARIABLES
        ):
            break
        run_pass(k)
    return search.equals, search.k


class _Search:
    def __init__(self, problem: Safety, rng: np.random.Generator) -> None:
        self._problem, self._rng, self._circuit = problem, rng, problem.circuit
        self.equals, self.k = problem.circuit.own_wires(), 1
        self._candidates = simulate_classes(problem.circuit, rng, _PATH_COUNT)
        """The classes that no path from reset has refuted."""

    @property
    def bad(self) -> int:
        return int(map_literals(self.equals, np.int32(self._problem.bad)))

    @property
    def is_bad_candidate(self) -> bool:
        return bool(map_literals(self._candidates.equals, np.int32(self._problem.bad)) == FALSE)

    def match_latches(self, k: int) -> None:
        """Assume only equivalences of initialised latches, which needs one frame and no base case."""
        circuit = self._circuit
        initialised = np.flatnonzero(circuit.resets != UNINITIALISED)
        nodes, polarities = np.append(0, circuit.first_latch + initialised), np.zeros(circuit.nodes, np.int32)
        polarities[nodes[1:]] = circuit.resets[initialised]
        classes = _restrict_classes(self._candidates.equals & ~1 | polarities, nodes)
        frame_classes = self._refine_by_sweeping(classes, self._unroll_latch_step)
        self._merge_nodes(classes.equals, k)
        # The swept frame has the circuit's numbering, and its equivalences follow from the latches'.
        self._merge_nodes(frame_classes.equals, k)

    def match_across_frames(self, k: int) -> None:
        """Sweep all k + 1 frames together, since retimed logic matches logic of another frame."""
        if classes := self._prove_base_case(k):
            self._refine_by_sweeping(classes, partial(self._unroll_step, k))
            self._merge_nodes(classes.equals, k)

    def match_under_assumptions(self, k: int) -> None:
        """Also assume that each merged node's own logic equals its representative, as recoded states need."""
        circuit, is_relevant = self._circuit, np.ones(self._circuit.nodes, np.bool_)
        if not (classes := self._prove_base_case(k)):
            return
        was_split = True
        while was_split:
            builder, frames = _unroll_frames(circuit.merged(classes.equals), k + 1, k, from_reset=False)
            merged = np.flatnonzero(classes.equals != circuit.own_wires())
            differences = [
                builder.add_xor(images[merged], map_literals(images, classes.equals[merged]))
                for images in frames
            ]
            assumption = builder.reduce_or(np.concatenate(differences)) ^ 1
            state = map_literals(frames[-1], map_literals(classes.equals, circuit.nexts))
            append_frame(builder, circuit, builder.inputs[len(builder.inputs) - circuit.inputs :], state)
            query = SweepQuery(builder.build_circuit(), classes, is_relevant, assumption)
            was_split = sweep_classes(query, self._rng, _CONFLICT_LIMIT, math.inf).was_split
        self._merge_nodes(classes.equals, k)

    def _merge_nodes(self, equals: AigLiterals, k: int) -> None:
        if not np.array_equal(equals, self._circuit.own_wires()):
            self.equals, self.k = map_literals(equals, self.equals), max(self.k, k)
            self._circuit = self._problem.circuit.merged(self.equals)

    def _prove_base_case(self, k: int) -> EquivalenceClasses | None:
        """Return the classes in the cone of `bad` that hold for k frames, or None if `bad` may be true."""
        nodes = np.union1d([0], sort_topologically(self._circuit, make_literals([self.bad])))
        classes = _restrict_classes(self._candidates.equals, nodes)
        builder, frames = _unroll_frames(self._circuit, k, k, from_reset=True)
        unrolled = builder.build_circuit(), np.array(frames)
        self._refine_by_sweeping(classes, lambda _: unrolled, is_inductive_step=False)
        if map_literals(classes.equals, np.int32(self.bad)) != FALSE:
            self._candidates = classes
            return None
        return classes

    def _unroll_latch_step(self, equals: AigLiterals) -> Unrolled:
        merged = self._circuit.merged(equals)
        next_values = merged.own_wires()
        next_values[merged.first_latch : merged.first_gate] = merged.nexts
        frame = Circuit(merged.first_gate - 1, make_literals(), make_literals(), merged.gates)
        return frame, next_values[None]

    def _unroll_step(self, k: int, equals: AigLiterals) -> Unrolled:
        circuit, merged = self._circuit, self._circuit.merged(equals)
        builder, frames = _unroll_frames(merged, k + 1, k, from_reset=False)
        inputs = builder.inputs[len(builder.inputs) - circuit.inputs :]
        images = builder.instantiate_circuit(circuit, inputs, map_literals(frames[-1], merged.nexts))
        return builder.build_circuit(), images[None]

    def _refine_by_sweeping(
        self,
        classes: EquivalenceClasses,
        unroll: Callable[[AigLiterals], Unrolled],
        is_inductive_step: bool = True,
    ) -> EquivalenceClasses:
        """Split `classes` until they hold in the frames of `unroll`. Return its nodes' proved classes."""
        unrolled_classes, saved_leaves = None, list[Words]()
        while True:
            unrolled, frames = unroll(classes.equals)
            patterns = [_simulate_leaves(unrolled, leaves) for leaves in saved_leaves]
            if _refine_in_frames(classes, patterns, frames):
                continue
            patterns = [_simulate_random_word(unrolled, self._rng) for _ in range(_PATTERN_WORDS)]
            if _refine_in_frames(classes, patterns, frames) and is_inductive_step:
                continue
            # Splitting `classes` only weakens the assumptions, so the nodes that differed before still do.
            unrolled_classes = unrolled_classes or create_classes(patterns[0])
            for values in patterns:
                refine_classes(unrolled_classes, values, ALL_LANES)
            members = np.flatnonzero(classes.equals != self._circuit.own_wires())
            roots = frames[:, np.concatenate([members, classes.equals[members] >> 1, [self.bad >> 1]])]
            is_relevant = np.zeros(unrolled.nodes, np.bool_)
            is_relevant[sort_topologically(unrolled, make_literals(roots))] = True
            # The sweep visits only gates.
            unread_leaves = is_relevant[: unrolled.first_gate, None].astype(np.int64) - 1
            is_relevant[: unrolled.first_gate] = False
            query = SweepQuery(unrolled, unrolled_classes, is_relevant)
            leaves = sweep_classes(query, self._rng, _CONFLICT_LIMIT, math.inf).counterexamples
            # A counter leaves the constant class one bit at a time. What refutes one bit also refutes the
            # next, if the latch that was merged until then has the right value.
            saved_leaves = [leaves | unread_leaves, leaves & ~unread_leaves]
            proved = np.where(is_relevant, unrolled_classes.equals, unrolled.own_wires())
            # As a simulation value, each representative's index is distinct, and is complemented like one.
            values = (proved >> 1 ^ -(proved & 1)).astype(np.int64)[:, None]
            if not (_refine_in_frames(classes, [values], frames) and is_inductive_step):
                return EquivalenceClasses(proved, unrolled_classes.members)


def _restrict_classes(equals: AigLiterals, nodes: AigLiterals) -> EquivalenceClasses:
    """Return the classes of `equals` among the sorted `nodes`. Every other node is its own class."""
    _, first_indices, class_indices = np.unique(equals[nodes] >> 1, return_index=True, return_inverse=True)
    representatives = nodes[first_indices[class_indices]]
    restricted = np.arange(0, 2 * len(equals), 2, dtype=np.int32)
    restricted[nodes] = 2 * representatives + ((equals[nodes] ^ equals[representatives]) & 1)
    return EquivalenceClasses(restricted, make_literals(np.append(nodes[representatives != nodes], 0)))


def _unroll_frames(
    circuit: Circuit, input_frames: int, frame_count: int, from_reset: bool
) -> tuple[Builder, list[AigLiterals]]:
    """Return a builder with inputs for `input_frames` frames, and each frame's node literals."""
    builder = Builder(circuit.latches + input_frames * circuit.inputs)
    state, inputs = np.split(builder.inputs, [circuit.latches])
    if from_reset:
        state = np.where(circuit.resets == UNINITIALISED, state, circuit.resets)
    frames = []
    for frame_inputs in np.split(inputs, input_frames)[:frame_count]:
        frames.append(builder.instantiate_circuit(circuit, frame_inputs, state))
        state = map_literals(frames[-1], circuit.nexts)
    return builder, frames


def _simulate_random_word(circuit: Circuit, rng: np.random.Generator) -> Words:
    return next(simulate_path(circuit, np.zeros((circuit.nodes, 1), np.int64), 1, rng))


def _simulate_leaves(circuit: Circuit, leaves: Words) -> Words:
    """The leaves are treated as latches, whose values the simulation takes as given."""
    values, nexts = np.zeros((circuit.nodes, 1), np.int64), np.zeros(circuit.inputs, np.int32)
    values[1 : circuit.first_gate] = leaves[1:]
    return next(simulate_path(Circuit(0, nexts, nexts, circuit.gates), values, 1, np.random.default_rng(0)))


def _refine_in_frames(classes: EquivalenceClasses, patterns: list[Words], frames: AigLiterals) -> bool:
    """Return whether `classes` was split."""
    was_split = False
    for row in frames:
        nodes, polarities = (row >> 1).astype(np.intp), -(row & 1).astype(np.int64)
        for values in patterns:
            was_split |= refine_classes(
                classes, (values.ravel()[nodes] ^ polarities).reshape(-1, 1), ALL_LANES
            )
    return was_split
