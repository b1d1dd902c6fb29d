"""Deletion-based MUS extraction with clause-set refinement and model rotation (Belov, Lynce, Marques-Silva).

A clause is necessary if the formula is satisfiable without it. Flipping one of its variables in that model
often falsifies exactly one other clause, which is then also necessary, without a solver call.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import kernel
from portfolio.problems import Cnf, Literals
from portfolio.problems.clause_index import ClauseIndex, Indices
from portfolio.problems.explanation import Chosen
from portfolio.solvers.oracle import OracleFactory, add_units, list_variables
from portfolio.transforms.normalise import normalise_cnf
from portfolio_plugins.explain.selectors import add_selectors

_REMOVED, _UNDECIDED, _NECESSARY = range(3)
_NONE, _MULTIPLE = -1, -2


def shrink_core(original_formula: Cnf, is_soft: Chosen, open_oracle: OracleFactory) -> Iterator[Chosen]:
    """Yield successively smaller cores of the unsatisfiable `original_formula`. The final core is minimal."""
    formula = normalise_cnf(original_formula, dense=True).formula
    index, variables, oracle = ClauseIndex.from_cnf(formula), list_variables(formula), open_oracle()
    relaxed, selectors = add_selectors(formula, is_soft)
    oracle.add(relaxed)
    states = np.where(is_soft, _UNDECIDED, _NECESSARY).astype(np.int8)
    visit_stamps, stack = np.zeros(len(states), np.int32), np.zeros(3 * len(states) + 3, np.int64)
    undecided, assume_negation, call_count = np.flatnonzero(is_soft), False, 0
    while len(undecided):
        clause, other_clauses, call_count = undecided[-1], undecided[:-1], call_count + 1
        # `other_clauses` imply `negated_clause`. Assuming it speeds up search but can prevent refinement.
        negated_clause = -formula.literals[
            index.clause_starts[clause] + clause : index.clause_starts[clause + 1] + clause
        ]
        assumptions = np.append(
            selectors[other_clauses], negated_clause if assume_negation else negated_clause[:0]
        )
        if assume_negation := bool(oracle.solve_assuming(assumptions)):
            values = oracle.get_values(variables).view(np.uint8)
            _rotate_model(
                index.literals,
                *index[::2],
                index.occurrences,
                values,
                states,
                visit_stamps,
                stack,
                clause,
                call_count,
            )
        else:
            failed_mask, states[clause] = oracle.get_failed_mask(assumptions), _REMOVED
            if not failed_mask[len(other_clauses) :].any():
                states[other_clauses[~failed_mask[: len(other_clauses)]]] = _REMOVED
            yield is_soft & (states != _REMOVED)
        add_units(oracle, _get_decided_units(selectors[undecided], states[undecided]))
        undecided = undecided[states[undecided] == _UNDECIDED]


def _get_decided_units(selectors: Literals, states: NDArray[np.int8]) -> Literals:
    return np.append(selectors[states == _NECESSARY], -selectors[states == _REMOVED])


@kernel
def _rotate_model(
    literals: Indices,
    clause_starts: Indices,
    occurrence_starts: Indices,
    occurrences: Indices,
    values: NDArray[np.uint8],
    states: NDArray[np.int8],
    visit_stamps: NDArray[np.int32],
    stack: NDArray[np.int64],
    first_clause: int,
    call_index: int,
) -> None:
    """Also traverses clauses already marked necessary, at most once per `call_index` (Wieringa)."""
    states[first_clause], visit_stamps[first_clause] = _NECESSARY, call_index
    stack[0], stack[1], frame = clause_starts[first_clause], clause_starts[first_clause + 1], 0
    while frame >= 0:
        if stack[frame] == stack[frame + 1]:
            values[stack[frame + 2]] ^= frame > 0
            frame -= 3
            continue
        literal = literals[stack[frame]]
        stack[frame] += 1
        values[literal >> 1] ^= 1
        falsified_clause = _NONE
        for offset in range(occurrence_starts[literal ^ 1], occurrence_starts[(literal ^ 1) + 1]):
            clause = occurrences[offset]
            literal_offset, end = clause_starts[clause], clause_starts[clause + 1]
            while (
                states[clause]
                and literal_offset < end
                and values[literals[literal_offset] >> 1] == literals[literal_offset] & 1
            ):
                literal_offset += 1
            if literal_offset == end:
                falsified_clause = clause if falsified_clause == _NONE else _MULTIPLE
                if falsified_clause == _MULTIPLE:
                    break
        if falsified_clause >= 0 and visit_stamps[falsified_clause] != call_index:
            states[falsified_clause], visit_stamps[falsified_clause], frame = (
                _NECESSARY,
                call_index,
                frame + 3,
            )
            stack[frame], stack[frame + 1], stack[frame + 2] = (
                clause_starts[falsified_clause],
                clause_starts[falsified_clause + 1],
                literal >> 1,
            )
        else:
            values[literal >> 1] ^= 1
