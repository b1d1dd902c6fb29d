"""The tests that explainers and analysers must pass. See `portfolio.engine.conformance` for usage."""

import itertools
import random
from collections.abc import Iterable
from typing import Any

from portfolio.client import Client, Result
from portfolio.engine.conformance import (
    TIMEOUT_SECONDS,
    Clauses,
    Conformance,
    draw_clauses,
    enumerate_models,
    is_satisfiable,
    satisfies_formula,
    to_dimacs,
)
from portfolio.engine.planted import plant_random_formula


class ExplainConformance(Conformance):
    def test_engine_matches_brute_force(self, client: Client) -> None:
        rng = random.Random(9)
        for _ in range(self.rounds):
            variable_count = rng.randint(1, 7)
            clauses = draw_clauses(rng, variable_count, rng.randint(1, 5 * variable_count))
            xors = draw_clauses(rng, variable_count, rng.choice([0, 0, 2]))
            clauses += [[]] * (rng.random() < 0.1)
            rng.shuffle(clauses)
            text = to_dimacs(variable_count, clauses, xors)
            result = client.explain(text, engines=[self.engine], timeout=TIMEOUT_SECONDS)
            if models := list(enumerate_models(variable_count, clauses, xors)):
                backbone = [literal for literal in models[0] if all(literal in model for model in models)]
                assert (result.status, result.complete, result.backbone) == ("sat", True, backbone), text
            else:
                assert (result.status, result.minimal) == ("unsat", True), (text, result.message)
                _check_refutation(result, variable_count, clauses, xors)

    def test_backbone_is_sound_on_hard_instance(self, client: Client) -> None:
        """One model is trivial. The others, which show that the backbone is empty, are hard to find."""
        variable_count, clauses = plant_random_formula()
        selector = variable_count + 1
        clauses = [[selector, *clause] for clause in clauses]
        clauses += [[-selector, -variable] for variable in range(1, selector)]
        result = client.explain(to_dimacs(selector, clauses, []), **self.make_hard_options())
        self.assert_correct_or_unanswered(result, "sat")
        assert not result.core, "expected no core for a satisfiable formula"
        assert not result.backbone, f"expected an empty backbone, got {result.backbone}"

    def test_core_is_sound_on_hard_instance(self, client: Client) -> None:
        """Clauses 1 and 2 are the only minimal core. It is hard to show that the rest is satisfiable."""
        variable_count, clauses = plant_random_formula()
        variable = variable_count + 1
        text = to_dimacs(variable, [[variable], [-variable], *clauses], [])
        result = client.explain(text, **self.make_hard_options())
        self.assert_correct_or_unanswered(result, "unsat")
        if (core := result.core) is not None:
            assert (core if result.minimal else core[:2]) == [1, 2], f"expected core [1, 2], got {core[:9]}"
        if result.fewest:
            assert result.correction in ([1], [2]), f"expected 1 corrected clause, got {result.correction}"


def _check_refutation(result: Result, variable_count: int, clauses: Clauses, xors: Clauses) -> None:
    def is_subset_satisfiable(clause_ids: Iterable[int]) -> bool:
        selected_ids = set(clause_ids)
        selected_clauses = [
            clause for clause_id, clause in enumerate(clauses, 1) if clause_id in selected_ids
        ]
        return is_satisfiable(
            variable_count,
            selected_clauses,
            [xor for clause_id, xor in enumerate(xors, len(clauses) + 1) if clause_id in selected_ids],
        )

    core, correction = set(result.core or ()), set(result.correction or ())
    assert not is_subset_satisfiable(core)
    assert all(is_subset_satisfiable(core - {clause_id}) for clause_id in core)
    assert correction
    assert is_subset_satisfiable(set(range(1, len(clauses) + len(xors) + 1)) - correction)
    violation_counts = (
        sum(not satisfies_formula(set(values), [clause], []) for clause in clauses)
        + sum(not satisfies_formula(set(values), [], [xor]) for xor in xors)
        for values in enumerate_models(variable_count, [], [])
    )
    assert not result.fewest or len(correction) == min(violation_counts)


