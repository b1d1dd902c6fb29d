"""Reproduce the experiments from the talks on SampleSat, ApproxCount and projected Glauber dynamics."""

import argparse
import itertools
import math
import time
from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from pysat.solvers import Solver

from portfolio.engine import Run, SampleEngine, Sampler
from portfolio.generators import generate_ksat, generate_permutations
from portfolio.problems import Cnf, Counting
from portfolio_plugins.count.approxcount import ApproxCount
from portfolio_plugins.sample import cmsgen
from portfolio_plugins.sample.batching import compute_mixing_steps
from portfolio_plugins.sample.glauber import Glauber, GlauberSampler
from portfolio_plugins.sample.projected_glauber import ProjectedGlauber
from portfolio_plugins.sample.samplesat import SampleSat

HEADER = f"{'sampler':32} models seen  commonest  rarest     ratio  distance  samples/s"


def enumerate_models(formula: Cnf, max_count: int) -> list[bytes]:
    with Solver(name="glucose42", bootstrap_with=formula.clauses()) as solver:
        return [bytes(np.array(model) > 0) for model in itertools.islice(solver.enum_models(), max_count)]


def prepare_sampler(engine: SampleEngine, formula: Cnf, options: Mapping[str, float] = {}) -> Sampler:
    engine.warm_up()
    sampler = engine.solve(Counting(formula), Run(options=options))
    if not isinstance(sampler, Sampler):
        raise SystemExit(f"{engine.name}: expected a Sampler, got {type(sampler).__name__}")
    return sampler


def print_uniformity(name: str, histogram: NDArray[np.int64], rate: str = "") -> None:
    """`distance` is the total variation distance from uniform. A zero count makes `ratio` a lower bound."""
    ratio = f"{'' if histogram.min() else '>'}{histogram.max() / max(1, histogram.min()):,.1f}"
    distance = np.abs(histogram / histogram.sum() - 1 / len(histogram)).sum() / 2
    print(
        f"{name:32} {np.count_nonzero(histogram):11,} {histogram.max():10,} {histogram.min():7,} {ratio:>9}"
        f" {distance:9.3f} {rate:>10}",
        flush=True,
    )


def compare_samplers(samplers: Mapping[str, Sampler], models: list[bytes], sample_count: int) -> None:
    print(f"{len(models):,} models, {sample_count:,} samples each\n{HEADER}")
    print_uniformity(
        "ideal", np.random.default_rng(0).multinomial(sample_count, np.full(len(models), 1 / len(models)))
    )
    for name, sampler in samplers.items():
        start = time.process_time()
        rows = itertools.chain.from_iterable(sampler.draw(np.random.default_rng(0)))
        frequencies = Counter(row.tobytes() for row in itertools.islice(rows, sample_count))
        histogram = np.array([frequencies[model] for model in models])
        if histogram.sum() < sample_count:
            raise SystemExit(f"{name}: expected {sample_count} valid samples, got {histogram.sum()}")
        print_uniformity(name, histogram, f"{sample_count / (time.process_time() - start):,.0f}")


def measure_samplesat(sample_count: int) -> None:
    print("Random 3-SAT, 70 variables at ratio 4.2: the first seed that gives from 100 to 2,000 models")
    formulas = (generate_ksat(70, 294, seed=seed) for seed in itertools.count())
    formula = next(
        candidate for candidate in formulas if 100 <= len(enumerate_models(candidate, 2001)) <= 2000
    )
    samplers = {
        "WalkSAT (walk=1)": prepare_sampler(SampleSat(), formula, {"walk": 1}),
        "samplesat": prepare_sampler(SampleSat(), formula),
        "walk=0.1, temperature=0.4": prepare_sampler(SampleSat(), formula, {"walk": 0.1, "temperature": 0.4}),
        **{
            engine.name: prepare_sampler(engine, formula)
            for engine in (*cmsgen.portfolio_engines(), Glauber())
        },
    }
    compare_samplers(samplers, enumerate_models(formula, 2000), sample_count)


def measure_approxcount(seed_count: int) -> None:
    problem, exact_count = Counting(generate_permutations(20, 10)), math.perm(20, 10)
    print(f"P(20,10) has {exact_count:.3g} models; the talk's estimate is 2e+11")
    ApproxCount().warm_up()
    for seed in range(seed_count):
        start = time.process_time()
        if (count_result := ApproxCount().solve(problem, Run(seed))) is None:
            raise SystemExit(f"approxcount returned no estimate for seed {seed}")
        estimate, seconds = float(count_result.value), time.process_time() - start
        print(
            f"seed {seed}: {estimate:.3g}, {estimate / exact_count:.2f} of the count, in {seconds:.1f} s",
            flush=True,
        )


def measure_glauber(sample_count: int, k: int = 8) -> None:
    print(f"{k} variables, and no model with exactly one true: all-false is isolated under single flips")
    variables = range(1, k + 1)
    formula = Cnf.of(
        [
            [-variable if variable == negated_variable else variable for variable in variables]
            for negated_variable in variables
        ]
    )
    samplers = {
        "glauber from all-false": GlauberSampler(
            Counting(formula), np.zeros(k, np.bool_), compute_mixing_steps(k, 0.05)
        ),
        "glauber from a solver's model": prepare_sampler(Glauber(), formula),
        **{
            engine.name: prepare_sampler(engine, formula)
            for engine in (ProjectedGlauber(), SampleSat(), *cmsgen.portfolio_engines())
        },
    }
    compare_samplers(samplers, enumerate_models(formula, 2**k), sample_count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("claim", nargs="?", choices=["samplesat", "approxcount", "glauber"])
    parser.add_argument("--samples", type=int, default=100_000, help="sample count per sampler")
    parser.add_argument("--seeds", type=int, default=3, help="runs of approxcount")
    args = parser.parse_args()
    for name, run_experiment, size in (
        ("samplesat", measure_samplesat, args.samples),
        ("approxcount", measure_approxcount, args.seeds),
        ("glauber", measure_glauber, args.samples),
    ):
        if args.claim in (None, name):
            run_experiment(size)
            print()


if __name__ == "__main__":
    main()
