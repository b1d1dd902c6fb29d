"""Memory normalisation, the abstraction, the Bitwuzla encoding and the checker, against flat simulation."""

import io
import random
from contextlib import nullcontext
from dataclasses import replace

import pytest

from portfolio.checks.induction import InvalidProofError
from portfolio.checks.word_induction import verify_word_proof
from portfolio.engine import Run
from portfolio.engine.word_cases import generate_random_design
from portfolio.formats import Limits
from portfolio.formats.btor2 import read_btor2
from portfolio.transforms.memory_abstraction import MemoryAbstraction
from portfolio.wordlevel.builder import NodeBuilder
from portfolio.wordlevel.memories import normalise_memories
from portfolio.wordlevel.safety import WordProof, WordSafety, WordTrace
from portfolio.wordlevel.simulation import simulate_system
from portfolio.wordlevel.system import State, Statement, TransitionSystem
from portfolio_plugins.word.encoding import Encoding
from portfolio_plugins.word.engines import portfolio_engines
from portfolio_plugins.word.unrolling import Unrolling
from tests.wordlevel.test_bit_blasting import OPERATORS, build_system

BMC, INDUCTION = portfolio_engines()
FRAME_COUNT = 4


def build_problem(system):
    normalised = normalise_memories(system, [statement.node for statement in system.statements])
    members, constraints = (
        [statement.node for statement in normalised.system.statements if statement.kind == kind]
        for kind in ("assert", "assume")
    )
    return WordSafety(normalised.system, members, constraints, memories=normalised.memories), normalised


def build_memory_system(rng):
    """Return a system with masked and out-of-range accesses, and the node that concatenates its reads."""
    builder, word_count, width = NodeBuilder(), rng.choice([64, 70]), 16
    size = word_count * width
    first, second = (builder.add_leaf("state", size) for _ in range(2))
    frozen = [builder.add_leaf("state", 7) for _ in range(2)]
    indices = [
        *frozen,
        builder.add_leaf("input", 7),
        builder.add_leaf("input", 2),
        builder.add_constant(1, 9),
    ]

    def pick_contents():
        return rng.choice([0, (1 << size) - 1, rng.getrandbits(size), 0xFF0 << width])

    arrays = [
        first,
        second,
        rng.choice([builder.add_leaf("input", size), builder.add_constant(pick_contents(), size)]),
    ]
    for _ in range(4):
        data, mask = (builder.add_leaf("input", width) for _ in range(2))
        written = builder.add_operation(
            "write", rng.choice([first, *arrays]), rng.choice(indices), data, mask
        )
        arrays.append(builder.add_operation("ite", builder.add_leaf("input", 1), written, rng.choice(arrays)))
    reads = [
        builder.add_node("read", width, 0, [rng.choice([first, *arrays[3:]]), index]) for index in indices
    ]
    output = builder.add_operation("concat", *reads, builder.extract_bits(arrays[-1], 2 * width + 3, 5))
    states = [State(node, node, 0, 0, 0, "", 0) for node in frozen]
    states += [
        State(node, rng.choice(arrays[3:]), pick_contents(), pick_contents(), width, "", 0)
        for node in arrays[:2]
    ]
    return TransitionSystem(builder.nodes, states, [], [], {}), output


def draw_stimulus(rng, system):
    """Indices often collide."""
    initial, *inputs = (
        {
            node: rng.choice([0, 1, 2, 65, 100]) if width == 7 else rng.getrandbits(width)
            for node, (op, width, _, _) in enumerate(system.nodes)
            if op == leaf_op
        }
        for leaf_op in ("state", *["input"] * FRAME_COUNT)
    )
    return initial, inputs


def pin_stimulus(system, stimulus, output):
    """Assume `stimulus`. Assert that `output` differs from its simulated values, and that it equals them."""
    builder, (initial, inputs) = NodeBuilder(system.nodes), stimulus
    frame = builder.add_leaf("state", 3)
    is_running = builder.add_operation("ult", frame, builder.add_constant(FRAME_COUNT, 3))
    next_frame = builder.add_operation("add", frame, builder.resize_word(is_running, 3))

    def equals_sequence(node, values):
        expected = node
        for index, value in enumerate(values):
            is_current = builder.add_operation("eq", frame, builder.add_constant(index, 3))
            expected = builder.add_operation(
                "ite", is_current, builder.add_constant(value, builder.get_width(node)), expected
            )
        return builder.add_operation("eq", node, expected)

    outputs = [values[output] for values in simulate_system(system, *stimulus)]
    is_expected = equals_sequence(output, outputs)
    is_last = builder.add_operation("eq", frame, builder.add_constant(FRAME_COUNT - 1, 3))
    nodes = [("assume", equals_sequence(node, [row[node] for row in inputs])) for node in inputs[0]]
    nodes += [
        ("assert", builder.add_operation("not", is_expected)),
        ("assert", builder.add_operation("and", is_last, is_expected)),
    ]
    states = [
        state._replace(
            initial=state.initial & state.known | initial[state.node] & ~state.known,
            known=(1 << builder.get_width(state.node)) - 1,
        )
        for state in system.states
    ]
    statements = [Statement(kind, node, "", "", 0, False) for kind, node in nodes]
    return TransitionSystem(
        builder.nodes, [*states, State(frame, next_frame, 0, 7, 0, "", 0)], statements, [], {}
    )


