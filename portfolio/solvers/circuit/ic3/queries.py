"""IC3's SAT queries. A cube's literals are sorted by ascending priority."""

import numpy as np

from portfolio.problems.circuit import UNINITIALISED, AigLiterals
from portfolio.solvers.cdcl.clauses import add_clause
from portfolio.solvers.cdcl.decisions import restrict_domain, sort_by_key
from portfolio.solvers.cdcl.search import (
    REFUTED,
    UNLIMITED,
    assign_at_root,
    begin_query,
    end_query,
    solve_query,
)
from portfolio.solvers.cdcl.state import MAX_FANINS, MAX_RANK, ORIGINAL, TEMPORARY_RANK, VALUE_FALSE, Solver
from portfolio.solvers.circuit.ic3.lemmas import negate_literals
from portfolio.solvers.circuit.ic3.state import SearchState
from portfolio.solvers.jit import force_inline, jit_subroutine


@force_inline
def excludes_reset(search: SearchState, cube: AigLiterals) -> bool:
    is_excluded = False
    for literal in cube:
        is_excluded |= search.resets[literal >> 1] == literal & 1
    return is_excluded


@jit_subroutine
def prime_cube(search: SearchState, cube: AigLiterals) -> AigLiterals:
    """Return the next-state literals of `cube`, highest priority first."""
    primed_cube = np.empty(len(cube), np.int32)
    for index, literal in enumerate(cube):
        primed_cube[len(cube) - 1 - index] = search.primes[literal >> 1] ^ (literal & 1)
    return primed_cube


@jit_subroutine
def restrict_to_cube(search: SearchState, solver: Solver, cube: AigLiterals) -> None:
    """Restrict the solver's domain to queries on `cube` or its subcubes."""
    end_query(solver)
    restrict_domain(solver, np.concatenate((cube, prime_cube(search, cube))), False)


@jit_subroutine
def begin_frame_query(search: SearchState, solver: Solver, frame: int) -> None:
    begin_query(solver, frame)
    for node in solver.domain[: 0 if frame else solver.domain_size]:
        if search.resets[node] != UNINITIALISED:
            assign_at_root(solver, 2 * node + (search.resets[node] ^ 1), 0)


@jit_subroutine
def is_blocked(
    search: SearchState, solver: Solver, cube: AigLiterals, frame: int, relative_induction: bool
) -> bool:
    """Whether no transition from `frame - 1` reaches `cube`."""
    begin_frame_query(search, solver, frame - 1)
    if relative_induction:
        add_clause(solver, negate_literals(cube), TEMPORARY_RANK, ORIGINAL)
    return solve_query(solver, prime_cube(search, cube), UNLIMITED) == REFUTED


@jit_subroutine
def extract_core(search: SearchState, solver: Solver, cube: AigLiterals) -> AigLiterals:
    """After `is_blocked`: return a subcube of `cube` that is also blocked and excludes the reset states."""
    in_core, is_excluded, fallback_index = np.zeros(len(cube), np.bool_), False, 0
    for index in range(len(cube) - 1, -1, -1):
        prime = search.primes[cube[index] >> 1] ^ (cube[index] & 1)
        in_core[index], solver.failed[prime] = solver.failed[prime], 0
        if search.resets[cube[index] >> 1] == cube[index] & 1:
            is_excluded, fallback_index = is_excluded or in_core[index], max(fallback_index, index)
    in_core[fallback_index] |= not is_excluded
    return select_literals(cube, in_core)


@jit_subroutine
def select_literals(cube: AigLiterals, mask: np.ndarray) -> AigLiterals:
    subcube, literal_count = np.empty(len(cube), np.int32), 0
    for index in range(len(cube)):
        subcube[literal_count] = cube[index]
        literal_count += mask[index]
    return subcube[:literal_count]


@jit_subroutine
def lift_predecessor(
    search: SearchState, solver: Solver, targets: AigLiterals
) -> tuple[AigLiterals, AigLiterals]:
    """Lift the model: return a cube and inputs that together imply `targets` and the constraints."""
    inputs, state = np.empty(solver.domain_size, np.int32), np.empty(solver.domain_size, np.int32)
    input_count = cube_size = 0
    clause = negate_literals(np.concatenate((targets, search.constraints[: search.constraint_count])))
    cone = _collect_cone(search, solver, clause)
    for node in cone:
        literal = 2 * node + (solver.values[2 * node] == VALUE_FALSE)
        if search.primes[node] >= 0:
            state[cube_size], cube_size = literal, cube_size + 1
        elif 0 < node < search.first_latch:
            inputs[input_count], input_count = literal, input_count + 1
    cube, inputs = state[:cube_size], inputs[:input_count]
    sort_by_key(cube, search.activities)
    for _ in range(2):
        begin_query(solver, MAX_RANK)
        for literal in inputs:
            assign_at_root(solver, int(literal), TEMPORARY_RANK)
        add_clause(solver, clause, TEMPORARY_RANK, ORIGINAL)
        # The second pass reverses the order, so it may drop literals that the first pass assumed early.
        assumptions = np.empty(len(cube), np.int32)
        for index in range(len(cube)):
            assumptions[index] = cube[len(cube) - 1 - index]
        solve_query(solver, assumptions, UNLIMITED)
        in_core = np.empty(len(cube), np.bool_)
        for index in range(len(cube)):
            in_core[index] = solver.failed[assumptions[index]]
        cube = select_literals(assumptions, in_core)
    return cube, inputs


@jit_subroutine
def _collect_cone(search: SearchState, solver: Solver, roots: AigLiterals) -> AigLiterals:
    """Return the nodes in the combinational fanin cone of `roots`."""
    nodes, node_count, index = np.empty(solver.domain_size + 1, np.int32), 0, 0
    for root in roots:
        nodes[node_count] = root >> 1
        node_count += not search.marks[root & ~1]
        search.marks[root & ~1] = 1
    while index < node_count:
        for node in solver.fanins[MAX_FANINS * nodes[index] : MAX_FANINS * nodes[index] + MAX_FANINS]:
            nodes[node_count] = node
            node_count += not search.marks[2 * node]
            search.marks[2 * node] = 1
        index += 1
    for node in nodes[:node_count]:
        search.marks[2 * node] = 0
    return nodes[:node_count]
