"""Projected Glauber dynamics, by Feng, Guo, Yin and Zhang (arXiv 1911.01319).

Single flips may not connect the models, but they connect their projections onto a suitable set of marked
variables. The proof requires clauses of hundreds of literals, so the guarantee is "heuristic", and the
result reports whether the formula meets the theorem's condition.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import Capabilities, Run, SampleEngine, Sampler, hookimpl
from portfolio.engine.options import resolve_options
from portfolio.problems import Cnf, Counting, Model, Samples
from portfolio.problems.clause_index import ClauseIndex
from portfolio_plugins.sample.batching import compute_mixing_steps, compute_quota, generate_batch_sizes

_MAX_ATTEMPTS = 16
"""A run that reaches a limit yields no sample. The engine stops after this many consecutive failures."""

_PILOT_STEPS = 1 << 16
_CALL_WORK = 3000
_SLOW_PASSES = 1000
"""A sample that costs more than this many passes over the formula is slow."""


@dataclass(eq=False)
class ProjectedGlauberSampler(Sampler):
    index: ClauseIndex
    marks: NDArray[np.bool_]
    limits: tuple[int, int]
    """The maximum clause count of a component, and the maximum rejection-sampling attempts for it."""
    start: Model
    step_count: int
    columns: NDArray[np.intp]

    def draw(self, random: np.random.Generator) -> Iterator[Samples]:
        from portfolio_plugins.sample.projected_chain import ProjectedChain

        chain, model = ProjectedChain(self.index, self.marks, *self.limits, random), self.start
        for batch_size in generate_batch_sizes(self.quota, len(model)):
            batch = np.empty((batch_size, len(self.columns)), np.bool_)
            for sample in batch:
                for _ in range(_MAX_ATTEMPTS):
                    if (next_model := chain.run_steps(model, self.step_count)) is not None:
                        break
                else:
                    return
                model = next_model
                sample[:] = model[self.columns]
            yield batch


class ProjectedGlauber(SampleEngine):
    name = "projected-glauber"
    version = "1"
    capabilities = Capabilities(
        accepts=frozenset({"projection"}), complete=False, compiled=True, guarantee="heuristic"
    )
    preference = 60
    options: Mapping[str, float] = {
        "epsilon": 0.05,  # Target distance from uniform; determines the step count.
        "component": 0,  # Maximum clauses per component. 0 selects the paper's d k log(n / epsilon).
        "retries": 1000,  # Maximum rejection-sampling attempts per component.
    }

    def solve(self, problem: Counting, run: Run) -> Sampler | None:
        # Lazy import: listing engines must not load Numba.
        from portfolio_plugins.sample.marking import mark_variables
        from portfolio_plugins.sample.projected_chain import ProjectedChain

        options, formula, rng = resolve_options(self, run), problem.formula, np.random.default_rng(0)
        if options["component"] < 0 or options["retries"] < 1:
            raise ValueError(
                "expected retries >= 1 and component >= 0, "
                f"got retries={options['retries']}, component={options['component']}"
            )
        index = ClauseIndex.from_cnf(formula)
        if (marks := mark_variables(index, rng)) is None:
            return None
        marked_count = int(np.count_nonzero(marks))
        step_count = compute_mixing_steps(marked_count, options["epsilon"])
        condition = check_theorem_condition(formula)
        max_clause_length = int(formula.clause_lengths().max())
        default_component_size = (
            condition["d"] * max_clause_length * math.log2(formula.variables / options["epsilon"])
        )
        limits = math.ceil(options["component"] or default_component_size), int(options["retries"])

        # The pilot run finds marked values that extend to a model, an invariant that every step preserves.
        # Within `_PILOT_STEPS`, it covers several samples, to check that the limits are rarely reached.
        pilot_steps = max(marked_count, min(_MAX_ATTEMPTS * step_count, _PILOT_STEPS))
        for _ in range(_MAX_ATTEMPTS):
            chain = ProjectedChain(index, marks, *limits, rng)
            if (
                initial_model := chain.run_steps(rng.random(formula.variables) < 0.5, pilot_steps)
            ) is not None:
                break
        else:
            return None
        work_per_sample = chain.work * (step_count + formula.variables) / (pilot_steps + formula.variables)
        sampler = ProjectedGlauberSampler(index, marks, limits, initial_model, step_count, problem.columns)
        sampler.quota = compute_quota(work_per_sample + _CALL_WORK)
        sampler.slow = work_per_sample > _SLOW_PASSES * len(formula.literals)
        sampler.facts = {"theorem_condition": condition}
        return sampler

    def share(self, problem: Counting) -> float:
        return 3


def check_theorem_condition(formula: Cnf) -> dict[str, Any]:
    """Check that all clauses have one length k, and k >= `min_k` for the maximum variable degree d."""
    clause_lengths = formula.clause_lengths()
    k, d = int(clause_lengths.min()), int(np.bincount(np.abs(formula.literals))[1:].max())
    min_k = next(width for width in itertools.count(1) if width >= 20 * math.log2(width * d) + 60)
    return {"met": k >= min_k and k == int(clause_lengths.max()), "k": k, "d": d, "least_k": min_k}


@hookimpl
def portfolio_engines() -> list[SampleEngine]:
    return [ProjectedGlauber()]
