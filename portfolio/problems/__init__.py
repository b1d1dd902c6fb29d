"""Immutable problem and result types, backed by flat arrays.

Their fields and methods are part of the plugin API, and keep their released names.
"""

from portfolio.problems.circuit import Circuit, Design, Proof, Safe, Safety, Trace
from portfolio.problems.cnf import Cnf, Literals, Model, Sat, Script, Unsat
from portfolio.problems.counting import UNWEIGHTED, Count, Counting, Samples, Tolerance, Weight
from portfolio.problems.qbf import Gates, Qbf, Winner

__all__ = [
    "UNWEIGHTED",
    "Circuit",
    "Cnf",
    "Count",
    "Counting",
    "Design",
    "Gates",
    "Literals",
    "Model",
    "Proof",
    "Qbf",
    "Safe",
    "Safety",
    "Samples",
    "Sat",
    "Script",
    "Tolerance",
    "Trace",
    "Unsat",
    "Weight",
    "Winner",
]
