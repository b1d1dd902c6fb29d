"""Runs a word-level engine on safety properties of one kind, and checks each of its verdicts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from portfolio.checks.induction import InvalidProofError
from portfolio.checks.word_induction import verify_word_proof
from portfolio.engine import Run
from portfolio.engine.word import WordEngine
from portfolio.kinds.base import RejectedError
from portfolio.problems import Safe
from portfolio.transforms.equal_states import merge_equal_states
from portfolio.wordlevel import operators as ops
from portfolio.wordlevel.builder import NodeBuilder, create_register
from portfolio.wordlevel.memories import normalise_memories
from portfolio.wordlevel.safety import WordProof, WordSafety, WordTrace
from portfolio.wordlevel.simulation import simulate_system
from portfolio.wordlevel.system import Statement, Stimulus, TransitionSystem


class Unreachable(NamedTuple):
    checked: bool


class WordGroup:
    def __init__(
        self,
        system: TransitionSystem,
        members: Sequence[Statement],
        proved: Sequence[Statement],
        params: Mapping[str, Any],
    ) -> None:
        assumptions = [statement for statement in system.statements if statement.kind == "assume"]
        roots = [statement.node for statement in (*members, *proved, *assumptions)]
        self._normalised = normalise_memories(system, roots)
        self._requires_check = params["certify"]
        system, memories, images = self._normalised
        arrays = {node for memory in memories for node in memory.nodes}
        system = merge_equal_states(system, [images[root] for root in roots], arrays)
        builder = NodeBuilder(system.nodes)
        constraints = [images[statement.node] for statement in assumptions]
        bads = [images[statement.node] for statement in (*members, *proved)]
        if params["reset"]:
            system, is_after_reset = _add_reset_counter(system, builder, params["reset_frames"])
            constraints += [
                builder.add_operation(ops.OR, is_after_reset, _find_reset_node(system, builder, name))
                for name in params["reset"]
            ]
            bads = [
                bad if statement.initial else builder.add_operation(ops.AND, is_after_reset, bad)
                for bad, statement in zip(bads, (*members, *proved), strict=True)
            ]
        constraints += [builder.add_operation(ops.NOT, bad) for bad in bads[len(members) :]]
        self.problem = WordSafety(
            system._replace(nodes=builder.nodes),
            bads[: len(members)],
            constraints,
            params["depth"],
            params["shortest"],
            memories,
        )

    def iterate_results(
        self, engine: WordEngine, run: Run
    ) -> Iterator[tuple[list[int], Stimulus | Unreachable]]:
        """Yield indices of members, with a trace of the original system or the fact that there is none."""
        problem, open_members = self.problem, set(range(len(self.problem.members)))
        proved_nodes, is_checked = list[int](), True
        for members, verdict in engine.solve_jointly(problem, run):
            if not (members and open_members.issuperset(members) and len(set(members)) == len(members)):
                raise RejectedError(f"expected a verdict on open members, got one on {members!r:.80}")
            open_members.difference_update(members)
            if isinstance(verdict, WordTrace):
                for member, frame in self._find_bad_frames(members, verdict).items():
                    is_too_deep = problem.depth is not None and frame > problem.depth
                    if is_too_deep or (problem.shortest and frame and not verdict.shortest):
                        return
                    yield (
                        [member],
                        self._normalised.lift_stimulus((verdict.initial, verdict.inputs[: frame + 1])),
                    )
                continue
            if not isinstance(verdict, WordProof | Safe):
                raise RejectedError(
                    f"{type(verdict).__name__} is not an answer: expected WordTrace, WordProof or Safe"
                )
            if not engine.capabilities.complete:
                raise RejectedError(
                    f"an engine with complete=False cannot prove, but returned {type(verdict).__name__}"
                )
            nodes = [problem.members[member] for member in members]
            # A proof may assume earlier ones, so it is checked only if they are.
            is_checked = (
                is_checked
                and isinstance(verdict, WordProof)
                and self._verify_proof(nodes, proved_nodes, verdict)
            )
            if self._requires_check and not is_checked:
                return
            proved_nodes += nodes
            yield list(members), Unreachable(is_checked)

    def _verify_proof(self, members: list[int], proved_nodes: list[int], proof: WordProof) -> bool:
        problem, builder = self.problem, NodeBuilder(self.problem.system.nodes)
        constraints = [*problem.constraints, *(builder.add_operation(ops.NOT, node) for node in proved_nodes)]
        system = problem.system._replace(nodes=builder.nodes)
        try:
            return verify_word_proof(
                replace(problem, system=system, members=members, constraints=constraints),
                proof,
                is_limited=not self._requires_check,
            )
        except InvalidProofError as error:
            raise RejectedError(str(error)) from None

    def _find_bad_frames(self, members: Sequence[int], trace: WordTrace) -> dict[int, int]:
        """Return the first frame in which each of `members` is bad."""
        problem, bad_frames = self.problem, dict[int, int]()
        for op, values in ((ops.STATE, trace.initial), *((ops.INPUT, values) for values in trace.inputs)):
            for node, value in values.items():
                node_op, width, _, _ = problem.system.nodes[node]
                if node < 0 or node_op != op or type(value) is not int or value >> width:
                    raise RejectedError(f"the trace's value for node {node} does not fit a {width}-bit {op}")
        for frame, node_values in enumerate(simulate_system(problem.system, trace.initial, trace.inputs)):
            if not all(node_values[node] for node in problem.constraints):
                raise RejectedError(f"the trace violates a constraint in frame {frame}")
            bad_frames = {
                member: frame for member in members if node_values[problem.members[member]]
            } | bad_frames
            if len(bad_frames) == len(members):
                return bad_frames
        raise RejectedError(f"the trace reaches {len(bad_frames)} of its {len(members)} members")


def _add_reset_counter(
    system: TransitionSystem, builder: NodeBuilder, frame_count: int
) -> tuple[TransitionSystem, int]:
    """Also returns the node that is 1 from frame `frame_count` on."""
    counter = builder.add_leaf(ops.STATE, width := max(1, frame_count.bit_length()))
    is_in_reset = builder.add_operation(ops.ULT, counter, builder.add_constant(frame_count, width))
    register = create_register(
        counter, builder.add_operation(ops.ADD, counter, builder.resize_word(is_in_reset, width)), 0, width
    )
    return system._replace(states=[*system.states, register]), builder.add_operation(ops.NOT, is_in_reset)


def _find_reset_node(system: TransitionSystem, builder: NodeBuilder, name: str) -> int:
    """`DesignModel` has checked that `name` is a port of one bit, whose own name may have an index."""
    ports = {signal.name: signal.node for signal in system.signals if signal.role == "input"}
    if (port := name.removeprefix("!")) not in ports:
        port = next(candidate for candidate in ports if candidate.startswith(f"{port}["))
    return builder.add_operation(ops.NOT, ports[port]) if name.startswith("!") else ports[port]
