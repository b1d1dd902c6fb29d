"""Cactus plot: the number of instances that each solver solves within a time limit."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.speedup import Times


def draw_cactus(times: Mapping[str, Times], timeout: float, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, instance_times in times.items():
        solve_times = sorted(seconds for seconds in instance_times.values() if seconds is not None)
        axes.plot(
            range(1, len(solve_times) + 1),
            solve_times,
            marker=".",
            label=f"{name} ({len(solve_times)} solved)",
        )
    axes.set(xlabel="instances solved", ylabel="wall seconds per instance", ylim=(0, timeout))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)
