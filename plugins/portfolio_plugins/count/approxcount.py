"""ApproxCount, by Wei and Selman: counting from samples, after Jerrum, Valiant and Vazirani.

If a literal is true in a fraction f of the models, the count is that of the formula conditioned on the
literal, divided by f. Samples estimate f for successive literals until the residual formula can be
enumerated. The estimate inherits the sampler's bias, and has no guarantee even with an exact sampler.
"""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from portfolio.engine import Capabilities, CountEngine, Run, Sampler, hookimpl
from portfolio.engine.options import resolve_options
from portfolio.engine.registry import Registry
from portfolio.problems import Cnf, Count, Counting, Samples
from portfolio.solvers.walk_policy import Policy
from portfolio.transforms.normalise_counting import normalise_counting
from portfolio_plugins.count.conditioning import condition_on_literal
from portfolio_plugins.count.enumeration import Enumeration

_ENUMERATION_RUN = Run(conflicts=1000)


class ApproxCount(CountEngine):
    name = "approxcount"
    version = "1"
    capabilities = Capabilities(accepts=frozenset({"projection"}), compiled=True, guarantee="heuristic")
    options: Mapping[str, Any] = {"sampler": "samplesat", "samples": 1000}

    def solve(self, problem: Counting, run: Run) -> Count | None:
        options = resolve_options(self, run)
        if options["samples"] < 2:
            raise ValueError(f"approxcount option samples must be at least 2, got {options['samples']}")
        (engine,) = Registry({}).find_eligible_engines(
            ["sample"], problem.parts, [options["sampler"]], "heuristic"
        )
        rng, scale = np.random.default_rng(run.seed), Fraction(1)
        while (residual_count := Enumeration().solve(problem, _ENUMERATION_RUN)) is None:
            sampler = engine.solve(problem, Run(options=engine.options))
            if not isinstance(sampler, Sampler):
                return None if sampler is None else Count(0)
            if (samples := _draw_samples(sampler, int(options["samples"]), rng)) is None:
                return None
            column, value, frequency = select_literal(samples)
            variable = problem.counted[column]
            reduced = normalise_counting(condition_on_literal(problem, variable if value else -variable))
            scale /= frequency
            for factor, power in reduced.factors.items():
                scale *= factor**power
            if not len(reduced.columns):
                # No counted variable remains, and the samples prove satisfiability.
                return Count(round(scale), exact=False)
            problem = reduced.problem
        return Count(round(scale * residual_count.value), exact=False)

    def warm_up(self) -> None:
        """Compile the local-search kernels of the default sampler, `samplesat`."""
        # Lazy import: listing engines must not load Numba.
        from portfolio.solvers.walk import Walk

        Walk(Cnf.of([[1, 2, 3], [-1, -2, -3]]), Policy(), seed=0).run_flips(1)


def select_literal(samples: Samples) -> tuple[int, bool, Fraction]:
    """Return the most balanced column, its majority value, and that value's frequency.

    A quarter of `samples` selects the literal and the remainder estimates its frequency. Using the same
    samples for both would cause selection bias, which lowers the count at every step.
    """
    selection_samples, estimation_samples = np.split(samples, [(len(samples) + 3) // 4])
    frequencies = selection_samples.mean(axis=0)
    column = int(np.abs(frequencies - 0.5).argmin())
    value = bool(frequencies[column] >= 0.5)
    # Add-one smoothing makes the frequency nonzero and its inverse almost unbiased.
    match_count = int(np.count_nonzero(estimation_samples[:, column] == value))
    return column, value, Fraction(match_count + 1, len(estimation_samples) + 1)


def _draw_samples(sampler: Sampler, min_count: int, rng: np.random.Generator) -> Samples | None:
    batches, sample_count = [], 0
    for batch in sampler.draw(rng):
        batches.append(batch)
        sample_count += len(batch)
        if sample_count >= min_count:
            return np.concatenate(batches)[:min_count]
    return None


@hookimpl
def portfolio_engines() -> list[CountEngine]:
    return [ApproxCount()]
