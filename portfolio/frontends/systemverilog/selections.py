"""Matches the patterns of black boxes and cutpoints against the design's modules, instances and signals."""

import re
from collections.abc import Sequence
from functools import cache

from portfolio.frontends.systemverilog.errors import SourceError
from portfolio.frontends.systemverilog.netlist import Path
from portfolio.frontends.systemverilog.options import STUB, Selection

_MAX_CANDIDATES = 5


class Selector:
    def __init__(self, selections: Sequence[Selection]) -> None:
        self.modules: dict[Path, str] = {}
        """The module of each instance that has been lowered."""

        self._selections = selections
        self._candidates: dict[Selection, set[str]] = {
            selection: set() for selection in selections if STUB not in selection.kinds
        }
        """For each selection with no match so far: the names that it was compared with."""

    def is_selected(self, kind: str, path: Path) -> bool:
        """For a module, `path` is its name alone."""
        matches = [
            selection
            for selection in self._selections
            if kind in selection.kinds and self._matches_path(selection, path)
        ]
        for selection in matches:
            self._candidates.pop(selection, None)
        return bool(matches)

    def require_matches(self) -> None:
        for selection, names in self._candidates.items():
            import difflib

            pattern, scope = selection.pattern, f" in {selection.module}" if selection.module else ""
            suffix_matches = sorted(name for name in names if name.endswith(f".{pattern.split('.')[-1]}"))
            closest = difflib.get_close_matches(pattern, names, _MAX_CANDIDATES, cutoff=0)
            candidates = [*dict.fromkeys(suffix_matches + closest)][:_MAX_CANDIDATES]
            raise SourceError(
                f"no {' or '.join(selection.kinds)}{scope} matches {pattern!r:.200}; "
                f"candidates: {', '.join(candidates) or 'none'}"
            )

    def _matches_path(self, selection: Selection, path: Path) -> bool:
        names = [
            ".".join(path[depth:])
            for depth in range(len(path) if selection.module else 1)
            if not selection.module
            or (path[:depth] in self.modules and _matches_glob(selection.module, self.modules[path[:depth]]))
        ]
        self._candidates.get(selection, set()).update(names)
        return any(_matches_glob(selection.pattern, name) for name in names)


def _matches_glob(pattern: str, name: str) -> bool:
    return bool(_compile_glob(pattern).fullmatch(name))


@cache
def _compile_glob(pattern: str) -> re.Pattern[str]:
    """Brackets are literal, since they are the indices of generate blocks and instance arrays."""
    return re.compile(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."))
