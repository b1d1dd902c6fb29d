"""The simulation kernel of `rejection`. Its inner loops iterate over words, so they are vectorised."""

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import compiled
from portfolio.problems import Literals

Words = NDArray[np.uint64]

_ALL_ZEROS, _ALL_ONES = np.uint64(0), ~np.uint64(0)


@compiled
def simulate_circuit(gate_clauses: Literals, literals: Literals, values: Words) -> Words:
    """Compute the gate rows of `values`, and return the bit mask of the trials that satisfy all clauses."""
    word_count = values.shape[1]
    clause_values, accepted = np.zeros(word_count, np.uint64), np.full(word_count, _ALL_ONES)

    def accumulate_literal(literal: int) -> None:
        sign_mask = _ALL_ONES if literal < 0 else _ALL_ZEROS
        for word in range(word_count):
            clause_values[word] |= values[abs(literal), word] ^ sign_mask

    gate = 0
    for literal in gate_clauses:
        if gate == 0:
            gate = literal
        elif literal != 0:
            accumulate_literal(literal)
        else:
            for word in range(word_count):
                values[gate, word] |= ~clause_values[word]
                clause_values[word] = _ALL_ZEROS
            gate = 0
    for literal in literals:
        if literal != 0:
            accumulate_literal(literal)
            continue
        any_accepted = _ALL_ZEROS
        for word in range(word_count):
            accepted[word] &= clause_values[word]
            clause_values[word] = _ALL_ZEROS
            any_accepted |= accepted[word]
        if any_accepted == _ALL_ZEROS:
            break
    return accepted
