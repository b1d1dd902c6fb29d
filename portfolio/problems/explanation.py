"""Problem and result types for unsatisfiable cores, backbones, backdoors and structural analysis."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from portfolio.problems.cnf import Cnf, Literals, Model

Chosen = NDArray[np.bool_]
"""A boolean mask over the clauses."""


@dataclass(frozen=True, eq=False)
class Explaining:
    formula: Cnf
    soft: Chosen
    """The clauses that a core may contain. The hard clauses only define variables, and are satisfiable."""


class Core(NamedTuple):
    clauses: Chosen
    """An unsatisfiable subset of the soft clauses."""

    minimal: bool = False
    repair: Model | None = None
    """The best assignment found by number of violated clauses. It violates only soft clauses."""

    fewest: bool = False
    """Whether `repair` is proved to violate the minimum number of clauses."""


class Backbone(NamedTuple):
    model: Model
    literals: Literals
    """True in every model."""

    complete: bool = False


@dataclass(frozen=True, eq=False)
class Study:
    formula: Cnf
    effort: float = 5.0
    """The CPU time budget in seconds for a search that has no other termination condition."""

    strong: bool = False
    """Whether a backdoor must be strong even if the formula has a model."""


class Backdoor(NamedTuple):
    """Decisions after which unit propagation satisfies every clause or, if `strong`, may also conflict."""

    decisions: Literals
    """If `strong`, a decision tree in preorder: 0 for a leaf, or a literal, its true and false subtrees."""

    strong: bool = False
    smallest: bool = False

    @property
    def variables(self) -> Literals:
        """The decision variables, in order of first occurrence."""
        variables, first_indices = np.unique(np.abs(self.decisions[self.decisions != 0]), return_index=True)
        return variables[first_indices.argsort()]


Facts = Mapping[str, Any]
"""JSON-serialisable measurements."""
