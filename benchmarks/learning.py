"""Compare a daemon trained on each formula family with one that has `learn: false`, on held-out jobs."""

import argparse
import math
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.stats import binomtest, bootstrap

from benchmarks.running import describe_machine, start_warm_daemon
from portfolio.client import Client, Progress
from portfolio.generators import (
    generate_ksat,
    generate_pigeonhole_cnf,
    generate_qwh,
    generate_sr,
    generate_two_plus_p,
    shuffle_formula,
)
from portfolio.problems import Cnf

TIMEOUT_SECONDS = 20.0

FAMILIES: dict[str, Callable[[int], Cnf]] = {
    "2+p, p = 0.98": lambda seed: generate_two_plus_p(20_000, 78_000, 0.98, seed),
    "3-SAT at the threshold": lambda seed: generate_ksat(280, 1195, seed=seed),
    "quasigroups": lambda seed: generate_qwh(31, 355, seed=seed),
    "pigeonholes": lambda seed: shuffle_formula(generate_pigeonhole_cnf(14), seed),
    "SR(120)": lambda seed: generate_sr(120, seed % 2 == 0, seed),
}


def time_solve(client: Client, formula: Cnf) -> tuple[float, bool | None]:
    """Return the solve time, and whether the first predicted interval contained the remaining time."""
    updates: list[Progress] = []
    result = client.solve(formula.literals, timeout=TIMEOUT_SECONDS, cache=False, on_progress=updates.append)
    first_update = next((update for update in updates if update.remaining), None)
    if first_update is None or first_update.remaining is None:
        return result.seconds, None
    min_seconds, max_seconds = first_update.remaining
    return result.seconds, (min_seconds or 0) <= result.seconds - first_update.seconds <= (
        max_seconds or math.inf
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--training", type=int, default=50)
    parser.add_argument("--tests", type=int, default=30)
    parser.add_argument("--only", default="", help="prefix of the family names to run")
    args, coverage_flags = parser.parse_args(), list[bool]()
    print(
        describe_machine(),
        "\n| Family | Default | Learnt | Speed-up, with its 95% interval |\n|---|---|---|---|",
    )
    with tempfile.TemporaryDirectory() as directory:
        (config := Path(directory, "config.yaml")).write_text("learn: false")
        with (
            start_warm_daemon() as learning_daemon,
            start_warm_daemon("--config", str(config)) as baseline_daemon,
            Client(learning_daemon.endpoint) as learning_client,
            Client(baseline_daemon.endpoint) as baseline_client,
        ):
            families = {
                name: generate_formula
                for name, generate_formula in FAMILIES.items()
                if name.startswith(args.only)
            }
            for generate_formula in families.values():
                for seed in range(args.training):
                    time_solve(learning_client, generate_formula(seed))
            for name, generate_formula in families.items():
                formulas = map(generate_formula, range(args.training, args.training + args.tests))
                runs = [
                    (time_solve(baseline_client, formula)[0], *time_solve(learning_client, formula))
                    for formula in formulas
                ]
                baseline_seconds, learned_seconds = np.array([run[:2] for run in runs]).T
                coverage_flags += [is_covered for *_, is_covered in runs if is_covered is not None]
                low, high = bootstrap(
                    (baseline_seconds, learned_seconds),
                    lambda baseline, learned: baseline.sum() / learned.sum(),
                    paired=True,
                    rng=0,
                ).confidence_interval
                speedup = f"{baseline_seconds.sum() / learned_seconds.sum():.2f}x ({low:.2f} to {high:.2f})"
                print(
                    f"| {name} | {baseline_seconds.mean():.2f} s | {learned_seconds.mean():.2f} s"
                    f" | {speedup} |",
                    flush=True,
                )
    low, high = binomtest(sum(coverage_flags), len(coverage_flags)).proportion_ci(method="wilson")
    print(
        f"The 80% ranges cover {np.mean(coverage_flags):.0%} ({low:.0%} to {high:.0%})"
        f" of {len(coverage_flags)} runs"
    )


if __name__ == "__main__":
    main()
