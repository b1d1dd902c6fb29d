"""The task and tag syntax of a `.sby` file, and its `pycode` blocks."""

import re
from collections.abc import Iterable, Iterator

from portfolio.frontends.sby.pycode import run_pycode
from portfolio.frontends.systemverilog.errors import SourceError

Line = tuple[int, str]
"""Line number and text. The output of a `pycode` block has the block's line number."""

_PATTERN_CHARACTERS = frozenset("(?*.[]|)")


def _matches_pattern(pattern: str, name: str) -> bool:
    return pattern == name if _PATTERN_CHARACTERS.isdisjoint(pattern) else bool(re.fullmatch(pattern, name))


class TaskFilter:
    """Selects the lines of one task. With no task, it only collects the names."""

    def __init__(self, path: str, task: str | None) -> None:
        self.task_names: list[str] = []
        self._path, self._task = path, task
        self._tags: set[str] = set()
        self._active_tags: set[str] = set()
        self._is_in_tasks = False
        self._block_is_active: bool | None = None
        """Within a block from `tag:` to `--`: whether its lines are selected."""

    def select_lines(self, lines: Iterable[Line]) -> Iterator[Line]:
        line_iterator = iter(lines)
        for line_number, line in line_iterator:
            if line == "--pycode-begin--":
                yield from self.select_lines(self._run_pycode(line_number, line_iterator))
                continue
            self._is_in_tasks &= not line.startswith("[")
            if self._block_is_active is not None and line.strip() == "--":
                self._block_is_active = None
            elif self._is_in_tasks:
                self._read_task_line(line_number, line)
            elif (text := self._apply_tag(line_number, line)) and text.rstrip() == "[tasks]":
                self._is_in_tasks = True
            elif text is not None:
                yield line_number, text

    def _apply_tag(self, line_number: int, line: str) -> str | None:
        """Return the line without its tag, or None if the line is not selected."""
        prefix, colon, untagged = line.partition(":")
        tag = prefix.removeprefix("~")
        if colon and tag in self._tags:
            is_active = (tag in self._active_tags) == (tag == prefix)
            if not untagged.strip():
                self._block_is_active = is_active
            if not (is_active and (line := untagged.lstrip())):
                return None
        elif self._tags and colon and line.split()[0].endswith(":") and not line[0].isspace():
            raise SourceError(f"{self._path}:{line_number}: unknown task or tag {tag}")
        return None if self._block_is_active is False else line

    def _read_task_line(self, line_number: int, line: str) -> None:
        if line.startswith("#"):
            return
        name_text, colon, tag_text = line.partition(":")
        if ":" in tag_text:
            raise SourceError(
                f"{self._path}:{line_number}: expected at most one colon in a [tasks] line, got {line!r:.60}"
            )
        names, tags = (name_text.split(), tag_text.split()) if colon else (line.split()[:1], line.split()[1:])
        tags = [tag for tag in tags if tag != "default"]
        self._tags.update(filter(_PATTERN_CHARACTERS.isdisjoint, names + tags))
        self.task_names += [
            name for name in names if _PATTERN_CHARACTERS.isdisjoint(name) and name not in self.task_names
        ]
        try:
            for name in names:
                if self._task is not None and _matches_pattern(name, self._task):
                    self._active_tags |= {
                        name,
                        *(
                            known_tag
                            for known_tag in self._tags
                            for tag in tags
                            if _matches_pattern(tag, known_tag)
                        ),
                    }
        except re.error as error:
            raise SourceError(
                f"{self._path}:{line_number}: {error.pattern!r} is not a regular expression: {error.msg:.80}"
            ) from None

    def _run_pycode(self, line_number: int, line_iterator: Iterator[Line]) -> list[Line]:
        code = []
        for _, line in line_iterator:
            if line == "--pycode-end--":
                break
            code.append(line)
        else:
            raise SourceError(
                f"{self._path}:{line_number}: --pycode-begin-- without a matching --pycode-end--"
            )
        output = run_pycode("\n".join(code), self._path, line_number, self._task, self._active_tags)
        return [(line_number, line) for text in output for line in text.rstrip("\r\n").split("\n")]
