"""Serialises a proof for reuse after a design change. Nodes are keyed by a hash of their names and logic."""

import io

import numpy as np
from numpy.typing import NDArray

from portfolio.problems import Proof
from portfolio.problems.circuit import AigLiterals, make_literals

Keys = NDArray[np.int64]


def encode_hint(proof: Proof, keys: Keys) -> bytes:
    identity = np.arange(0, 2 * len(keys), 2)
    equals = identity if proof.equals is None else proof.equals
    merged = np.flatnonzero(equals != identity)
    np.savez(
        hint := io.BytesIO(),
        frames=[proof.k, proof.start],
        signs=np.sign(proof.clauses).astype(np.int8),
        variables=keys[np.abs(proof.clauses) - 1],
        merged=keys[merged],
        targets=keys[equals[merged] >> 1],
        inverted=equals[merged] & 1,
    )
    return hint.getvalue()


def decode_hint(data: bytes, keys: Keys) -> Proof:
    """Drop the lemmas over nodes that are missing from `keys`. The caller must verify the result."""
    hint, sort_order = np.load(io.BytesIO(data)), np.argsort(keys, kind="stable")

    def find_nodes(node_keys: Keys) -> AigLiterals:
        indices = sort_order[np.searchsorted(keys[sort_order], node_keys).clip(max=len(keys) - 1)]
        return make_literals(np.where(keys[indices] == node_keys, indices, -1))

    signs, variables = hint["signs"], find_nodes(hint["variables"]) + 1
    clause_indices = np.cumsum(signs == 0) - (signs == 0)
    is_intact = ~np.isin(clause_indices, clause_indices[(variables == 0) & (signs != 0)])
    pairs = np.sort([find_nodes(hint["merged"]), find_nodes(hint["targets"])], axis=0)
    (representatives, merged), is_valid_pair = pairs, (pairs[0] >= 0) & (pairs[0] != pairs[1])
    equals = np.arange(0, 2 * len(keys), 2, dtype=np.int32)
    equals[merged[is_valid_pair]] = (2 * representatives + hint["inverted"])[is_valid_pair]
    k, start = hint["frames"].tolist()
    return Proof(k, make_literals((variables * signs)[is_intact]), equals, start)
