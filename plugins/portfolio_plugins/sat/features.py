"""Formula features for `Engine.share`. They must cost far less than parsing."""

from portfolio.problems import Cnf


def get_uniform_length(formula: Cnf) -> int:
    """Return the length common to all clauses, or 0. Uniform length suggests little structure for CDCL."""
    stride, remainder = divmod(len(formula.literals), formula.clause_count or 1)
    return 0 if remainder or not stride or formula.literals[stride - 1 :: stride].any() else stride - 1
