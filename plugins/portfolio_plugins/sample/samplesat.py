"""SampleSat, by Wei, Erenrich and Selman.

WalkSAT reaches every cluster of models but is biased towards cluster boundaries; simulated annealing is
uniform within a cluster but slow to reach one. Each sample mixes the two moves from a new random
assignment, and continues annealing after it reaches a model. There is no uniformity guarantee.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from portfolio.engine import Capabilities, Run, SampleEngine, Sampler, hookimpl
from portfolio.engine.options import resolve_options
from portfolio.problems import Counting, Samples
from portfolio.solvers.walk_policy import Policy
from portfolio_plugins.sample.batching import compute_quota, generate_batch_sizes

_PILOT_SAMPLES = 8
_PILOT_MOVES = 1 << 19
_MOVE_WORK, _CALL_WORK = 10, 10_000
_SLOW_MOVES = 1000
"""A sample that takes more than this many moves per variable is slow."""


class SampleSatSampler(Sampler):
    def __init__(
        self, problem: Counting, policy: Policy, mixing_moves: int, cutoff: int, moves_per_sample: float
    ) -> None:
        self._formula, self._columns = problem.formula, problem.columns
        self._policy, self._mixing_moves, self._cutoff = policy, mixing_moves, cutoff
        self.quota = compute_quota(_MOVE_WORK * moves_per_sample + len(problem.formula.literals) + _CALL_WORK)
        self.slow = moves_per_sample - mixing_moves > _SLOW_MOVES * problem.formula.variables

    def draw(self, random: np.random.Generator) -> Iterator[Samples]:
        from portfolio.solvers.walk import Walk

        walk = Walk(self._formula, self._policy, random)
        for batch_size in generate_batch_sizes(self.quota, self._formula.variables):
            batch = np.empty((batch_size, len(self._columns)), np.bool_)
            for sample in batch:
                while not walk.run_flips(self._cutoff, self._mixing_moves):
                    walk.restart_search()
                sample[:] = walk.model[self._columns]
                walk.restart_search()
            yield batch


class SampleSat(SampleEngine):
    name = "samplesat"
    version = "1"
    capabilities = Capabilities(
        accepts=frozenset({"projection"}), complete=False, compiled=True, guarantee="heuristic"
    )
    preference = 70
    options: Mapping[str, float] = {
        "walk": 0.5,  # Fraction of WalkSAT moves. 1 is plain WalkSAT, which stops at its first model.
        "noise": 0.5,
        "temperature": 0.1,
        "linger": 20,  # Annealing moves from models before a sample is output, per variable.
        "patience": 10_000,  # Moves per variable before a restart, or before the pilot run aborts.
    }

    def solve(self, problem: Counting, run: Run) -> Sampler | None:
        # Lazy import: listing engines must not load Numba.
        from portfolio.solvers.walk import Walk

        options, variable_count = resolve_options(self, run), problem.formula.variables
        policy = _build_policy(options)
        mixing_moves = round(options["linger"] * variable_count) if policy.annealing else 0
        cutoff = mixing_moves + round(options["patience"] * variable_count)
        walk, sample_count = Walk(problem.formula, policy, seed=0), 0
        while (
            sample_count < _PILOT_SAMPLES
            and walk.flips < _PILOT_MOVES
            and walk.run_flips(cutoff, mixing_moves)
        ):
            sample_count += 1
            walk.restart_search()
        return (
            SampleSatSampler(problem, policy, mixing_moves, cutoff, walk.flips / sample_count)
            if sample_count
            else None
        )

    def share(self, problem: Counting) -> float:
        return 2


def _build_policy(options: Mapping[str, Any]) -> Policy:
    if not (0 <= options["walk"] <= 1 and 0 <= options["noise"] <= 1):
        raise ValueError(
            f"walk and noise must be in [0, 1], got walk={options['walk']}, noise={options['noise']}"
        )
    if min(options["temperature"], options["patience"]) <= 0 or options["linger"] < 0:
        raise ValueError(
            "expected temperature > 0, patience > 0 and linger >= 0, got "
            f"temperature={options['temperature']}, patience={options['patience']}, "
            f"linger={options['linger']}"
        )
    metropolis = np.exp(-np.arange(64) / options["temperature"])
    return Policy(noise=float(options["noise"]), annealing=1.0 - options["walk"], acceptance=metropolis)


@hookimpl
def portfolio_engines() -> list[SampleEngine]:
    return [SampleSat()]
