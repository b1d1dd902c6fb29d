"""Model counting, optionally projected or weighted."""

import decimal
import hashlib
import math
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np

from portfolio.checks.diagnostics import describe_array, describe_number
from portfolio.engine import CountEngine, Rounds, Run
from portfolio.formats import InputError, Limits
from portfolio.kinds.base import EncodedAnswer, Goal, LoadedInput, MultiGoalInput, RejectedError, Split
from portfolio.kinds.counting_input import read_counting_problem, validate_probability_weights
from portfolio.kinds.stimulus import Stimulus
from portfolio.problems import Count, Counting, Tolerance
from portfolio.problems.fingerprint import compute_fingerprint
from portfolio.transforms.normalise_counting import normalise_counting

DEFAULT_TOLERANCE = Tolerance(epsilon=0.8, delta=0.2)

_MAX_PORT_WIDTH = 12
_SLOW_ROUND_SECONDS = 0.3
_ZERO_COUNT_CONFLICTS = 10_000


def _make_context(precision: int) -> decimal.Context:
    """Return a context without float's exponent range or int's limit on string conversion."""
    return decimal.Context(prec=precision, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)


_EXACT_CONTEXT, _WORKING_CONTEXT, _DISPLAY_CONTEXT = (
    _make_context(decimal.MAX_PREC),
    _make_context(40),
    _make_context(15),
)


class _Estimator(NamedTuple):
    rounds: Rounds
    guarantee: str
    first_estimate: int | None = None


class CountGoal(Goal):
    task = "count"

    def __init__(self, original: Counting, guarantee: str) -> None:
        self._original, self.guarantee = original, guarantee
        self._normalised = normalise_counting(original)
        self.problem = self._normalised.problem
        self.parts = self.problem.parts

    def compute_fingerprint(self, secret: bytes) -> str:
        original = self._original
        parameters = original.digest(), original.tolerance, original.marginals, self.guarantee
        return hashlib.sha256(
            f"{compute_fingerprint(original.formula, secret)} {parameters}".encode()
        ).hexdigest()

    def solve_trivially(self) -> EncodedAnswer | None:
        known_count = self._normalised.known_count
        return (
            None
            if known_count is None
            else self._encode_answer(Count(known_count, marginals=np.ones(1)), "exact")
        )

    def solve(self, engine: CountEngine, run: Run) -> EncodedAnswer | Split | None:
        """Split rounds into subtasks only if the first round is slow, since each subtask needs a process."""
        outcome = self.split_goal(engine, run)
        if not isinstance(outcome, Split):
            return outcome
        rounds, start_time = cast(_Estimator, outcome.artifact).rounds, time.process_time()
        first_estimate = rounds.estimate(0)
        if len(rounds) > 1 and time.process_time() - start_time > _SLOW_ROUND_SECONDS:
            return outcome._replace(
                artifact=_Estimator(rounds, engine.capabilities.guarantee, first_estimate)
            )
        median = statistics.median_low([first_estimate, *map(rounds.estimate, range(1, len(rounds)))])
        return self._check_count(Count(median, exact=False), engine.capabilities.guarantee)

    def split_goal(self, engine: CountEngine, run: Run) -> EncodedAnswer | Split | None:
        answer, guarantee = engine.solve(self.problem, run), engine.capabilities.guarantee
        if isinstance(answer, Rounds):
            partial_answer = EncodedAnswer({"status": "counted", "checked": False}, [])
            return Split(partial_answer, _Estimator(answer, guarantee), len(answer), "median")
        return None if answer is None else self._check_count(answer, guarantee)

    def solve_subtask(self, estimator: "_Estimator", index: int, run: Run) -> EncodedAnswer:
        estimate = (
            estimator.rounds.estimate(index)
            if index or estimator.first_estimate is None
            else estimator.first_estimate
        )
        fields, frames = self._check_count(Count(estimate, exact=False), estimator.guarantee)
        return EncodedAnswer({**fields, "rank": math.log(estimate + 1)}, frames)

    def _check_count(self, answer: object, declared_guarantee: str) -> EncodedAnswer:
        if not isinstance(answer, Count) or not isinstance(answer.value, Fraction | int):
            raise RejectedError(f"expected a Count with an int or Fraction value, got {answer!r:.40}")
        guarantee = "exact" if answer.exact else declared_guarantee
        if not answer.exact and (guarantee == "exact" or self.problem.weighted):
            raise RejectedError(
                "expected an exact count, got exact=False "
                f"(declared guarantee={declared_guarantee}, weighted={self.problem.weighted})"
            )
        if (
            self.problem.marginals
            and answer.value
            and not _are_valid_marginals(answer.marginals, self.problem)
        ):
            raise RejectedError(
                f"expected marginals to be an array of {len(self.problem.counted)} probabilities in [0, 1], "
                f"got {describe_array(answer.marginals)}: {answer.marginals!r:.60}"
            )
        if answer.value < 0 and "negative-weights" not in self.parts:
            raise RejectedError(
                "expected Count.value >= 0 for non-negative weights, got a negative value: "
                f"{describe_number(answer.value)}"
            )
        max_count = 1 << len(self.problem.counted)
        if not self.problem.weighted and (
            answer.value.denominator != 1 or (answer.exact and answer.value > max_count)
        ):
            raise RejectedError(
                f"expected an unweighted count to be an integer in [0, 2**{len(self.problem.counted)}], "
                f"got {describe_number(answer.value)}"
            )
        return self._encode_answer(answer, guarantee)

    def _encode_answer(self, answer: Count, guarantee: str) -> EncodedAnswer:
        """Counts are only range-checked, so the field `checked` is always False."""
        original = self._original
        context = _WORKING_CONTEXT if original.weighted else _EXACT_CONTEXT
        total_count = _to_decimal(answer.value)
        for factor, exponent in self._normalised.factors.items():
            total_count = context.multiply(total_count, context.power(_to_decimal(factor), exponent))
        frames = {"count": self._format_count(total_count)}
        fields: dict[str, Any] = {
            "status": "counted",
            "checked": False,
            "guarantee": guarantee,
            "problem": f"{'' if original.projection is None else 'p'}{'w' if original.weighted else ''}mc",
            "log10": float(_DISPLAY_CONTEXT.abs(total_count).log10(_WORKING_CONTEXT))
            if total_count
            else None,
        }
        if not total_count:
            fields["satisfiable"] = _decide_zero_count_formula(original)
        if guarantee == "exact":
            # Weighted counts differ in their last digits, so their claim is the sign, plus `log10`.
            digest = hashlib.sha256(frames["count"]).hexdigest()[:32]
            fields["claim"] = str(total_count.compare(0)) if original.weighted else digest
        elif guarantee == "pac" and original.tolerance:
            error_factor = _to_decimal(1 + Fraction(str(original.tolerance.epsilon)))
            upper_bound = context.multiply(total_count, error_factor)
            if original.weighted:
                lower_bound, upper_bound = sorted([context.divide(total_count, error_factor), upper_bound])
            else:
                lower_bound, upper_bound = (
                    context.divide_int(total_count, error_factor),
                    upper_bound.to_integral_value(decimal.ROUND_CEILING),
                )
            fields |= original.tolerance._asdict()
            frames |= {"least": self._format_count(lower_bound), "most": self._format_count(upper_bound)}
        if original.marginals and total_count and answer.marginals is not None:
            probabilities = self._normalised.restore_values(answer.marginals, original.chances()[0])
            frames["variables"] = (original.columns + 1).astype("<i4").tobytes()
            frames["marginals"] = np.char.mod("%.10g", probabilities).astype("<f8").tobytes()
        return EncodedAnswer({**fields, "frames": list(frames)}, list(frames.values()))

    def _format_count(self, model_count: Decimal) -> bytes:
        if not model_count:
            return b"0"
        return (
            str(model_count.normalize(_DISPLAY_CONTEXT)).lower()
            if self._original.weighted
            else f"{model_count:f}"
        ).encode()


