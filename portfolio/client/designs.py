"""Converts a caller's design into the input bytes and the parameters of a job."""

import io
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from portfolio.client.results import DesignError
from portfolio_protocol.frames import Header

Path = str | os.PathLike[str]

_VERILOG_SUFFIXES = (".v", ".sv", ".vh", ".svh", ".f")
_CIRCUIT_SUFFIXES = (".aig", ".aag", ".btor", ".btor2")
_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz")


class Verilog(NamedTuple):
    """Source files and elaboration options. A file that ends in `.f` is a file list."""

    files: Sequence[Any]
    top: str | None = None
    defines: Mapping[str, object] = {}
    includes: Sequence[Path] = ()
    parameters: Mapping[str, object] = {}
    lists: Sequence[Path] = ()
    multiclock: bool = False
    """Makes each clock a free input, and each frame half a cycle or less."""

    blackboxes: Sequence[str] = ()
    cutpoints: Sequence[str] = ()
    """For `check`: globs of the modules or instances, and of the signals, whose values are free."""


class SbyTask(NamedTuple):
    """One task of a SymbiYosys project. `list_sby_tasks` fills in `mode`, `expect` and `timeout`."""

    file: Path
    name: str = ""
    mode: str | None = None
    expect: str | None = None
    """`pass`, `fail`, or None if the project accepts either."""

    timeout: int | None = None
    blackboxes: Sequence[str] = ()
    cutpoints: Sequence[str] = ()
    """As for `Verilog`, in addition to those of the script."""


class Pair(NamedTuple):
    """The two circuits of an `equiv` job."""

    first: Any
    second: Any


class StagedInput(NamedTuple):
    data: bytes
    name: str
    params: Header
    warnings: list[str]


class LoadLimits(NamedTuple):
    """Limits for the front end, which raises `TimeoutError` or `MemoryError` if one is exceeded."""

    deadline: float = math.inf
    memory_bytes: int | None = None


_UNLIMITED = LoadLimits()


def is_sby_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and os.fsdecode(source).lower().endswith(".sby")


def list_sby_tasks(file: Path, names: Sequence[str] = (), limits: LoadLimits = _UNLIMITED) -> list[SbyTask]:
    """Return the tasks in `names`, or all if it is empty. This runs the project's `pycode`."""
    from portfolio.frontends.isolation import bind_entry_point

    return [
        SbyTask(file, *row)
        for row in run_front_end(bind_entry_point("describe_tasks", os.fspath(file), list(names)), limits)
    ]


def stage_design(source: Any, kind: str, limits: LoadLimits = _UNLIMITED) -> StagedInput | None:
    """Return None if `source` requires no conversion."""
    if isinstance(source, Pair):
        first, second = (stage_design(design, kind, limits) or read_contents(design) for design in source)
        params = {"split": len(first.data), "names": [first.name, second.name]}
        params |= first.params | second.params
        name, warnings = f"{first.name} and {second.name}", first.warnings + second.warnings
        return StagedInput(first.data + second.data, name, params, warnings)
    if isinstance(source, SbyTask) or is_sby_path(source):
        return _stage_task(source, kind, limits)
    if kind in ("count", "sample", "explain") and get_format_suffix(source) in _VERILOG_SUFFIXES:
        source = Verilog([source])
    elif kind in ("check", "equiv") and not isinstance(source, Verilog):
        from portfolio.formats.btor2_header import is_btor2
        from portfolio.formats.stream import is_aiger, peek_header

        contents = read_contents(source)
        header_bytes = peek_header(io.BytesIO(contents.data))
        if (
            is_aiger(header_bytes)
            or is_btor2(header_bytes)
            or contents.name.lower().endswith(_CIRCUIT_SUFFIXES)
        ):
            return contents
        source = Verilog([source if contents.name.lower().endswith(".f") else contents])
    return _stage_verilog(source, kind, limits) if isinstance(source, Verilog) else None


