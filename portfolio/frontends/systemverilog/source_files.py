"""Source text normalisation, and the file and line of slang's locations."""

import codecs
import io
import os
import re
from collections.abc import Mapping
from typing import Any

import pyslang

from portfolio.formats.errors import NOT_TEXT, InputError, Limits
from portfolio.formats.stream import iter_blocks, normalise_newlines
from portfolio.frontends.systemverilog.errors import SourceError
from portfolio.frontends.systemverilog.options import Source

MAX_SOURCE_BYTES = 1 << 30

_IDENTIFIER = re.compile(r"[A-Za-z_][\w$]*", re.ASCII)


def normalise_text(name: str, data: bytes) -> bytes:
    """Return `data` decompressed, with line feeds and with no byte order mark."""
    try:
        text = b"".join(iter_blocks(io.BytesIO(data), Limits(decompressed_bytes=MAX_SOURCE_BYTES)))
    except InputError as error:
        raise SourceError(f"{name}: {error}") from None
    if b"\0" in text:
        raise SourceError(f"{name}: {NOT_TEXT}")
    return normalise_newlines(text.removeprefix(codecs.BOM_UTF8))


def create_source(path: str, data: bytes) -> Source:
    return Source(path, normalise_text(path, data).decode(errors="replace"))


def read_source(path: str) -> Source:
    with open(path, "rb") as file:
        return create_source(path, file.read())


def create_macro_source(defines: Mapping[str, str | None]) -> Source:
    """Return directives that define each macro, or undefine it if its value is None."""
    lines = []
    for name, value in defines.items():
        if value is not None and ("\n" in value or "\r" in value or value.endswith("\\")):
            raise SourceError(f"the value of the macro {name} must be one line, got {value!r}")
        lines.append(
            f"`undef {require_identifier(name)}\n" + ("" if value is None else f"`define {name} {value}\n")
        )
    # Slang rejects non-ASCII bytes even in an unused macro. In a string, the escapes are equivalent.
    return Source("", os.fsencode("".join(lines)).decode("ascii", "backslashreplace"))


def require_identifier(name: str) -> str:
    if not _IDENTIFIER.fullmatch(name):
        raise SourceError(f"{name!r} is not a valid Verilog identifier")
    return name


class SourceMap:
    def __init__(self, manager: pyslang.SourceManager, working_directory: str | None) -> None:
        self._manager, self._directory = manager, working_directory
        manager.setDisableProximatePaths(True)
        self._paths: dict[int, str] = {}
        self._shown: dict[int, str] = {}

    def add_source(self, source: Source) -> pyslang.SourceBuffer:
        # The index makes paths unique, as slang requires. Includes are resolved against `directory`.
        directory = os.path.dirname(source.path)
        buffer = self._manager.assignText(os.path.join(directory, f"<{len(self._paths)}>"), source.text)
        self._paths[buffer.id.id] = source.path
        return buffer

    def get_position(self, location: Any) -> tuple[str, int]:
        """Return the file and the line. A macro's text is at the line that uses the macro."""
        location = self._manager.getFullyExpandedLoc(location)
        key = location.buffer.id
        if key not in self._shown:
            path = self._paths.get(key)
            if path is None or (path and self._directory):
                path = self._format_display_path(
                    path or os.fspath(self._manager.getFullPath(location.buffer))
                )
            self._shown[key] = path
        return self._shown[key], self._manager.getLineNumber(location)

    def get_source_path(self, location: Any) -> str:
        """Return the path of the source that contains or includes a location."""
        buffer = self._manager.getFullyExpandedLoc(location).buffer
        while buffer.id not in self._paths and (parent := self._manager.getIncludedFrom(buffer)):
            buffer = self._manager.getFullyExpandedLoc(parent).buffer
        return self._paths.get(buffer.id, "")

    def describe_message(self, message: str, location: Any) -> str:
        if not location or location == pyslang.SourceLocation.NoLocation:
            return message
        file, line = self.get_position(location)
        return f"{file}:{line}: {message}" if file else message

    def read_data(self, name: str, location: Any) -> str:
        """Read a file from the working directory, or else from the directory of the source at `location`."""
        path = os.path.join(self._directory or "", name)
        if not os.path.exists(path):
            path = os.path.join(os.path.dirname(self.get_source_path(location)), name)
        try:
            return read_source(path).text
        except OSError as error:
            raise SourceError(f"{name}: {error.strerror}", location) from None

    def _format_display_path(self, path: str) -> str:
        """Return `path` relative to the task or working directory if it is inside one, or else absolute."""
        real_path = os.path.realpath(path)
        for directory in filter(None, (self._directory, os.getcwd())):
            if real_path.startswith(directory + os.sep):
                return real_path[len(directory) + 1 :]
        return real_path
