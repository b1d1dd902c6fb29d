"""Live progress in a terminal. A job that ends within 0.5 s shows none, and does not import rich."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from portfolio.cli.terminal import escape_text
from portfolio.client import Progress

if TYPE_CHECKING:
    from rich.live import Live

_DISPLAY_DELAY_SECONDS = 0.5
_MAX_DEPTH_LINES = 10


@contextmanager
def display_progress() -> Iterator[Callable[[Progress], None] | None]:
    """Yield the progress callback, or None if standard error is not a terminal."""
    display = _ProgressDisplay()
    try:
        yield display.show_progress if sys.stderr.isatty() else None
    finally:
        display.close()


def format_remaining_time(remaining: list[float | None] | None) -> str:
    if not remaining:
        return "-"
    lower_bound, upper_bound = remaining
    return f"over {lower_bound:.1f} s" if upper_bound is None else f"{lower_bound:.1f} to {upper_bound:.1f} s"


class _ProgressDisplay:
    def __init__(self) -> None:
        self._live: Live | None = None

    def show_progress(self, progress: Progress) -> None:
        if progress.seconds < _DISPLAY_DELAY_SECONDS:
            return
        from rich.console import Console, Group
        from rich.live import Live
        from rich.text import Text

        remaining_text = (
            f", with {format_remaining_time(progress.remaining)} remaining" if progress.remaining else ""
        )
        lines = [Text(f"{progress.stage} for {progress.seconds:.1f} s{remaining_text}", "bold")]
        for name, state, seconds in progress.engines:
            lines.append(
                Text(
                    f"  {escape_text(name):16}{seconds:8.1f} s  {state}",
                    "green" if state == "running" else "dim",
                )
            )
        lowest_depths = sorted(progress.safe_depths.items(), key=lambda item: item[1])[:_MAX_DEPTH_LINES]
        lines += [Text(f"  {escape_text(name)}: safe to frame {depth}") for name, depth in lowest_depths]
        if self._live is None:
            self._live = Live(
                console=Console(stderr=True),
                transient=True,
                auto_refresh=False,
                redirect_stdout=sys.stdout.isatty(),
            )
            self._live.start()
        self._live.update(Group(*lines), refresh=True)

    def close(self) -> None:
        if self._live:
            self._live.stop()
