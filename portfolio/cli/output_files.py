"""The files that a command writes. None replaces an input or another output, and none is stale.

A command creates `OutputFiles` before its job starts. That removes the files of an earlier run, so that no
timeout, error or signal can leave them behind. A new output option needs only a row in `_FORMATS`.
"""

import argparse
import os
import re
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import IO, Any, NamedTuple

from portfolio.cli.parser import UsageError
from portfolio.client.designs import LoadLimits
from portfolio.client.input_files import list_direct_files, list_indirect_files


class _Format(NamedTuple):
    suffix: str = ""
    signature: bytes = b""
    """A pattern that an existing file must start with to be replaced, unless its name has `suffix`.

    This protects the inputs that only elaboration finds, such as included files and `$readmemh` data.
    """

    per_property: bool = False
    """Whether the option may name a directory."""


_VCD_FORMAT = _Format(".vcd", rb"\s*\$(comment|date|timescale|version)\b", per_property=True)
_FORMATS = {
    "vcd": _VCD_FORMAT,
    "induction_vcd": _VCD_FORMAT,
    "witness": _Format(".aiw", rb"(1|sat)\n[bjf]\d", per_property=True),
    "testbench": _Format(".sv", rb"// Replays a trace\.", per_property=True),
    "junit": _Format(".xml", rb"(<\?xml[^>]*>\s*)?<testsuite"),
    "certificate": _Format(".aig", rb"aig \d"),
    "certificate_model": _Format(".aig", rb"aig \d"),
    "proof": _Format(),
    "html": _Format(),
    "output_file": _Format(),
}
"""By the option's `dest`."""

_SOURCE_SUFFIX = ".sv"
_FORMULA_NAME = re.compile(r"\.(i?cnf|q?dimacs|qcir)(\.(gz|bz2|xz))?$", re.IGNORECASE)
"""As in `--proof *.cnf`, where the shell makes the first formula the option's value."""

_SELECTION_OPTIONS = ("task", "property", "kind")
"""With the inputs, these determine the set of properties."""

_SCOPE_ATTRIBUTE = "user.portfolio.scope"
_LISTING_TIMEOUT_SECONDS = 5.0

_FileId = tuple[int, int] | str


