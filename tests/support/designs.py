import random

from portfolio.engine.circuit_conformance import generate_random_circuit
from tests.support.processes import ROOT

DESIGNS = ROOT / "examples/hardware"


def make_counter_aiger(bits, extra_bad=False):
    """Return an AIGER counter that fails when all bits are 1. With bits=60 it outlasts any test timeout."""
    gates, carry, latch_lines = [], 1, []

    def add_and_gate(left, right):
        gates.append(f"{2 * (bits + len(gates) + 1)} {left} {right}")
        return 2 * (bits + len(gates))

    for latch in range(2, 2 * bits + 2, 2):
        both_zero, carry = add_and_gate(latch ^ 1, carry ^ 1), add_and_gate(latch, carry)
        latch_lines.append(f"{latch} {add_and_gate(both_zero ^ 1, carry ^ 1)}")
    bads = [carry, *[2] * extra_bad]
    return "\n".join(
        map(
            str,
            [f"aag {bits + len(gates)} 0 {bits} 0 {len(gates)} {len(bads)}", *latch_lines, *bads, *gates, ""],
        )
    ).encode()


def generate_design(seed, property_count=6):
    """Return an AIGER file, and the explicit-state verdict of each of its properties."""
    rng, circuit = random.Random(seed), generate_random_circuit(seed)
    node_count = 1 + circuit.inputs + len(circuit.latches) + len(circuit.gates)
    bads = [circuit.bad, *(2 * rng.randrange(node_count) for _ in range(property_count - 1))]
    rng.shuffle(bads)
    lines = circuit.to_aiger().decode().splitlines()
    header, bad_index = lines[0].split(), 1 + circuit.inputs + len(circuit.latches)
    lines[bad_index : bad_index + 1] = map(str, bads)
    lines[0] = " ".join([*header[:6], str(len(bads)), *header[7:]])
    return "\n".join([*lines, ""]).encode(), [circuit._replace(bad=bad).compute_verdict() for bad in bads]
