"""Bounded variable addition (Manthey, Heule and Biere).

If each of m literals forms a clause with each of n remainders, a new variable replaces those m * n clauses by
m + n. Resolving on it restores the original clauses, so every model satisfies the original formula.
"""

import heapq
from collections import defaultdict

from portfolio.problems import Cnf

Clause = frozenset[int]

_MAX_STEPS = 3_000_000
_MAX_CLAUSE_LENGTH = 20


def add_variables(formula: Cnf) -> Cnf | None:
    """Return None if no new variable would reduce the clause count."""
    factoring = _Factoring(formula)
    queue = sorted((-len(remainders), literal) for literal, remainders in factoring.remainders.items())
    while queue and factoring.step_count < _MAX_STEPS:
        for literal in factoring.factor_literal(heapq.heappop(queue)[1]):
            heapq.heappush(queue, (-len(factoring.remainders[literal]), literal))
    if factoring.variables == formula.variables:
        return None
    clauses = {
        remainder | {literal}
        for literal, remainders in factoring.remainders.items()
        for remainder in remainders
    }
    long_clauses = [clause for clause in formula.clauses() if len(clause) > _MAX_CLAUSE_LENGTH]
    return Cnf.of([*sorted(map(sorted, clauses)), *long_clauses], variables=factoring.variables)


class _Factoring:
    def __init__(self, formula: Cnf) -> None:
        self.variables, self.step_count = formula.variables, 0
        self.remainders = defaultdict[int, set[Clause]](set)
        """For each literal, the clauses that contain it, with that literal removed."""
        self._completions = defaultdict[Clause, set[int]](set)
        for clause in formula.clauses():
            if len(clause) <= _MAX_CLAUSE_LENGTH:
                self._add_clause(frozenset(clause))

    def factor_literal(self, seed_literal: int) -> list[int]:
        """Factor the clauses that contain `seed_literal`. Return the literals to requeue."""
        literals, remainders = (
            [seed_literal],
            [remainder for remainder in self.remainders[seed_literal] if remainder],
        )
        while True:
            matches = defaultdict[int, list[Clause]](list)
            for remainder in remainders:
                self.step_count += len(self._completions[remainder])
                for literal in self._completions[remainder].difference(literals):
                    matches[literal].append(remainder)
            best_literal = max(matches, key=lambda literal: len(matches[literal]), default=0)
            if _count_saved_clauses(len(literals) + 1, len(matches[best_literal])) <= _count_saved_clauses(
                len(literals), len(remainders)
            ):
                break
            literals, remainders = [*literals, best_literal], matches[best_literal]
        if _count_saved_clauses(len(literals), len(remainders)) <= 0:
            return []
        self.variables += 1
        for clause in {remainder | {literal} for literal in literals for remainder in remainders}:
            for literal in clause:
                self.remainders[literal].remove(clause - {literal})
                self._completions[clause - {literal}].remove(literal)
        for literal in literals:
            self._add_clause(frozenset([literal, self.variables]))
        for remainder in remainders:
            self._add_clause(remainder | {-self.variables})
        return [seed_literal, self.variables, -self.variables]

    def _add_clause(self, clause: Clause) -> None:
        for literal in clause:
            self.remainders[literal].add(clause - {literal})
            self._completions[clause - {literal}].add(literal)


def _count_saved_clauses(literal_count: int, remainder_count: int) -> int:
    return literal_count * remainder_count - literal_count - remainder_count