def read_contents(source: Any) -> StagedInput:
    if isinstance(source, StagedInput):
        return source
    if not isinstance(source, str | os.PathLike):
        return StagedInput(source.read() if hasattr(source, "read") else bytes(source), "input", {}, [])
    with open(source, "rb") as file:
        return StagedInput(file.read(), _format_path(source), {}, [])


def _stage_verilog(design: Verilog, kind: str, limits: LoadLimits) -> StagedInput:
    from portfolio.frontends.isolation import bind_entry_point
    from portfolio.frontends.systemverilog.options import Buffer, LoadOptions

    files: list[str | Buffer] = []
    for file in [design.files] if isinstance(design.files, str | os.PathLike | bytes) else design.files:
        if isinstance(file, str | os.PathLike) and os.fspath(file).lower().endswith(".f"):
            files.append(os.fspath(file))
        else:
            # A pipe such as /dev/fd/63 is open only in this process.
            contents = read_contents(file)
            files.append(Buffer(contents.name, contents.data))
    defines = ({} if kind == "equiv" else {"FORMAL": "1"}) | _format_values(design.defines)
    includes, file_lists = ([os.fspath(path) for path in paths] for paths in (design.includes, design.lists))
    options = LoadOptions(
        [],
        design.top,
        _format_values(design.parameters),
        includes,
        multiclock=design.multiclock,
        compares_outputs=kind == "equiv",
        selections=_list_selections(design, kind),
    )
    requires_property = kind in ("check", "explain")
    staged = StagedInput(
        *run_front_end(
            bind_entry_point("load_verilog", files, file_lists, defines, options, requires_property), limits
        )
    )
    return staged._replace(params={"by_name": True}) if kind == "equiv" else staged


def _stage_task(source: Any, kind: str, limits: LoadLimits) -> StagedInput:
    import tempfile

    from portfolio.frontends.isolation import bind_entry_point

    if kind not in ("check", "explain"):
        raise DesignError(f"expected kind 'check' or 'explain' for a SymbiYosys task, got {kind!r}")
    if not isinstance(source, SbyTask):
        tasks = list_sby_tasks(source, (), limits)
        if len(tasks) > 1:
            raise DesignError(
                f"{source} has several tasks; expected one of: {', '.join(task.name for task in tasks)}"
            )
        (source,) = tasks
    with tempfile.TemporaryDirectory(prefix="portfolio-") as directory:
        arguments = os.fspath(source.file), source.name, directory, _list_selections(source, kind)
        staged = StagedInput(*run_front_end(bind_entry_point("load_task", *arguments), limits))
    # SymbiYosys stops at the first failure.
    return staged._replace(params={**staged.params, "fail_fast": True}) if kind == "check" else staged


def _list_selections(design: Verilog | SbyTask, kind: str) -> list[Any]:
    from portfolio.frontends.systemverilog.options import list_selections

    selections = list_selections(design.blackboxes, design.cutpoints)
    if selections and kind != "check":
        raise DesignError(f"expected kind 'check' for black boxes and cutpoints, got {kind!r}")
    return selections


def stop_front_end() -> None:
    """Stop the idle child process that the front end reuses between designs."""
    if isolation := sys.modules.get("portfolio.frontends.isolation"):
        isolation.stop_idle_children()


def run_front_end(function: Callable[[], Any], limits: LoadLimits) -> Any:
    from portfolio.frontends.isolation import run_isolated
    from portfolio.frontends.systemverilog.errors import SourceError

    try:
        return run_isolated(function, *limits)
    except SourceError as error:
        raise DesignError(str(error)) from None


def _format_values(values: Mapping[str, object]) -> dict[str, str]:
    return {name: str(int(value) if isinstance(value, bool) else value) for name, value in values.items()}


def _format_path(path: Path) -> str:
    return os.fsencode(path).decode(errors="replace")


def get_format_suffix(source: Any) -> str:
    """Return the lowercase suffix before any compression suffix, or "" if `source` is not a path."""
    if not isinstance(source, str | os.PathLike):
        return ""
    stem, suffix = os.path.splitext(os.fsdecode(source).lower())
    return os.path.splitext(stem)[1] if suffix in _COMPRESSION_SUFFIXES else suffix
