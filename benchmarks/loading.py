"""Measure the time until search starts on a large formula, and memory usage excluding the engines.

One formula ends with two contradictory unit clauses, so Kissat must parse all of it but requires no
search. In the other every clause has a positive literal, so any engine solves it almost immediately.
Kissat's binary is timed until its `s` line; `portfolio solve` is timed until it exits.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.running import PORTFOLIO, start_warm_daemon, time_command
from benchmarks.saving import save_formula
from portfolio.generators import generate_ksat
from portfolio.problems import Cnf

ROUNDS = 3

COOLDOWN_SECONDS = 2
"""Delay between runs: on a virtual machine, recently freed pages are faster to fault in."""


def time_kissat(kissat: str, path: Path) -> float:
    time.sleep(COOLDOWN_SECONDS)
    start = time.perf_counter()
    with subprocess.Popen([kissat, "-q", path], stdout=subprocess.PIPE) as process:
        line = b"" if process.stdout is None else process.stdout.readline()
        if not line.endswith(b"SATISFIABLE\n"):
            raise SystemExit(
                f"expected an `s SATISFIABLE` or `s UNSATISFIABLE` line from Kissat, got {line!r:.40}"
            )
        return time.perf_counter() - start


def time_portfolio(command: list[str]) -> float:
    time.sleep(COOLDOWN_SECONDS)
    run = time_command(command)
    if run.exit_code not in (10, 20) or json.loads(run.output)["engine"] == "normaliser":
        raise SystemExit(f"expected sat or unsat from an engine, got {run.output!r:.200}")
    return run.seconds


def measure_memory() -> int:
    """Sum the PSS of the `portfolio` processes, excluding attempts, and the sizes of their memfd files."""
    total_bytes, memory_files = 0, {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, OSError):
            if process.name().startswith("portfolio"):
                total_bytes += process.memory_full_info().pss
                for link in Path(f"/proc/{process.pid}/fd").iterdir():
                    if os.readlink(link).startswith("/memfd:"):
                        memory_files[link.stat().st_ino] = link.stat().st_size
    return total_bytes + sum(memory_files.values())


def measure_peak_memory(command: list[str]) -> int:
    peak_bytes = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, measure_memory())
    return peak_bytes


def measure_loading(kissat: str, variable_count: int, path: Path) -> None:
    literals = generate_ksat(variable_count, 5 * variable_count).literals
    unsat_literals, easy_literals = np.append(literals, np.array([1, 0, -1, 0], np.int32)), literals.copy()
    easy_literals[::4] = np.abs(easy_literals[::4])
    with start_warm_daemon() as daemon:
        print(f"{variable_count:,} variables; the idle daemon and worker use {measure_memory() / 1e6:.0f} MB")
        command = [
            PORTFOLIO,
            "solve",
            str(path),
            "--json",
            "--no-cache",
            "--connect",
            daemon.endpoint,
            "--timeout=300",
        ]
        for title, formula in (("refuted at its end", unsat_literals), ("easy", easy_literals)):
            save_formula(Cnf(variable_count, formula), path)
            timings = [
                (
                    time_kissat(kissat, path),
                    time_portfolio([*command, "--engines=kissat"]),
                    time_portfolio(command),
                )
                for _ in range(ROUNDS)
            ]
            peer_seconds, single_engine_seconds, portfolio_seconds = map(
                statistics.median, zip(*timings, strict=True)
            )
            print(
                f"  {title}: Kissat {peer_seconds:.2f} s, --engines kissat {single_engine_seconds:.2f} s,"
                f" the race {portfolio_seconds:.2f} s"
            )
        peak_bytes, file_bytes = measure_peak_memory(command), path.stat().st_size
        print(
            f"  peak memory {peak_bytes / 1e6:.0f} MB,"
            f" {peak_bytes / file_bytes:.2f}x the file's {file_bytes / 1e6:.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kissat", default="kissat")
    parser.add_argument("--variables", type=int, nargs="+", default=[100_000, 1_000_000])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for variable_count in args.variables:
            measure_loading(args.kissat, variable_count, Path(directory, "large.cnf"))


if __name__ == "__main__":
    main()
