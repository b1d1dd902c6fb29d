"""Lists the files that a job input names, directly or in a file list or a SymbiYosys project."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from portfolio.client.designs import LoadLimits, Pair, SbyTask, Verilog, is_sby_path, run_front_end
from portfolio.client.results import DesignError


def list_direct_files(job_input: Any) -> Iterator[str | int]:
    """Yield paths, and the descriptors of open files."""
    if isinstance(job_input, SbyTask):
        yield os.fspath(job_input.file)
    elif isinstance(job_input, Verilog | Pair):
        for part in [*job_input.files, *job_input.lists] if isinstance(job_input, Verilog) else job_input:
            yield from list_direct_files(part)
    elif isinstance(job_input, str | os.PathLike):
        yield os.fspath(job_input)
    else:
        yield job_input.fileno()


def list_indirect_files(job_input: Any, limits: LoadLimits) -> Iterator[str]:
    """A list or project that cannot be read is skipped: its job reports the error."""
    if isinstance(job_input, Pair):
        for design in job_input:
            yield from list_indirect_files(design, limits)
        return
    list_paths = [os.fspath(path) for path in job_input.lists] if isinstance(job_input, Verilog) else []
    # A pipe can be read only once.
    for path in (
        file for file in list_direct_files(job_input) if isinstance(file, str) and os.path.isfile(file)
    ):
        with suppress(DesignError, OSError, MemoryError):
            if is_sby_path(path):
                yield from run_front_end(partial(_list_project_files, path), limits)
            elif path in list_paths or path.lower().endswith(".f"):
                yield from run_front_end(partial(_expand_file_list, path), limits)


def _expand_file_list(path: str) -> list[str]:
    from portfolio.frontends.systemverilog.errors import SourceError
    from portfolio.frontends.systemverilog.file_lists import FileList

    file_list = FileList()
    with suppress(SourceError, OSError):
        file_list.add_list(path)
    return file_list.files


def _list_project_files(path: str) -> list[str]:
    import tempfile
    from pathlib import Path

    from portfolio.frontends.sby.config import TaskConfig, list_task_names
    from portfolio.frontends.systemverilog.errors import SourceError

    files: list[str] = []
    for task in list_task_names(path):
        with tempfile.TemporaryDirectory(prefix="portfolio-") as directory:
            with suppress(SourceError):
                TaskConfig(path, task).populate_directory(directory)
            files += (os.path.realpath(link) for link in Path(directory).rglob("*") if link.is_symlink())
    return files
