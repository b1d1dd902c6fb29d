"""The tests that every QBF engine must pass. See `portfolio.engine.conformance` for usage."""

import itertools
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pytest

from portfolio.client import Client
from portfolio.engine.conformance import TIMEOUT_SECONDS, Conformance, draw_clauses, satisfies_formula
from portfolio.engine.planted import plant_random_formula

Prefix = list[tuple[bool, list[int]]]
"""Quantifier blocks as (is_universal, variables), outermost first."""


class QbfCase(NamedTuple):
    text: bytes
    prefix: Prefix
    """Free variables form the first block. No block is empty."""

    evaluate_matrix: Callable[[set[int]], bool]

    def is_true(self, move: Sequence[int] = ()) -> bool:
        """Evaluate the QBF by brute force, with its first variables assigned as in `move`."""
        unassigned = [(universal, variable) for universal, block in self.prefix for variable in block][
            len(move) :
        ]
        outcomes = [
            self.evaluate_matrix({*move, *assignment})
            for assignment in itertools.product(*((variable, -variable) for _, variable in unassigned))
        ]
        for universal, _ in reversed(unassigned):
            outcomes = list(map(min if universal else max, outcomes[::2], outcomes[1::2]))
        return outcomes[0]

    @property
    def outermost_block(self) -> tuple[bool, list[int]]:
        universal, blocks = next(itertools.groupby(self.prefix, key=lambda block: block[0]), (False, ()))
        return universal, sorted(variable for _, block in blocks for variable in block)


def _draw_prefix(rng: random.Random, variable_count: int) -> Prefix:
    """Blocks may be empty, and adjacent blocks may have the same quantifier."""
    variable_order = rng.sample(range(1, variable_count + 1), variable_count)
    boundaries = [
        0,
        *sorted(rng.choices(range(variable_count + 1), k=rng.choice([1, 1, 2, 3, 6]))),
        variable_count,
    ]
    first_parity = rng.randrange(2)
    return [
        ((first_parity + index) % 2 == (rng.random() < 0.9), variable_order[start:end])
        for index, (start, end) in enumerate(itertools.pairwise(boundaries))
    ]


def draw_qdimacs(rng: random.Random) -> QbfCase:
    """Return a random QDIMACS case with free variables, tautologies and incomplete gate definitions."""
    variable_count = rng.randint(2, 9)
    prefix = _draw_prefix(rng, variable_count)
    existential = [variable for universal, block in prefix if not universal for variable in block] or [1]
    clauses = draw_clauses(rng, variable_count, rng.randint(1, 2 * variable_count))
    clauses = [[*clause, rng.choice(existential) * rng.choice([1, -1])] for clause in clauses]
    for gate in rng.sample(existential, rng.randint(0, len(existential))):
        left, right = (rng.randint(1, variable_count) * rng.choice([1, -1]) for _ in range(2))
        conjunction = [[gate, -left, -right], [-gate, left], [-gate, right]]
        parity = [[-gate, left, right], [-gate, -left, -right], [gate, -left, right], [gate, left, -right]]
        clauses += [clause for clause in rng.choice([conjunction, parity]) if rng.random() < 0.9]
    free_variables = prefix.pop(0)[1] if rng.random() < 0.2 else []
    lines = [f"{'ea'[universal]} {' '.join(map(str, [*block, 0]))}" for universal, block in prefix]
    lines += [" ".join(map(str, [*clause, 0])) for clause in clauses]
    text = "\n".join([f"p cnf {variable_count} {len(clauses)}", *lines, ""]).encode()
    prefix.insert(
        0,
        (
            False,
            [
                variable
                for variable in free_variables
                if any(variable in map(abs, clause) for clause in clauses)
            ],
        ),
    )
    return QbfCase(
        text,
        [(universal, block) for universal, block in prefix if block],
        lambda true_literals: satisfies_formula(true_literals, clauses, []),
    )


_GATES: dict[str, Callable[[list[bool]], bool]] = {
    "and": all,
    "or": any,
    "xor": lambda values: values[0] != values[1],
    "ite": lambda values: values[1] if values[0] else values[2],
}


