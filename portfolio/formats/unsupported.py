"""Detects formats that resemble DIMACS CNF but have other semantics, so that the error can name them."""

import re

import numpy as np

from portfolio.formats.errors import InputError
from portfolio.problems import Cnf

_WCNF = "WCNF (MaxSAT)"
_SIGNATURES = {
    _WCNF: rb"p[ \t]+wcnf\b|h[ \t]+-?\d",
    "OPB (pseudo-Boolean)": rb"\*[ \t]*#variable=|(?:min|max|soft)[ \t]*:|[-+]?\d+[ \t]+~?x\d[^\r\n=]*=",
    "SMT-LIB": rb"\([ \t]*(?:set-(?:logic|info|option)|de(?:clare|fine)-|assert\b|check-sat|benchmark\b)",
}


def reject_unsupported_format(block: bytes, first_line: int) -> None:
    """Raise `InputError` if a line of `block`, which failed to parse as DIMACS, identifies another format."""
    for name, signature in _SIGNATURES.items():
        if match := re.search(rb"(?<![^\r\n])[ \t]*+(?:%b)" % signature, block):
            line = first_line + len(block[: match.start()].splitlines())
            raise InputError(f"expected DIMACS CNF, found {name}, which is not supported", line) from None


def reject_soft_clauses(formula: Cnf, has_maxsat_comment: bool) -> None:
    """Raise `InputError` if `formula`, read with no header, is probably WCNF with no hard clause.

    Such a file is also valid DIMACS, with each weight as a first literal. Variable 1 then occurs after
    the first position, which it does not in clauses that are sorted by variable.
    """
    literals = formula.literals
    is_first = np.append(True, literals[:-1] == 0)
    has_weight_column = (
        formula.clause_count > 1
        and not formula.parts
        and (literals[is_first] > 0).all()
        and literals[1:][is_first[:-1]].all()
        and (np.abs(literals[~is_first]) == 1).any()
    )
    if has_maxsat_comment or has_weight_column:
        raise InputError(
            f"the file has no header and looks like {_WCNF}, which is not supported: each clause starts with "
            "a possible weight. If it is CNF, add a `p cnf` header or pass --ignore-header",
            1,
        )
