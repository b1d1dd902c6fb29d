"""The network's input: the bipartite clause-literal graph, independent of variable numbering and order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from portfolio.problems import Cnf, Literals


class Graph(NamedTuple):
    incidence: Any
    """A sparse matrix with a row for each clause and a column for each literal."""

    literals: Literals
    """The DIMACS literal of each column: the variables that occur, followed by their negations."""

    membership: Any
    """A dense 0/1 matrix with a row for each formula, which is 1 in the columns of its literals."""

    @classmethod
    def from_formulas(cls, formulas: Sequence[Cnf]) -> "Graph":
        formula_indices = np.repeat(np.arange(len(formulas)), [len(formula.literals) for formula in formulas])
        signed_literals = np.concatenate([formula.literals for formula in formulas])
        edges, is_terminator = np.flatnonzero(signed_literals), signed_literals == 0
        variable_keys, variable_indices = np.unique(
            formula_indices[edges] << 32 | np.abs(signed_literals[edges]), return_inverse=True
        )
        coordinates = (
            np.cumsum(is_terminator)[edges],
            variable_indices + len(variable_keys) * (signed_literals[edges] < 0),
        )
        return cls(
            csr_array(
                (np.ones(len(edges), np.float32), coordinates), (is_terminator.sum(), 2 * len(variable_keys))
            ),
            np.outer([1, -1], variable_keys & 0xFFFFFFFF).ravel().astype(np.int32),
            (np.tile(variable_keys >> 32, 2) == np.arange(len(formulas))[:, None]).astype(np.float32),
        )
