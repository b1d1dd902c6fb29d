"""The sections and options of one task of a `.sby` file."""

import os
import re
from collections.abc import Callable, Iterable

from portfolio.frontends.sby.tasks import Line, TaskFilter
from portfolio.frontends.systemverilog.errors import SourceError
from portfolio.frontends.systemverilog.source_files import read_source

_OUTCOMES = {"pass", "fail", "unknown", "error", "timeout", "cancelled"}
_SWITCHES = (
    "multiclock",
    "cover_assert",
    "wait",
    "vcd",
    "vcd_sim",
    "fst",
    "witrename",
    "append_assume",
    "btor_aig",
)
_OPTIONS: dict[str, Callable[[str], object]] = {
    "mode": {"bmc", "prove", "cover", "live"}.__contains__,
    "depth": lambda value: _is_number(value) and int(value),
    "skip": lambda value: _is_number(value),
    "timeout": lambda value: _is_number(value),
    "expect": lambda value: _split_outcomes(value) <= _OUTCOMES,
    "assume_early": "on".__eq__,
    "skip_prep": "off".__eq__,
    **dict.fromkeys((*_SWITCHES, "aigfolds", "aigvmap", "aigsyms"), {"on", "off"}.__contains__),
    **dict.fromkeys(("append", "cycle_width", "tbtop", "aigsmt", "make_model"), bool),
}
"""Whether a value is valid. The unused options select engines and trace formats."""

_COMMENT = re.compile(r"(^|\s)#.*")
_HEADER = re.compile(r"\[\s*([a-z]+)\s*(\S*)\s*\]")
_SEMANTIC_ENGINE_FLAGS = frozenset({"--noinit", "--smtc", "--final-only", "--assume-skipped", "-t"})
_IGNORED_SECTIONS = "engines", "autotune", "cancelledby"


def list_task_names(path: str) -> list[str]:
    """Return the tasks in order. A file without [tasks] defines one task, whose name is empty."""
    task_filter = TaskFilter(path, None)
    list(task_filter.select_lines(_read_lines(path)))
    return task_filter.task_names or [""]


def _read_lines(path: str) -> Iterable[Line]:
    return enumerate(read_source(path).text.split("\n"), 1)


