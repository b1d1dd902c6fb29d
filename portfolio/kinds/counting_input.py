"""Input of counting and sampling jobs: a formula with its projection, weights and assumptions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, BinaryIO

from portfolio.formats import InputError, Limits
from portfolio.formats.annotations import Annotations
from portfolio.formats.counting import parse_weight, read_counting
from portfolio.formats.literals import read_literals
from portfolio.kinds.design_input import is_design, read_design
from portfolio.kinds.stimulus import Stimulus
from portfolio.problems import Counting
from portfolio.problems.counting import MIN_PROBABILITY


def read_counting_problem(
    file: BinaryIO, input_format: str, params: Mapping[str, Any], limits: Limits
) -> tuple[Counting, list[str], Stimulus | None]:
    """Return (problem, warnings, stimulus). `stimulus` is None unless the input is a circuit."""
    if input_format == "text" and is_design(file):
        _reject_options(
            params, ("projection", "weights", "assume", "marginals"), "a formula, but the input is a circuit"
        )
        stimulus = Stimulus(read_design(file, limits, with_outputs=True)[0], params)
        return stimulus.problem, [], stimulus
    _reject_options(params, ("output", "pins", "per"), "a circuit, but the input is a formula")
    annotations = Annotations()
    if params["projection"] is not None:
        annotations.add_projection(params["projection"], "the job's projection")
    for literal, weight in params["weights"].items():
        annotations.add_weight(int(literal), parse_weight(weight.encode()))
    if input_format == "literals":
        formula = read_literals(file.read(), limits, params["variables"])
        problem, warnings = annotations.build_problem(formula, limits, declared=False)
    else:
        problem, warnings = read_counting(file, limits, params["ignore_header"], annotations)
    variable_count = problem.formula.variables
    for literal in params["assume"]:
        if not 0 < abs(literal) <= variable_count:
            raise InputError(
                f"the assumption {literal} is out of range: the formula has {variable_count:,} variables"
            )
    formula = problem.formula.with_clauses([literal] for literal in params["assume"])
    return replace(problem, formula=formula), warnings, None


def _reject_options(params: Mapping[str, Any], names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if params[name]:
            raise InputError(f"the option {name} is only valid for {reason}")


def validate_probability_weights(problem: Counting) -> None:
    """Raise `InputError` unless the weights normalise to probabilities, as samples and marginals need."""
    if problem.multiplier.base <= 0:
        raise InputError(
            "`c MUST MULTIPLY BY` is 0 or negative, but samples and marginals require it to be > 0"
        )
    for variable, weight in problem.weights.items():
        min_weight, max_weight = sorted(weight)
        if min_weight < 0:
            raise InputError(
                f"variable {variable} has a negative weight, but samples and marginals require weights >= 0"
            )
        if min_weight and min_weight / max_weight < 2 * MIN_PROBABILITY:
            raise InputError(
                f"the ratio of variable {variable}'s weights is under the minimum of {2 * MIN_PROBABILITY}, "
                f"got {float(min_weight / max_weight):.3g}"
            )