def freeze_array_inputs(system):
    """An assumption on a whole array would make it a plain bit vector."""
    nodes = [
        ("const", width, 5, []) if op == "input" and width > 1000 else (op, width, *rest)
        for op, width, *rest in system.nodes
    ]
    return system._replace(nodes=nodes)


def assert_engine_matches_simulator(system, output, rng):
    problem, _ = build_problem(pin_stimulus(system, draw_stimulus(rng, system), output))
    verdicts = BMC.solve_jointly(replace(problem, depth=FRAME_COUNT - 1), Run())
    assert [(members, type(verdict).__name__) for members, verdict in verdicts] == [
        ([1], "WordTrace"),
        ([0], "Safe"),
    ]
    return problem


@pytest.mark.parametrize("op", OPERATORS)
def test_bitwuzla_operator_matches_simulator(op):
    rng = random.Random(op)
    for _ in range(6):
        system = build_system(rng, op)
        assert_engine_matches_simulator(system, len(system.nodes) - 1, rng)


@pytest.mark.parametrize("seed", range(8))
def test_array_encodings_match_simulator(seed):
    system, output = build_memory_system(rng := random.Random(seed))
    problem = assert_engine_matches_simulator(freeze_array_inputs(system), output, rng)
    assert problem.memories
    holding = replace(problem, members=problem.members[:1])
    assert verify_word_proof(holding, WordProof(FRAME_COUNT), False)
    step = Unrolling(Encoding(holding), from_reset=False, seed=0)
    for k in range(FRAME_COUNT):
        step.add_frame()
        has_counterexample = step.find_reachable_members([0], is_inductive_step=True)
        with (
            pytest.raises(InvalidProofError, match="inductive step") if has_counterexample else nullcontext()
        ):
            assert verify_word_proof(holding, WordProof(k), False)
    with pytest.raises(InvalidProofError, match="base case"):
        verify_word_proof(replace(problem, members=problem.members[1:]), WordProof(FRAME_COUNT), False)


@pytest.mark.parametrize("seed", range(20))
def test_concrete_behaviour_exists_in_abstraction_and_is_recovered(seed):
    system, output = build_memory_system(rng := random.Random(seed))
    builder = NodeBuilder(system.nodes)
    *_, values = simulate_system(system, *draw_stimulus(rng, system))
    is_expected = builder.add_operation(
        "eq", output, builder.add_constant(values[output], builder.get_width(output))
    )
    system = system._replace(
        nodes=builder.nodes, statements=[Statement("assert", is_expected, "", "", 0, False)]
    )
    problem, normalised = build_problem(system)

    def reaches_target(stimulus):
        return [
            values[is_expected] for values in simulate_system(system, *normalised.lift_stimulus(stimulus))
        ][-1]

    trace = BMC.solve(replace(problem, depth=FRAME_COUNT), Run())
    assert reaches_target((trace.initial, trace.inputs))
    abstraction = MemoryAbstraction(problem.system, problem.memories)
    assert abstraction.memories
    abstract_trace = BMC.solve(
        replace(build_problem(abstraction.system)[0], depth=len(trace.inputs) - 1), Run()
    )
    stimulus, misread_memories = abstraction.concretise_stimulus(
        (abstract_trace.initial, abstract_trace.inputs), problem.members
    )
    assert misread_memories or reaches_target(stimulus)


def test_joint_induction_and_checker_match_explicit_state_search():
    counts = {WordTrace: 0, WordProof: 0}
    for seed in range(16):
        case = generate_random_design(seed)
        problem, _ = build_problem(read_btor2(io.BytesIO(case.to_btor2()), Limits()))
        depths, proved = [depth for _, depth in case.compute_verdicts()], []
        for members, verdict in INDUCTION.solve_jointly(replace(problem, depth=7), Run()):
            counts[type(verdict)] = counts.get(type(verdict), 0) + len(members)
            if isinstance(verdict, WordTrace):
                assert {depths[member] for member in members} == {len(verdict.inputs) - 1}
            elif isinstance(verdict, WordProof):
                assert {depths[member] for member in members} == {None}
                proved += [problem.members[member] for member in members]
                assert verify_word_proof(replace(problem, members=proved), verdict, False)
            else:
                assert all(depths[member] is None or depths[member] > 7 for member in members)
        for node, depth in zip(problem.members, depths, strict=True):
            for k in (0, 1, 3) if depth is not None else ():
                with pytest.raises(InvalidProofError):
                    verify_word_proof(replace(problem, members=[*proved, node]), WordProof(k), False)
    assert min(counts[WordTrace], counts[WordProof]) > 10
