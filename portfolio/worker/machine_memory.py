"""The memory that this process shares with others: the machine's, and that of each enclosing cgroup."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

CGROUP_ROOT, CGROUP_MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


class _Hierarchy(NamedTuple):
    limit_file: str
    usage_file: str
    reclaimable_fields: tuple[str, ...]


_HIERARCHIES = {
    "": _Hierarchy("memory.max", "memory.current", ("active_file", "inactive_file", "slab_reclaimable")),
    "memory": _Hierarchy(
        "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
    ),
}
"""Cgroup v2 and v1, by controller name, which is also the mount point under `CGROUP_ROOT`."""


class MemoryDomain(NamedTuple):
    total_bytes: int
    available_bytes: int
    """Includes the page cache, which the kernel reclaims before it kills a process."""


def measure_memory_domains() -> Iterator[MemoryDomain]:
    """Yield the machine, and each enclosing cgroup whose limit is less than the machine's memory."""
    fields = _read_fields(Path("/proc/meminfo"))
    machine = MemoryDomain(fields["MemTotal:"] << 10, fields["MemAvailable:"] << 10)
    yield machine
    for directory, hierarchy in _list_cgroups():
        with suppress(OSError, ValueError):
            if (limit_bytes := int((directory / hierarchy.limit_file).read_text())) < machine.total_bytes:
                yield MemoryDomain(limit_bytes, limit_bytes - _measure_cgroup_usage(directory, hierarchy))


def _measure_cgroup_usage(directory: Path, hierarchy: _Hierarchy) -> int:
    """Return 0 in a sandbox that shows only the limit."""
    with suppress(OSError):
        fields = _read_fields(directory / "memory.stat")
        reclaimable_bytes = sum(fields.get(name, 0) for name in hierarchy.reclaimable_fields)
        return int((directory / hierarchy.usage_file).read_text()) - reclaimable_bytes
    return 0


def _list_cgroups() -> Iterator[tuple[Path, _Hierarchy]]:
    """Includes each mount point, which in a container is the container's own cgroup."""
    with suppress(OSError):
        for line in os.fsdecode(CGROUP_MEMBERSHIP.read_bytes()).splitlines():
            _, controller, path = line.split(":", 2)
            if controller in _HIERARCHIES:
                relative_path = Path(path.lstrip("/"))
                for ancestor in (relative_path, *relative_path.parents):
                    yield CGROUP_ROOT / controller / ancestor, _HIERARCHIES[controller]


def _read_fields(path: Path) -> dict[str, int]:
    return {name: int(value) for name, value, *_ in map(str.split, path.read_text().splitlines())}
