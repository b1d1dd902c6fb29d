"""Options for loading a design."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

KINDS = frozenset({"assert", "assume", "restrict", "cover", "live", "fair"})
EVERY_MODULE = "*"

MODULE, INSTANCE, SIGNAL, STUB = "module", "instance", "signal", "stub"
"""What a `Selection` can match. A stub is a module with the attribute `blackbox`."""


class Buffer(NamedTuple):
    name: str
    data: bytes


class Source(NamedTuple):
    path: str
    text: str


class Rule(NamedTuple):
    """A change to the formal statements of some kinds, as specified by a SymbiYosys project."""

    kinds: frozenset[str]
    action: str
    """`remove`, `skip`, `skip-steps`, `early`, `late`, or the kind that they become."""

    frame_count: int = 0
    paths: frozenset[str] | None = None
    """If set, the rule covers only these sources and what they include."""


class Selection(NamedTuple):
    """A glob of signals that become cutpoints, or of modules and instances that become black boxes."""

    kinds: tuple[str, ...]
    pattern: str
    module: str = ""
    """If set, a glob of modules, to whose instances `pattern` is relative."""


def list_selections(blackboxes: Sequence[str], cutpoints: Sequence[str]) -> list[Selection]:
    """A string counts as one pattern."""
    return [
        Selection(kinds, pattern)
        for kinds, patterns in (((MODULE, INSTANCE), blackboxes), ((SIGNAL,), cutpoints))
        for pattern in ([patterns] if isinstance(patterns, str) else patterns)
    ]


class LoadOptions(NamedTuple):
    sources: Sequence[Source]
    """They form one compilation unit, in this order."""

    top: str | None = None
    parameters: Mapping[str, str] = {}
    include_directories: Sequence[str] = ()
    library_directories: Sequence[str] = ()
    multiclock: bool = False
    is_sby_task: bool = False
    """Enables the SymbiYosys semantics that `docs/sby.md` lists."""

    compares_outputs: bool = False
    """Rejects a weak driver of an inout port, which the external driver would mask."""

    checks_contention: bool = False
    """Whether to assert that no two tristate drivers of a net are enabled together."""

    rules: Sequence[Rule] = ()
    module_parameters: Mapping[str, Mapping[str, str]] = {}
    """New defaults for parameters, by module or for `EVERY_MODULE`."""

    working_directory: str | None = None
    """Where `$readmemh` looks first. Files in it are shown by the path of what they link to."""

    selections: Sequence[Selection] = ()
