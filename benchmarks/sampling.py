"""Measure sample throughput to the Python client, UniGen's uniformity and ApproxMC's error."""

import argparse
import statistics
import time
from collections import Counter
from collections.abc import Callable

import numpy as np
from scipy.stats import chisquare

from benchmarks.running import describe_machine, start_warm_daemon
from portfolio.client import Client
from portfolio.generators import generate_ksat

_SAMPLE_COUNT = 1_000_000


def measure_sample_rate(client: Client) -> None:
    chains = [[variable, variable + 1, -(variable + 2)] for variable in range(1, 299)]
    for name, clauses, projection in (
        ("100 variables", chains[:98], None),
        ("100 of 300", chains, range(1, 301, 3)),
    ):
        client.sample(clauses, projection=projection, engines=["compiled"])
        for attribute in ("samples", "array"):
            start, is_checked = time.perf_counter(), True
            for batch in client.sample_batches(
                clauses, _SAMPLE_COUNT, projection=projection, engines=["compiled"]
            ):
                getattr(batch, attribute)
                is_checked &= batch.checked
            rate = _SAMPLE_COUNT / (time.perf_counter() - start)
            print(f"{name}, as .{attribute}: {rate:,.0f} samples/s, checked: {is_checked}")


def measure_unigen_uniformity(client: Client, samples_per_model: int = 20) -> None:
    """Reproduce the talk's histogram: the number of models per sample frequency."""
    formula = generate_ksat(24, 72, seed=1).literals
    model_count = int(client.count(formula).count or 0)
    frequencies = Counter(
        map(
            tuple,
            client.sample(formula, samples_per_model * model_count, engines=["unigen"], seed=1).samples or (),
        )
    )
    counts_by_sampler = {
        "unigen": np.array([*frequencies.values(), *[0] * (model_count - len(frequencies))]),
        "ideal": np.random.default_rng(0).multinomial(
            samples_per_model * model_count, np.full(model_count, 1 / model_count)
        ),
    }
    bin_edges = [0, 10, 14, 18, 22, 26, 30, samples_per_model * model_count]
    print(
        f"{model_count:,} models, drawn {samples_per_model} times each on average\ndrawn from",
        *bin_edges[:-1],
        "chi-square p",
        sep="\t",
    )
    for name, model_frequencies in counts_by_sampler.items():
        p_value = chisquare(model_frequencies).pvalue
        print(f"{name:10}", *np.histogram(model_frequencies, bin_edges)[0], f"{p_value:.2f}", sep="\t")


def measure_approxmc_error(client: Client, formula_count: int = 60) -> None:
    relative_errors = []
    for seed in range(formula_count):
        formula = generate_ksat(50, 60 + 2 * seed, seed=seed).literals
        exact_count = int(client.count(formula).count or 0)
        estimate = int(client.count(formula, epsilon=0.8, engines=["approxmc"], seed=seed).count or 0)
        relative_errors.append(max(exact_count, estimate, 1) / max(1, min(exact_count, estimate)) - 1)
    print(f"{formula_count} random formulas at epsilon 0.8", end=": ")
    print(f"error {statistics.mean(relative_errors):.1%} on average, at most {max(relative_errors):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    benchmarks: dict[str, Callable[[Client], None]] = {
        "rate": measure_sample_rate,
        "unigen": measure_unigen_uniformity,
        "approxmc": measure_approxmc_error,
    }
    parser.add_argument("part", nargs="?", choices=benchmarks)
    selected_name = parser.parse_args().part
    print(describe_machine())
    with start_warm_daemon() as daemon, Client(daemon.endpoint) as client:
        for name, run_benchmark in benchmarks.items():
            if selected_name in (None, name):
                run_benchmark(client)


if __name__ == "__main__":
    main()
