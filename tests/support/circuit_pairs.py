"""Random sequential circuits, their retimed and mutated versions, and an explicit-state equivalence oracle.

A signal is a tuple: ("const", value), ("input", index), ("latch", name), ("not", a) or (operator, a, b).
"""

import itertools
import operator
import random
from typing import NamedTuple

INPUT_COUNT = 2
"""Input 0 is the reset, if the circuit has one."""

_OPERATORS = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


class Machine(NamedTuple):
    latches: dict
    """Maps a name to (next-state signal, initial value or None)."""

    outputs: list

    def simulate_frame(self, state, inputs):
        """Return (outputs, next state). A state has a value for each latch, in order."""
        values = dict(zip(self.latches, state, strict=True))
        return (
            [evaluate_signal(signal, inputs, values) for signal in self.outputs],
            tuple(evaluate_signal(signal, inputs, values) for signal, _ in self.latches.values()),
        )

    def to_aiger(self):
        literals = {("const", 0): 0, ("const", 1): 1}
        leaves = [("input", index) for index in range(INPUT_COUNT)] + [
            ("latch", name) for name in self.latches
        ]
        literals |= {leaf: 2 * node for node, leaf in enumerate(leaves, 1)}
        gates = []

        def add_gate(left, right):
            gates.append(f"{2 * (len(leaves) + len(gates) + 1)} {left} {right}")
            return 2 * (len(leaves) + len(gates))

        def encode_signal(signal):
            if signal not in literals:
                kind, (a, b) = signal[0], (encode_signal(signal[1]), encode_signal(signal[-1]))
                literals[signal] = {
                    "not": lambda: a ^ 1,
                    "and": lambda: add_gate(a, b),
                    "or": lambda: add_gate(a ^ 1, b ^ 1) ^ 1,
                    "xor": lambda: add_gate(add_gate(a, b) ^ 1, add_gate(a ^ 1, b ^ 1) ^ 1),
                }[kind]()
            return literals[signal]

        lines = [2 * node for node in range(1, INPUT_COUNT + 1)]
        for name, (signal, initial) in self.latches.items():
            literal = literals["latch", name]
            lines.append(f"{literal} {encode_signal(signal)} {literal if initial is None else initial}")
        lines += map(encode_signal, self.outputs)
        counts = len(leaves) + len(gates), INPUT_COUNT, len(self.latches), len(self.outputs), len(gates)
        header = " ".join(map(str, ["aag", *counts]))
        symbols = [f"l{index} {name}" for index, name in enumerate(self.latches)]
        return "".join(f"{line}\n" for line in [header, *lines, *gates, *symbols]).encode()


def evaluate_signal(signal, inputs, latch_values):
    kind, *operands = signal
    if kind in ("const", "input", "latch"):
        return {"const": (0, 1), "input": inputs, "latch": latch_values}[kind][operands[0]]
    values = [evaluate_signal(operand, inputs, latch_values) for operand in operands]
    return 1 - values[0] if kind == "not" else _OPERATORS[kind](*values)


def generate_machine(rng, has_reset):
    names = [f"r{index}" for index in range(rng.randint(2, 4))]
    latch_leaves = [("latch", name) for name in names]

    def generate_signal(depth, leaves):
        if depth == 0:
            return ("not", rng.choice(leaves)) if rng.random() < 0.3 else rng.choice(leaves)
        return rng.choice([*_OPERATORS]), *(generate_signal(rng.randrange(depth), leaves) for _ in range(2))

    latches = {}
    for name in names:
        signal = generate_signal(rng.randint(1, 2), [*latch_leaves, *[("input", 1)] * 2])
        if has_reset and rng.random() < 0.8:
            latches[name] = ("and", ("not", ("input", 0)), signal), None
        else:
            latches[name] = signal, rng.choice([0, 0, 1, 1, None])
    return Machine(latches, [generate_signal(2, latch_leaves) for _ in range(rng.randint(1, 2))])


def retime_machine(machine, rng):
    """Move two latches forwards over a gate. This preserves behaviour if both are initialised."""

    def is_movable(signal):
        return signal[0] in ("latch", "not") and (signal[0] == "latch" or is_movable(signal[1]))

    def shift_signal(signal):
        """Return the signal's value in the next frame."""
        if signal[0] == "latch":
            return machine.latches[signal[1]][0]
        return signal[0], *map(shift_signal, signal[1:])

    gates = [s for s in _list_signals(machine) if s[0] in _OPERATORS and all(map(is_movable, s[1:]))]
    if not gates:
        return machine
    gate, name = rng.choice(gates), f"t{rng.getrandbits(32)}"
    initial_values = {name: initial for name, (_, initial) in machine.latches.items()}
    is_known = all(initial_values[leaf[1]] is not None for leaf in _walk_signal(gate) if leaf[0] == "latch")
    new_latch = shift_signal(gate), evaluate_signal(gate, (), initial_values) if is_known else None
    return _substitute(machine._replace(latches={**machine.latches, name: new_latch}), gate, ("latch", name))


def mutate_machine(machine, rng):
    signal = rng.choice(_list_signals(machine))
    if signal[0] in _OPERATORS:
        return _substitute(machine, signal, (rng.choice([*_OPERATORS]), *signal[1:]))
    return _substitute(machine, signal, ("const", rng.getrandbits(1)))


def generate_pair(seed):
    """Return two machines, and the number of reset frames."""
    rng = random.Random(seed)
    reset_frames = rng.choice([0, 0, 1, 2])
    first = second = generate_machine(rng, reset_frames > 0)
    for _ in range(rng.randint(0, 3)):
        second = retime_machine(second, rng)
    return first, mutate_machine(second, rng) if rng.random() < 0.4 else second, reset_frames


def find_first_difference(first, second, reset_frames):
    """Return the first frame in which outputs can differ, or None, by search of the product's states."""
    choices = [
        {
            name: ((side, name), [initial]) if initial is not None else (name, [0, 1])
            for name, (_, initial) in m.latches.items()
        }
        for side, m in enumerate((first, second))
    ]
    domains = dict(choice for side_choices in choices for choice in side_choices.values())
    states = set()
    for values in itertools.product(*domains.values()):
        assignment = dict(zip(domains, values, strict=True))
        states.add(tuple(tuple(assignment[key] for key, _ in side.values()) for side in choices))
    visited = set()
    for frame in itertools.count():
        is_reset, successors = frame < reset_frames, set()
        for state, inputs in itertools.product(
            states, itertools.product([1] if is_reset else [0, 1], [0, 1])
        ):
            outputs, next_state = zip(
                first.simulate_frame(state[0], inputs), second.simulate_frame(state[1], inputs), strict=True
            )
            if outputs[0] != outputs[1] and not is_reset:
                return frame
            successors.add(next_state)
        visited |= set() if is_reset else states
        if not (states := successors - visited):
            break
    return None


def _walk_signal(signal):
    yield signal
    for operand in signal[1:]:
        if isinstance(operand, tuple):
            yield from _walk_signal(operand)


def _list_signals(machine):
    roots = machine.outputs + [signal for signal, _ in machine.latches.values()]
    return [signal for root in roots for signal in _walk_signal(root)]


def _substitute(machine, old, new):
    def rewrite_signal(signal):
        if signal == old:
            return new
        return tuple(map(rewrite_signal, signal)) if isinstance(signal, tuple) else signal

    latches = {name: (rewrite_signal(signal), initial) for name, (signal, initial) in machine.latches.items()}
    return Machine(latches, [*map(rewrite_signal, machine.outputs)])
