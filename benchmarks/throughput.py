"""Measure small jobs per second via the Python client, against one solver process per file on all cores."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.running import start_warm_daemon
from benchmarks.saving import save_formula
from portfolio.client import Client
from portfolio.generators import generate_ksat


def measure_batch_rate(endpoint: str, files: list[Path]) -> tuple[float, int]:
    """Return jobs per second and the number of satisfiable files."""
    start = time.perf_counter()
    with Client(endpoint) as client:
        jobs = [client.submit(file, timeout=600) for file in files]
        statuses = [job.result().status for job in client.as_completed(jobs)]
    if set(statuses) - {"sat", "unsat"}:
        raise SystemExit(f"expected only sat and unsat statuses, got {set(statuses)}")
    return len(files) / (time.perf_counter() - start), statuses.count("sat")


def measure_serial_rate(endpoint: str, files: list[Path]) -> float:
    start = time.perf_counter()
    with Client(endpoint) as client:
        for file in files:
            client.solve(file, timeout=600)
    return len(files) / (time.perf_counter() - start)


def measure_process_rate(kissat: str, files: list[Path]) -> tuple[float, int]:
    """Launch Kissat with xargs, which has the lowest overhead per process."""
    command = ["xargs", "-0", "-n1", f"-P{len(os.sched_getaffinity(0))}", kissat, "-q"]
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        subprocess.run(command, input=b"\0".join(map(bytes, files)), stdout=output, timeout=600, check=False)
        rate = len(files) / (time.perf_counter() - start)
        output.seek(0)
        return rate, output.read().count(b"s SATISFIABLE")


def write_formulas(directory: Path, seeds: range) -> list[Path]:
    return [save_formula(generate_ksat(50, 213, seed=seed), directory / f"{seed}.cnf") for seed in seeds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kissat", default="kissat")
    parser.add_argument("--jobs", type=int, default=3000)
    args = parser.parse_args()
    rates = []
    with tempfile.TemporaryDirectory() as directory, start_warm_daemon() as daemon:
        for start in range(0, 6 * args.jobs, 2 * args.jobs):
            files = write_formulas(Path(directory), range(start, start + args.jobs))
            (batch_rate, sat_count), (peer_rate, peer_sat_count) = (
                measure_batch_rate(daemon.endpoint, files),
                measure_process_rate(args.kissat, files),
            )
            if sat_count != peer_sat_count:
                raise SystemExit(
                    f"benchmark aborted: {sat_count} files are sat, but {peer_sat_count} for Kissat"
                )
            serial_files = write_formulas(
                Path(directory), range(start + args.jobs, start + args.jobs * 4 // 3)
            )
            rates.append((batch_rate, peer_rate, measure_serial_rate(daemon.endpoint, serial_files)))
    batch_rate, peer_rate, serial_rate = map(statistics.median, zip(*rates, strict=True))
    print(
        f"client {batch_rate:.0f} jobs/s, launching Kissat {peer_rate:.0f} jobs/s:"
        f" {batch_rate / peer_rate:.2f}x"
    )
    print(f"client, waiting for each job before the next: {serial_rate:.0f} jobs/s")


if __name__ == "__main__":
    main()
