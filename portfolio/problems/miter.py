"""The safety problem of an equivalence check."""

from portfolio.problems.circuit import Safety


class Miter(Safety):
    """`bad` is true where two circuits differ. An engine's `share` can expect many equivalent nodes."""
