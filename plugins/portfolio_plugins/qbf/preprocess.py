"""Simplifies the clauses of a QBF, after Biere, Lonsing and Seidl's Bloqqer.

Every step preserves the truth value under each assignment to `frozen_variables`, which are the outermost
block. So a winning move needs no reconstruction.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from portfolio.problems import Cnf, Literals, Qbf
from portfolio.problems.clause_index import ClauseIndex
from portfolio.solvers.counting.reduce import eliminate_unfrozen_variables
from portfolio_plugins.qbf.blocked import Mask, find_components, find_unblocked_clauses

_MAX_LITERALS, _FULL_EXPANSION_FACTOR = 1_500_000, 8
"""A universal block is fully expanded if the result fits both this size and this factor of `max_size`."""

_MAX_COPY_FRACTION, _MAX_COPY_LITERALS = 0.1, 300
"""A single universal variable is expanded if it copies at most this fraction plus this many literals."""

_MAX_WORK = 20_000_000


def preprocess_qbf(problem: Qbf, expand_universals: bool = True) -> Qbf:
    problem = Qbf(problem.formula, problem.levels).merged()
    occurring = problem.occurring()
    frozen_variables = np.flatnonzero(
        occurring & (problem.levels == problem.levels[occurring].min(initial=1))
    )
    work_done, max_size = 0, 2 * len(problem.formula.literals) + 10_000
    while work_done < _MAX_WORK:
        initial_size = len(problem.formula.literals)
        for simplify_step in (
            reduce_universals,
            remove_pure_literals,
            remove_blocked_clauses,
            move_existentials_inward,
            eliminate_variables,
            reduce_universals,
        ):
            if not _needs_qbf_solver(problem):
                return problem
            problem = simplify_step(problem, frozen_variables).merged()
        work_done, simplified_size = work_done + initial_size + 20_000, len(problem.formula.literals)
        while expand_universals and _needs_qbf_solver(problem) and work_done < _MAX_WORK:
            if len(problem.formula.literals) > 1.5 * simplified_size:
                break
            if (expanded := expand_universal(problem, frozen_variables, max_size)) is problem:
                break
            problem = reduce_universals(expanded, frozen_variables).merged()
            work_done += len(problem.formula.literals) // 4 + 2000
        if 0.95 * initial_size <= simplified_size == len(problem.formula.literals):
            break
    return problem


def reduce_universals(problem: Qbf, frozen_variables: NDArray[np.intp]) -> Qbf:
    """Remove each universal literal that is deeper than all existential literals of its clause."""
    literals, levels = problem.formula.literals, _get_literal_levels(problem)
    max_existential_levels = _compute_clause_maxima(np.where(levels % 2 == 0, levels, -1), literals)
    is_retained = (levels <= max_existential_levels) | _get_literal_flags(
        literals, _make_variable_mask(problem, frozen_variables)
    )
    return _replace_literals(problem, literals[is_retained | (literals == 0)])


def remove_pure_literals(problem: Qbf, frozen_variables: NDArray[np.intp]) -> Qbf:
    """Remove pure universal literals. Blocked clause elimination removes pure existential literals."""
    literals, variable_count = problem.formula.literals, problem.formula.variables
    positive_counts, negative_counts = (
        np.bincount(sign * literals[sign * literals > 0] - 1, minlength=variable_count) for sign in (1, -1)
    )
    is_pure = (
        (problem.levels % 2 == 1)
        & (positive_counts * negative_counts == 0)
        & ~_make_variable_mask(problem, frozen_variables)
    )
    return _replace_literals(problem, literals[~_get_literal_flags(literals, is_pure)])


def remove_blocked_clauses(problem: Qbf, frozen_variables: NDArray[np.intp]) -> Qbf:
    is_eliminable = (problem.levels % 2 == 0) & ~_make_variable_mask(problem, frozen_variables)
    is_active = find_unblocked_clauses(
        ClauseIndex.from_cnf(problem.formula), np.array(problem.levels), is_eliminable
    )
    return Qbf(problem.formula.only(is_active), problem.levels)


def move_existentials_inward(problem: Qbf, frozen_variables: NDArray[np.intp]) -> Qbf:
    """Move existential variables that share no clause with a deeper variable to the innermost block."""
    literals, levels = problem.formula.literals, _get_literal_levels(problem)
    is_movable = (problem.levels % 2 == 0) & ~_make_variable_mask(problem, frozen_variables)
    occurs_with_deeper = (literals != 0) & (levels < _compute_clause_maxima(levels, literals))
    is_movable[np.abs(literals[occurs_with_deeper]) - 1] = False
    return Qbf(
        problem.formula, np.where(is_movable, _get_innermost_level(problem), problem.levels).astype(np.int32)
    )


def eliminate_variables(problem: Qbf, frozen_variables: NDArray[np.intp]) -> Qbf:
    """Run CaDiCaL's preprocessing (unit propagation, subsumption), eliminating only innermost variables."""
    is_frozen = (problem.levels < _get_innermost_level(problem)) | _make_variable_mask(
        problem, frozen_variables
    )
    formula = eliminate_unfrozen_variables(
        problem.formula, (np.flatnonzero(is_frozen & problem.occurring()) + 1).tolist()
    )
    return Qbf(formula, problem.levels)


