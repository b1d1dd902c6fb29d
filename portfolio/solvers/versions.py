"""Versions of external programs. They depend on content, so that equal installs are the same engine."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

_MIN_CACHED_BYTES = 1 << 20
"""A smaller file is hashed in a few milliseconds."""


def compute_command_version(command: Sequence[str]) -> str:
    """Hash `command`, with each file's directory replaced by its content, to cover an interpreted script."""
    description = repr([_describe_argument(argument) for argument in command])
    return f"sha256:{hashlib.sha256(description.encode()).hexdigest()[:12]}"


class CommandSnapshot:
    """The state of a command's files when its version was computed."""

    def __init__(self, command: Sequence[str]) -> None:
        self._stamps = {path: _get_stamp(path) for _, path in filter(None, map(_find_file, command))}

    @contextmanager
    def require_unchanged(self) -> Iterator[None]:
        """Raise if a file is replaced before or during a run, whose answer would have the wrong version."""
        self._compare_stamps()
        yield
        self._compare_stamps()

    def _compare_stamps(self) -> None:
        for path, stamp in self._stamps.items():
            if _get_stamp(path) != stamp:
                raise RuntimeError(
                    f"{path} has changed since the engine's version was computed: restart the worker"
                )


def _get_stamp(path: str) -> tuple[int, int, int]:
    """Omits ctime, which also changes when a package manager adds a hard link."""
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _find_file(argument: str) -> tuple[str, str] | None:
    """Return (option, path) if `argument` is PATH or OPTION=PATH of a readable file."""
    for option, path in (("", argument), argument.partition("=")[::2]):
        if os.path.isfile(path) and os.access(path, os.R_OK):
            return option, path
    return None


def _describe_argument(argument: str) -> tuple[str, ...]:
    if not (found := _find_file(argument)):
        return (argument,)
    option, path = found
    # The file name selects the behavior of a multi-call binary.
    return option, os.path.basename(path), _get_file_digest(path)


def _get_file_digest(path: str) -> str:
    """A large file's digest is cached on disk, since every private daemon needs it at start-up."""
    status = os.stat(path)
    if status.st_size < _MIN_CACHED_BYTES:
        return _hash_file(path)
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    entry_name = hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()
    entry = Path(cache_home, "solver-portfolio", "digests", entry_name)
    # Unlike mtime, ctime cannot be restored after a write. The stamp is last, so a truncated entry misses.
    stamp = f"{status.st_ino} {status.st_size} {status.st_ctime_ns}\n"
    with suppress(OSError, ValueError):
        digest, cached_stamp = entry.read_text().split(" ", 1)
        if cached_stamp == stamp:
            return digest
    digest = _hash_file(path)
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_text(f"{digest} {stamp}")
    return digest


def _hash_file(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