def decide_by_propagation(clauses: Clauses, assumptions: Iterable[int]) -> bool | None:
    """Return True if unit propagation satisfies `clauses`, False on a conflict, and otherwise None."""
    true_literals = set(assumptions)
    while True:
        residual_clauses = [
            {literal for literal in clause if -literal not in true_literals}
            for clause in clauses
            if true_literals.isdisjoint(clause)
        ]
        residual_clauses = [
            residual for residual in residual_clauses if not any(-literal in residual for literal in residual)
        ]
        if not residual_clauses or not all(residual_clauses):
            return not residual_clauses
        if (unit := next((residual for residual in residual_clauses if len(residual) == 1), None)) is None:
            return None
        true_literals |= unit


def is_backdoor(clauses: Clauses, variables: Iterable[int], strong: bool) -> bool:
    outcomes = [
        decide_by_propagation(clauses, assignment)
        for assignment in itertools.product(*((variable, -variable) for variable in variables))
    ]
    return None not in outcomes or (not strong and True in outcomes)


class AnalysisConformance(Conformance):
    def test_engine_matches_brute_force(self, client: Client, engine_description: dict[str, Any]) -> None:
        rng = random.Random(10)
        for round_index in range(self.rounds if "backdoor" in engine_description["accepts"] else 3):
            variable_count = rng.randint(4, 8)
            clauses = [
                clause
                for clause in draw_clauses(rng, variable_count, rng.randint(8, 8 * variable_count))
                if len(set(clause)) > 1
            ]
            text, status = (
                to_dimacs(variable_count, clauses, []),
                "sat" if is_satisfiable(variable_count, clauses, []) else "unsat",
            )
            if "backdoor" in engine_description["accepts"]:
                result = client.backdoor(
                    text, engines=[self.engine], strong=round_index % 2 == 0, timeout=TIMEOUT_SECONDS
                )
                assert (result.status, result.checked) == (status, True), (text, result.message)
                _check_backdoor(result, variable_count, clauses, strong=round_index % 2 == 0)
            else:
                result = client.analyze(text, engines=[self.engine], effort=0.05, timeout=TIMEOUT_SECONDS)
                assert (result.status, self.engine in [part.engine for part in result.parts.values()]) == (
                    status,
                    True,
                )

    def test_engine_is_sound_on_hard_instance(
        self, client: Client, engine_description: dict[str, Any]
    ) -> None:
        """Each clause of a hard formula gets one of a few selectors, which together are a weak backdoor."""
        (variable_count, clauses), selector_count = plant_random_formula(), 6
        clauses = [
            [*clause, variable_count + 1 + index % selector_count] for index, clause in enumerate(clauses)
        ]
        text, options = to_dimacs(variable_count + selector_count, clauses, []), self.make_hard_options()
        options["effort"] = self.hard_seconds / 2
        if "backdoor" in engine_description["accepts"]:
            result = client.backdoor(text, **options)
            size = len(result.backdoor or ())
            assert not result.smallest or size <= selector_count, (
                f"expected at most {selector_count} variables with smallest=True, got {size}"
            )
        else:
            result = client.analyze(text, **options)
        self.assert_correct_or_unanswered(result, "sat")


def _check_backdoor(result: Result, variable_count: int, clauses: Clauses, strong: bool) -> None:
    backdoor = result.backdoor or []
    assert (
        is_backdoor(clauses, backdoor, True)
        if result.strong
        else not strong and decide_by_propagation(clauses, backdoor)
    )
    if result.smallest and backdoor:
        smaller_sets = itertools.combinations(range(1, variable_count + 1), len(backdoor) - 1)
        assert not any(is_backdoor(clauses, candidate, strong) for candidate in smaller_sets)
