"""Measure a command's start-up time, with a warm daemon and with no daemon."""

import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.running import PORTFOLIO, start_warm_daemon, time_command

ROUNDS = 40


def measure_startup(title: str, command: list[str], imports: str) -> None:
    run_pairs = [
        (time_command(command), time_command([sys.executable, "-c", f"import {imports}"]))
        for _ in range(ROUNDS)
    ]
    if exit_codes := {run.exit_code for run, _ in run_pairs} - {10}:
        sys.exit(f"{title}: expected exit code 10 (sat), got {sorted(exit_codes)}")
    command_ms, baseline_ms = (
        1000 * statistics.median(run.seconds for run in runs) for runs in zip(*run_pairs, strict=True)
    )
    print(
        f"{title}: {command_ms:.1f} ms,"
        f" {command_ms / baseline_ms:.2f}x `import {imports}` ({baseline_ms:.1f} ms)"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        formula_path = Path(directory, "tiny.cnf")
        formula_path.write_text("p cnf 3 2\n1 -2 0\n2 3 0\n")
        solve_command = [PORTFOLIO, "solve", "--no-cache", str(formula_path)]
        with start_warm_daemon() as daemon:
            measure_startup("warm daemon", [*solve_command, "--connect", daemon.endpoint], "zmq")
            measure_startup(
                "warm daemon, Kissat alone",
                [*solve_command, "--connect", daemon.endpoint, "--engines", "kissat"],
                "zmq",
            )
        measure_startup("no daemon", solve_command, "numpy, pydantic, zmq")


if __name__ == "__main__":
    main()
