"""State merging, and the checks on a word-level engine's verdicts."""

import io
import random

import pytest

from portfolio.engine import Capabilities, Run
from portfolio.engine.word import WordEngine
from portfolio.formats import Limits
from portfolio.formats.btor2 import read_btor2
from portfolio.kinds import RejectedError
from portfolio.kinds.word_group import Unreachable, WordGroup
from portfolio.problems import Safe
from portfolio.transforms.equal_states import merge_equal_states
from portfolio.wordlevel.builder import NodeBuilder
from portfolio.wordlevel.safety import WordProof, WordTrace
from portfolio.wordlevel.simulation import simulate_system
from portfolio.wordlevel.system import State, TransitionSystem
from portfolio_plugins.word.engines import portfolio_engines

SHIFT_REGISTER = b"""; b0 fails in frame 2. b1 holds, but is 1-inductive only given b2.
1 sort bitvec 1
2 input 1 data
3 zero 1
4 state 1
5 state 1
6 init 1 4 3
7 init 1 5 3
8 next 1 4 2
9 next 1 5 4
10 bad 5
11 state 1
12 state 1
13 init 1 11 3
14 init 1 12 3
15 and 1 4 -4
16 next 1 11 15
17 next 1 12 11
18 bad 12
19 bad 11
"""

HELD_PRODUCT = b"""; One product is recomputed in each frame, and the other only when an operand has changed.
1 sort bitvec 1
2 sort bitvec 128
3 input 1 load
4 input 2
5 input 2
6 zero 2
7 one 1
10 state 2 a
11 state 2 b
12 state 1 was_loaded
13 state 2 recomputed
14 state 2 held
15 init 1 12 7
16 init 2 13 6
17 init 2 14 6
20 ite 2 3 4 10
21 ite 2 3 5 11
22 mul 2 10 11
23 ite 2 12 22 14
30 next 2 10 20
31 next 2 11 21
32 next 1 12 3
33 next 2 13 22
34 next 2 14 23
35 neq 1 13 14
36 bad 35
"""


class ScriptedEngine(WordEngine):
    def __init__(self, *verdicts, complete=True):
        self._verdicts, self.capabilities = verdicts, Capabilities(complete=complete)

    def solve_jointly(self, problem, run):
        data = problem.system.signals[0].node
        for members, verdict in self._verdicts:
            is_trace = isinstance(verdict, list)
            yield members, WordTrace({}, [{data: value} for value in verdict]) if is_trace else verdict


def create_group(design, **params):
    system = read_btor2(io.BytesIO(design), Limits())
    defaults = {"certify": False, "reset": [], "depth": None, "shortest": False}
    return WordGroup(system, system.statements, [], defaults | params)


def list_results(engine, **params):
    return [*create_group(SHIFT_REGISTER, **params).iterate_results(engine, Run())]


@pytest.mark.parametrize(
    ("verdicts", "cause"),
    [
        ([([0], WordProof(2))], "inductive step"),
        ([([0, 1], WordProof(3))], "base case"),
        ([([1], WordProof(1))], "inductive step"),
        ([([1], WordProof(-1))], "k >= 0"),
        ([([0], [1, 0])], "reaches 0 of its 1"),
        ([([0, 1], [1, 0, 0])], "reaches 1 of its 2"),
        ([([0], [2, 0, 0])], "does not fit"),
        ([([0], [1, 0, 0]), ([0], Safe())], "open members"),
        ([([3], Safe())], "open members"),
        ([([0], "safe")], "not an answer"),
    ],
)
def test_invalid_verdict_is_rejected(verdicts, cause):
    with pytest.raises(RejectedError, match=cause):
        list_results(ScriptedEngine(*verdicts))


def test_incomplete_engine_cannot_prove():
    with pytest.raises(RejectedError, match="complete=False"):
        list_results(ScriptedEngine(([1], WordProof(2)), complete=False))


@pytest.mark.parametrize(("first_verdict", "checked"), [(WordProof(1), True), (Safe(), False)])
def test_proof_is_checked_only_if_those_that_it_assumes_are(first_verdict, checked):
    engine = ScriptedEngine(([2], first_verdict), ([1], WordProof(1)))
    expected = [([2], Unreachable(checked)), ([1], Unreachable(checked))]
    assert list_results(engine) == expected
    assert list_results(engine, certify=True) == expected * checked


@pytest.mark.parametrize("params", [{"depth": 1}, {"shortest": True}])
def test_trace_that_misses_the_job_options_is_dropped(params):
    engine = ScriptedEngine(([0], [1, 0, 0, 0]))
    ((_, (_, inputs)),) = list_results(engine)
    assert len(inputs) == 3
    assert not list_results(engine, **params)


def test_wide_products_are_compared_by_congruence():
    _, induction = portfolio_engines()
    assert induction.solve(create_group(HELD_PRODUCT).problem, Run()) == WordProof(2)


def test_merged_states_keep_every_value():
    merged_count = 0
    for seed in range(300):
        rng, builder = random.Random(seed), NodeBuilder()
        data, *registers = (builder.add_leaf(op, 2) for op in ("input", *["state"] * 5))
        states = [
            State(
                node,
                builder.add_operation(rng.choice(["add", "add", "xor"]), rng.choice(registers), data),
                rng.choice([0, 0, 1]),
                rng.choice([3, 3, 3, 1]),
                0,
                "",
                0,
            )
            for node in registers
        ]
        system = TransitionSystem(builder.nodes, states, [], [], {})
        merged = merge_equal_states(system, registers, ())
        stimulus = (
            {node: rng.randrange(4) for node in registers},
            [{data: rng.randrange(4)} for _ in range(8)],
        )
        assert [*map(tuple, simulate_system(merged, *stimulus))] == [
            *map(tuple, simulate_system(system, *stimulus))
        ]
        merged_count += len(states) - len(merged.states)
    assert merged_count > 20
