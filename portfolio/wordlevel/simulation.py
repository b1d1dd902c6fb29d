"""Simulates a transition system on Python integers."""

from collections.abc import Iterable, Iterator, Mapping

from portfolio.wordlevel.operators import CONST, INPUT, STATE, create_evaluator
from portfolio.wordlevel.system import TransitionSystem


def simulate_system(
    system: TransitionSystem, initial: Mapping[int, int], inputs: Iterable[Mapping[int, int]]
) -> Iterator[list[int]]:
    """Yield the value of every node in each frame, in a list that the next frame overwrites.

    `initial` maps state nodes to the values of their uninitialised bits. Missing values default to 0.
    """
    nodes = system.nodes
    values = [value if op == CONST else 0 for op, _, value, _ in nodes]
    input_nodes = [index for index, node in enumerate(nodes) if node[0] == INPUT]
    program = [
        (index, create_evaluator(op, width, value, [nodes[arg][1] for arg in args]), args)
        for index, (op, width, value, args) in enumerate(nodes)
        if op not in (CONST, INPUT, STATE)
    ]
    states = [state.apply_reset(initial.get(state.node, 0)) for state in system.states]
    get_value = values.__getitem__
    for frame in inputs:
        for state, value in zip(system.states, states, strict=True):
            values[state.node] = value
        for index in input_nodes:
            values[index] = frame.get(index, 0)
        for index, evaluate, args in program:
            values[index] = evaluate(*map(get_value, args))
        states = [values[state.next] for state in system.states]
        yield values