class PerValueCountInput(MultiGoalInput):
    """One counting goal for each value of the circuit's input `port`."""

    task = "count"

    def __init__(self, original: Counting, guarantee: str, stimulus: Stimulus, port: str) -> None:
        self._original, self.guarantee, self._stimulus, self._port = original, guarantee, stimulus, port
        self._width = len(stimulus.get_port_variables(port))
        if self._width > _MAX_PORT_WIDTH:
            raise InputError(
                f"per supports ports of up to {_MAX_PORT_WIDTH} bits, but {port} has {self._width} bits"
            )
        self.problem = normalise_counting(original).problem
        self.parts = original.parts

    def describe_goals(self) -> list[dict[str, Any]]:
        return [{"name": f"{self._port}={value}", "value": value} for value in range(1 << self._width)]

    def get_goal(self, index: int, proved: Sequence[int] = ()) -> CountGoal:
        formula = self._original.formula.with_clauses(self._stimulus.encode_pin(self._port, index))
        return CountGoal(replace(self._original, formula=formula), self.guarantee)


def _decide_zero_count_formula(problem: Counting) -> bool | None:
    """Return whether a problem whose count is 0 has a model, or None at the conflict limit."""
    if problem.multiplier.base and all(min(weight) > 0 for weight in problem.weights.values()):
        return False
    from pysat.solvers import Solver

    with Solver(name="minisat22", bootstrap_with=problem.formula.without_xors().clauses()) as solver:
        solver.conf_budget(_ZERO_COUNT_CONFLICTS)
        return cast(bool | None, solver.solve_limited())


def _are_valid_marginals(marginals: object, problem: Counting) -> bool:
    return (
        isinstance(marginals, np.ndarray)
        and marginals.shape == (len(problem.counted),)
        and bool(((marginals >= 0) & (marginals <= 1)).all())
    )


def _to_decimal(value: Fraction | int) -> Decimal:
    numerator = Decimal(value.numerator)
    return (
        numerator
        if value.denominator == 1
        else _WORKING_CONTEXT.divide(numerator, Decimal(value.denominator))
    )


def load_input(
    file: BinaryIO, input_format: str, params: Mapping[str, Any], limits: Limits
) -> tuple[LoadedInput, list[str]]:
    problem, warnings, stimulus = read_counting_problem(file, input_format, params, limits)
    tolerance_params = {name: params[name] for name in Tolerance._fields if params[name] is not None}
    guarantee = params["guarantee"] or ("pac" if tolerance_params else "exact")
    if guarantee == "almost-uniform":
        raise InputError("guarantee must be exact, pac or heuristic for count, got almost-uniform")
    if guarantee == "exact" and tolerance_params:
        raise InputError(f"guarantee=exact cannot be combined with {' or '.join(tolerance_params)}")
    if params["marginals"]:
        validate_probability_weights(problem)
    tolerance = None if guarantee == "exact" else DEFAULT_TOLERANCE._replace(**tolerance_params)
    problem = replace(problem, tolerance=tolerance, marginals=params["marginals"])
    if stimulus and params["per"]:
        return PerValueCountInput(problem, guarantee, stimulus, params["per"]), warnings
    return CountGoal(problem, guarantee), warnings
