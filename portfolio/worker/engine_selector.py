"""Selects the engines of a job's races, and their shares."""

import signal
import zlib

from msgspec.structs import replace

from portfolio.engine.registry import AnyEngine, Registry, ShareError
from portfolio.kinds import LoadedInput, SplittableGoal
from portfolio.worker import linux
from portfolio_protocol.children import Assignment
from portfolio_protocol.reports import Entry

_SHARE_TIMEOUT_SECONDS = 2
_GROUP_ENGINE_COUNT = 4


def make_entry(registry: Registry, name: str, default_share: float, is_named: bool) -> Entry:
    is_trusted = registry.is_trusted(name)
    return Entry(
        **registry.describe_race_entry(name, default_share or 1.0),
        needs_confirmation=not (is_trusted or is_named),
        wins_by_default=is_trusted and (default_share > 0 or not is_named),
    )


def find_engines(registry: Registry, loaded_input: LoadedInput, names: list[str] | None) -> list[AnyEngine]:
    return registry.find_eligible_engines(
        loaded_input.tasks, loaded_input.parts, names, loaded_input.guarantee
    )


def compute_default_share(
    registry: Registry, loaded_input: LoadedInput, engine: AnyEngine, warnings: list[str]
) -> float | None:
    """Return None, and append to `warnings`, if the engine's `share` fails."""
    try:
        share = registry.compute_share(engine, loaded_input.get_problem(engine.task))
    except ShareError as error:
        if (warning := f"{engine.name} runs only when named: {error}") not in warnings:
            warnings.append(warning)
        return None
    return share * loaded_input.get_share_multiplier(engine)


def select_quick_entry(
    registry: Registry, goal: LoadedInput, names: list[str] | None, warnings: list[str]
) -> Entry | None:
    """Return the quick engine with the largest share, among those whose every answer would end the job."""
    shares = {
        engine.name: compute_default_share(registry, goal, engine, warnings) or 0.0
        for engine in find_engines(registry, goal, names)
        if engine.capabilities.quick and (names or registry.is_trusted(engine.name))
    }
    entries = [make_entry(registry, *item, bool(names)) for item in shares.items() if item[1] or names]
    return max(entries, key=lambda entry: entry.share, default=None)


def select_entries(
    registry: Registry,
    assignment: Assignment,
    loaded_input: LoadedInput,
    names: list[str] | None,
    warnings: list[str],
) -> list[Entry]:
    """If an engine's `share` crashes or hangs, the process name identifies the engine to exclude."""
    shares = {}
    for engine in find_engines(registry, loaded_input, names):
        # A process name has at most 15 bytes.
        process_name = f"{linux.SHARE_PROCESS_PREFIX}{zlib.crc32(engine.name.encode()):08x}"
        if process_name in assignment.suspects:
            warnings.append(f"{engine.name} was left out: its share() crashed or hung")
            continue
        linux.set_process_name(process_name)
        signal.alarm(_SHARE_TIMEOUT_SECONDS + (assignment.job.size or 0) // 10**7)
        if (share := compute_default_share(registry, loaded_input, engine, warnings)) is not None or names:
            shares[engine.name] = share or 0.0
    signal.alarm(0)
    linux.set_process_name(linux.CHILD_PROCESS_NAME)
    shares = {name: share for name, share in shares.items() if share or names} or shares
    entries = [make_entry(registry, *item, bool(names)) for item in shares.items()]
    if isinstance(loaded_input, SplittableGoal) and loaded_input.guarantee != "heuristic":
        # No check or second engine can confirm a distribution.
        return [entry for entry in entries if not entry.needs_confirmation]
    return entries


def select_group_entries(registry: Registry, entries: list[Entry]) -> list[Entry]:
    """A group has no sprint, and few engines, so that each gets a time slice early."""
    scaled = [
        replace(entry, share=entry.share * registry.engines[entry.name].group_factor, sprint=0.0)
        for entry in entries
    ]
    return sorted((entry for entry in scaled if entry.share > 0), key=lambda entry: -entry.share)[
        :_GROUP_ENGINE_COUNT
    ]
