"""Verifies a `Proof` with SAT calls: a base case from reset, and an inductive step from any state.

Each fanin is replaced with its representative in `equals`. This is sound, since the first node to violate its
equivalence still has correct fanins. A violation may corrupt the constraints of its frame, so those are
assumed only after that frame's equivalences are proved.
"""

from typing import Any

import numpy as np

from portfolio.checks.diagnostics import describe_array, describe_number
from portfolio.checks.frames import open_incremental_solver, unroll_circuit
from portfolio.problems import Cnf
from portfolio.problems.circuit import (
    AigLiterals,
    Proof,
    Safety,
    as_literals,
    make_literals,
    map_literals,
)

_MAX_NODES = 1 << 24


class InvalidProofError(Exception):
    pass


def verify_proof(problem: Safety, proof: Proof, conflict_limit: int | None = None) -> bool:
    """Return False if `proof` is too large or a SAT call exceeds `conflict_limit`.

    Raises `InvalidProofError` if `proof` is invalid.
    """
    identity = problem.circuit.own_wires()
    equals = identity if proof.equals is None else proof.equals
    if not _is_well_formed(proof, equals, identity, len(problem.targets)):
        raise InvalidProofError(
            "the proof's k, start, clauses, equals or depths is malformed "
            f"for a circuit of {len(identity)} nodes: "
            "expected int k, start >= 0, 0-terminated int32 clauses and one int32 equals entry per node, "
            f"all in range; got k={describe_number(proof.k)}, start={describe_number(proof.start)}, "
            f"clauses={describe_array(proof.clauses)}, equals={describe_array(equals)}"
        )
    if (proof.k + proof.start + 1) * len(identity) > max(_MAX_NODES, 3 * len(identity)):
        return False
    return all(
        _InductionCase(problem, proof, equals, is_base_case).verify_claims(conflict_limit)
        for is_base_case in (True, False)
    )


def _is_well_formed(proof: Proof, equals: AigLiterals, identity: AigLiterals, target_count: int) -> bool:
    clauses = proof.clauses
    depths = np.zeros(target_count, np.int32) if proof.depths is None else proof.depths
    return (
        all(isinstance(array, np.ndarray) and array.dtype == np.int32 for array in (clauses, equals, depths))
        and type(proof.k) is type(proof.start) is int
        and min(proof.k, proof.start) >= 0
        and (clauses.ndim, equals.shape, depths.shape) == (1, identity.shape, (target_count,))
        and bool(((depths >= 0) & (depths <= proof.k)).all())
        and not clauses[-1:].any()
        and bool((np.abs(clauses.astype(np.int64)) <= len(identity)).all())
        and bool(((equals == identity) | ((equals >= 0) & (equals < identity))).all())
    )


class _InductionCase:
    """Within a frame the claims are in a fixed order: equivalences, lemmas, and targets by depth.

    Each is proved from earlier frames and earlier claims alone, so no claim can be the first to fail.
    """

    def __init__(self, problem: Safety, proof: Proof, equals: AigLiterals, is_base_case: bool) -> None:
        self._proof, self._is_base_case = proof, is_base_case
        depths = np.full(len(problem.targets), proof.k) if proof.depths is None else proof.depths
        order = np.argsort(depths, kind="stable")
        self._depths, targets = depths[order], problem.targets[order]
        frame_count = proof.k + proof.start if is_base_case else proof.k + 1
        self._unrolled, frame_literals = unroll_circuit(
            problem.circuit.merged(equals), max(frame_count, 1), is_base_case
        )
        merged_nodes = np.flatnonzero(equals != problem.circuit.own_wires())
        lemmas = np.where(proof.clauses, 2 * np.abs(proof.clauses) - 2 + (proof.clauses < 0), 0)
        self._frames = []
        for frame_index, node_literals in enumerate(frame_literals[:frame_count]):
            substituted = map_literals(node_literals, equals)
            pairs = np.stack([node_literals[merged_nodes], substituted[merged_nodes]], axis=1)
            pairs = pairs[pairs[:, 0] != pairs[:, 1]]
            # The base case omits the targets that the step covers in this frame.
            frame_targets = targets[self._depths + proof.start > frame_index] if is_base_case else targets
            roots = (
                map_literals(substituted, group) for group in (problem.constraints, lemmas, frame_targets)
            )
            self._frames.append((pairs, *roots))

    def verify_claims(self, conflict_limit: int | None) -> bool:
        proof = self._proof
        roots = [np.concatenate([literals.ravel() for literals in frame]) for frame in self._frames]
        with open_incremental_solver(self._unrolled, np.concatenate([make_literals(), *roots])) as opened:
            solver, images, loader = opened
            for frame_index, frame in enumerate(self._frames):
                loader.load_cone(map_literals(images, roots[frame_index]))
                pairs, constraints, lemmas, targets = (
                    as_literals(map_literals(images, literals)) for literals in frame
                )
                equalities: Any = np.stack([pairs * [1, -1], pairs * [-1, 1]], axis=1).reshape(-1, 2).tolist()
                has_lemmas = frame_index >= proof.start or not self._is_base_case
                clauses = [*Cnf(0, lemmas * (proof.clauses != 0)).clauses()] if has_lemmas else []
                is_assumed = not self._is_base_case and frame_index < proof.k
                # The step proves a target only in the frame of its depth, and assumes it in the others.
                first, end = (
                    (0, len(targets))
                    if self._is_base_case
                    else np.searchsorted(self._depths, [frame_index, frame_index + 1])
                )
                safe_targets = (-targets).reshape(-1, 1).tolist()
                for claims, are_assumed in (
                    (equalities, is_assumed),
                    (constraints.reshape(-1, 1).tolist(), True),
                    (clauses, is_assumed),
                    (safe_targets[:first], True),
                    (safe_targets[first:end], False),
                    (safe_targets[end:], True),
                ):
                    if not self._prove_and_add_clauses(solver, claims, are_assumed, conflict_limit):
                        return False
        return True

    def _prove_and_add_clauses(
        self, solver: Any, clauses: list[list[int]], is_assumed: bool, conflict_limit: int | None
    ) -> bool:
        for clause in clauses:
            if not is_assumed:
                solver.conf_budget(conflict_limit or -1)
                satisfiable = solver.solve_limited([-literal for literal in clause])
                if satisfiable:
                    raise InvalidProofError(
                        f"the proof's {'base case' if self._is_base_case else 'inductive step'} "
                        f"has a counterexample for k={self._proof.k}"
                    )
                if satisfiable is None:
                    return False
            solver.add_clause(clause)
        return True