def draw_qcir(rng: random.Random) -> QbfCase:
    variable_count = rng.randint(2, 9)
    prefix, gates = _draw_prefix(rng, variable_count), {}
    for gate in range(variable_count + 1, variable_count + rng.randint(2, 16)):
        operator = rng.choice(list(_GATES))
        arity = {"xor": 2, "ite": 3}.get(operator, rng.choice([0, 1, 2, 2, 2, 2, 3, 3, 4]))
        operands = (rng.randint(rng.choice([1, max(1, gate - 4)]), gate - 1) for _ in range(arity))
        gates[gate] = operator, [literal * rng.choice([1, -1]) for literal in operands]
    output = max(gates) * rng.choice([1, -1])
    lines = [
        f"{['exists', 'forall'][universal]}({', '.join(map(str, block))})" for universal, block in prefix
    ]
    lines += [
        f"output({output})",
        *(f"{gate} = {operator}({str(inputs)[1:-1]})" for gate, (operator, inputs) in gates.items()),
    ]

    def evaluate_matrix(true_literals: set[int]) -> bool:
        for gate, (operator, inputs) in gates.items():
            true_literals.add(
                gate if _GATES[operator]([literal in true_literals for literal in inputs]) else -gate
            )
        return output in true_literals

    return QbfCase(
        "\n".join(["#QCIR-G14", *lines, ""]).encode(),
        [(universal, block) for universal, block in prefix if block],
        evaluate_matrix,
    )


def plant_true_qdimacs() -> bytes:
    """Exists x, forall u, exists y: x satisfies a hard formula, and y equals u."""
    variable_count, clauses = plant_random_formula()
    universal, copy = variable_count + 1, variable_count + 2
    rows: list[Sequence[object]] = [["e", *range(1, universal)], ["a", universal], ["e", copy]]
    rows += [*clauses, [universal, -copy], [-universal, copy]]
    lines = [f"p cnf {copy} {len(clauses) + 2}", *(" ".join(map(str, [*row, 0])) for row in rows)]
    return "\n".join([*lines, ""]).encode()


def plant_false_qcir() -> bytes:
    """Forall x: x falsifies a hard satisfiable formula."""
    variable_count, clauses = plant_random_formula()
    gates = dict(enumerate(clauses, variable_count + 1))
    lines = ["#QCIR-G14", f"forall({str([*range(1, variable_count + 1)])[1:-1]})", "output(-matrix)"]
    lines += [f"{gate} = or({str(clause)[1:-1]})" for gate, clause in gates.items()]
    return "\n".join([*lines, f"matrix = and({str([*gates])[1:-1]})", ""]).encode()


class QbfConformance(Conformance):
    """The engine may return unknown on individual cases, but must answer at least one."""

    @pytest.mark.parametrize("generate_case", [draw_qdimacs, draw_qcir])
    def test_engine_matches_brute_force(
        self, client: Client, generate_case: Callable[[random.Random], QbfCase]
    ) -> None:
        rng, answer_count = random.Random(5), 0
        for _ in range(self.rounds):
            case = generate_case(rng)
            result, expected = (
                client.solve(case.text, engines=[self.engine], timeout=TIMEOUT_SECONDS),
                case.is_true(),
            )
            context = f"{result.to_json()} on\n{case.text.decode()}"
            assert {attempt["outcome"] for attempt in result.attempts} <= {"answered", "gave-up"}, context
            assert result.status in ("sat" if expected else "unsat", "unknown"), context
            answer_count += result.engine == self.engine
            universal, block = case.outermost_block
            if result.model is not None:
                assert (universal != expected, list(map(abs, result.model))) == (True, block), context
                assert case.is_true(result.model) == expected, context
            elif result.status != "unknown":
                assert universal == expected or not block, context
        assert answer_count

    @pytest.mark.parametrize(
        ("plant_qbf", "expected"), [(plant_true_qdimacs, "sat"), (plant_false_qcir, "unsat")]
    )
    def test_engine_is_sound_on_hard_instance(
        self, client: Client, plant_qbf: Callable[[], bytes], expected: str
    ) -> None:
        """The winner moves first, so the wrong verdict has no move that the worker would check."""
        self.assert_correct_or_unanswered(client.solve(plant_qbf(), **self.make_hard_options()), expected)