def expand_universal(problem: Qbf, frozen_variables: NDArray[np.intp], max_size: int = _MAX_LITERALS) -> Qbf:
    """Expand one innermost universal variable, copying the clauses that depend on it for both values."""
    formula, literals, innermost_level = (
        problem.formula,
        problem.formula.literals,
        _get_innermost_level(problem),
    )
    candidates = _get_literal_flags(
        literals, (problem.levels == innermost_level - 1) & ~_make_variable_mask(problem, frozen_variables)
    )
    if not candidates.any():
        return problem
    clause_components = find_components(ClauseIndex.from_cnf(formula), problem.levels == innermost_level)
    components = clause_components.repeat(formula.clause_lengths() + 1)
    # Each (candidate variable, component) pair, packed into one integer.
    pairs = np.unique(np.abs(literals[candidates]) * np.int64(len(components)) + components[candidates])
    pair_variables, pair_components = np.divmod(pairs, len(components))
    candidate_variables, candidate_indices = np.unique(pair_variables, return_inverse=True)
    copy_costs = np.bincount(candidate_indices, np.bincount(components)[pair_components])
    literal_budget = min(_MAX_LITERALS, _FULL_EXPANSION_FACTOR * max_size) - len(literals)
    can_expand_block = (
        len(candidate_variables) < 20
        and copy_costs.max() * (2 ** len(candidate_variables) - 1) <= literal_budget
    )
    can_expand_variable = (
        copy_costs.min() <= _MAX_COPY_FRACTION * len(literals) + _MAX_COPY_LITERALS
        and len(literals) < max_size
    )
    if not (can_expand_block or can_expand_variable):
        return problem
    variable = candidate_variables[copy_costs.argmin()]
    is_copied = np.isin(components, pair_components[pair_variables == variable])
    false_cofactor, true_cofactor = (
        Cnf(formula.variables, literals[is_copied]).given(literal).literals.copy()
        for literal in (-variable, variable)
    )
    is_renamed = _get_literal_flags(true_cofactor, problem.levels == innermost_level)
    original_variables, offsets = np.unique(np.abs(true_cofactor[is_renamed]), return_inverse=True)
    true_cofactor[is_renamed] = np.sign(true_cofactor[is_renamed]) * (formula.variables + 1 + offsets)
    levels = np.append(problem.levels, problem.levels[original_variables - 1])
    return Qbf(
        Cnf(len(levels), np.concatenate([literals[~is_copied], false_cofactor, true_cofactor])), levels
    )


def _needs_qbf_solver(problem: Qbf) -> bool:
    """Return whether `problem` has a universal block and no empty clause."""
    return problem.depth > 0 and bool(problem.formula.clause_lengths().all())


def _get_innermost_level(problem: Qbf) -> int:
    """Return the level of the last existential block, which is empty if the prefix ends universally."""
    return (problem.depth + 1) & ~1


def _compute_clause_maxima(values: NDArray[Any], literals: Literals) -> NDArray[Any]:
    """Return, for each literal, the maximum of `values` over its clause."""
    ends = np.flatnonzero(literals == 0) + 1
    lengths = np.diff(ends, prepend=0)
    return np.maximum.reduceat(values, ends - lengths).repeat(lengths)


def _get_literal_levels(problem: Qbf) -> NDArray[np.int32]:
    return np.append(np.int32(-1), problem.levels)[np.abs(problem.formula.literals)]


def _get_literal_flags(literals: Literals, flags: Mask) -> Mask:
    return np.append(False, flags)[np.abs(literals)]


def _make_variable_mask(problem: Qbf, variable_indices: NDArray[np.intp]) -> Mask:
    mask = np.zeros(problem.formula.variables, np.bool_)
    mask[variable_indices] = True
    return mask


def _replace_literals(problem: Qbf, literals: Literals) -> Qbf:
    return Qbf(Cnf(problem.formula.variables, literals), problem.levels)