class OutputFiles:
    def __init__(self, args: argparse.Namespace, *job_inputs: Any) -> None:
        """Raise `UsageError`, and change no file, if an output option names a file that must be kept."""
        self._args, self._job_inputs = args, job_inputs
        self._paths = {option: os.fspath(path) for option in _FORMATS if (path := vars(args).get(option))}
        self._directories = {
            option: path
            for option, path in self._paths.items()
            if _FORMATS[option].per_property and (path.endswith("/") or os.path.isdir(path))
        }
        self._output_ids: set[_FileId] = set()
        self._old_permissions: dict[str, int] = {}
        files = {option: path for option, path in self._paths.items() if option not in self._directories}
        for option, path in files.items():
            if conflict := self._find_conflict(option, path):
                raise UsageError(
                    f"cannot write --{option.removesuffix('_file').replace('_', '-')} {path}: {conflict}"
                )
            self._output_ids.add(_identify_file(path))
        # The inode number of a removed file may be reused.
        self._output_ids = {*map(os.path.realpath, files.values())}
        for path in files.values():
            self._remove_file(path)
        for option in self._directories:
            self._remove_files_in_scope(option)

    def __contains__(self, option: str) -> bool:
        return option in self._paths

    @contextmanager
    def open_file(self, option: str, mode: str = "w") -> Iterator[Any]:
        """Open the file that `option` names. It is removed if the block raises."""
        with self._open_path(self._paths[option], mode) as file:
            yield file

    def write_property_files(
        self, option: str, names: Iterable[str], writers: Mapping[int, Callable[[IO[Any]], object]]
    ) -> None:
        """`names` lists every property. `writers` has an entry, by index, for each one that has content.

        If `option` names a file and not a directory, only the first of `writers` is called.
        """
        if option in self._directories:
            for index, name in enumerate(names):
                self._remove_file(path := self._reserve_property_path(option, name, index))
                if index in writers:
                    with self._open_path(path, "w") as file:
                        # Not every file system has extended attributes.
                        with suppress(OSError):
                            os.setxattr(file.fileno(), _SCOPE_ATTRIBUTE, self._scope)
                        writers[index](file)
        elif writers:
            with self.open_file(option) as file:
                next(iter(writers.values()))(file)

    def _find_conflict(self, option: str, path: str) -> str | None:
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            return None
        file_id = _identify_file(path)
        if file_id in self._direct_input_ids or (
            os.path.exists(path) and file_id in self._indirect_input_ids
        ):
            return "it is an input of this command"
        if self._output_ids & {file_id, os.path.realpath(path)} and not _find_standard_stream(path):
            return "it is also another output of this command"
        if not os.path.exists(path) or _is_special(path):
            return None
        if os.path.isdir(path) or not os.access(path, os.W_OK):
            return "it is a directory or is read-only"
        is_formula = option != "output_file" and _FORMULA_NAME.search(path)
        if is_formula or not _has_format(path, _FORMATS[option]):
            return f"the existing file is not a --{option} output and may be an input: remove it first"
        return None

    @cached_property
    def _direct_input_ids(self) -> set[_FileId]:
        settings = (
            vars(self._args).get(name) or os.environ.get(f"PORTFOLIO_{name.upper()}")
            for name in ("config", "key")
        )
        inputs = [*self._job_inputs, *filter(None, settings)]
        return {_identify_file(file) for job_input in inputs for file in list_direct_files(job_input)}

    @cached_property
    def _indirect_input_ids(self) -> set[_FileId]:
        seconds = min(_LISTING_TIMEOUT_SECONDS, vars(self._args).get("timeout") or _LISTING_TIMEOUT_SECONDS)
        limits = LoadLimits(time.monotonic() + seconds, vars(self._args).get("memory"))
        return {
            _identify_file(file)
            for job_input in self._job_inputs
            for file in list_indirect_files(job_input, limits)
        }

    @cached_property
    def _scope(self) -> bytes:
        """Identifies this set of properties, so that other designs' files in a shared directory are kept."""
        import hashlib

        files = [file for job_input in self._job_inputs for file in list_direct_files(job_input)]
        if not files or not all(isinstance(file, str) and not _is_special(file) for file in files):
            # Without paths, no later run is known to check the same design.
            return os.urandom(16)
        selection = [vars(self._args).get(option) for option in _SELECTION_OPTIONS]
        return hashlib.sha256(repr((os.getcwd(), self._job_inputs, selection)).encode()).digest()

    def _remove_files_in_scope(self, option: str) -> None:
        directory = self._directories[option]
        for name in os.listdir(directory) if os.path.isdir(directory) else ():
            path = os.path.join(directory, name)
            with suppress(OSError):
                if (
                    name.endswith(_FORMATS[option].suffix)
                    and os.getxattr(path, _SCOPE_ATTRIBUTE, follow_symlinks=False) == self._scope
                    and not self._find_conflict(option, path)
                ):
                    self._remove_file(path)

    def _reserve_property_path(self, option: str, name: str, index: int) -> str:
        stem = re.sub(r"[^\w.-]|^[.-]", "_", name, flags=re.ASCII)[:200]
        directory, suffix = self._directories[option], _FORMATS[option].suffix
        while self._find_conflict(option, path := os.path.join(directory, stem + suffix)):
            stem += f"-{index}"
        self._output_ids.add(os.path.realpath(path))
        return path

    def _remove_file(self, path: str) -> None:
        """An empty file is kept, since the caller may have created it with `mktemp` and hold it open."""
        if os.path.isfile(path) and not _is_special(path) and (status := os.stat(path)).st_size:
            self._old_permissions[path] = stat.S_IMODE(status.st_mode)
            try:
                os.unlink(os.path.realpath(path))
            except OSError:
                # The file is a mount point, or its directory is read-only.
                os.truncate(path, 0)

    @contextmanager
    def _open_path(self, path: str, mode: str) -> Iterator[IO[Any]]:
        def open_descriptor(name: str, flags: int) -> int:
            # Reopening a redirected standard stream would truncate it, and write at a separate offset.
            if descriptor := _find_standard_stream(name):
                sys.stdout.flush()
                return os.dup(descriptor)
            return os.open(name, flags, self._old_permissions.get(name, 0o666))

        os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)
        text_options: Any = {} if "b" in mode else {"encoding": "utf-8", "errors": "replace"}
        try:
            with open(path, mode, opener=open_descriptor, **text_options) as file:
                yield file
        except BaseException:
            self._remove_file(path)
            raise


def _identify_file(file: str | int) -> _FileId:
    """The result is equal for all links to a file, even one that does not exist yet."""
    try:
        status = os.stat(file)
    except OSError:
        return os.path.realpath(str(file))
    return status.st_dev, status.st_ino


def _is_special(path: str) -> bool:
    """Whether `path` is a device, a pipe, or a descriptor that the caller has opened."""
    is_device_or_pipe = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return is_device_or_pipe or path.startswith(("/dev/fd/", "/proc/")) or bool(_find_standard_stream(path))


def _find_standard_stream(path: str) -> int | None:
    return next((stream for stream in (1, 2) if _identify_file(stream) == _identify_file(path)), None)


def _has_format(path: str, file_format: _Format) -> bool:
    with open(path, "rb") as file:
        prefix, link_count = file.read(256), os.fstat(file.fileno()).st_nlink
    # A name proves nothing if sources have the same suffix, or if the file has another name too.
    is_name_conclusive = file_format.suffix != _SOURCE_SUFFIX and link_count == 1
    has_suffix = is_name_conclusive and os.path.realpath(path).endswith(file_format.suffix)
    return not prefix or has_suffix or re.match(file_format.signature, prefix) is not None
