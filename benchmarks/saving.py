"""Writes formulas to DIMACS files, as input for the benchmarked commands."""

from pathlib import Path

from portfolio.formats.dimacs import write_dimacs
from portfolio.problems import Cnf


def save_formula(formula: Cnf, path: Path) -> Path:
    with path.open("wb") as file:
        write_dimacs(formula, file)
    return path
