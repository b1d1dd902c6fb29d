"""The bit-blaster against the word-level simulator, with which it shares no code."""

import io
import json
import random

import numpy as np
import pytest

from portfolio.checks.trace import replay_trace
from portfolio.formats import InputError, Limits
from portfolio.kinds.design_input import read_design
from portfolio.problems import Trace
from portfolio.wordlevel.simulation import simulate_system
from portfolio.wordlevel.system import MAGIC, Signal, TransitionSystem

BINARY = ["and", "or", "xor", "add", "sub", "mul", "udiv", "urem"]
OPERATORS = [*BINARY, "shl", "lshr", "ashr", "eq", "ult", "slt", "not", "parity", "ite", "sext"]
OPERATORS += ["extract", "read", "write"]


def build_system(rng, op):
    """One operator, whose operands are inputs in which some bits are constant."""
    width, other_width, word_count = rng.randint(1, 9), rng.randint(1, 9), rng.choice([1, 2, 3, 8, 11, 700])
    result, value, widths = {
        **dict.fromkeys(BINARY, (width, 0, [width, width])),
        **dict.fromkeys(["shl", "lshr", "ashr"], (width, 0, [width, other_width])),
        **dict.fromkeys(["eq", "ult", "slt"], (1, 0, [width, width])),
        "not": (width, 0, [width]),
        "parity": (1, 0, [width]),
        "ite": (width * word_count, 0, [1, width * word_count, width * word_count]),
        "sext": (width + other_width, 0, [width]),
        "extract": (width, other_width, [width + other_width + 1]),
        "read": (width, 0, [width * word_count, other_width + 2]),
        "write": (width * word_count, 0, [width * word_count, other_width + 2, width, width]),
    }[op]
    nodes, operands = [], []
    for size in widths:
        mask = rng.choice([-1, -1, 0, rng.getrandbits(size)]) & (1 << size) - 1
        first_index = len(nodes)
        nodes += [
            ("input", size, 0, []),
            ("const", size, mask, []),
            ("and", size, 0, [first_index, first_index + 1]),
        ]
        nodes += [("const", size, rng.choice([1 << rng.randrange(size), rng.getrandbits(size)]) & ~mask, [])]
        nodes += [("or", size, 0, [first_index + 2, first_index + 3])]
        operands.append(first_index + 4)
    nodes.append((op, result, value, operands))
    return TransitionSystem(nodes, [], [], [Signal(["y"], len(nodes) - 1, "output", [result - 1, 0], [])], {})


@pytest.mark.parametrize("op", OPERATORS)
def test_blasted_operator_matches_simulator(op):
    rng = random.Random(op)
    for _ in range(25):
        design, blasted = read_design(
            io.BytesIO(build_system(rng, op).to_bytes()), Limits(), with_outputs=True
        )
        inputs = np.random.default_rng(rng.getrandbits(32)).random((12, design.circuit.inputs)) < rng.choice(
            [0.2, 0.5]
        )
        trace = Trace(np.zeros(0, np.bool_), inputs)
        actual = [
            sum(int(bit) << index for index, bit in enumerate(row))
            for row in replay_trace(design.circuit, trace, design.outputs)
        ]
        assert actual == [
            values[-1] for values in simulate_system(blasted.system, *blasted.lift_trace(trace))
        ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"nodes": [["add", 1, 0, [0, 0]]]}, "malformed"),
        ({"nodes": [["input", 1, 0, []], ["not", 2, 0, [0]]]}, "node 1 do not match the operator not"),
        ({"nodes": [["input", 1, 0, []], ["not", 1, 0, [-1]]]}, "node 1 do not match"),
        ({"nodes": [["state", 1, 0, []]]}, "exactly one state"),
        ({"nodes": [["input", 2, 0, []]]}, "node 0 to have 1 bits"),
        ({"nodes": [["input", 1 << 40, 0, []]]}, "over the limit"),
        (
            {
                "nodes": [["input", 1 << 27, 0, []], ["parity", 1, 0, [0]]],
                "statements": [["assert", 1, "p", "", 1, False]],
            },
            "inputs, latches and gates",
        ),
        ({"statements": [["asert", 0, "p", "", 1, False]]}, "unknown statement kind"),
    ],
)
def test_reader_rejects_malformed_system(change, cause):
    document = {
        "nodes": [["input", 1, 0, []]],
        "states": [],
        "statements": [["assert", 0, "p", "", 1, False]],
        "signals": [],
        "top": {},
    }
    with pytest.raises(InputError, match=cause):
        read_design(io.BytesIO(MAGIC + json.dumps(document | change).encode()), Limits(), with_outputs=False)
