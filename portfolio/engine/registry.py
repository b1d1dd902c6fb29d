"""Loads the installed plugins, and selects the engines that are eligible for a problem."""

import hashlib
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict
from functools import lru_cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pluggy

from portfolio.engine import hooks
from portfolio.engine.base import GUARANTEE_STRENGTHS, Engine, Run, Setting
from portfolio_protocol.answers import CACHE
from portfolio_protocol.frames import ENGINE_NAME

_BUILT_IN_PACKAGE = "portfolio_plugins"

AnyEngine = Engine[Any, Any]
LoadMonitor = Callable[[str], AbstractContextManager[object]]


class NoEngineError(Exception):
    """No engine that the job allows can run it."""


class ShareError(Exception):
    """An engine's `share` failed."""


class Registry:
    """A plugin that fails is recorded in `broken`, with the reason, and the others still load.

    The context manager `load_monitor` wraps each plugin call, so that the caller can identify which plugin
    hung or crashed the process, and pass it in `broken` when it retries.
    """

    def __init__(
        self,
        settings: Mapping[str, Setting],
        broken: Mapping[str, str] | None = None,
        load_monitor: LoadMonitor = nullcontext,
    ) -> None:
        self.engines: dict[str, AnyEngine] = {}
        self.broken = dict(broken or {})
        self._settings = settings
        self._load_monitor = load_monitor
        self._descriptions: dict[str, dict[str, Any]] = {}
        self._built_in_plugins: set[str] = set()
        self._find_supporting_cached = lru_cache(self._find_supporting_engines)
        manager = pluggy.PluginManager(hooks.PROJECT)
        manager.add_hookspecs(hooks)
        for entry in sorted(entry_points(group=hooks.PROJECT), key=lambda entry: entry.name):
            if entry.module.partition(".")[0] == _BUILT_IN_PACKAGE:
                self._built_in_plugins.add(entry.name)
            # A plugin may have the name of one of its engines, and the two can fail independently.
            if (plugin := f"plugin {entry.name}") not in self.broken:
                with self._record_failure(plugin):
                    earlier_plugins = manager.get_plugins()
                    manager.register(entry.load(), entry.name)
                    hook = manager.subset_hook_caller("portfolio_engines", earlier_plugins)
                    self._register_engines(
                        entry.name,
                        [engine for engines in hook(settings=settings) for engine in engines],
                        "" if entry.name in self._built_in_plugins else _format_code_suffix(entry.module),
                    )
        for name in settings.keys() - self.engines.keys() - self.broken.keys():
            self.broken[name] = "the engine is named in the configuration, but no plugin provides it"
        # The result cache is keyed by version, so a version must cover every engine in the `then` chain.
        versions = {
            name: f"{name} {description['version']} {description['options']}"
            for name, description in self._descriptions.items()
        }
        for name, description in self._descriptions.items():
            description["enabled"] = bool(chain := self._resolve_chain(name))
            description["trusted"] = all(map(self._has_own_trust, chain or [name]))
            description["version"] = ", then ".join(
                [description["version"], *(versions[successor] for successor in chain[1:])]
            )

    def list_enabled_engines(self, task: str) -> list[str]:
        return [
            name
            for name, engine in self.engines.items()
            if engine.task == task and self._get_setting(name).enabled
        ]

    def warm_up_engine(self, name: str) -> None:
        with self._record_failure(name):
            self.engines[name].warm_up()
        if name in self.broken:
            del self.engines[name]
            self._find_supporting_cached.cache_clear()

    def get_options(self, engine: AnyEngine) -> dict[str, Any]:
        return {**engine.options, **self._get_setting(engine.name).options}

    def make_run(self, name: str, seed: int = 0, conflicts: int | None = None) -> Run:
        successors = self._resolve_chain(name)[1:]
        then = (self.engines[successors[0]], self.make_run(successors[0], seed)) if successors else None
        return Run(seed, self.get_options(self.engines[name]), conflicts, then=then)

    def describe_race_entry(self, name: str, share: float) -> dict[str, Any]:
        """Return the fields of engine `name` that the daemon needs to schedule it in a race."""
        description, scheduling = (
            self._descriptions[name],
            {"share": share, "sprint": self._descriptions[name]["sprint"]},
        )
        return {
            key: description[key] for key in ("name", "version", "options", "complete", "joint")
        } | scheduling

    def is_trusted(self, name: str) -> bool:
        """Whether `name` and every engine in its `then` chain is built in or configured as trusted."""
        return bool(self._descriptions[name]["trusted"])

    def describe_engines(self) -> list[dict[str, Any]]:
        return [self._descriptions[name] for name in sorted(self.engines)]

    def get_named_engines(self, names: Sequence[str]) -> list[AnyEngine]:
        """Return the engines in `names`. Raise `NoEngineError` if any of them cannot run."""
        for name in names:
            if name in self.broken:
                raise NoEngineError(f"engine {name} failed to load: {self.broken[name]}")
            if name not in self.engines:
                raise NoEngineError(
                    f"there is no engine {name!r}; available engines: {', '.join(sorted(self.engines))}"
                )
            if not self._get_setting(name).enabled:
                raise NoEngineError(f"the engine {name} is disabled in the configuration")
            if not self._resolve_chain(name):
                raise NoEngineError(
                    f"the option `then` of {name} does not resolve to an enabled engine of the same task"
                )
        return [self.engines[name] for name in dict.fromkeys(names)]

    def find_eligible_engines(
        self,
        tasks: Sequence[str],
        parts: frozenset[str],
        names: Sequence[str] | None,
        guarantee: str = "exact",
    ) -> list[AnyEngine]:
        """Return the enabled engines, among `names` if given, that support `parts` and `guarantee`."""
        engines = self._find_supporting_cached(tuple(tasks), parts, tuple(names or ()))
        if not engines:
            subject = f"none of {', '.join(names)}" if names else "no engine"
            raise NoEngineError(f"{subject} accepts {' with '.join([tasks[0], *sorted(parts)])}")
        eligible_engines = [
            engine
            for engine in engines
            if GUARANTEE_STRENGTHS[engine.capabilities.guarantee] >= GUARANTEE_STRENGTHS[guarantee]
        ]
        if not eligible_engines:
            weaker_guarantee = engines[0].capabilities.guarantee
            raise NoEngineError(
                f"the job's guarantee is {guarantee}, but {engines[0].name} is only {weaker_guarantee}: "
                f"--guarantee {weaker_guarantee} enables that engine"
            )
        return eligible_engines

    def compute_share(self, engine: AnyEngine, problem: Any) -> float:
        """Raise `ShareError` if `engine.share` raises or does not return a finite, non-negative number."""
        configured_share = self._get_setting(engine.name).share
        try:
            share = float(engine.share(problem)) if configured_share is None else configured_share
        except (Exception, SystemExit) as error:
            raise ShareError(f"its share() raised {type(error).__name__}: {error!s:.200}") from None
        if not 0 <= share < math.inf:
            raise ShareError(f"its share() returned {share}, expected a finite number of at least 0")
        return share

    def _has_own_trust(self, name: str) -> bool:
        setting = self._get_setting(name)
        is_built_in = self._descriptions[name]["plugin"] in self._built_in_plugins and not setting.command
        return is_built_in or setting.trusted

    def _find_supporting_engines(
        self, tasks: Sequence[str], parts: frozenset[str], names: Sequence[str]
    ) -> list[AnyEngine]:
        candidates = self.get_named_engines(names) if names else self.engines.values()
        return [
            engine
            for engine in candidates
            if engine.serves(tasks, parts) and self._resolve_chain(engine.name)
        ]

    def _resolve_chain(self, name: str) -> list[str]:
        """Return `name` and its successors under the option `then`, or [] if any of them cannot run."""
        chain: list[str] = []
        while name in self.engines and name not in chain and self._get_setting(name).enabled:
            chain.append(name)
            if not (name := self.get_options(self.engines[name]).get("then", "")):
                return chain if len({self.engines[engine_name].task for engine_name in chain}) == 1 else []
        return []

    def _get_setting(self, name: str) -> Setting:
        return self._settings.get(name, _DEFAULT_SETTING)

    def _register_engines(self, plugin: str, engines: list[AnyEngine], code_suffix: str) -> None:
        for engine in engines:
            if not isinstance(engine, Engine):
                raise TypeError(f"{engine!r} is not an instance of Engine")
            if not re.fullmatch(ENGINE_NAME, engine.name) or engine.name == CACHE:
                raise ValueError(
                    f"engine name {engine.name!r} must match {ENGINE_NAME} and must not be {CACHE!r}"
                )
            if self._get_setting(engine.name).command and not engine.runs_command:
                continue
            if engine.name in self.engines:
                other_plugin = self._descriptions[engine.name]["plugin"]
                self.broken[f"{plugin}:{engine.name}"] = (
                    f"duplicate name {engine.name!r}: the plugin {other_plugin} has an engine of that name"
                )
            elif engine.name not in self.broken:
                with self._record_failure(engine.name):
                    self._descriptions[engine.name] = {
                        "name": engine.name,
                        "version": str(engine.version)
                        + code_suffix
                        + _format_version_suffix(self._get_setting(engine.name)),
                        "options": _to_json_options(self.get_options(engine)),
                        "sprint": max(0.0, min(float(engine.sprint), 1e9)),
                        "task": str(engine.task),
                        "plugin": plugin,
                        **asdict(engine.capabilities),
                        "accepts": sorted(engine.capabilities.accepts),
                    }
                    self.engines[engine.name] = engine

    @contextmanager
    def _record_failure(self, name: str) -> Iterator[None]:
        try:
            with self._load_monitor(name):
                yield
        except (Exception, SystemExit) as error:
            self.broken[name] = f"{type(error).__name__}: {error}"


_DEFAULT_SETTING = Setting()


def _format_code_suffix(module_name: str) -> str:
    """Part of the version, so that editing a plugin invalidates its cached answers."""
    path = Path(getattr(sys.modules[module_name], "__file__", None) or "")
    return f", code {hashlib.sha256(path.read_bytes()).hexdigest()[:8]}" if path.is_file() else ""


def _format_version_suffix(setting: Setting) -> str:
    """Part of the version, since these settings decide which jobs may use the engine's cached answers."""
    return ", trusted" * setting.trusted + ", share 0" * (setting.share == 0)


def _to_json_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` with every value that is not a JSON scalar replaced by its repr."""
    return {
        str(name): value
        if type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value))
        else repr(value)
        for name, value in options.items()
    }
