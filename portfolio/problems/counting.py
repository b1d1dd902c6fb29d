"""A counting or sampling problem, and its result types."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from portfolio.problems.cnf import Cnf

Samples = NDArray[np.bool_]
"""One row per sample, and one column per counted variable."""


class Weight(NamedTuple):
    true: Fraction
    false: Fraction


UNWEIGHTED = Weight(Fraction(1), Fraction(1))

MIN_PROBABILITY = 1e-280
"""The minimum normalised literal weight. Smaller values risk floating-point underflow."""


class Multiplier(NamedTuple):
    """The factor `base ** exponent`, unevaluated since it can have millions of digits."""

    base: Fraction
    exponent: int = 1


NO_MULTIPLIER = Multiplier(Fraction(1))


class Tolerance(NamedTuple):
    """With probability at least 1 - delta, an estimate is within a factor 1 + epsilon of the count."""

    epsilon: float
    delta: float


@dataclass(frozen=True, eq=False)
class Counting:
    """The total weight of the assignments to the counted variables that extend to a model.

    A sample is one of those assignments, drawn in proportion to its weight.
    """

    formula: Cnf
    projection: Sequence[int] | None = None
    """The counted variables, in order. None counts all."""

    weights: Mapping[int, Weight] = field(default_factory=dict)
    default_weight: Weight = UNWEIGHTED
    tolerance: Tolerance | None = None
    """Set if an approximate count is acceptable."""

    marginals: bool = False
    """Whether the result must include each counted variable's marginal probability."""

    multiplier: Multiplier = NO_MULTIPLIER
    """A factor of the count that a preprocessor removed. Normalisation resets it, so engines ignore it."""

    @property
    def counted(self) -> Sequence[int]:
        return range(1, self.formula.variables + 1) if self.projection is None else self.projection

    @property
    def columns(self) -> NDArray[np.intp]:
        """The indices of the counted variables in a model."""
        if self.projection is None:
            return np.arange(self.formula.variables)
        return np.array(self.projection, np.intp) - 1

    def chances(self) -> NDArray[np.float64]:
        """Return the counted variables' normalised weights: row 0 for true, row 1 for false."""
        probabilities = np.repeat(_normalise_weight(self.default_weight), len(self.counted)).reshape(2, -1)
        columns = self.columns
        weighted_indices = np.flatnonzero(np.isin(columns + 1, list(self.weights)))
        for index, column in zip(weighted_indices, columns[weighted_indices].tolist(), strict=True):
            probabilities[:, index] = _normalise_weight(self.weights[column + 1])
        return probabilities

    def possible(self) -> Cnf:
        """Return the formula with unit clauses that exclude the counted literals of weight 0."""
        zero_weights = [(variable, weight) for variable, weight in self.weights.items() if not all(weight)]
        counted_variables = (
            set(self.projection) if zero_weights and self.projection is not None else self.counted
        )
        return self.formula.with_clauses(
            [-sign * variable]
            for variable, weight in zero_weights
            if variable in counted_variables
            for sign in (1, -1)
            if not weight[sign < 0]
        )

    def digest(self) -> str:
        """Hash the projection, weights and multiplier, in hexadecimal since Python limits decimal digits."""
        weights = [(0, self.default_weight), *sorted(self.weights.items())]
        literal_weights = [
            f"{variable} {literal_weight.numerator:x}/{literal_weight.denominator:x}"
            for variable, weight in weights
            for literal_weight in weight
        ]
        base, exponent = self.multiplier
        multiplier = "" if base == 1 else f" {base.numerator:x}/{base.denominator:x} {exponent}"
        return hashlib.sha256(f"{self.projection} {literal_weights}{multiplier}".encode()).hexdigest()

    @property
    def weighted(self) -> bool:
        """Whether the count can be other than a natural number."""
        base = self.multiplier.base
        return bool(self.weights) or self.default_weight != UNWEIGHTED or base < 0 or base.denominator > 1

    @property
    def parts(self) -> frozenset[str]:
        """The features that an engine's `accepts` must include for this problem."""
        feature_flags = {
            "marginals": self.marginals,
            "projection": self.projection is not None,
            "weights": self.weighted,
            "negative-weights": any(min(weight) < 0 for weight in self.weights.values()),
        }
        return frozenset(feature for feature, is_present in feature_flags.items() if is_present)


@dataclass(frozen=True, eq=False)
class Count:
    value: int | Fraction
    exact: bool = True
    """False for an estimate, which has its engine's guarantee."""

    marginals: NDArray[np.float64] | None = None
    """Each counted variable's probability of being true, if requested and the count is not 0."""


def _normalise_weight(weight: Weight) -> list[float]:
    return [float(literal_weight / (sum(weight) or 1)) for literal_weight in weight]


def sample_bernoulli(
    rng: np.random.Generator, sample_count: int, probabilities: NDArray[np.float64]
) -> Samples:
    """Draw `sample_count` samples of independent variables; variable i is true with `probabilities[i]`."""
    if (probabilities != 0.5).any():
        return rng.random((sample_count, len(probabilities))) < probabilities
    bits = rng.integers(0, 256, (sample_count, (len(probabilities) + 7) // 8), np.uint8)
    return np.unpackbits(bits, axis=1, count=len(probabilities)).view(np.bool_)
