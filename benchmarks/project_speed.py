"""Time SymbiYosys and `portfolio check` on the same tasks, from the `.sby` file to the verdict."""

import os
import statistics
from collections.abc import Mapping
from typing import NamedTuple

from benchmarks.running import describe_machine, start_warm_daemon
from benchmarks.sby_tasks import CONTRADICTS, Row, Run, compare_verdicts, run_portfolio, run_sby
from benchmarks.speedup import SHIFT_SECONDS

_MAX_SLOWDOWN = 1.5
_WARMUP_SECONDS = 5.0


class Measurement(NamedTuple):
    row: Row
    sby: Run
    runs: dict[str, Run]
    """Ours, by the name of its column."""

    def compute_ratio(self, column: str, timeout: float) -> float:
        sby_seconds, seconds = (
            run.seconds if run.is_solved else 2 * timeout for run in (self.sby, self.runs[column])
        )
        return (sby_seconds + SHIFT_SECONDS) / (seconds + SHIFT_SECONDS)

    def is_contradiction(self, column: str) -> bool:
        sby_status = self.sby.status if self.sby.is_solved else self.row.sby_result
        return compare_verdicts(sby_status, self.runs[column].status) == CONTRADICTS


def compare_speed(rows: Mapping[int, Row], timeout: float, hard_timeout: float, has_cold_runs: bool) -> None:
    """`rows` are by index. sby gets `hard_timeout` where the table has TIMEOUT, and no run if it is 0."""
    print(describe_machine())
    measurements = {}
    # An installed package has bytecode, and compiling a checkout in each run takes longer than a small task.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with start_warm_daemon() as daemon:
        endpoints = {"warm": daemon.endpoint} | ({"no daemon": None} if has_cold_runs else {})
        # The first runs write bytecode, and make the daemon load the kernels of its circuit engines.
        for row in list(rows.values())[:1]:
            run_sby(row, _WARMUP_SECONDS)
            for endpoint in endpoints.values():
                run_portfolio(row, _WARMUP_SECONDS, endpoint)
        for index, row in rows.items():
            sby_timeout = hard_timeout if row.sby_result == "TIMEOUT" else timeout
            sby = run_sby(row, sby_timeout) if sby_timeout else Run("skipped", 0.0)
            runs = {column: run_portfolio(row, timeout, endpoint) for column, endpoint in endpoints.items()}
            measurement = measurements[index] = Measurement(row, sby, runs)
            cells = [
                f"{column} {run.status} {run.seconds:.2f} s {measurement.compute_ratio(column, timeout):.2f}x"
                + f" {CONTRADICTS}" * measurement.is_contradiction(column)
                for column, run in runs.items()
            ]
            print(index, row.name, f"sby {sby.status} {sby.seconds:.2f} s", *cells, sep="\t", flush=True)
    for title, parities in (("even rows", {0}), ("odd rows", {1}), ("all rows", {0, 1})):
        if parities <= {index % 2 for index in measurements}:
            selected = [measurement for index, measurement in measurements.items() if index % 2 in parities]
            for column in endpoints:
                print(f"\n{title}, {column}:")
                print_summary(selected, column, timeout)


def print_summary(measurements: list[Measurement], column: str, timeout: float) -> None:
    """The mean omits the rows where the table has TIMEOUT, and those where sby ends with no verdict."""
    hard = [entry for entry in measurements if entry.row.sby_result == "TIMEOUT"]
    others = [entry for entry in measurements if entry.row.sby_result != "TIMEOUT"]
    compared = [
        entry
        for entry in others
        if entry.sby.is_solved or (entry.sby.status == "TIMEOUT" and entry.runs[column].is_solved)
    ]
    ratios = {entry.row.name: entry.compute_ratio(column, timeout) for entry in compared}
    if ratios:
        worst_name = min(ratios, key=ratios.__getitem__)
        print(
            f"  {len(ratios)} tasks: geometric mean {statistics.geometric_mean(ratios.values()):.2f}x,"
            f" median {statistics.median(ratios.values()):.2f}x,"
            f" worst {ratios[worst_name]:.2f}x ({worst_name})"
        )
    for title, group in (("solved", others), ("solved where the table has TIMEOUT", hard)):
        if group:
            our_count = sum(entry.runs[column].is_solved for entry in group)
            print(
                f"  {title}: {our_count} of {len(group)}, sby {sum(entry.sby.is_solved for entry in group)}"
            )
    for title, names in (
        (
            f"over {_MAX_SLOWDOWN}x slower",
            [name for name, ratio in ratios.items() if ratio < 1 / _MAX_SLOWDOWN],
        ),
        ("left out of the mean", [entry.row.name for entry in others if entry.row.name not in ratios]),
        ("contradictions", [entry.row.name for entry in measurements if entry.is_contradiction(column)]),
    ):
        print(f"  {title}: {', '.join(names) or 'none'}")
