"""Tests signal correspondence and the miter against explicit-state search."""

import io
from collections import Counter

from portfolio.checks.induction import verify_proof
from portfolio.engine import Run
from portfolio.engine.circuit_conformance import generate_random_circuit
from portfolio.formats import Limits
from portfolio.formats.aiger import read_aiger
from portfolio.kinds.equiv import load_input
from portfolio.problems import Proof, Safety
from portfolio.problems.circuit import FALSE
from portfolio.solvers.circuit.correspondence import find_correspondence
from portfolio_plugins.circuit.correspondence import Correspondence
from portfolio_protocol.messages import Params
from tests.support.circuit_pairs import find_first_difference, generate_pair


def load_miter(first, second, reset_frames, **params):
    first_data, reset = first.to_aiger(), ["i0"] if reset_frames else []
    params = Params(split=len(first_data), reset=reset, reset_frames=reset_frames or 1, **params)
    file = io.BytesIO(first_data + second.to_aiger())
    return load_input(file, "text", params.model_dump(), Limits())[0].get_goal(0)


def test_verdicts_match_product_state_search():
    statuses = Counter()
    for seed in range(300):
        pair = generate_pair(seed)
        depth, goal = find_first_difference(*pair), load_miter(*pair, certify=True, shortest=True)
        fields = (goal.solve_trivially() or goal.solve(Correspondence(), Run(seed=seed))).fields
        expected = "pass" if depth is None else "fail", depth, True
        assert (fields["status"], fields.get("depth"), fields["checked"]) == expected, seed
        statuses[fields["status"]] += 1
    assert min(statuses["pass"], statuses["fail"]) > 80


def test_depth_counts_the_reset_frames():
    for seed in range(300, 420):
        pair = generate_pair(seed)
        if (depth := find_first_difference(*pair)) is not None and depth > pair[2]:
            for bound, status in ((depth - 1, "bounded"), (depth, "fail")):
                goal = load_miter(*pair, depth=bound, shortest=True)
                assert goal.solve(Correspondence(), Run()).fields["status"] == status, seed


def test_equivalences_are_inductive():
    """With `bad` false, the checker verifies only the equivalences."""
    depths = set()
    for seed in range(300):
        design = read_aiger(io.BytesIO(generate_random_circuit(seed).to_aiger()), Limits())
        equals, k = find_correspondence(Safety(design.circuit, int(design.bads[0])), 8, seed)
        assert verify_proof(Safety(design.circuit, FALSE), Proof(k, equals=equals)), seed
        depths.add(k)
    assert max(depths) > 1
