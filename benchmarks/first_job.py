"""Measure the latency of the first job of each kind on an idle daemon, and the median of the next five."""

import argparse
import json
import statistics
import time

from benchmarks.running import PORTFOLIO, describe_machine, start_warm_daemon, time_command

JOBS = [
    "solve examples/pigeons.cnf --engines kissat,cadical",
    "count examples/car.cnf",
    "sample examples/car.cnf -n 10",
    "check examples/hardware/arbiter.v",
    "explain examples/car.cnf",
    "backdoor examples/car.cnf --effort 0.1",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--idle", type=float, default=10, help="seconds between the worker's join and the first job"
    )
    parser.add_argument("--daemons", type=int, default=3)
    args = parser.parse_args()
    timings: dict[str, list[tuple[float, float]]] = {job: [] for job in JOBS}
    for _ in range(args.daemons):
        with start_warm_daemon() as daemon:
            time.sleep(args.idle)
            for job in JOBS:
                command = [PORTFOLIO, *job.split(), "--no-cache", "--json", "--connect", daemon.endpoint]
                first_run, *later_runs = (time_command(command) for _ in range(6))
                if (status := json.loads(first_run.output)["status"]) in ("error", "timeout"):
                    raise SystemExit(f"{job}: expected an answer, got status {status}")
                timings[job].append((first_run.seconds, statistics.median(run.seconds for run in later_runs)))
    print(describe_machine())
    for job, pairs in timings.items():
        first_ms, later_ms = (1000 * statistics.median(column) for column in zip(*pairs, strict=True))
        print(f"{job.split()[0]}: first {first_ms:.0f} ms, later {later_ms:.0f} ms")


if __name__ == "__main__":
    main()
