"""Measure the timeout overrun, and the delay until a finished job's remaining attempts are killed."""

import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.running import PORTFOLIO, start_warm_daemon, time_command
from benchmarks.saving import save_formula
from portfolio.client import Client
from portfolio.generators import generate_ksat


def measure_overrun(command: list[str], timeout: float) -> float:
    run = time_command([*command, "--timeout", str(timeout)])
    if run.exit_code != 8:
        raise SystemExit(f"expected exit code 8 (timeout), got {run.exit_code}")
    return run.seconds - timeout


def is_attempt(process: psutil.Process) -> bool:
    try:
        return not process.name().startswith("portfolio") and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def measure_kill_latency(client: Client, daemon: psutil.Process, seed: int) -> float:
    """Return seconds from the result until no attempt runs. The result is sent one message after the kill."""
    client.solve(generate_ksat(230, 980, seed=seed).literals, timeout=60)
    start = time.perf_counter()
    attempts = daemon.children(recursive=True)
    while attempts := list(filter(is_attempt, attempts)):
        time.sleep(0.001)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, start_warm_daemon() as daemon:
        for title, formula in (
            ("a small formula", generate_ksat(1000, 4500)),
            ("5M clauses", generate_ksat(10**6, 5 * 10**6)),
        ):
            path = save_formula(formula, Path(directory, "hard.cnf"))
            for mode, options in (("warm daemon", ["--connect", daemon.endpoint]), ("no daemon", [])):
                max_seconds = max(
                    measure_overrun([PORTFOLIO, "solve", str(path), *options], timeout)
                    for timeout in (0.3, 1, 3, 6)
                )
                print(f"{title}, {mode}: a timeout is overrun by at most {max_seconds:.3f} s")
        with Client(daemon.endpoint) as client:
            max_seconds = max(
                measure_kill_latency(client, psutil.Process(daemon.pid), seed) for seed in range(20)
            )
        print(f"the other attempts exit at most {1000 * max_seconds:.1f} ms after the result")


if __name__ == "__main__":
    main()
