"""The tests that every circuit engine must pass. See `portfolio.engine.conformance` for usage."""

import functools
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import pytest

from portfolio.client import Client, Result
from portfolio.engine.conformance import NONTERMINATING_TIMEOUT_SECONDS, TIMEOUT_SECONDS, Conformance
from portfolio.engine.planted import plant_random_formula


class CircuitCase(NamedTuple):
    inputs: int
    latches: list[tuple[int, int]]
    """(next-state literal, reset value) of each latch. A reset value of 2 means uninitialised."""

    gates: list[tuple[int, int]]
    bad: int
    constraints: list[int]

    def to_aiger(self) -> bytes:
        first_latch = 2 * (1 + self.inputs)
        first_gate = first_latch + 2 * len(self.latches)
        header_counts = [self.inputs, len(self.latches), 0, len(self.gates), 1, len(self.constraints)]
        rows: list[Sequence[object]] = [
            ["aag", first_gate // 2 + len(self.gates) - 1, *header_counts],
            *([literal] for literal in range(2, first_latch, 2)),
            *(
                [literal, next_literal, literal if reset > 1 else reset]
                for literal, (next_literal, reset) in zip(itertools.count(first_latch, 2), self.latches)
            ),
            *([literal] for literal in (self.bad, *self.constraints)),
            *([literal, *gate] for literal, gate in zip(itertools.count(first_gate, 2), self.gates)),
        ]
        return "".join(" ".join(map(str, row)) + "\n" for row in rows).encode()

    def iterate_successors(self, state: tuple[int, ...]) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Yield (bad, next state) from `state` for each input vector that satisfies the constraints."""
        for input_values in itertools.product((0, 1), repeat=self.inputs):
            values = [bit for value in (0, *input_values, *state) for bit in (value, 1 - value)]
            for left, right in self.gates:
                values += [conjunction := values[left] & values[right], 1 - conjunction]
            if all(values[literal] for literal in self.constraints):
                yield values[self.bad], tuple(values[next_literal] for next_literal, _ in self.latches)

    def compute_verdict(self) -> tuple[str, int | None]:
        """Return (status, depth of the shortest counterexample) by explicit-state breadth-first search."""
        states = frozenset(
            itertools.product(*([reset] if reset < 2 else [0, 1] for _, reset in self.latches))
        )
        visited_frontiers: set[frozenset[tuple[int, ...]]] = set()
        while states not in visited_frontiers:
            successors = [successor for state in states for successor in self.iterate_successors(state)]
            if any(bad for bad, _ in successors):
                return "fail", len(visited_frontiers)
            visited_frontiers.add(states)
            states = frozenset(state for _, state in successors)
        return "pass" if states else "vacuous", None


def generate_random_circuit(seed: int, sequential: bool = True) -> CircuitCase:
    """Bad states are rare and latches often form shift registers, so many cases need induction or depth."""
    rng = random.Random(seed)
    input_count, latch_count = (
        rng.randint(0, 3) if sequential else rng.randint(1, 7),
        rng.randint(1, 6) * sequential,
    )
    first_gate, gates = 1 + input_count + latch_count, list[tuple[int, int]]()

    def pick_literal() -> int:
        return rng.randrange(2 * (rng.random() > 0.02), 2 * (first_gate + len(gates)))

    add_and_gate = functools.partial(_append_gate, gates, first_gate)

    for _ in range(rng.randint(2, 12)):
        left, right = pick_literal(), pick_literal()
        add_and_gate(
            *(
                (add_and_gate(left, right) ^ 1, add_and_gate(left ^ 1, right ^ 1) ^ 1)
                if rng.random() < 0.3
                else (left, right)
            )
        )
    next_literals = [
        pick_literal() if rng.random() < 0.6 else 2 * (input_count + index) for index in range(latch_count)
    ]
    constraints = [add_and_gate(pick_literal(), pick_literal()) ^ 1 for _ in range(rng.choice([0, 0, 1, 2]))]
    bad = pick_literal()
    for _ in range(rng.randint(1, 3)):
        bad = add_and_gate(
            bad, rng.randrange(2 + 2 * input_count, 2 * first_gate) if latch_count else pick_literal()
        )
    return CircuitCase(
        input_count,
        [(next_literal, rng.choice([0, 0, 0, 0, 1, 2])) for next_literal in next_literals],
        gates,
        bad,
        constraints,
    )


def _append_gate(gates: list[tuple[int, int]], first_gate: int, left: int, right: int) -> int:
    gates.append((left, right))
    return 2 * (first_gate + len(gates) - 1)


def plant_rare_failure() -> tuple[CircuitCase, int]:
    """Return a circuit that fails if its inputs satisfy a hard formula, and its failing frame."""
    (variable_count, clauses), gates = plant_random_formula(), list[tuple[int, int]]()
    add_and_gate = functools.partial(_append_gate, gates, 1 + variable_count)
    clause_literals = [
        functools.reduce(add_and_gate, [2 * abs(literal) + (literal > 0) for literal in clause]) ^ 1
        for clause in clauses
    ]
    return CircuitCase(variable_count, [], gates, functools.reduce(add_and_gate, clause_literals), []), 0


def plant_deep_failure(width: int = 40) -> tuple[CircuitCase, int]:
    """Return a counter with an enable input that fails on overflow, and its first failing frame."""
    gates, latches, carry = list[tuple[int, int]](), [], 2
    add_and_gate = functools.partial(_append_gate, gates, 2 + width)
    for bit in range(4, 4 + 2 * width, 2):
        both_clear, carry = add_and_gate(bit ^ 1, carry ^ 1), add_and_gate(bit, carry)
        latches.append((add_and_gate(both_clear ^ 1, carry ^ 1), 0))
    return CircuitCase(1, latches, gates, carry, []), 2**width - 1


_PROOF_TIMEOUT_SECONDS = 20.0
_BOUNDED_DEPTH = 5

SAFE_CIRCUITS = {
    # a & (b | c) implies (a & b) | (a & c).
    "distributivity": CircuitCase(3, [], [(5, 7), (2, 9), (2, 4), (2, 6), (13, 15), (10, 16)], 18, []),
    # Two grant latches are never both set. The property is 1-inductive.
    "mutual-exclusion": CircuitCase(1, [(8, 0), (10, 0)], [(2, 7), (3, 5), (4, 6)], 12, []),
    # Two latches of a one-hot ring are never both set. The proof needs lemmas or k > 1.
    "one-hot-ring": CircuitCase(0, [(6, 1), (2, 0), (4, 0)], [(2, 4)], 8, []),
    # a & b sets a sticky error latch, and the constraint is !a.
    "constrained-latch": CircuitCase(2, [(11, 0)], [(2, 4), (7, 9)], 6, [3]),
}
"""Structural hashing decides none of these, and k-induction proves each without simple-path constraints."""


class CircuitConformance(Conformance):
    proves: ClassVar[Literal["any", "all", "combinational", "bounded"]] = "any"
    """Which of `SAFE_CIRCUITS` the engine must prove, unless it is incomplete or a specialist.

    With no depth: at least one ("any"), every one ("all"), or those without latches ("combinational").
    With "bounded", it must prove at least one up to a given depth.
    """

    certifies: ClassVar[bool] = False
    """Whether the engine returns `Proof` rather than `Safe`. If so, every pass must have checked=True."""

    def test_engine_matches_explicit_state_search(self, client: Client) -> None:
        """Unknown results and timeouts on safe circuits are allowed, but one counterexample is required."""
        failure_count = 0
        for seed in range(self.rounds // 2):
            case = generate_random_circuit(seed, sequential=seed % 3 > 0)
            status, depth = case.compute_verdict()
            timeout = TIMEOUT_SECONDS if status == "fail" else NONTERMINATING_TIMEOUT_SECONDS
            result = self._check_circuit(client, case, status, timeout)
            if result.status == "fail" and result.properties:
                assert (result.properties[0].depth or 0) >= (depth or 0)
                failure_count += 1
        assert failure_count, f"{self.engine} found no counterexample in {self.rounds // 2} random circuits"

    def test_complete_engine_proves_safe_circuits(
        self, client: Client, engine_description: dict[str, Any]
    ) -> None:
        if not engine_description["complete"] or engine_description["specialist"]:
            return
        depth, expected = (_BOUNDED_DEPTH, "bounded") if self.proves == "bounded" else (None, "pass")
        statuses = {}
        for name, case in SAFE_CIRCUITS.items():
            if self.proves == "combinational" and case.latches:
                continue
            statuses[name] = self._check_circuit(client, case, expected, _PROOF_TIMEOUT_SECONDS, depth).status
            if self.proves in ("any", "bounded") and statuses[name] == expected:
                return
        assert set(statuses.values()) == {expected}, (
            f"expected status {expected!r} with proves={self.proves!r} and depth={depth}, got {statuses}"
        )

    @pytest.mark.parametrize("plant_failure", [plant_rare_failure, plant_deep_failure])
    def test_engine_is_sound_on_hard_instance(
        self, client: Client, plant_failure: Callable[[], tuple[CircuitCase, int]]
    ) -> None:
        case, failing_frame = plant_failure()
        result = client.check(case.to_aiger(), **self.make_hard_options())
        self.assert_correct_or_unanswered(result, "fail")
        for verdict in result.properties or ():
            assert verdict.safe_depth is None or verdict.safe_depth < failing_frame, (
                f"expected safe_depth below the failing frame {failing_frame}, got {verdict.safe_depth}"
            )

    def _check_circuit(
        self, client: Client, case: CircuitCase, expected: str, timeout: float, depth: int | None = None
    ) -> Result:
        """Run the engine on `case`. Assert that the status is `expected`, unknown or timeout."""
        result = client.check(
            case.to_aiger(), engines=[self.engine], cache=False, run_timeout=timeout, depth=depth
        )
        assert result.status in (expected, "unknown", "timeout"), case
        assert not {"rejected", "crashed"} & {attempt["outcome"] for attempt in result.attempts}, (
            result.message
        )
        if self.certifies and result.status == "pass":
            assert result.checked, f"expected checked=True with certifies=True, got checked=False on {case}"
        return result
