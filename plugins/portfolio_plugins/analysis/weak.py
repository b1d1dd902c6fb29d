"""Local search for small weak backdoors: drop decisions, extend greedily to a model, minimise, repeat."""

from collections.abc import Iterator

import numpy as np

from portfolio.problems.circuit import AigLiterals, as_literals, make_literals
from portfolio.problems.explanation import Backdoor
from portfolio.solvers.oracle import Oracle
from portfolio_plugins.analysis.propagation import UnitPropagator

_CONFLICT_LIMIT, _MAX_REJECTED = 100, 100
_MAX_CANDIDATES, _SHORTLIST_SIZE, _MAX_SORTED_DECISIONS = 2000, 60, 100
_STALLED_ROUNDS_PER_DECISION = 50
_MAX_DROPPED, _SLACK = 5, 2


def search_weak_backdoors(
    propagator: UnitPropagator, oracle: Oracle, rng: np.random.Generator
) -> Iterator[Backdoor | None]:
    """`oracle` must contain the formula, and its last call must have returned a model."""
    search = _WeakBackdoorSearch(propagator, oracle, rng)
    best_decisions = search.decide_by_occurrence_count()
    yield Backdoor(as_literals(best_decisions))
    best_decisions = search.minimise_decisions(best_decisions)
    yield Backdoor(as_literals(best_decisions))
    # The first round drops all decisions, so it is a restart.
    current_decisions, model, stalled_rounds, drop_count = (
        best_decisions,
        search.model,
        0,
        len(best_decisions),
    )
    while len(best_decisions) > 1 and stalled_rounds < _STALLED_ROUNDS_PER_DECISION * len(best_decisions):
        stalled_rounds += 1
        search.model, shuffled = model, rng.permutation(current_decisions)
        decisions = shuffled[drop_count:].tolist()
        drop_count = int(rng.integers(1, _MAX_DROPPED, endpoint=True))
        yield from search.extend_decisions(decisions, shuffled[0], len(best_decisions) - 1)
        if len(decisions) > len(current_decisions) + _SLACK:
            continue
        minimised = search.minimise_decisions(make_literals(decisions))
        if len(minimised) <= len(current_decisions):
            current_decisions, model = minimised, search.model
        if len(minimised) < len(best_decisions):
            best_decisions, stalled_rounds = minimised, 0
            yield Backdoor(as_literals(search.sort_by_propagation(best_decisions)))


class _WeakBackdoorSearch:
    def __init__(self, propagator: UnitPropagator, oracle: Oracle, rng: np.random.Generator) -> None:
        self._propagator, self._oracle, self._rng, self._root_trail_size = (
            propagator,
            oracle,
            rng,
            propagator.trail_size,
        )
        self._variables = np.arange(1, len(propagator.values) // 2 + 1, dtype=np.int32)
        self.model = oracle.get_values(self._variables)
        """A model consistent with all current decisions."""

    def decide_by_occurrence_count(self) -> AigLiterals:
        true_literals = make_literals(2 * self._variables - 1 - self.model)
        decisions = self._propagator.assume_literals(
            true_literals[np.argsort(-self._propagator.occurrences[true_literals ^ 1].astype(int))]
        )
        self._propagator.backtrack_to(self._root_trail_size)
        return make_literals(decisions if decisions is not None else ())

    def sort_by_propagation(self, decisions: AigLiterals) -> AigLiterals:
        if len(decisions) > _MAX_SORTED_DECISIONS:
            return decisions
        sorted_decisions = decisions.copy()
        for index in range(len(sorted_decisions)):
            best_index = index + int(self._propagator.compute_gains(sorted_decisions[index:])[:, 1].argmax())
            sorted_decisions[[index, best_index]] = sorted_decisions[[best_index, index]]
            self._propagator.assume_literals(sorted_decisions[index : index + 1])
        self._propagator.backtrack_to(self._root_trail_size)
        return sorted_decisions

    def extend_decisions(self, decisions: list[int], tabu_literal: int, target_size: int) -> Iterator[None]:
        """Increase the weights of the clauses still unsatisfied after `target_size` decisions."""
        propagator, shortlist, rejected_literals = self._propagator, make_literals(), set[int]()
        propagator.assume_literals(make_literals(decisions))
        while not propagator.satisfied:
            if len(decisions) == target_size:
                propagator.bump_unsatisfied_weights()
            if not len(candidates := shortlist[propagator.values[shortlist] == 0]):
                candidates = self._rng.permutation(propagator.get_unassigned_literals())[:_MAX_CANDIDATES]
            noise = self._rng.uniform(0.8, 1, len(candidates)) * np.where(candidates == tabu_literal, 0.01, 1)
            gains = propagator.compute_gains(candidates)[:, 0] * noise
            ranked_literals, shortlist = (
                candidates[np.argsort(-gains)[: np.count_nonzero(gains > 0)]],
                make_literals(),
            )
            for index, literal in enumerate(ranked_literals.tolist()):
                if self.model[literal >> 1] != literal & 1 or self._can_extend(
                    decisions, literal, rejected_literals
                ):
                    decisions.append(literal)
                    propagator.assume_literals(make_literals([literal]))
                    # At `_MAX_CANDIDATES`, up to 3 further decisions are selected from `shortlist`.
                    uses_shortlist = len(candidates) == _MAX_CANDIDATES or len(candidates) <= _SHORTLIST_SIZE
                    if uses_shortlist and len(decisions) % 4:
                        shortlist = ranked_literals[index + 1 :][:_SHORTLIST_SIZE]
                    break
            yield None
        propagator.backtrack_to(self._root_trail_size)

    def minimise_decisions(self, decisions: AigLiterals) -> AigLiterals:
        """Return a minimal subset of `decisions` that propagates to a model (Junker's QuickXplain)."""
        if self._propagator.satisfied:
            return decisions[:0]
        if len(decisions) < 2:
            return decisions
        first_half, second_half = decisions[: len(decisions) // 2], decisions[len(decisions) // 2 :]
        first_half = self._minimise_with_background(first_half, second_half)
        return np.concatenate([first_half, self._minimise_with_background(second_half, first_half)])

    def _minimise_with_background(self, decisions: AigLiterals, background: AigLiterals) -> AigLiterals:
        trail_size = self._propagator.trail_size
        self._propagator.assume_literals(background)
        minimised = self.minimise_decisions(decisions[self._propagator.values[decisions] == 0])
        self._propagator.backtrack_to(trail_size)
        return minimised

    def _can_extend(self, decisions: list[int], literal: int, rejected_literals: set[int]) -> bool:
        if literal in rejected_literals or len(rejected_literals) >= _MAX_REJECTED:
            return False
        self._oracle.set_conflict_limit(_CONFLICT_LIMIT)
        if satisfiable := bool(
            self._oracle.solve_assuming(as_literals(make_literals([*decisions, literal])))
        ):
            self.model = self._oracle.get_values(self._variables)
        else:
            rejected_literals.add(literal)
        return satisfiable
