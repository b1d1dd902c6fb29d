"""Builds a counting problem from a formula and its annotations: projection, weights and multiplier."""

from collections.abc import Iterable
from fractions import Fraction

from portfolio.formats.errors import InputError, Limits, TooLargeError
from portfolio.problems import Cnf
from portfolio.problems.counting import NO_MULTIPLIER, UNWEIGHTED, Counting, Multiplier, Weight

_CACHET_DEFAULT = Weight(Fraction(1, 2), Fraction(1, 2))


class Annotations:
    """Collects the annotations of a file and a job, with their source line numbers if known."""

    def __init__(self) -> None:
        self._projections: dict[str, set[int]] = {}
        self._literal_weights: dict[int, Fraction] = {}
        self._lines: dict[int, int | None] = {}
        """The line of each variable's first annotation."""
        self._dialects: set[str] = set()
        self._multiplier: Multiplier | None = None

    def add_projection(self, variables: Iterable[int], source: str, line: int | None = None) -> None:
        projection = self._projections.setdefault(source, set())
        for variable in variables:
            if variable <= 0:
                raise InputError(f"expected a positive variable in the projection, found {variable}", line)
            projection.add(variable)
            self._lines.setdefault(variable, line)

    def add_weight(
        self, literal: int, weight: Fraction, line: int | None = None, dialect: str = "c p weight"
    ) -> None:
        self._dialects.add(dialect)
        if len(self._dialects) > 1:
            raise InputError(
                "`w` lines cannot be mixed with other weights: the dialects' default weights differ, "
                f"found dialects {sorted(self._dialects)}",
                line,
            )
        if literal == 0:
            raise InputError("expected a nonzero literal for the weight, found 0", line)
        if self._literal_weights.setdefault(literal, weight) != weight:
            raise InputError(
                f"conflicting annotations: the literal {literal} has two different weights", line
            )
        self._lines.setdefault(abs(literal), line)

    def set_multiplier(self, multiplier: Multiplier, line: int) -> None:
        if self._multiplier is not None:
            raise InputError("a second multiplier is ambiguous: it may replace or multiply the first", line)
        self._multiplier = multiplier

    def build_problem(self, formula: Cnf, limits: Limits, declared: bool) -> tuple[Counting, list[str]]:
        """Return the problem and warnings. Unless `declared`, annotations can raise the variable count."""
        max_variable = max(self._lines, default=0)
        if max_variable > formula.variables and declared:
            raise InputError(
                f"variable {max_variable:,} exceeds the header's variable count {formula.variables:,}",
                self._lines[max_variable],
            )
        if max_variable > limits.variables:
            raise TooLargeError(
                f"variable {max_variable:,} exceeds the limit of {limits.variables:,}",
                self._lines[max_variable],
            )
        projection = self._get_projection()
        weights = {
            variable: Weight(self._get_literal_weight(variable), self._get_literal_weight(-variable))
            for variable in sorted(set(map(abs, self._literal_weights)))
        }
        warnings = []
        if one_sided_count := 2 * len(weights) - len(self._literal_weights):
            warnings.append(
                f"{one_sided_count:,} variables have a weight w for only one literal: the other gets 1 - w"
            )
        if projection is not None and (ignored_count := len(weights.keys() - projection)):
            warnings.append(
                f"{ignored_count:,} variables outside the projection have weights, which are ignored"
            )
        problem = Counting(
            Cnf(max(max_variable, formula.variables), formula.literals, formula.xor_literals),
            None if projection is None else sorted(projection),
            weights,
            _CACHET_DEFAULT if "w" in self._dialects else UNWEIGHTED,
            multiplier=self._multiplier or NO_MULTIPLIER,
        )
        return problem, warnings

    def _get_literal_weight(self, literal: int) -> Fraction:
        if literal in self._literal_weights:
            return self._literal_weights[literal]
        if not 0 <= self._literal_weights[-literal] <= 1:
            raise InputError(
                f"expected a weight for the literal {literal}, since that of {-literal} is not from 0 to 1",
                self._lines[abs(literal)],
            )
        return 1 - self._literal_weights[-literal]

    def _get_projection(self) -> set[int] | None:
        first_projection = next(iter(self._projections.values()), None)
        if any(projection != first_projection for projection in self._projections.values()):
            raise InputError(
                f"conflicting projections: {' and '.join(self._projections)} name different variables"
            )
        return first_projection
