"""Time per sample of `prs` and `projected-glauber` on random formulas with k = 20 and d = 10."""

import argparse
import time

import numpy as np

from portfolio.checks.model import find_model_error
from portfolio.engine import Run, SampleEngine, Sampler
from portfolio.generators import generate_bounded_degree
from portfolio.problems import Counting
from portfolio_plugins.sample.projected_glauber import ProjectedGlauber
from portfolio_plugins.sample.prs import Prs

K, DEGREE = 20, 10


def measure_sampler(engine: SampleEngine, problem: Counting, min_seconds: float) -> tuple[float, float]:
    """Return the CPU seconds of preparation, and the CPU seconds per sample."""
    start = time.process_time()
    sampler = engine.solve(problem, Run(options=engine.options))
    prepared_at = time.process_time()
    if not isinstance(sampler, Sampler):
        raise SystemExit(f"{engine.name}: expected a Sampler, got {type(sampler).__name__}")
    sample_count = 0
    for batch in sampler.draw(np.random.default_rng(0)):
        sample_count += len(batch)
        if (elapsed_seconds := time.process_time() - prepared_at) >= min_seconds:
            if error := find_model_error(problem.formula, np.ascontiguousarray(batch[-1])):
                raise SystemExit(f"{engine.name}: invalid sample: {error}")
            return prepared_at - start, elapsed_seconds / sample_count
    raise SystemExit(f"{engine.name}: sampler stopped after {sample_count} samples, before {min_seconds} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variables", type=int, nargs="+", default=[10**4, 10**5, 10**6])
    parser.add_argument("--seconds", type=float, default=1, help="minimum sampling time")
    args = parser.parse_args()
    print("engine             intersection  variables  prepare ms  sample ms    both ms  sample ns/variable")
    for engine, intersection in ((Prs(), K // 2), (ProjectedGlauber(), 1)):
        engine.warm_up()
        for variable_count in args.variables:
            problem = Counting(generate_bounded_degree(variable_count, K, DEGREE, intersection))
            prepare_seconds, sample_seconds = measure_sampler(engine, problem, args.seconds)
            print(
                f"{engine.name:18} {intersection:12} {variable_count:10,} {prepare_seconds * 1e3:11.1f}"
                f" {sample_seconds * 1e3:10.2f} {(prepare_seconds + sample_seconds) * 1e3:10.1f}"
                f" {sample_seconds / variable_count * 1e9:19.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
