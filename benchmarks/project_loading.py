"""Compare the time to load a task with the time that Yosys takes on the scripts of SymbiYosys."""

import io
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from benchmarks.running import time_command
from benchmarks.sby_tasks import SBY, Row
from portfolio.client import DesignError, SbyTask
from portfolio.client.designs import stage_design, stop_front_end
from portfolio.formats import Limits
from portfolio.kinds.design_input import read_design

REPEATS = 3
_MEASURES = "a load", "with bit-blasting", "a client's first load", "with Python's start and all imports"
_COLD_LOAD_SCRIPT = """import os, sys
from portfolio.client.designs import SbyTask, stage_design
stage_design(SbyTask(*sys.argv[1:]), "check")
os._exit(0)"""


def time_yosys_steps(row: Row) -> float | None:
    """Run sby with stub engines to generate its Yosys scripts, then time Yosys on each script."""
    with tempfile.TemporaryDirectory() as directory:
        work_directory = Path(directory, "task")
        stub_options = ["--yosys", "yosys", "--smtbmc", "false", "--abc", "false"]
        command = [SBY, *stub_options, "-d", str(work_directory), row.file.name, *filter(None, [row.task])]
        subprocess.run(command, cwd=row.file.parent, capture_output=True, timeout=600, check=False)
        scripts = sorted(work_directory.glob("model/*.ys"), key=lambda script: script.stat().st_mtime_ns)
        scripts.sort(key=lambda script: (script.stem != "design", script.stem != "design_prep"))
        seconds = 0.0
        for script in scripts:
            with chdir(work_directory / ("src" if script.stem == "design" else "model")):
                runs = [
                    time_command(["yosys", "-ql", script.with_suffix(".log"), script]) for _ in range(REPEATS)
                ]
            if runs[0].exit_code:
                return None
            seconds += min(run.seconds for run in runs)
        return seconds or None


def time_loading(row: Row) -> list[float]:
    """Return the minimum seconds for each of `_MEASURES`."""

    def load_task() -> tuple[float, bytes]:
        start = time.perf_counter()
        staged_design = stage_design(SbyTask(row.file, row.task), "check")
        assert staged_design is not None
        return time.perf_counter() - start, staged_design.data

    runs = []
    for _ in range(REPEATS):
        stop_front_end()
        (first_seconds, _), (warm_seconds, data) = load_task(), load_task()
        start = time.perf_counter()
        read_design(io.BytesIO(data), Limits(), with_outputs=False)
        blast_seconds = warm_seconds + time.perf_counter() - start
        runs.append(
            (
                warm_seconds,
                blast_seconds,
                first_seconds,
                time_command([sys.executable, "-c", _COLD_LOAD_SCRIPT, row.file, row.task]).seconds,
            )
        )
    return [min(column) for column in zip(*runs, strict=True)]


def compare_loading(rows: list[Row]) -> None:
    ratios, loaded_count = [], 0
    for row in rows:
        try:
            load_seconds = time_loading(row)
        except DesignError as error:
            print(row.file.name, row.task, "rejected:", error)
            continue
        loaded_count += 1
        if peer_seconds := time_yosys_steps(row):
            ratios.append([peer_seconds / seconds for seconds in load_seconds])
        print(
            row.file.name,
            row.task,
            *(f"{seconds:.3f}" if seconds else "-" for seconds in (peer_seconds, *load_seconds)),
            flush=True,
        )
    print(f"{loaded_count} of {len(rows)} tasks load, and Yosys loads {len(ratios)} of those")
    for name, column in zip(_MEASURES, zip(*ratios, strict=True), strict=True):
        half_means = " and ".join(f"{statistics.geometric_mean(column[start::2]):.2f}x" for start in (0, 1))
        mean_text = f"mean {statistics.geometric_mean(column):.2f}x (halves {half_means})"
        print(f"{name}: {mean_text}, median {statistics.median(column):.2f}x, worst {min(column):.2f}x")
