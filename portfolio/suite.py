"""A CI suite: a YAML file of jobs with their expected outcomes."""

import glob
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self, cast

from pydantic import Field, model_validator

from portfolio.client import (
    DesignError,
    Kind,
    Options,
    Pair,
    SbyTask,
    Verilog,
)
from portfolio.client.cases import Case
from portfolio.client.designs import is_sby_path, list_sby_tasks
from portfolio.settings import ConfigError, Section, Size, load_settings

_VERILOG_FIELDS = {"top", "defines", "includes", "parameters", "multiclock"}
_ABSTRACTION_FIELDS = {"blackboxes", "cutpoints"}
_EXPECTATIONS = {"solve": ("any", "sat", "unsat"), "check": ("pass", "fail"), "equiv": ("pass", "fail")}
"""The allowed `expect` values by job kind. The first is the default."""


class Defaults(Section):
    # Never None, so that an empty `expect:` is rejected instead of accepting every status.
    expect: Literal["sat", "unsat", "any", "pass", "fail"] = "any"
    timeout: float | None = Field(default=None, gt=0, le=1e9)
    memory: Size | None = None
    cores: int | None = Field(default=None, gt=0)
    engines: list[str] | None = Field(default=None, min_length=1)
    seed: int | None = None
    priority: int | None = None
    ignore_header: bool | None = None


class Entry(Defaults):
    name: str | None = None
    solve: str | None = None
    check: str | list[str] | None = None
    equiv: tuple[str, str] | None = None
    top: str | tuple[str, str] | None = None
    defines: dict[str, str] = Field(default_factory=dict)
    includes: list[str] = Field(default_factory=list)
    parameters: dict[str, str] = Field(default_factory=dict)
    multiclock: bool = False
    blackboxes: list[str] = Field(default_factory=list)
    cutpoints: list[str] = Field(default_factory=list)
    depth: int | None = None
    reset: str | list[str] | None = None
    reset_frames: int | None = None
    certify: bool | None = None
    tasks: list[str] | None = Field(default=None, min_length=1)

    @property
    def kind(self) -> Kind:
        return "check" if self.check else "equiv" if self.equiv else "solve"

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        if sum(map(bool, (self.solve, self.check, self.equiv))) != 1:
            set_keys = [key for key in ("solve", "check", "equiv") if getattr(self, key)]
            raise ValueError(f"a job must set exactly one of the keys solve, check and equiv, got {set_keys}")
        if self.solve and (verilog_fields := self.model_fields_set & _VERILOG_FIELDS):
            raise ValueError(f"Verilog keys are not allowed with solve: {', '.join(sorted(verilog_fields))}")
        if not self.check and (self.blackboxes or self.cutpoints):
            raise ValueError(f"the keys blackboxes and cutpoints require check, got {self.kind}")
        if isinstance(self.top, tuple) and not self.equiv:
            raise ValueError(f"top must be a single module for {self.kind}, got {len(self.top)}")
        if "expect" in self.model_fields_set and self.expect not in _EXPECTATIONS[self.kind]:
            raise ValueError(
                f"expect must be {' or '.join(_EXPECTATIONS[self.kind])} for {self.kind}, got {self.expect}"
            )
        return self

    def build_design(self, files: list[Path], directory: Path, side: int = 0) -> Any:
        fields = _VERILOG_FIELDS if is_sby_path(files[0]) else _VERILOG_FIELDS | _ABSTRACTION_FIELDS
        if len(files) == 1 and not self.model_fields_set & fields:
            return files[0]
        top = self.top[side] if isinstance(self.top, tuple) else self.top
        includes = [directory / include for include in self.includes]
        return Verilog(
            files,
            top,
            self.defines,
            includes,
            self.parameters,
            (),
            self.multiclock,
            self.blackboxes,
            self.cutpoints,
        )


class Suite(Section):
    name: str | None = None
    defaults: Defaults = Defaults()
    jobs: list[Entry] = Field(min_length=1)

    @model_validator(mode="after")
    def _validate_default_expectation(self) -> Self:
        """Otherwise `expect: pass` for formulas would silently accept both `sat` and `unsat`."""
        kinds, expect = sorted({entry.kind for entry in self.jobs}), self.defaults.expect
        is_needed = any("expect" not in entry.model_fields_set for entry in self.jobs)
        if is_needed and expect != "any" and all(expect not in _EXPECTATIONS[kind] for kind in kinds):
            raise ValueError(
                f"defaults.expect is {expect}, which applies to no job: got only {' and '.join(kinds)}"
            )
        return self


