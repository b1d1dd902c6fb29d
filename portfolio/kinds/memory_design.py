"""Model checking of a design with large memories, of which the bit-level engines get an abstraction.

A proof of the abstraction holds for the design. A trace counts only once it replays on the design, and
otherwise the memories that it misread are expanded and the engine runs again.
"""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from portfolio.checks.vacuity import PathLength, measure_longest_path
from portfolio.checks.word_vacuity import measure_longest_word_path
from portfolio.engine import CircuitEngine, Run
from portfolio.engine.word import WordEngine
from portfolio.kinds.base import EncodedAnswer
from portfolio.kinds.design_model import LazyPickle
from portfolio.kinds.property_group import PropertyGroup
from portfolio.kinds.waves import encode_witness
from portfolio.kinds.word_design import Answers, WordDesignInput, WordPropertyGoal
from portfolio.kinds.word_group import WordGroup
from portfolio.kinds.word_waves import encode_word_trace
from portfolio.problems import Safety, Trace
from portfolio.transforms.bit_blasting import blast_system, group_statements, lower_stimulus
from portfolio.transforms.cone import Cone
from portfolio.transforms.gates import GateLimitError
from portfolio.transforms.memory_abstraction import MemoryAbstraction
from portfolio.wordlevel.memories import Memory, NormalisedSystem, has_large_memory, normalise_memories
from portfolio.wordlevel.simulation import simulate_system
from portfolio.wordlevel.system import Stimulus, TransitionSystem
from portfolio_protocol.answers import MEMO

_MAX_REFINED_NODES = 1 << 22
"""Each bit-level engine expands its own copy. Beyond this size they leave the design to word-level ones."""


class SpuriousTraceError(Exception):
    def __init__(self, misread_memories: Collection[Memory]) -> None:
        self.misread_memories = misread_memories


class AbstractedSystem(NamedTuple):
    original: TransitionSystem
    normalised: NormalisedSystem
    abstraction: MemoryAbstraction


def abstract_large_memories(system: TransitionSystem) -> AbstractedSystem | None:
    """Return None if there is no such memory, or if a lasso would have to close on its contents."""
    if not has_large_memory(system) or any(statement.kind == "live" for statement in system.statements):
        return None
    ports = [signal.node for signal in system.signals if signal.role == "input"]
    normalised = normalise_memories(system, [*ports, *(statement.node for statement in system.statements)])
    if not (memories := [memory for memory in normalised.memories if memory.is_large]):
        return None
    abstraction = MemoryAbstraction(normalised.system, memories)
    return AbstractedSystem(system, normalised, abstraction) if abstraction.memories else None


