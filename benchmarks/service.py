"""Measure the daemon: status latency under load, memory over many jobs, and incremental queries."""

import argparse
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil

from benchmarks.running import PORTFOLIO, start_warm_daemon
from portfolio.client import Client
from portfolio.generators import generate_ksat


def measure_latencies(call: Callable[[], object], should_continue: Callable[[int], bool]) -> list[float]:
    latencies: list[float] = []
    while should_continue(len(latencies)):
        start = time.perf_counter()
        call()
        latencies.append(time.perf_counter() - start)
        time.sleep(0.002)
    return latencies


def print_latencies(title: str, latencies: list[float], idle_latencies: list[float]) -> None:
    median, p95 = statistics.median(latencies), statistics.quantiles(latencies, n=20)[-1]
    ratio = median / statistics.median(idle_latencies)
    print(f"  {title}: median {1000 * median:.2f} ms ({ratio:.1f}x idle), 95% {1000 * p95:.2f} ms")


def measure_status_latency() -> None:
    hard_formula = generate_ksat(1000, 4500).literals
    with start_warm_daemon() as daemon, Client(daemon.endpoint) as status_client, ExitStack() as load_clients:
        job_id = [status_client.solve([[variable]]) for variable in range(1, 51)].pop().job or ""
        calls: dict[str, Callable[[], object]] = {
            "result": lambda: status_client.look(job_id),
            "jobs": status_client.jobs,
            "health": status_client.health,
        }
        idle_latencies = {
            name: measure_latencies(call, lambda call_count: call_count < 500) for name, call in calls.items()
        }
        print("idle")
        for name, latencies in idle_latencies.items():
            print_latencies(name, latencies, latencies)

        with tempfile.TemporaryDirectory() as directory:
            (path := Path(directory, "large.cnf")).write_bytes(b"c" * 500_000_000 + b"\n1 0\n")
            inputs_directory = Path(daemon.endpoint.removeprefix("ipc://")).with_name("inputs")
            print("during a 500 MB upload")
            for name, call in calls.items():
                command = [PORTFOLIO, "solve", str(path), "--no-cache", "--connect", daemon.endpoint]
                with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
                    while not any(inputs_directory.glob("*.part")):
                        time.sleep(0.001)
                    print_latencies(
                        name,
                        measure_latencies(call, lambda _: any(inputs_directory.glob("*.part"))),
                        idle_latencies[name],
                    )
                while any(inputs_directory.iterdir()):
                    time.sleep(0.01)

        for _ in range(100):
            client = load_clients.enter_context(Client(daemon.endpoint))
            for _ in range(101):
                client.submit(hard_formula, cache=False, engines=["kissat", "cadical"])
        while status_client.health()["queue_depth"] < 10_000:
            time.sleep(0.1)
        print("with 100 clients, over 10,000 queued jobs, and all cores busy")
        for name, call in calls.items():
            print_latencies(
                name, measure_latencies(call, lambda call_count: call_count < 1000), idle_latencies[name]
            )


def measure_memory() -> None:
    with start_warm_daemon() as daemon, Client(daemon.endpoint) as client:
        process = psutil.Process(daemon.pid)
        for batch_number in range(1, 101):
            jobs = [
                client.submit(
                    generate_ksat(50, 213, seed=1000 * batch_number + job_index).literals, timeout=3600
                )
                for job_index in range(1000)
            ]
            if unanswered_ids := [job.id for job in jobs if job.result().engine is None]:
                raise SystemExit(
                    "expected an answer for every job, got a result with engine=None"
                    f" for jobs {unanswered_ids!r:.80}"
                )
            if batch_number in (10, 25, 50, 75, 100):
                daemon_mb, *children_mb = (
                    member_process.memory_full_info().pss / 1e6
                    for member_process in (process, *process.children(recursive=True))
                )
                print(
                    f"{1000 * batch_number:,} jobs: daemon {daemon_mb:.0f} MB,"
                    f" worker with children {sum(children_mb):.0f} MB"
                )


def measure_queries() -> None:
    for variable_count in (300, 3000, 10_000):
        base_formula, rng = generate_ksat(variable_count, 3 * variable_count), random.Random(0)
        clauses, base_literals = list(base_formula.clauses()), base_formula.literals.tolist()
        queries = [
            [rng.choice((1, -1)) * rng.randint(1, variable_count) for _ in range(5)] for _ in range(1000)
        ]
        formulas = [
            np.array(base_literals + [entry for literal in assumptions for entry in (literal, 0)], np.int32)
            for assumptions in queries
        ]
        with start_warm_daemon() as daemon, Client(daemon.endpoint) as client:
            start = time.perf_counter()
            with client.open_solver() as solver:
                solver.add_clauses(clauses)
                incremental_statuses = [solver.solve(assumptions).status for assumptions in queries]
            incremental_end = time.perf_counter()
            serial_statuses = [client.solve(formula, cache=False).status for formula in formulas]
            serial_end = time.perf_counter()
            batch_statuses = [
                job.result().status for job in [client.submit(formula, cache=False) for formula in formulas]
            ]
            batch_end = time.perf_counter()
        if not incremental_statuses == serial_statuses == batch_statuses:
            raise SystemExit(
                "benchmark aborted: incremental, serial and batch statuses differ"
                f": {incremental_statuses=!r:.200}, {serial_statuses=!r:.200},"
                f" {batch_statuses=!r:.200}"
            )
        incremental_seconds, job_seconds = (
            incremental_end - start,
            (serial_end - incremental_end, batch_end - serial_end),
        )
        print(
            f"{len(clauses):,} clauses: 1,000 queries {incremental_seconds:.2f} s;"
            f" as jobs, one by one {job_seconds[0]:.2f} s",
            end="",
        )
        print(
            f" ({job_seconds[0] / incremental_seconds:.1f}x),"
            f" all at once {job_seconds[1]:.2f} s ({job_seconds[1] / incremental_seconds:.1f}x)"
        )


def main() -> None:
    benchmarks = {"status": measure_status_latency, "memory": measure_memory, "queries": measure_queries}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=benchmarks)
    benchmarks[parser.parse_args().part]()


if __name__ == "__main__":
    main()
