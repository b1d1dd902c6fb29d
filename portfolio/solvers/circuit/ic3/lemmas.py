"""The lemma database. Literals are stored only in the solver.

No lemma subsumes another of the same or a lower level.
"""

import numpy as np

from portfolio.problems.circuit import FALSE, TRUE, AigLiterals
from portfolio.solvers.cdcl.clauses import add_clause, get_literals, remove_clause
from portfolio.solvers.cdcl.decisions import NONE, restrict_domain
from portfolio.solvers.cdcl.search import end_query
from portfolio.solvers.cdcl.state import Solver
from portfolio.solvers.circuit.ic3.state import MAX_ITEMS, SearchState
from portfolio.solvers.jit import force_inline, jit_subroutine


@jit_subroutine
def negate_literals(literals: AigLiterals) -> AigLiterals:
    """Convert a cube to its blocking clause, or a clause to its cube."""
    negations, literal_count = np.empty(len(literals), np.int32), 0
    for literal in literals:
        negations[literal_count] = literal ^ 1
        literal_count += literal != FALSE
    return negations[:literal_count]


@jit_subroutine
def get_lemma_cube(solver: Solver, lemma: int) -> AigLiterals:
    return negate_literals(get_literals(solver, solver.clause_offsets[lemma]))


@jit_subroutine
def find_subsuming_lemma(search: SearchState, solver: Solver, cube: AigLiterals, level: int) -> int:
    """Return the highest-level lemma at `level` or above that subsumes the negation of `cube`, or `NONE`."""
    signature, best_lemma = _mark_cube(search, cube, 1), NONE
    for lemma in range(search.lemma_count):
        if search.signatures[lemma] & ~signature == 0 and search.levels[lemma] >= level:
            marked_count, cube_size = _count_marked_literals(search, solver, lemma)
            if marked_count == cube_size:
                best_lemma, level = lemma, search.levels[lemma] + 1
    _mark_cube(search, cube, 0)
    return best_lemma


@jit_subroutine
def add_lemma(search: SearchState, solver: Solver, cube: AigLiterals, level: int) -> None:
    end_query(solver)
    signature = _mark_cube(search, cube, 1)
    for lemma in range(search.lemma_count):
        if (
            signature & ~search.signatures[lemma] == 0
            and 0 < search.levels[lemma] <= level
            and _count_marked_literals(search, solver, lemma)[0] == len(cube)
        ):
            remove_clause(solver, solver.clause_offsets[lemma])
            search.lemma_counts[search.levels[lemma]] -= 1
            search.levels[lemma], search.free_lemmas[search.free_count] = 0, lemma
            search.free_count += 1
    _mark_cube(search, cube, 0)
    if search.free_count:
        search.free_count -= 1
        lemma = search.free_lemmas[search.free_count]
    elif search.lemma_count < MAX_ITEMS:
        lemma, search.lemma_count = search.lemma_count, search.lemma_count + 1
    else:
        raise MemoryError
    search.levels[lemma], search.signatures[lemma] = level, signature
    search.lemma_counts[level] += 1
    add_clause(solver, negate_literals(cube), level, lemma)
    # A lemma outside a query's domain would not constrain the query.
    restrict_domain(solver, cube, True)


@force_inline
def _mark_cube(search: SearchState, cube: AigLiterals, value: int) -> int:
    signature = 0
    for literal in cube:
        search.marks[literal] = value
        signature |= 1 << (literal * 0x9E3779B1 >> 20 & 63)
    return signature


@force_inline
def _count_marked_literals(search: SearchState, solver: Solver, lemma: int) -> tuple[int, int]:
    """Return the number of marked literals in the cube of `lemma`, and the cube's size."""
    marked_count = cube_size = 0
    for literal in get_literals(solver, solver.clause_offsets[lemma]):
        marked_count, cube_size = marked_count + search.marks[literal ^ 1], cube_size + (literal ^ 1 != TRUE)
    return marked_count, cube_size
