"""The store's files: opening, checking, and replacing them atomically."""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

from portfolio.storage.schema import SCHEMA

Value = TypeVar("Value")

_WRITE_VERSION_OFFSET = 18


def connect_database(path: Path | None) -> Connection:
    sql = sqlite3.connect(path or ":memory:", isolation_level=None)
    # Damaged text must fail its row's checksum, and not the whole query.
    sql.text_factory = lambda text: text.decode(errors="replace")
    # Before the first read, which would otherwise create a shared-memory file, and fail on a full disk.
    sql.execute("PRAGMA locking_mode = EXCLUSIVE")
    # With this, REPLACE runs the triggers that delete a row's chunks.
    sql.execute("PRAGMA recursive_triggers = ON")
    return sql


def has_invalid_write_version(path: Path) -> bool:
    """SQLite opens such a file read-only, and its checks do not report it."""
    with path.open("rb") as file:
        return file.read(_WRITE_VERSION_OFFSET + 1)[_WRITE_VERSION_OFFSET:] > b"\x02"


def find_corruption(sql: Connection, is_current_format: bool) -> str | None:
    """Return the first structural error. Only the indexes of `jobs` are compared with their table."""
    if is_current_format:
        with closing(connect_database(None)) as expected:
            expected.executescript(SCHEMA)
            query = "SELECT sql FROM sqlite_master ORDER BY name"
            if sql.execute(query).fetchall() != expected.execute(query).fetchall():
                return "its tables differ from those of its format"
        if sql.execute("SELECT typeof(secret), typeof(sync_count) FROM store").fetchall() != [
            ("blob", "integer")
        ]:
            return "the table `store` is invalid"
    for check in ("quick_check(1)", "integrity_check(jobs)"):
        if (message := str(sql.execute(f"PRAGMA {check}").fetchall()[0][0])) != "ok":
            return " ".join(message.split())[:200]
    return None


def sync_files(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class StoreFile:
    def __init__(self, path: Path) -> None:
        self.path, self.log_path = path, Path(f"{path}-wal")
        self._partial_path, self._replacement_path = Path(f"{path}.part"), Path(f"{path}.new")
        self._sync_count_path = path.with_name("sync-count")

    def write_replacement(self, fill_database: Callable[[Connection], Value]) -> Value:
        self._partial_path.unlink(missing_ok=True)
        try:
            self._partial_path.touch(0o600)
            with closing(connect_database(self._partial_path)) as sql:
                sql.execute("PRAGMA journal_mode = OFF")
                value = fill_database(sql)
                # Set now, since it is a write, and the disk may be full when the store is opened.
                sql.execute("PRAGMA journal_mode = WAL")
            sync_files(self._partial_path)
            self._partial_path.rename(self._replacement_path)
        finally:
            self._partial_path.unlink(missing_ok=True)
        return value

    def install_replacement(self, keep_original: bool) -> None:
        """The store must be closed. After a crash in between, a second call completes the installation."""
        if not self._replacement_path.exists():
            return
        kept_path = f"{self.path}.damaged-{time.time_ns()}"
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                path = Path(f"{self.path}{suffix}")
                path.rename(kept_path + suffix) if keep_original else path.unlink()
        self._replacement_path.rename(self.path)
        sync_files(self.path.parent)

    def read_sync_count(self) -> int:
        try:
            return int(self._sync_count_path.read_bytes())
        except (OSError, ValueError):
            return 0

    def write_sync_count(self, sync_count: int) -> None:
        with suppress(OSError):
            descriptor = os.open(self._sync_count_path, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.write(descriptor, b"%20d\n" % sync_count)
            finally:
                os.close(descriptor)
