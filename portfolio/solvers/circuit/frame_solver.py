"""An unrolling in our own CDCL solver, which beats CaDiCaL on many short queries about one formula."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems import Literals, Safety, Trace
from portfolio.problems.circuit import FALSE, TRUE, AigLiterals, make_literals
from portfolio.solvers.cdcl.clauses import add_clause
from portfolio.solvers.cdcl.decisions import restrict_domain
from portfolio.solvers.cdcl.search import (
    REFUTED,
    SATISFIED,
    assign_at_root,
    backtrack_to_level,
    begin_query,
    end_query,
    solve_query,
)
from portfolio.solvers.cdcl.state import MAX_RANK, MAX_VARIABLES, ORIGINAL, UNASSIGNED, VALUE_TRUE, Solver
from portfolio.solvers.circuit.unrolling import Unrolling
from portfolio.solvers.records import allocate_record

Indices = NDArray[np.intp]

_TICKS_PER_VARIABLE, _TICKS_PER_FRAME = 20, 2000


class FrameSolver:
    """Queries are about the last frame, in which and before which the constraints hold."""

    def __init__(self, problem: Safety, from_reset: bool) -> None:
        self._unrolling, self._solver = Unrolling(problem, from_reset), allocate_record(Solver)
        self._variable_count = self.frame_count = 0
        self._target_count, self._targets = len(problem.targets), make_literals()
        self._units: list[AigLiterals] = []

    @property
    def ticks(self) -> int:
        """A deterministic measure of the work so far."""
        return (
            int(self._solver.ticks)
            + _TICKS_PER_VARIABLE * self._variable_count
            + _TICKS_PER_FRAME * self.frame_count
        )

    def add_frame(self) -> None:
        self._targets, constraints = np.split(self._unrolling.add_frame(), [self._target_count])
        self._units.append(constraints)
        self.frame_count += 1

    def exclude_targets(self, indices: Indices) -> None:
        """Assume that these targets are false in the last frame."""
        self._units.append(self._targets[indices] ^ 1)

    def find_reachable(self, indices: Indices, conflict_limit: int) -> Iterator[tuple[Indices, bool]]:
        """Yield (targets that are true in the current model, True) or (one undecided target, False).

        The targets that are never yielded are unreachable.
        """
        if not len(indices := indices[self._targets[indices] != FALSE]):
            return
        literals = self._load_cones(self._targets[indices])
        while len(indices):
            position, status = _refute_literals(self._solver, literals, conflict_limit)
            indices, literals = indices[position:], literals[position:]
            if status == REFUTED:
                return
            is_reported = np.arange(len(indices)) == 0
            if status == SATISFIED:
                is_reported = self._solver.values[literals] == VALUE_TRUE
            yield indices[is_reported], status == SATISFIED
            indices, literals = indices[~is_reported], literals[~is_reported]

    def find_path(self, conflict_limit: int) -> Trace | None:
        """Search for any path that satisfies the constraints."""
        _, status = _refute_literals(self._solver, self._load_cones(make_literals([TRUE])), conflict_limit)
        return self.extract_trace(shortest=False) if status == SATISFIED else None

    def extract_trace(self, shortest: bool) -> Trace:
        """Decode the model of the last query."""
        model = self._solver.values[2 : 2 * self._variable_count + 2 : 2] == VALUE_TRUE
        return self._unrolling.extract_trace(model, self.frame_count, shortest)

    def _load_cones(self, targets: AigLiterals) -> AigLiterals:
        """Load the pending units and the cones of `targets`. Return the solver's literal for each target."""
        dimacs_literals, clauses = self._unrolling.encode_literals(np.concatenate([targets, *self._units]))
        if clauses.variables >= MAX_VARIABLES:
            raise MemoryError
        literals = make_literals(2 * np.abs(dimacs_literals) + (dimacs_literals < 0))
        variables = np.arange(2 * self._variable_count, 2 * clauses.variables + 2, 2, dtype=np.int32)
        _load_clauses(self._solver, clauses.literals, literals[len(targets) :], variables)
        self._variable_count, self._units = clauses.variables, []
        return literals[: len(targets)]


@compiled
def _load_clauses(solver: Solver, clauses: Literals, units: AigLiterals, variables: AigLiterals) -> None:
    end_query(solver)
    clause, size = np.zeros(8, np.int32), 0
    for literal in clauses:
        if literal:
            clause[size], size = 2 * abs(literal) + (literal < 0), size + 1
        else:
            add_clause(solver, clause[:size], MAX_RANK, ORIGINAL)
            size = 0
    for index in range(len(units)):
        add_clause(solver, units[index : index + 1], MAX_RANK, ORIGINAL)
    restrict_domain(solver, variables, True)
    begin_query(solver, MAX_RANK)


@compiled
def _refute_literals(solver: Solver, literals: AigLiterals, conflict_limit: int) -> tuple[int, int]:
    """Return the position and status of the first literal that is not refuted, or else `REFUTED`."""
    for position in range(len(literals)):
        backtrack_to_level(solver, 0)
        status = solve_query(solver, literals[position : position + 1], conflict_limit)
        if status != REFUTED:
            return position, status
        if not solver.failed[literals[position]]:
            # The formula itself is unsatisfiable, and propagation at level 0 was cut short.
            break
        backtrack_to_level(solver, 0)
        if solver.values[literals[position]] == UNASSIGNED:
            add_clause(solver, literals[position : position + 1] ^ np.int32(1), MAX_RANK, ORIGINAL)
            assign_at_root(solver, literals[position] ^ 1, MAX_RANK)
    return len(literals), REFUTED
