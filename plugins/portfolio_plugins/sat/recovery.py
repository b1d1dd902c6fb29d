"""Recovers a circuit from a CNF, so that circuit algorithms can solve miters and arithmetic.

Every variable becomes an input or a gate, and the clauses that are not gate definitions become constraints. A
gate's variable equals its definition in every model, so the circuit and the formula are equisatisfiable.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from portfolio.checks.trace import replay_trace
from portfolio.engine import Run, compiled
from portfolio.problems import Circuit, Cnf, Safety, Sat, Trace, Unsat
from portfolio.problems.circuit import FALSE, TRUE, AigLiterals, Verdict, make_literals
from portfolio.problems.clause_index import ClauseIndex
from portfolio.solvers.circuit.bmc import run_non_incremental_bmc
from portfolio.solvers.circuit.exhaustive import simulate_exhaustively
from portfolio.solvers.circuit.reduction import Reduction
from portfolio.solvers.circuit.sweeping import find_equivalent_nodes
from portfolio.solvers.clauses import get_clause_literals, get_literal_occurrences
from portfolio.solvers.counting.gate_search import find_gates
from portfolio.solvers.jit import force_inline
from portfolio.transforms.cone import allocate_gate_table, intern_and_gate, reduce_to_cone
from portfolio_plugins.sat.transformation import delegate_solve

_PRUNABLE_INPUT_COUNTS = range(17, 65)
_SWEEP_CONFLICTS, _SWEEP_TICKS = 500, 1e7
_MIN_NODE_REDUCTION = 0.2
_MAX_DEFINING_CLAUSES = 1 << 14


def solve_as_circuit(formula: Cnf, max_steps: int, run: Run) -> Sat | Unsat | None:
    index = ClauseIndex.from_cnf(formula)
    order = _find_variable_order(formula, index)
    input_count = _count_inputs(order)
    if input_count > max(formula.variables // 2, 16):
        return None
    operands, table = allocate_gate_table(1 + input_count, 2 * len(formula.literals))
    images = np.zeros(formula.variables, np.int32)
    satisfied = _build_circuit(index, order, operands, table, images)
    full_circuit = Circuit(
        input_count, make_literals(), make_literals(), operands[2 * (1 + input_count) : 2 * table[-1]]
    )
    problem, cone = reduce_to_cone(Safety(full_circuit, satisfied))
    verdict = _solve_safety(problem, max_steps, run)
    if isinstance(verdict, Trace):
        return Sat(replay_trace(full_circuit, cone.lift_trace(verdict, full_circuit), images)[0])
    return None if verdict is None else Unsat()


def _solve_safety(problem: Safety, max_steps: int, run: Run) -> Verdict | None:
    circuit = problem.circuit
    if verdict := simulate_exhaustively(problem, max_steps >> 6):
        return verdict
    representatives = find_equivalent_nodes(circuit, _SWEEP_CONFLICTS, _SWEEP_TICKS, run.seed)
    reduction = Reduction(problem, circuit.own_wires() if representatives is None else representatives)
    reduced_circuit = reduction.problem.circuit
    if verdict := simulate_exhaustively(reduction.problem, max_steps):
        return reduction.lift_verdict(verdict)
    if reduced_circuit.nodes > (1 - _MIN_NODE_REDUCTION) * circuit.nodes:
        return None
    verdict = run_non_incremental_bmc(reduction.problem, partial(delegate_solve, run=run))
    return verdict and reduction.lift_verdict(verdict)


def _find_variable_order(formula: Cnf, index: ClauseIndex) -> AigLiterals:
    """Find a variable order with few inputs, preferring frequent variables that are not AND outputs."""
    occurrence_counts = np.diff(index.occurrence_starts[:-1:2].astype(np.intp))
    candidates = np.lexsort((-occurrence_counts, _find_and_outputs(index, formula.variables))) + 1
    order = min(
        (find_gates(formula, priority)[0] for priority in (candidates, np.sort(candidates))),
        key=_count_inputs,
    )
    inputs = order[order > 0].astype(np.intp)
    # A greedily selected input may be definable as a gate over the inputs selected after it.
    for variable in inputs if len(inputs) in _PRUNABLE_INPUT_COUNTS else ():
        priority_order = np.concatenate([order[(order > 0) & (order != variable)], [variable], candidates])
        order = min(order, find_gates(formula, priority_order)[0], key=_count_inputs)
    return order


def _count_inputs(order: AigLiterals) -> int:
    """`order` lists the variables, with gates negated."""
    return int(np.count_nonzero(order > 0))


@compiled
def _find_and_outputs(index: ClauseIndex, variable_count: int) -> NDArray[np.bool_]:
    is_output, implied_by = np.zeros(variable_count, np.bool_), np.full(2 * variable_count, -1)
    for literal in range(2 * variable_count):
        for clause in get_literal_occurrences(index, np.uint64(literal ^ 1)):
            for other_literal in get_clause_literals(index, clause)[
                : 2 * (len(get_clause_literals(index, clause)) == 2)
            ]:
                implied_by[other_literal] = literal
        for clause in get_literal_occurrences(index, np.uint64(literal)):
            is_definition = len(get_clause_literals(index, clause)) > 2
            for other_literal in get_clause_literals(index, clause):
                if implied_by[other_literal ^ 1] != literal:
                    is_definition = False
                    break
            is_output[literal >> 1] |= is_definition
    return is_output


@compiled
def _build_circuit(
    index: ClauseIndex, order: AigLiterals, operands: AigLiterals, table: AigLiterals, images: AigLiterals
) -> int:
    """Fill `images` with each variable's AIG literal, and return the conjunction of the constraints.

    Each clause is processed with its last variable in `order`.
    """
    is_defined, marks = np.zeros(len(order), np.bool_), np.full(2 * len(order), -1)
    defining_clauses, input_count, satisfied = np.zeros(len(index.clause_starts), np.uint32), 0, TRUE
    for signed_variable in order:
        variable, defining_count, gate_literal = abs(signed_variable) - 1, 0, FALSE
        is_defined[variable] = True
        for clause in get_literal_occurrences(index, np.uint64(2 * variable)):
            if _is_fully_defined(index, clause, is_defined):
                defining_clauses[defining_count], defining_count = clause, defining_count + 1
                remainder = _build_remainder(index, clause, variable, images, operands, table)
                gate_literal = intern_and_gate(operands, table, gate_literal ^ 1, remainder) ^ 1
        if signed_variable > 0:
            input_count += 1
            violated = intern_and_gate(operands, table, gate_literal, 2 * input_count + 1)
            satisfied = intern_and_gate(operands, table, satisfied, violated ^ 1)
        images[variable] = 2 * input_count if signed_variable > 0 else gate_literal
        for clause in get_literal_occurrences(index, np.uint64(2 * variable + 1)):
            if _is_fully_defined(index, clause, is_defined) and (
                signed_variable > 0
                or not _is_blocked(index, clause, defining_clauses[:defining_count], marks)
            ):
                remainder = _build_remainder(index, clause, variable, images, operands, table)
                violated = intern_and_gate(operands, table, images[variable], remainder ^ 1)
                satisfied = intern_and_gate(operands, table, satisfied, violated ^ 1)
    return satisfied


@force_inline
def _is_fully_defined(index: ClauseIndex, clause: int, is_defined: NDArray[np.bool_]) -> bool:
    for literal in get_clause_literals(index, clause):  # noqa: SIM110 (Numba has no generator expressions)
        if not is_defined[literal >> 1]:
            return False
    return True


@force_inline
def _build_remainder(
    index: ClauseIndex,
    clause: int,
    variable: int,
    images: AigLiterals,
    operands: AigLiterals,
    table: AigLiterals,
) -> int:
    """Return the AIG literal for the OR of the literals of `clause`, excluding `variable`."""
    all_false = TRUE
    for literal in get_clause_literals(index, clause):
        if literal >> 1 != variable:
            all_false = intern_and_gate(operands, table, all_false, images[literal >> 1] ^ (literal & 1) ^ 1)
    return all_false ^ 1


@force_inline
def _is_blocked(
    index: ClauseIndex, clause: int, defining_clauses: NDArray[np.uint32], marks: NDArray[np.int64]
) -> bool:
    """Return whether `clause` has a tautological resolvent with every clause in `defining_clauses`."""
    if len(defining_clauses) > _MAX_DEFINING_CLAUSES:
        return False
    for literal in get_clause_literals(index, clause):
        marks[literal ^ 1] = clause
    for defining_clause in defining_clauses:
        complement_count = 0
        for literal in get_clause_literals(index, defining_clause):
            complement_count += marks[literal] == clause
        if complement_count < 2:
            return False
    return True
