import itertools

import numpy as np
import pytest

from portfolio.kinds.influence import FIXED_GROUP, minimize_input_groups
from portfolio.problems.circuit import make_literals
from portfolio.transforms.builder import Builder


def compute_truth_table(circuit, literal):
    rows = np.array([*itertools.product([False, True], repeat=circuit.inputs)])
    nodes = [np.zeros(len(rows), bool), *rows.T]
    for left, right in circuit.gates.reshape(-1, 2):
        nodes.append((nodes[left >> 1] ^ bool(left & 1)) & (nodes[right >> 1] ^ bool(right & 1)))
    return rows, nodes[literal >> 1] ^ bool(literal & 1)


@pytest.mark.parametrize("seed", range(5))
def test_all_group_sets_determine_output_and_last_is_minimal(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        builder = Builder(9)
        literals = builder.inputs
        for gate in rng.choice([builder.add_and, builder.add_or, builder.add_xor], 8):
            literals = np.append(
                literals, gate(*rng.choice(literals[-12:], (2, 3)) ^ rng.integers(2, size=(2, 3)))
            )
        circuit, groups, row = (
            builder.build_circuit(),
            make_literals(rng.integers(7, size=9)),
            rng.integers(512),
        )
        rows, results = compute_truth_table(circuit, literals[-1])
        group_sets = [
            *minimize_input_groups(circuit, int(literals[-1]) ^ (not results[row]), rows[row], groups)
        ]
        reduced_sets = [np.delete(group_sets[-1], index) for index in range(len(group_sets[-1]))]
        row_masks = [
            (rows == rows[row])[:, np.isin(groups, [FIXED_GROUP, *group_set])].all(axis=1)
            for group_set in group_sets + reduced_sets
        ]
        is_determined = [(results[mask] == results[row]).all() for mask in row_masks]
        assert is_determined == [True] * len(group_sets) + [False] * len(reduced_sets)


def test_wide_conjunction_keeps_all_relevant_inputs():
    builder = Builder(20_000)
    literal = builder.reduce_and(builder.inputs[5:])
    groups = make_literals(range(1, 20_001))
    *_, minimal_groups = minimize_input_groups(
        builder.build_circuit(), literal, np.ones(20_000, bool), groups
    )
    assert sorted(minimal_groups) == groups[5:].tolist()
