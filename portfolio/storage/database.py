"""The connection to the store. An older or a damaged store is replaced by a copy of its readable rows."""

import logging
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import Any, TypeVar

from portfolio.settings import ConfigError
from portfolio.storage.damage import DamageLog
from portfolio.storage.migration import READ_ERRORS, copy_store
from portfolio.storage.schema import FORMAT
from portfolio.storage.store_file import (
    StoreFile,
    connect_database,
    find_corruption,
    has_invalid_write_version,
    sync_files,
)

PRUNE_BATCH = 2000
"""The maximum number of rows removed at once, so that the event loop is never blocked for long."""

RunInBackground = Callable[..., None]
"""Runs a function on the disk thread. An optional callback receives its return value or exception."""

Value = TypeVar("Value")

_MAX_PLAUSIBLE_FORMAT = 100

log = logging.getLogger(__name__)


class Database:
    """A commit survives a crash of the process. After `prepare_sync` it also survives a power failure."""

    sql: Connection

    def __init__(self, path: Path | None, public_keys: Mapping[str, str] | None = None) -> None:
        """If `path` is None, the database is in memory. `public_keys` maps format 1's owner names to keys."""
        self.damage_log = DamageLog(path and path.with_name("damage.log"))
        self.rebuild_count = 0
        self._file, self._public_keys = path and StoreFile(path), public_keys or {}
        self._is_copy_unsaved = self._is_file_damaged = False
        try:
            if self._file:
                self._open_file(self._file)
            else:
                self._copy_to_memory(None)
            self.secret: bytes = self.sql.execute("SELECT secret FROM store").fetchone()[0]
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(f"cannot open {path}: {error}") from None

    def fetch_rows(self, query: str, parameters: Sequence[object] = ()) -> list[Any]:
        return self.run_queries(lambda sql: sql.execute(query, parameters).fetchall())

    def run_queries(self, function: Callable[[Connection], Value]) -> Value:
        """If the file is corrupt, rebuild it and call `function` again. Raises `sqlite3.Error`."""
        try:
            return function(self.sql)
        except sqlite3.Error as error:
            if not (self._file and _is_corruption(error)) or self.sql.in_transaction:
                raise
            self._rebuild_file(self._file, self.sql, str(error))
        return function(self.sql)

    def run_transaction(self, function: Callable[[Connection], Value]) -> Value:
        """As `run_queries`, in one transaction."""

        def run_and_commit(sql: Connection) -> Value:
            if self._is_copy_unsaved:
                sql = self._save_copy()
            sql.execute("BEGIN")
            try:
                value = function(sql)
                sql.execute("COMMIT")
            finally:
                if sql.in_transaction:
                    sql.execute("ROLLBACK")
            return value

        return self.run_queries(run_and_commit)

    def prepare_sync(self, sql: Connection) -> Callable[[], None]:
        """Call this in a transaction. Call its result after the commit, on any thread.

        Syncs are counted both in the store and beside it, which reveals a lost log or a replaced file.
        """
        sql.execute("UPDATE store SET sync_count = sync_count + 1")
        return partial(self._sync_log, self._read_sync_count())

    def truncate_log(self) -> bool:
        """Move all commits into the main file, and free the log's disk space. Return whether that worked."""
        try:
            self.sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        except sqlite3.Error:
            return False
        return True

    def _sync_log(self, sync_count: int) -> None:
        if self._file:
            sync_files(self._file.log_path, self._file.path.parent)
            self._file.write_sync_count(sync_count)

    def _read_sync_count(self) -> int:
        return int(self.sql.execute("SELECT sync_count FROM store").fetchone()[0])

    def _open_file(self, file: StoreFile) -> None:
        file.install_replacement(keep_original=True)
        if not file.path.exists() and not file.log_path.exists():
            self._rebuild_file(file, None, None)
        elif not (file.path.exists() and file.path.stat().st_size):
            # SQLite would take this for a new database, and delete its log.
            self._rebuild_file(file, None, "the file is empty or missing")
        else:
            sql = connect_database(file.path)
            version, corruption = _inspect_file(sql, file.path)
            if corruption or version < FORMAT:
                self._rebuild_file(file, sql, corruption)
            else:
                self._use_connection(sql)
        if (sync_count := self._read_sync_count()) < (expected_count := file.read_sync_count()):
            self.damage_log.report_damage(
                f"{file.path.name} has {sync_count} of {expected_count} commits that acknowledged jobs: "
                "it or its log was truncated, deleted or replaced by an older copy"
            )
            file.write_sync_count(sync_count)

    def _rebuild_file(self, file: StoreFile, source: Connection | None, corruption: str | None) -> None:
        """On a full disk the copy stays in memory, and every transaction fails until it can be saved."""
        try:
            is_complete = file.write_replacement(lambda sql: copy_store(source, sql, self._public_keys))
            self._is_copy_unsaved = False
        except (OSError, sqlite3.Error):
            is_complete, self._is_copy_unsaved = self._copy_to_memory(source), True
        if source:
            source.close()
        self._is_file_damaged = bool(corruption) or not is_complete
        self.rebuild_count += 1
        cause = f"{corruption or 'a job is unreadable'}; the original is kept as {file.path.name}.damaged-*"
        if not is_complete or (corruption and source is None):
            self.damage_log.report_damage(f"jobs in {file.path.name} are lost: {cause}")
        elif corruption:
            log.warning("the store was rebuilt", extra={"cause": cause})
        if not self._is_copy_unsaved:
            self._install_copy(file)

    def _copy_to_memory(self, source: Connection | None) -> bool:
        self.sql = connect_database(None)
        return copy_store(source, self.sql, self._public_keys)

    def _save_copy(self) -> Connection:
        assert self._file
        try:
            self._file.write_replacement((memory_copy := self.sql).backup)
        except OSError as error:
            raise sqlite3.OperationalError(error.strerror) from None
        self._install_copy(self._file)
        memory_copy.close()
        self._is_copy_unsaved = False
        return self.sql

    def _install_copy(self, file: StoreFile) -> None:
        file.install_replacement(keep_original=self._is_file_damaged)
        self._use_connection(connect_database(file.path))

    def _use_connection(self, sql: Connection) -> None:
        # A copy made with VACUUM INTO is not in WAL mode yet.
        sql.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 4000;"
            "PRAGMA journal_size_limit = 33554432; PRAGMA cache_size = -8000; PRAGMA cell_size_check = ON;"
            # Some builds default to overwriting deleted values, which is slow for a large result.
            "PRAGMA secure_delete = FAST;"
        )
        self.sql = sql


def _inspect_file(sql: Connection, path: Path) -> tuple[int, str | None]:
    """Return the file's format, and its first structural error."""
    # Before the first query, since closing a file releases the process's locks on it.
    if has_invalid_write_version(path):
        return 0, "its header is invalid"
    try:
        version = sql.execute("PRAGMA user_version").fetchone()[0]
        if not 0 < version <= _MAX_PLAUSIBLE_FORMAT:
            return 0, f"its format number is {version}"
        if version > FORMAT:
            sql.close()
            raise ConfigError(f"{path} has format {version}, expected at most {FORMAT}: upgrade portfolio")
        return version, find_corruption(sql, version != 1)
    except READ_ERRORS as error:
        if isinstance(error, sqlite3.Error) and _is_environment_error(error):
            raise
        return 0, str(error)


def _is_corruption(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0)
    return code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or code in (
        sqlite3.SQLITE_IOERR_READ,
        sqlite3.SQLITE_IOERR_CORRUPTFS,
    )


def _is_environment_error(error: sqlite3.Error) -> bool:
    """A file that is locked or inaccessible is not damaged, and must not be replaced."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
    return not _is_corruption(error) and code not in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_TOOBIG)
