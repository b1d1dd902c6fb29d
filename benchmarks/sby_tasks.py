"""Tasks of SymbiYosys projects: listing them, running either tool on one, and comparing the verdicts.

SymbiYosys needs `yosys`, `yosys-smtbmc`, `yosys-witness`, `yosys-abc`, `yices-smt2` and `z3` on the PATH.
"""

import csv
import json
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.running import PORTFOLIO, time_command
from portfolio.client import list_sby_tasks

SBY = str(Path(sys.executable).with_name("yowasp-sby"))
AGREES, CONTRADICTS = "agrees", "CONTRADICTS"

_SBY_OPTIONS = "--yosys=yosys", "--smtbmc=yosys-smtbmc", "--witness=yosys-witness", "--abc=yosys-abc"
_SUBSTITUTED_SOLVERS = re.compile(rb"(\bsmtbmc\b[^\n]*?)\b(?:boolector|bitwuzla)\b[^\r\n]*")
_SLANG_PLUGIN = re.compile(rb"plugin -i \S*slang\S*")
"""Current versions of Yosys have `read_slang` built in."""

_GRACE_SECONDS = 5
_MATCHING_STATUSES = {"PASS": ("pass", "bounded"), "FAIL": ("fail",), "PREUNSAT": ("vacuous",)}
_VERDICTS = {"pass", "bounded", "fail", "vacuous"}


class Row(NamedTuple):
    file: Path
    task: str
    root: Path
    """A directory that holds every file that the project names by a relative path."""

    sby_result: str = ""
    sby_seconds: float = 0.0
    """Both as the table records them."""

    @property
    def name(self) -> str:
        return f"{self.file.relative_to(self.root)}:{self.task}".rstrip(":")


class Run(NamedTuple):
    status: str
    seconds: float

    @property
    def is_solved(self) -> bool:
        return self.status in _VERDICTS or self.status in _MATCHING_STATUSES


def read_rows(table_path: Path, checkout_directory: Path) -> list[Row]:
    """Columns: repository, file, task, sby_result and sby_seconds. Checkouts are named by repository."""
    root = checkout_directory.resolve()
    with table_path.open() as file:
        return [
            Row(
                root / row["repository"].split("/")[1] / row["file"],
                row["task"],
                root,
                row["sby_result"],
                float(row["sby_seconds"]),
            )
            for row in csv.DictReader(file, delimiter="\t")
        ]


def list_directory_rows(directory: Path) -> list[Row]:
    root = directory.resolve()
    return [
        Row(file, task.name, root) for file in sorted(root.glob("*.sby")) for task in list_sby_tasks(file)
    ]


@contextmanager
def create_overlay(row: Row, contents: Mapping[Path, bytes]) -> Iterator[Row]:
    """Yield the task in a temporary tree of symlinks to `row.root`, except for the files in `contents`."""
    contents = {row.file: row.file.read_bytes(), **contents}
    parents = {parent for path in contents for parent in path.parents if parent.is_relative_to(row.root)}
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        for path in sorted(path for parent in parents for path in parent.iterdir()):
            copy = root / path.relative_to(row.root)
            if path in parents:
                copy.mkdir()
            elif path in contents:
                copy.write_bytes(contents[path])
            else:
                copy.symlink_to(path)
        yield row._replace(file=root / row.file.relative_to(row.root), root=root)


def run_sby(row: Row, timeout: float, contents: Mapping[Path, bytes] = {}) -> Run:
    """Run SymbiYosys in an overlay with `contents`, and with Yices instead of Boolector and Bitwuzla."""
    project = _SUBSTITUTED_SOLVERS.sub(rb"\1yices", contents.get(row.file) or row.file.read_bytes())
    with create_overlay(row, {**contents, row.file: _SLANG_PLUGIN.sub(b"", project)}) as copy:
        # Its solvers have their own process groups, which only its handler of SIGTERM stops.
        launcher = ["env", "-C", str(copy.file.parent), "timeout", str(timeout)]
        arguments = [*_SBY_OPTIONS, "-d", "benchmark-task", copy.file.name, *filter(None, [row.task])]
        result = time_command([*launcher, SBY, *arguments], timeout + _GRACE_SECONDS)
    if result.seconds >= timeout:
        return Run("TIMEOUT", result.seconds)
    match = re.search(rb"Status: (PREUNSAT)|DONE \((\w+)", result.output)
    return Run((match[1] or match[2]).decode() if match else "ERROR", result.seconds)


def run_portfolio(row: Row, timeout: float, endpoint: str | None) -> Run:
    """With no `endpoint`, the command starts a private daemon."""
    options = ["--json", "--no-cache", "--timeout", str(timeout)]
    options += ["--task", row.task] if row.task else []
    options += ["--connect", endpoint] if endpoint else []
    result = time_command([PORTFOLIO, "check", row.file, *options], timeout + _GRACE_SECONDS)
    if result.seconds >= timeout:
        return Run("timeout", result.seconds)
    return Run(json.loads(result.output)["status"] if result.output else "error", result.seconds)


def compare_verdicts(sby_status: str, status: str) -> str:
    """Return `AGREES`, `CONTRADICTS`, or both statuses if they are not comparable.

    SymbiYosys checks vacuity only up to `depth`, and unsatisfiable assumptions in one step hide the failure
    of a clocked assertion that samples the step before.
    """
    if status in _MATCHING_STATUSES.get(sby_status, ()):
        return AGREES
    is_comparable = sby_status in _MATCHING_STATUSES and status in _VERDICTS
    if is_comparable and (sby_status, status) not in (("PASS", "vacuous"), ("PREUNSAT", "fail")):
        return CONTRADICTS
    return f"{sby_status}/{status}"
