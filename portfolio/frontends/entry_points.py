"""The client's entry points to the front ends. Each call runs in a child process and returns plain values."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from portfolio.frontends.sby.config import TaskConfig, list_task_names
from portfolio.frontends.sby.script import Script
from portfolio.frontends.systemverilog.errors import SourceError
from portfolio.frontends.systemverilog.file_lists import FileList
from portfolio.frontends.systemverilog.loading import load_design
from portfolio.frontends.systemverilog.options import Buffer, LoadOptions, Selection
from portfolio.frontends.systemverilog.source_files import create_macro_source, create_source, read_source

Loaded = tuple[bytes, str, dict[str, Any], list[str]]
"""The serialised system, its name, the job's parameters, and warnings."""


def load_verilog(
    files: Sequence[str | Buffer],
    list_paths: Sequence[str],
    defines: Mapping[str, str],
    options: LoadOptions,
    needs_property: bool,
) -> Loaded:
    """`options.sources` is overwritten. An entry of `files` that ends in `.f` is a file list."""
    file_list = FileList()
    for path in list_paths:
        file_list.add_list(path)
    for file in files:
        if isinstance(file, str) and file.lower().endswith(".f"):
            file_list.add_list(file)
        else:
            file_list.files.append(file)
    if not file_list.files:
        raise SourceError("expected at least one source file, got none")
    sources = [
        read_source(file) if isinstance(file, str) else create_source(*file)
        for file in dict.fromkeys(file_list.files)
    ]
    options = options._replace(
        sources=[create_macro_source({**file_list.defines, **defines}), *sources],
        include_directories=[*options.include_directories, *file_list.includes],
        library_directories=file_list.libraries,
    )
    data, top, warnings = _load_system(options, needs_property)
    return data, f"{sources[0].path} ({top})" if len(sources) == 1 else top, {}, warnings


def load_task(path: str, task: str, directory: str, selections: Sequence[Selection] = ()) -> Loaded:
    """`directory` is empty, and receives the task's files."""
    config = TaskConfig(path, task)
    config.populate_directory(directory)
    script = Script(config, os.path.realpath(directory))
    options = script.build_options()
    options = options._replace(selections=[*options.selections, *selections])
    data, _, warnings = _load_system(options, needs_property=True)
    return (
        data,
        os.fsencode(f"{path} ({task})" if task else path).decode(errors="replace"),
        {"depth": config.last_frame},
        script.warnings + warnings,
    )


def describe_tasks(path: str, names: Sequence[str]) -> list[tuple[str, str, str | None, int | None]]:
    """Return the name, the mode, the expected verdict and the timeout of `names`, or of all tasks."""
    configs = {name: TaskConfig(path, name) for name in names or list_task_names(path)}
    return [
        (name, config.mode, config.expected, int(config.options.get("timeout", 0)) or None)
        for name, config in configs.items()
    ]


def _load_system(options: LoadOptions, needs_property: bool) -> tuple[bytes, str, list[str]]:
    system, warnings = load_design(options)
    if needs_property and all(statement.kind in ("assume", "fair") for statement in system.statements):
        raise SourceError("; ".join(["the design has no property to check", *warnings[:1]]))
    return system.to_bytes(), system.top["module"], warnings
