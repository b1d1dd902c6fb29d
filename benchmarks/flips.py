"""Measure flips per second of the local-search kernel against a C probSAT built with `cc -O3`."""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.saving import save_formula
from portfolio.generators import generate_ksat
from portfolio.problems import Cnf
from portfolio.solvers.walk import Walk
from portfolio_plugins.sat.local_search import LocalSearch, ProbSat, WalkSat


def measure_kernel_rate(engine: LocalSearch, formula: Cnf, max_flips: int) -> float:
    engine.warm_up()
    walk = Walk(formula, engine.make_policy(formula, engine.options), seed=0)
    start = time.process_time()
    walk.run_flips(max_flips)
    return walk.flips / (time.process_time() - start)


def measure_c_rate(program: Path, formula: Cnf, max_flips: int) -> float:
    path = save_formula(formula, program.with_suffix(".cnf"))
    flip_count, seconds = subprocess.check_output([program, path, str(max_flips)], timeout=600).split()
    return int(flip_count) / float(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variables", type=int, default=5000)
    parser.add_argument("--flips", type=int, default=10_000_000)
    args = parser.parse_args()
    formulas = [generate_ksat(args.variables, round(4.26 * args.variables), seed=seed) for seed in range(3)]
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory, "probsat")
        source = Path(__file__).with_name("plain_probsat.c")
        subprocess.run(["cc", "-O3", source, "-o", program, "-lm"], check=True)
        reference_rate = statistics.median(
            measure_c_rate(program, formula, args.flips) for formula in formulas
        )
    print(f"plain C probSAT  {reference_rate / 1e6:5.1f}M flips/s")
    for engine in (ProbSat(), WalkSat()):
        rate = statistics.median(measure_kernel_rate(engine, formula, args.flips) for formula in formulas)
        print(f"{engine.name:16} {rate / 1e6:5.1f}M flips/s  {rate / reference_rate:.2f}x")


if __name__ == "__main__":
    main()
