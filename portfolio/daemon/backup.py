"""Makes `store.sqlite` alone a full backup at a clean stop, and restores uploaded inputs from it."""

import logging
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from portfolio.storage import input_store
from portfolio.storage.database import Database
from portfolio.storage.job import Job

log = logging.getLogger(__name__)


def complete_backup(database: Database, jobs: Iterable[Job], input_directory: Path) -> None:
    """Copy the uploaded inputs of unfinished `jobs` into the store, and merge its log."""
    causes = []
    for path in _get_input_paths(jobs, input_directory):
        try:
            database.run_transaction(partial(input_store.archive_file, path=path))
        except (OSError, sqlite3.Error) as error:
            causes.append(f"the input {path.name} was not copied: {error}")
    if not database.truncate_log():
        causes.append("store.sqlite-wal was not merged")
    if causes:
        log.error("the store alone is not a full backup", extra={"cause": "; ".join(causes)})


def restore_inputs(database: Database, jobs: Iterable[Job], input_directory: Path) -> None:
    for path, size in _get_input_paths(jobs, input_directory).items():
        # The caller treats an input that is still missing or truncated as damaged.
        with suppress(OSError, sqlite3.Error):
            if not (path.exists() and path.stat().st_size == size):
                database.run_queries(partial(input_store.restore_file, path=path))


def _get_input_paths(jobs: Iterable[Job], input_directory: Path) -> dict[Path, int | None]:
    """Return each path with its expected size."""
    return {
        input_directory / job.sha256: job.request.size
        for job in jobs
        if job.request.sha256 and job.stored and not job.result
    }
