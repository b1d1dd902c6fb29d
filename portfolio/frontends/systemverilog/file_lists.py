"""File lists, in the format of the simulator options `-f` and `-F`."""

import os
import re
import shlex
from typing import Any

from portfolio.frontends.systemverilog.errors import SourceError
from portfolio.frontends.systemverilog.source_files import normalise_text

_COMMENT = re.compile(r"/\*.*?\*/|(?:^|(?<=\s))(?://|#)[^\n]*", re.DOTALL)
_LAST_BACKSLASH = re.compile(r"\\(?=[ \t]*$|[ \t]+[+-])", re.MULTILINE)
"""It continues a line, or ends a directory's name."""

_MAX_NESTING = 32


def split_definition(text: str, default: str = "1") -> tuple[str, str]:
    """Return a macro's name and value, from NAME or NAME=VALUE."""
    name, equals, value = text.partition("=")
    return name, value if equals else default


class FileList:
    def __init__(self) -> None:
        self.files: list[Any] = []
        self.includes: list[str] = []
        self.libraries: list[str] = []
        self.defines: dict[str, str] = {}

    def add_list(self, path: str, base: str | None = None) -> None:
        self._expand_list(path, base, 0)

    def _expand_list(self, path: str, base: str | None, depth: int) -> None:
        """If `base` is None, resolve paths against the working directory, then against that of `path`."""
        if depth > _MAX_NESTING:
            raise SourceError(f"{path}: file list nesting exceeds {_MAX_NESTING} levels (recursive include)")

        def resolve_path(name: str) -> str:
            name = name.replace("\\", "/")
            resolved_path = (
                name
                if base is None and os.path.exists(name)
                else _join_path(base or os.path.dirname(path), name)
            )
            # A missing directory is not an error, so a misquoted path could silently include an option.
            if re.search(r"\s", name) and not os.path.exists(resolved_path):
                raise ValueError(f"the path {name!r} does not exist: check for a stray backslash or quote")
            return resolved_path

        with open(path, "rb") as file:
            text = _COMMENT.sub(" ", os.fsdecode(normalise_text(path, file.read())))
        text = os.path.expandvars(re.sub(r"\$\((\w+)\)", r"${\1}", text))
        text = _LAST_BACKSLASH.sub(" ", text)
        try:
            # A quote is part of a number such as 8'hff, and a backslash of a path as Windows writes it.
            tokens = iter(shlex.split(re.sub(r"'|\\(?=[\w.])", r"\\\g<0>", text)))
            for token in tokens:
                if token.startswith("+incdir+"):
                    self.includes += map(resolve_path, filter(None, token.split("+")[2:]))
                elif token.startswith("+define+"):
                    self.defines |= map(split_definition, filter(None, token.split("+")[2:]))
                elif token.startswith("-I"):
                    self.includes.append(resolve_path(token[2:] or next(tokens)))
                elif token.startswith("-D"):
                    self.defines |= [split_definition(token[2:] or next(tokens))]
                elif token in ("-f", "-F"):
                    nested_path = resolve_path(next(tokens))
                    nested_base = os.path.dirname(nested_path) if token == "-F" else None
                    self._expand_list(nested_path, nested_base, depth + 1)
                elif token == "-y":
                    self.libraries.append(resolve_path(next(tokens)))
                elif token == "-v" or not token.startswith(("-", "+")):
                    self.files.append(resolve_path(next(tokens) if token == "-v" else token))
                elif token not in ("-sv", "-sverilog") and not token.startswith("+libext+"):
                    raise ValueError(f"the option {token} is not supported")
        except (ValueError, StopIteration) as error:
            raise SourceError(f"{path}: {str(error) or 'missing value for the last option'}") from None


def _join_path(directory: str, name: str) -> str:
    """Drop `.` but keep `..`, which may follow a symlink. pathlib does the same, but is slow to import."""
    return re.sub(r"(?<![^/])\./+", "", os.path.join(directory, name)) or "."
