"""Mutate passing SymbiYosys tasks, one operator or constant at a time, and compare our verdicts with sby's.

Each result is appended to `--results`, and a later run resumes from there.
"""

import argparse
import random
import re
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from benchmarks.mutations import Mutation, list_mutations
from benchmarks.running import start_warm_daemon
from benchmarks.sby_tasks import (
    AGREES,
    CONTRADICTS,
    Row,
    compare_verdicts,
    create_overlay,
    read_rows,
    run_portfolio,
    run_sby,
)
from portfolio.frontends.sby.config import TaskConfig
from portfolio.frontends.systemverilog.errors import SourceError

_ONE_STEP_LATER = "sby fails one step later"
_CONCURRENT_RUNS = 2


class Mutant(NamedTuple):
    row: Row
    mutation: Mutation
    contents: bytes

    @property
    def name(self) -> str:
        file, line, column, old_text, new_text = self.mutation
        return (
            f"{self.row.name} {file.relative_to(self.row.root)}:{line}:{column} {old_text!r} to {new_text!r}"
        )


class Comparison(NamedTuple):
    name: str
    outcome: str
    sby_status: str
    status: str


def generate_mutants(rows: list[Row], seed: int) -> Iterator[Mutant]:
    """Take the tasks in turn, so that large designs do not dominate."""
    mutations_by_row = {}
    for row in rows:
        try:
            mutations_by_row[row] = list_mutations(row)
        except SourceError as error:
            print(f"{row.name} is skipped: {error}", file=sys.stderr)
        else:
            random.Random(f"{seed} {row.name}").shuffle(mutations_by_row[row])
    for mutations in zip_longest(*mutations_by_row.values()):
        for row, mutation in zip(mutations_by_row, mutations, strict=True):
            if mutation and (contents := mutation.build_contents()):
                yield Mutant(row, mutation, contents)


def compare_mutant(mutant: Mutant, timeout: float, endpoint: str) -> Comparison:
    row, contents = mutant.row, {mutant.mutation.file: mutant.contents}
    sby_status = run_sby(row, timeout, contents).status
    with create_overlay(row, contents) as copy:
        status = run_portfolio(copy, timeout, endpoint).status
    outcome = compare_verdicts(sby_status, status)
    if (sby_status, status) == ("PASS", "fail") and (project := _build_deeper_project(row)):
        is_late = run_sby(row, timeout, {**contents, row.file: project}).status == "FAIL"
        outcome = _ONE_STEP_LATER if is_late else outcome
    return Comparison(mutant.name, outcome, sby_status, status)


def _build_deeper_project(row: Row) -> bytes | None:
    """In bmc, we check a clocked assertion for one cycle more. Return None in any other mode."""
    config = TaskConfig(str(row.file), row.task)
    if config.mode != "bmc" or config.last_frame is None:
        return None
    option = b"depth %d" % (config.last_frame + 2)
    project = re.sub(rb"\bdepth\s+\d+", option, row.file.read_bytes())
    return project.replace(b"[options]", b"[options]\n" + option, 1)


def run_mutants(mutants: Iterator[Mutant], args: argparse.Namespace, comparisons: list[Comparison]) -> None:
    """Append to `comparisons` until `args.count` of them compare two verdicts."""
    pending: set[Future[Comparison]] = set()
    with (
        start_warm_daemon() as daemon,
        ThreadPoolExecutor(_CONCURRENT_RUNS) as executor,
        args.results.open("a", buffering=1) as file,
    ):
        while True:
            missing_count = args.count - sum(entry.outcome in (AGREES, CONTRADICTS) for entry in comparisons)
            while len(pending) < min(_CONCURRENT_RUNS, missing_count) and (mutant := next(mutants, None)):
                pending.add(executor.submit(compare_mutant, mutant, args.timeout, daemon.endpoint))
            if not pending:
                return
            finished, pending = wait(pending, return_when=FIRST_COMPLETED)
            for future in finished:
                comparisons.append(comparison := future.result())
                for stream in (file, sys.stdout):
                    print(*comparison, sep="\t", file=stream, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("table", type=Path)
    add("checkouts", type=Path)
    add("--count", type=int, default=300, help="how many mutants need a verdict from both tools")
    add("--results", type=Path, default=Path("mutants.tsv"))
    add("--seed", type=int, default=0)
    add("--max-seconds", type=float, default=1.5, help="only tasks that sby passes in this time in the table")
    add("--timeout", type=float, default=10.0)
    args = parser.parse_args()
    rows = [
        row
        for row in read_rows(args.table, args.checkouts)
        if row.sby_result == "PASS" and row.sby_seconds <= args.max_seconds
    ]
    lines = args.results.read_text().splitlines() if args.results.exists() else []
    comparisons = [Comparison(*line.split("\t")) for line in lines]
    finished_names = {entry.name for entry in comparisons}
    mutants = (mutant for mutant in generate_mutants(rows, args.seed) if mutant.name not in finished_names)
    run_mutants(mutants, args, comparisons)
    totals = Counter(
        f"{AGREES} on {entry.sby_status}" if entry.outcome == AGREES else entry.outcome
        for entry in comparisons
    )
    print(f"\n{len(comparisons)} mutants; a pair of statuses is sby's and ours")
    for outcome, count in totals.most_common():
        print(f"  {outcome}: {count}")
    contradictions = [entry.name for entry in comparisons if entry.outcome == CONTRADICTS]
    print("contradictions:", *contradictions or ["none"], sep="\n  ")


if __name__ == "__main__":
    main()
