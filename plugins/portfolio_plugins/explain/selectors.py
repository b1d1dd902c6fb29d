"""Selector variables, which enable clauses through assumptions."""

import numpy as np

from portfolio.problems import Cnf, Literals
from portfolio.problems.explanation import Chosen


def add_selectors(formula: Cnf, clause_mask: Chosen) -> tuple[Cnf, Literals]:
    """Guard each clause in `clause_mask` with a new selector variable. Other clauses get selector 0."""
    selectors = np.where(clause_mask, formula.variables + np.cumsum(clause_mask), 0).astype(np.int32)
    literals = np.insert(
        formula.literals, np.flatnonzero(formula.literals == 0)[clause_mask], -selectors[clause_mask]
    )
    return Cnf(formula.variables + int(clause_mask.sum()), literals), selectors
