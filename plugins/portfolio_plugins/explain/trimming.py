"""Extracts a core from an LRAT proof. It needs no selectors, so it costs about as much as a plain solve."""

import tempfile
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from portfolio.checks.lrat import Bytes, read_varint
from portfolio.engine import kernel
from portfolio.problems import Cnf, Sat
from portfolio.problems.explanation import Chosen
from portfolio.solvers.native import NativeCadical

_DELETE_TAG = ord("d")


def find_used_clauses(formula: Cnf, options: Mapping[str, int]) -> Chosen | NativeCadical:
    """Return the mask of clauses used by the refutation, or the solver if `formula` is satisfiable."""
    solver = NativeCadical({**options, "lrat": 1, "binary": 1, "factor": 0})
    with tempfile.TemporaryFile() as file:
        if isinstance(solver.solve_with_proof(formula, f"/proc/self/fd/{file.fileno()}"), Sat):
            return solver
        proof = np.asarray(np.memmap(file, mode="r"))
    solver.close()
    max_clause_id = formula.clause_count + 2 * (len(proof) - np.count_nonzero(proof)) + 1024
    is_used = np.zeros(max_clause_id, np.uint8)
    if not _mark_used_clauses(proof, np.zeros(max_clause_id, np.int64), is_used):
        raise ValueError(
            f"expected an empty clause in CaDiCaL's LRAT proof of {len(proof)} bytes, found none"
        )
    return is_used[1 : formula.clause_count + 1].view(np.bool_).copy()


@kernel
def _mark_used_clauses(proof: Bytes, hint_offsets: NDArray[np.int64], is_used: Bytes) -> bool:
    """Traverse `proof` backwards from the empty clause. A clause's ID exceeds the IDs of its hints."""
    offset = empty_clause_id = 0
    while offset < len(proof) and not empty_clause_id:
        tag = proof[offset]
        encoded_id, offset = read_varint(proof, offset + 1)
        if tag != _DELETE_TAG:
            if encoded_id >> 1 >= len(is_used):
                return False
            empty_clause_id = 0 if proof[offset] else encoded_id >> 1
            while proof[offset]:
                offset += 1
            offset += 1
            hint_offsets[encoded_id >> 1] = offset
        while encoded_id and proof[offset]:
            offset += 1
        offset += encoded_id != 0
    is_used[empty_clause_id] = 1
    for clause in range(empty_clause_id, 0, -1):
        offset = hint_offsets[clause] * is_used[clause]
        while offset and proof[offset]:
            hint, offset = read_varint(proof, offset)
            is_used[hint >> 1] = 1
    return empty_clause_id > 0
