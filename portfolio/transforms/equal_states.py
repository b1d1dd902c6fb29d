"""Merges word-level states that are always equal, which makes many more properties inductive.

States start in one class if their initial values are equal. Classes are split until, given the equalities,
the next-state functions within each class are structurally identical. The equalities are then inductive.
"""

from collections.abc import Collection, Sequence

from portfolio.wordlevel import operators as ops
from portfolio.wordlevel.system import State, TransitionSystem

_MAX_NODE_VISITS = 1 << 19


def merge_equal_states(
    system: TransitionSystem, roots: Sequence[int], arrays: Collection[int]
) -> TransitionSystem:
    """Each node keeps its index. Only the cone of `roots` is searched, and `arrays` are not merged."""
    nodes, cone = list(system.nodes), system.find_cone(roots)
    candidates = set(cone).difference(arrays)
    states = sorted(
        state
        for state in system.states
        if state.node in candidates and state.known == (1 << nodes[state.node][1]) - 1
    )
    representatives = _group_states(states, [(nodes[state.node][1], state.initial) for state in states])
    for _ in range(_MAX_NODE_VISITS // max(1, len(cone))):
        numbers = _number_values(system, cone, representatives)
        keys = [(representatives[state.node], numbers[state.next]) for state in states]
        if (refined := _group_states(states, keys)) == representatives:
            break
        representatives = refined
    else:
        return system
    for node, representative in representatives.items():
        if node != representative:
            nodes[node] = ops.EXTRACT, nodes[node][1], 0, [representative]
    return system._replace(
        nodes=nodes, states=[state for state in system.states if nodes[state.node][0] == ops.STATE]
    )


def _group_states(states: list[State], keys: list[tuple[int, int]]) -> dict[int, int]:
    """Map each state's node to the first one with the same key."""
    first_nodes: dict[tuple[int, int], int] = {}
    return {
        state.node: first_nodes.setdefault(key, state.node) for state, key in zip(states, keys, strict=True)
    }


def _number_values(
    system: TransitionSystem, cone: list[int], representatives: dict[int, int]
) -> dict[int, int]:
    """Give equal numbers to the nodes that are structurally identical after the states are merged."""
    numbers: dict[int, int] = {}
    first_nodes: dict[tuple[object, ...], int] = {}
    for node in cone:
        op, width, value, args = system.nodes[node]
        if op in (ops.STATE, ops.INPUT):
            numbers[node] = representatives.get(node, node)
        else:
            numbers[node] = first_nodes.setdefault((op, width, value, *map(numbers.__getitem__, args)), node)
    return numbers