class TaskConfig:
    def __init__(self, path: str, task: str) -> None:
        self.path = path
        self.options: dict[str, str] = {}
        self.script: list[Line] = []
        self._files: dict[str, Line] = {}
        self._texts: dict[str, list[str]] = {}
        task_filter = TaskFilter(path, task or None)
        lines = list(task_filter.select_lines(_read_lines(path)))
        if task not in (names := task_filter.task_names or [""]):
            raise SourceError(
                f"{path}: expected one of the tasks {', '.join(names) or '(none)'}, got {task!r}"
            )
        self._read_sections(lines)
        if "mode" not in self.options:
            raise SourceError(f"{path}: the option mode is missing")
        if self.last_frame is not None and int(self.options.get("skip", 0)) > self.last_frame:
            raise SourceError(
                f"{path}: skip must be less than depth ({self.last_frame + 1}), got {self.options['skip']}"
            )

    @property
    def mode(self) -> str:
        return self.options["mode"]

    @property
    def last_frame(self) -> int | None:
        """The option `depth` counts frames. Proof modes are unbounded, regardless of `depth`."""
        return int(self.options.get("depth", 20)) - 1 if self.mode in ("bmc", "cover") else None

    @property
    def expected(self) -> str | None:
        """`pass`, `fail`, or None for either. Errors and timeouts are never expected outcomes."""
        verdicts = {"pass", "fail"} & _split_outcomes(self.options.get("expect", ""))
        return None if len(verdicts) == 2 else min(verdicts, default="pass")

    def populate_directory(self, directory: str) -> None:
        """Reproduce the `src` layout of SymbiYosys in `directory`, with symlinks instead of copies."""
        for name, lines in self._texts.items():
            with open(_prepare_destination(directory, name), "w") as file:
                file.write("\n".join(lines) + "\n")
        paths = {
            name: os.path.expanduser(os.path.expandvars(source)) for name, (_, source) in self._files.items()
        }
        base_directory = self._select_base_directory(list(paths.values()))
        for name, path in paths.items():
            source = os.path.abspath(os.path.join(base_directory, path))
            if os.path.isdir(source):
                import shutil

                shutil.copytree(
                    source, os.path.join(directory, name), copy_function=_link_file, dirs_exist_ok=True
                )
            elif os.path.exists(source):
                _link_file(source, _prepare_destination(directory, name))
            else:
                raise SourceError(
                    f"{self.path}:{self._files[name][0]}: there is no file {path} (listed in [files])"
                )

    def _select_base_directory(self, paths: list[str]) -> str:
        """SymbiYosys resolves `paths` against the working directory, usually the project directory."""
        config_directory = os.path.dirname(self.path)
        match_counts = [
            sum(os.path.exists(os.path.join(base_directory, path)) for path in paths)
            for base_directory in (config_directory, "")
        ]
        for path in paths if match_counts == [len(paths)] * 2 else ():
            if not os.path.samefile(path, os.path.join(config_directory, path)):
                raise SourceError(
                    f"{self.path}: {path} exists in both the working directory and {config_directory}: "
                    "run from the intended base directory"
                )
        return config_directory if match_counts[0] >= match_counts[1] else ""

    def _read_sections(self, lines: list[Line]) -> None:
        section, text = "", list[str]()
        for line_number, line in lines:
            entry = _COMMENT.sub("", line).strip()
            if header := _HEADER.fullmatch(line.strip() if section == "file" else entry):
                section = header[1]
                if section == "file" and header[2]:
                    text = self._texts[self._require_relative_path(header[2], line_number)] = []
                elif section not in _IGNORED_SECTIONS and (
                    header[2] or section not in ("options", "script", "files")
                ):
                    raise SourceError(f"{self.path}:{line_number}: the section {entry} is not supported")
            elif section == "file":
                text.append(line)
            elif section == "script":
                self.script.append((line_number, line))
            elif entry and section == "options":
                self._add_option(line_number, *[*entry.split(maxsplit=1), ""][:2])
            elif entry and section == "files" and len(tokens := entry.split()) <= 2:
                name = tokens[0] if len(tokens) == 2 else os.path.basename(os.path.normpath(tokens[0]))
                self._files[self._require_relative_path(name, line_number)] = line_number, tokens[-1]
            elif section == "engines" and (flags := _SEMANTIC_ENGINE_FLAGS.intersection(entry.split())):
                raise SourceError(
                    f"{self.path}:{line_number}: the engine argument {min(flags)} is not supported"
                )
            elif entry and section not in _IGNORED_SECTIONS:
                raise SourceError(
                    f"{self.path}:{line_number}: expected a section header or an entry, got {entry!r:.60}"
                )

    def _add_option(self, line_number: int, name: str, value: str) -> None:
        if name not in _OPTIONS or not _OPTIONS[name](value):
            raise SourceError(f"{self.path}:{line_number}: the option `{name} {value}` is not supported")
        self.options[name] = value

    def _require_relative_path(self, name: str, line_number: int) -> str:
        if os.path.isabs(name) or ".." in name.split(os.sep):
            raise SourceError(
                f"{self.path}:{line_number}: the destination {name} must be a relative path without .."
            )
        return name


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 10


def _split_outcomes(text: str) -> set[str]:
    return {outcome.strip() for outcome in text.lower().split(",")}


def _prepare_destination(directory: str, name: str) -> str:
    path = os.path.normpath(os.path.join(directory, name))
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return path


def _link_file(source: str, destination: str) -> None:
    if os.path.lexists(destination):
        os.unlink(destination)
    os.symlink(source, destination)
