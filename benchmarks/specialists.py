"""Measure the default portfolio on formulas that are hard for CDCL, and the overhead of `--certify`."""

import argparse
import io
import statistics
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.checkers import SatChecker
from benchmarks.running import PORTFOLIO, CommandResult, Daemon, start_warm_daemon, time_command
from benchmarks.saving import save_formula
from portfolio.formats import Limits
from portfolio.formats.dimacs import read_dimacs
from portfolio.generators import generate_ksat, generate_pigeonhole_cnf, generate_tseitin, shuffle_formula
from portfolio.problems import Cnf


def _time_solve(daemon: Daemon, formula: Cnf, *options: str, timeout: float = 20) -> CommandResult:
    with tempfile.TemporaryDirectory() as directory:
        path = save_formula(formula, Path(directory, "formula.cnf"))
        return time_command(
            [PORTFOLIO, "solve", path, "--connect", daemon.endpoint, "--no-cache", *options], timeout
        )


def _read_formulas(files: list[Path]) -> Iterator[tuple[str, Cnf]]:
    for path in files:
        formula = read_dimacs(io.BytesIO(SatChecker().prepare_input(path) or b""), Limits(), True).problem
        assert isinstance(formula, Cnf)
        yield path.name, formula


def measure_crafted_instances(daemon: Daemon, files: list[Path]) -> None:
    generated_formulas = {
        "20 holes": generate_pigeonhole_cnf(20),
        "Tseitin, degree 4": generate_tseitin(1000),
        "Tseitin, degree 6": generate_tseitin(1002, 6),
    }
    for name, formula in [*generated_formulas.items(), *_read_formulas(files)]:
        run = _time_solve(daemon, shuffle_formula(formula, 1))
        print(f"{name}, shuffled: {run.seconds:.2f} s, exit code {run.exit_code}", flush=True)


def measure_survey_propagation(daemon: Daemon, _: list[Path]) -> None:
    def poll_memory() -> None:
        while not stop_event.wait(0.5):
            with suppress(psutil.Error):
                descendants = psutil.Process(daemon.pid).children(recursive=True)
                rss_samples.extend(
                    process.memory_info().rss for process in descendants if process.name() == "survey"
                )

    for variable_count in (10**5, 10**6):
        stop_event, rss_samples = threading.Event(), [0]
        threading.Thread(target=poll_memory).start()
        run = _time_solve(daemon, generate_ksat(variable_count, int(4.2 * variable_count)), timeout=200)
        stop_event.set()
        print(
            f"{variable_count:,} variables: {run.seconds:.1f} s, exit code {run.exit_code},"
            f" {max(rss_samples) >> 20} MiB",
            flush=True,
        )


def measure_certification(daemon: Daemon, files: list[Path]) -> None:
    ratios = []
    for name, formula in _read_formulas(files):
        uncertified_run, certified_run = (
            _time_solve(daemon, formula, "--engines=cadical", *options) for options in ([], ["--certify"])
        )
        print(
            f"{name}: {uncertified_run.seconds:.2f} s, and {certified_run.seconds:.2f} s certified",
            flush=True,
        )
        if uncertified_run.exit_code == 20:
            ratios.append(certified_run.seconds / uncertified_run.seconds)
    print(f"certifying costs {statistics.geometric_mean(ratios):.2f}x, and at most {max(ratios):.2f}x")


def main() -> None:
    benchmarks = {
        "crafted": measure_crafted_instances,
        "surveys": measure_survey_propagation,
        "certifying": measure_certification,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=benchmarks)
    parser.add_argument("files", nargs="*", type=Path)
    args = parser.parse_args()
    with start_warm_daemon() as daemon:
        benchmarks[args.part](daemon, args.files)


if __name__ == "__main__":
    main()
