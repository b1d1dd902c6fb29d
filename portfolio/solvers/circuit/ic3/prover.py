"""Initialises IC3 for a safety problem, and extracts the invariant or the counterexample."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from portfolio.checks.trace import replay_trace
from portfolio.engine import compiled
from portfolio.problems import Proof, Safe, Safety, Trace
from portfolio.problems.circuit import (
    TRUE,
    UNINITIALISED,
    AigLiterals,
    Circuit,
    JointVerdict,
    as_literals,
    make_literals,
    map_literals,
)
from portfolio.solvers.cdcl.clauses import add_clause
from portfolio.solvers.cdcl.decisions import restrict_domain
from portfolio.solvers.cdcl.state import (
    HEADER_SIZE,
    MAX_FANINS,
    MAX_RANK,
    MAX_VARIABLES,
    ORIGINAL,
    SIZE,
    Solver,
)
from portfolio.solvers.circuit.ic3.frames import FAILED, PROVED, extend_frames
from portfolio.solvers.circuit.ic3.state import CONSTRAINT_RANK, SearchState
from portfolio.solvers.circuit.netlist import (
    CoverTable,
    build_netlist,
    count_clauses,
    get_cover_table,
    write_clause,
)
from portfolio.solvers.records import allocate_record
from portfolio.transforms.builder import Builder
from portfolio.transforms.cone import find_dependent_nodes, hash_structurally


def run_ic3(problem: Safety, options: Mapping[str, Any]) -> Iterator[JointVerdict]:
    """The lemmas assume no target, so they stay valid for the other targets when one fails."""
    search, solver = allocate_record(SearchState), allocate_record(Solver)
    circuit, signals, primes, resets = _select_state_signals(problem, options["inner"])
    netlist = build_netlist(circuit, np.concatenate([problem.targets, problem.constraints, signals, primes]))
    if len(netlist.truth_tables) > MAX_VARIABLES:
        return
    constraints, targets = (
        map_literals(netlist.images, roots) for roots in (problem.constraints, problem.targets)
    )
    nodes, open_indices = map_literals(netlist.images, signals) >> 1, np.arange(len(targets))
    search.primes[: len(netlist.truth_tables)], search.resets[: len(netlist.truth_tables)] = -1, UNINITIALISED
    search.primes[nodes], search.resets[nodes] = map_literals(netlist.images, primes), resets
    search.constraints[: len(constraints)], search.constraint_count = (
        constraints,
        len(constraints) - problem.facts,
    )
    search.first_latch = circuit.first_latch
    search.literal_count = 2 * len(netlist.truth_tables)
    search.requeue_obligations = not problem.shortest
    search.ctg_threshold = options["patience"]
    search.activity_increment = 1.0
    # Initial activities rank a signal above its fanins, until lemmas bump them.
    search.activities[: search.literal_count] = np.arange(search.literal_count) // 2 * 1e-9
    solver.fanins[: len(netlist.fanins)] = netlist.fanins
    _load_transition_relation(
        solver, netlist.first_gate, netlist.truth_tables, get_cover_table(), constraints
    )
    search.abstracted[circuit.first_latch : circuit.first_gate] = options["abstract"]
    while (outcome := extend_frames(search, solver, np.unique(targets[open_indices]))) != PROVED:
        if outcome == FAILED:
            trace, assumptions = _extract_trace(search, problem)
            search.queue_heads[: search.depth + 2] = search.obligation_count = search.words_top = 0
            if not _refine_abstraction(search, problem.circuit, trace, assumptions):
                has_failed = replay_trace(problem.circuit, trace, problem.targets[open_indices])[-1]
                yield open_indices[has_failed].tolist(), trace
                if not (has_failed.any() and len(open_indices := open_indices[~has_failed])):
                    return
        elif problem.depth is not None and search.depth > problem.depth:
            yield open_indices.tolist(), Safe()
            return
    yield open_indices.tolist(), _extract_invariant(search, solver, netlist.get_source_literals())


def _extract_invariant(search: SearchState, solver: Solver, origins: AigLiterals) -> Proof:
    """Return the lemmas above the fixpoint frame, mapped to the nodes of the original circuit."""
    offsets = solver.clause_offsets[: search.lemma_count][search.levels[: search.lemma_count] > search.result]
    lemmas = [
        solver.arena[offset + HEADER_SIZE :][: solver.arena[offset + SIZE]] for offset in offsets.tolist()
    ]
    clauses = [np.append(as_literals(map_literals(origins, lemma)), 0) for lemma in lemmas]
    return Proof(1, make_literals(np.concatenate([make_literals(), *clauses])))


def _select_state_signals(
    problem: Safety, inner: bool
) -> tuple[Circuit, AigLiterals, AigLiterals, AigLiterals]:
    """Return the extended circuit, the literals allowed in cubes, and their next-state and reset values.

    With `inner`, gates that depend only on latches are included (Dureja, Gurfinkel, Ivrii and Vizel).
    """
    circuit, identity = problem.circuit, problem.circuit.own_wires()
    latches = identity[circuit.first_latch : circuit.first_gate]
    if not inner:
        return circuit, latches, circuit.nexts, circuit.resets
    builder = Builder(circuit.inputs, circuit.latches)
    builder.append_circuit(circuit)
    next_images = builder.instantiate_circuit(circuit, builder.inputs, circuit.nexts)
    reset_images = builder.instantiate_circuit(
        circuit, builder.inputs, np.where(circuit.resets > TRUE, latches, circuit.resets)
    )
    extended_circuit, images = hash_structurally(builder.build_circuit(circuit.nexts, circuit.resets))
    reset_images = map_literals(images, reset_images)
    input_dependent = find_dependent_nodes(circuit, np.arange(1, circuit.first_latch))
    is_mapped = build_netlist(circuit, np.append(problem.roots, circuit.nexts)).images >= 0
    gates = np.flatnonzero(
        is_mapped & ~input_dependent & (reset_images <= TRUE) & (identity >= 2 * circuit.first_gate)
    )
    primes = np.append(circuit.nexts, map_literals(images, next_images[gates]))
    return (
        extended_circuit,
        np.append(latches, identity[gates]),
        primes,
        np.append(circuit.resets, reset_images[gates]),
    )


def _extract_trace(search: SearchState, problem: Safety) -> tuple[Trace, list[AigLiterals]]:
    """Return the counterexample, and for each frame the literals that it assumes for abstracted latches."""
    circuit, obligation, input_rows, assumptions = problem.circuit, int(search.result), [], []
    cube = search.words[search.cube_starts[obligation] : search.input_starts[obligation]]
    while obligation:
        assignment = search.words[search.input_starts[obligation] : search.cube_starts[obligation + 1]]
        input_rows.append(np.zeros(circuit.inputs, np.bool_))
        input_rows[-1][assignment[assignment < 2 * circuit.first_latch] // 2 - 1] = True
        assumptions.append(assignment[assignment >= 2 * circuit.first_latch])
        obligation = search.successors[obligation]
    cube = np.append(cube[cube < 2 * circuit.first_gate], assumptions[0])
    initial = np.zeros(circuit.latches, np.bool_)
    initial[cube // 2 - circuit.first_latch] = cube & 1 == 0
    initial = np.where(circuit.resets == UNINITIALISED, initial, circuit.resets == TRUE)
    return Trace(initial, np.array(input_rows), problem.shortest), assumptions


def _refine_abstraction(
    search: SearchState, circuit: Circuit, trace: Trace, assumptions: list[AigLiterals]
) -> bool:
    """Make visible the abstracted latches whose replayed values contradict `assumptions`.

    Return whether any latch was refined.
    """
    if not any(map(len, assumptions)):
        return False
    values = replay_trace(circuit, trace, make_literals(np.arange(2 * circuit.first_gate)))
    mismatched = np.concatenate(
        [literals[~row[literals]] for row, literals in zip(values, assumptions, strict=True)]
    )
    search.abstracted[mismatched >> 1] = 0
    return bool(len(mismatched))


@compiled
def _load_transition_relation(
    solver: Solver, first_gate: int, truth_tables: AigLiterals, table: CoverTable, constraints: AigLiterals
) -> None:
    clause = np.zeros(MAX_FANINS + 1, np.int32)
    for node in range(first_gate, len(truth_tables)):
        for clause_index in range(count_clauses(table, truth_tables[node])):
            clause_size = write_clause(table, truth_tables[node], clause_index, node, solver.fanins, clause)
            add_clause(solver, clause[:clause_size], MAX_RANK, ORIGINAL)
    for index in range(len(constraints)):
        add_clause(solver, constraints[index : index + 1], CONSTRAINT_RANK, ORIGINAL)
    restrict_domain(solver, constraints, True)