class MemoryDesignInput(WordDesignInput):
    """`blasted` is the abstraction."""

    def __init__(self, abstracted: AbstractedSystem, max_nodes: int, params: Mapping[str, Any]) -> None:
        super().__init__(blast_system(abstracted.abstraction.system, max_nodes, with_outputs=False), params)
        self._abstracted = LazyPickle(abstracted)

    @property
    def system(self) -> TransitionSystem:
        return self._abstracted.value.original

    @cached_property
    def digest(self) -> str:
        """Covers the whole concrete design and the options, but no source location."""
        statements = [statement._replace(name="", file="", line=0) for statement in self.system.statements]
        options = [self.params[name] for name in ("depth", "shortest", "reset", "reset_frames")]
        data = self.system._replace(statements=statements, top={}).to_bytes()
        return hashlib.sha256(data + repr(options).encode()).hexdigest()

    @cached_property
    def longest_path(self) -> PathLength:
        """The abstraction has more paths than the design, so it decides only if the assumptions are exact."""
        abstraction, depth = self._abstracted.value.abstraction, self.params["depth"]
        assumptions = [statement.node for statement in group_statements(abstraction.concrete)["c"]]
        if not (memories := abstraction.find_approximated_memories(assumptions)):
            return measure_longest_path(self.circuit, self.constraints, depth)
        with suppress(GateLimitError):
            return self._expand_memories(memories).longest_path
        return measure_longest_word_path(WordGroup(self.system, [], [], self.params).problem)

    def record_path_length(self, frame_count: int) -> None:
        """A path of the abstraction need not exist in the design."""

    def get_goal(self, index: int, proved: Sequence[int] = ()) -> "MemoryPropertyGoal":
        return MemoryPropertyGoal(self, index, proved)

    def concretise_trace(self, index: int, path: Trace) -> Stimulus:
        """Convert a trace of the abstraction to one of the design. Raises `SpuriousTraceError`."""
        assert self.blasted
        _, normalised, abstraction = self._abstracted.value
        statements = group_statements(abstraction.concrete)
        target, assumptions = statements["b"][index].node, [statement.node for statement in statements["c"]]
        stimulus, misread_memories = abstraction.concretise_stimulus(
            self.blasted.lift_trace(path), [target, *assumptions]
        )
        # A misread word may be irrelevant.
        for values in simulate_system(abstraction.concrete, *stimulus) if misread_memories else ():
            if not all(values[node] for node in assumptions):
                raise SpuriousTraceError(misread_memories)
        if misread_memories and not values[target]:
            raise SpuriousTraceError(misread_memories)
        return normalised.lift_stimulus(stimulus)

    def _expand_memories(self, memories: Collection[Memory]) -> "MemoryDesignInput":
        abstracted = self._abstracted.value
        remaining_memories = [memory for memory in abstracted.abstraction.memories if memory not in memories]
        abstraction = MemoryAbstraction(abstracted.normalised.system, remaining_memories)
        return MemoryDesignInput(
            abstracted._replace(abstraction=abstraction), _MAX_REFINED_NODES, self.params
        )

    def _solve_bit_level(
        self, indices: Sequence[int], proved: Sequence[int], engine: CircuitEngine, run: Run
    ) -> Answers:
        # A depth that is safe in the design need not be safe in the abstraction.
        model, run, open_indices, proved = self, replace(run, safe_depth=-1), list(indices), list(proved)
        while True:
            try:
                for decided, answer in _AbstractGroup(model, open_indices, proved).solve_goals(engine, run):
                    open_indices = [index for index in open_indices if index not in decided]
                    proved = proved + decided if answer and answer.fields.get("helps") else proved
                    yield decided, answer
                return
            except SpuriousTraceError as error:
                try:
                    model = model._expand_memories(error.misread_memories)
                except GateLimitError:
                    return


class _AbstractGroup(PropertyGroup):
    _model: MemoryDesignInput

    def _build_problem(self, cone: Cone, invariants: list[int]) -> Safety:
        """An invariant of the design may exclude paths of the abstraction, so it is a plain constraint."""
        return replace(super()._build_problem(cone, invariants), facts=0)

    def _encode_failure(self, index: int, path: Trace) -> EncodedAnswer:
        return self._model.get_goal(index).encode_stimulus(self._model.concretise_trace(index, path))


class MemoryPropertyGoal(WordPropertyGoal):
    _model: MemoryDesignInput

    def compute_fingerprint(self, secret: bytes) -> str:
        return hashlib.sha256(f"memories {self._model.digest} {self._index}".encode()).hexdigest()

    def solve(self, engine: CircuitEngine | WordEngine, run: Run) -> EncodedAnswer | None:
        return self._solve_as_group(engine, run)

    def replay_memo(self, memo: bytes) -> EncodedAnswer:
        initial, *inputs = (
            {int(node): int(value, 16) for node, value in row.items()} for row in json.loads(memo)
        )
        return self.encode_stimulus((initial, inputs))

    def encode_stimulus(self, stimulus: Stimulus) -> EncodedAnswer:
        system, prop, (initial, inputs) = self._model.system, self._property, stimulus
        frames = encode_word_trace(
            system, stimulus, prop.label, group_statements(system)["b"][self._index].node
        )
        if "witness" not in frames:
            path = lower_stimulus(system, stimulus)
            frames["witness"] = encode_witness(prop.label, path.initial, path.inputs)
        frames[MEMO] = json.dumps(
            [{node: hex(value) for node, value in row.items()} for row in (initial, *inputs)]
        ).encode()
        fields = {
            "status": "pass" if prop.expects_trace else "fail",
            "checked": True,
            "depth": len(inputs) - 1,
        }
        return EncodedAnswer({**fields, "frames": [*frames]}, [*frames.values()])
