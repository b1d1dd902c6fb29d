"""Davis, Putnam, Logemann and Loveland's backtracking search, always branching in a shortest clause."""

from portfolio.engine import Run, SatEngine, hookimpl
from portfolio.problems import Cnf, Sat, Unsat


class Dpll(SatEngine):
    name = "dpll"
    version = "1.0"

    def solve(self, problem: Cnf, run: Run) -> Sat | Unsat:
        branches: list[tuple[list[list[int]], list[int]]] = [(list(problem.clauses()), [])]
        while branches:
            clauses, assignment = branches.pop()
            if not clauses:
                return Sat.of(assignment, problem.variables)
            if shortest_clause := min(clauses, key=len):
                for literal in (-shortest_clause[0], shortest_clause[0]):
                    reduced_clauses = [
                        [other_literal for other_literal in clause if other_literal != -literal]
                        for clause in clauses
                        if literal not in clause
                    ]
                    branches.append((reduced_clauses, [*assignment, literal]))
        return Unsat()


@hookimpl
def portfolio_engines() -> list[SatEngine]:
    return [Dpll()]