def load_suite(path: str) -> tuple[str, list[Case]]:
    """Return the suite's name and cases. File paths are relative to its directory, and may be globs."""
    suite, directory = load_settings(Suite, path, {}), Path(path).parent
    cases = []
    for entry in suite.jobs:
        entry_fields = entry.model_dump(
            exclude_none=True,
            exclude_unset=True,
            exclude={"name", "tasks", entry.kind, *_VERILOG_FIELDS, *_ABSTRACTION_FIELDS},
        )
        fields = suite.defaults.model_dump(exclude_none=True) | entry_fields
        allowed_expectations = _EXPECTATIONS[entry.kind]
        expect = (
            requested_expectation
            if (requested_expectation := fields.pop("expect")) in allowed_expectations
            else allowed_expectations[0]
        )
        # Use run_timeout, so that time queued behind the suite's other jobs does not count.
        if "timeout" in fields:
            fields["run_timeout"] = fields.pop("timeout")
        if not entry.solve:
            fields.pop("ignore_header", None)
        for title, job_input in _list_inputs(entry, directory, path):
            case = Case(
                title, entry.kind, job_input, None if expect == "any" else expect, cast(Options, fields)
            )
            if entry.check and is_sby_path(job_input):
                cases += _expand_project(
                    case, entry, entry.tasks or [], requested_expectation in allowed_expectations
                )
            elif entry.tasks or any(map(is_sby_path, getattr(job_input, "files", ()))):
                raise ConfigError(
                    f"{path}: {title}: key 'tasks' requires a .sby file,"
                    " and a .sby file cannot be combined with Verilog keys"
                )
            else:
                cases.append(case)
    return suite.name or Path(path).stem, cases


def _expand_project(case: Case, entry: Entry, task_names: list[str], overrides_expect: bool) -> list[Case]:
    """Return one case per task, with the task's `expect` unless `overrides_expect` is true."""
    try:
        tasks = list_sby_tasks(case.job_input, task_names)
    except (DesignError, OSError):
        if len(task_names) > 1:
            return [
                task_case
                for task_name in task_names
                for task_case in _expand_project(case, entry, [task_name], overrides_expect)
            ]
        # Defer the error to the case's job, so that the other jobs still run.
        if not task_names:
            return [case]
        tasks = [SbyTask(case.job_input, task_names[0], expect=case.expect)]
    return [
        replace(
            case,
            name=f"{case.name}: {task.name}" if task.name else case.name,
            job_input=task._replace(blackboxes=entry.blackboxes, cutpoints=entry.cutpoints),
            expect=case.expect if overrides_expect else task.expect,
            options={"run_timeout": task.timeout, **case.options} if task.timeout else case.options,
        )
        for task in tasks
    ]


def _list_inputs(entry: Entry, directory: Path, suite_path: str) -> list[tuple[str, Any]]:
    """Return (title, input) pairs. A glob yields one job per file, or one design if in a list."""

    def expand_pattern(pattern: str) -> list[str]:
        if (directory / pattern).exists() or not glob.has_magic(pattern):
            return [pattern]
        files = sorted(glob.glob(pattern, root_dir=directory, recursive=True))
        if files := [file for file in files if not (directory / file).is_dir()]:
            return files
        raise ConfigError(f"{suite_path}: no file matches {pattern}")

    if entry.equiv:
        pair = Pair(
            *(
                entry.build_design([directory / file], directory, side)
                for side, file in enumerate(entry.equiv)
            )
        )
        return [(entry.name or " and ".join(entry.equiv), pair)]
    if isinstance(entry.check, list):
        files = [directory / file for pattern in entry.check for file in expand_pattern(pattern)]
        return [(entry.name or entry.check[0], entry.build_design(files, directory))]
    pattern = entry.solve or entry.check or ""

    def format_title(file: str) -> str:
        if entry.name is None:
            return file
        return entry.name if file == pattern else f"{entry.name}: {file}"

    return [
        (format_title(file), entry.build_design([directory / file], directory))
        for file in expand_pattern(pattern)
    ]
