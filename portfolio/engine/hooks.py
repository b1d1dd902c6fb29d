"""Every hook that a plugin can implement."""

from collections.abc import Iterable, Mapping
from typing import Any

import pluggy

from portfolio.engine.base import Engine, Setting

PROJECT = "solver_portfolio"
"""The pluggy project, and the entry point group in which plugins are found."""

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def portfolio_engines(settings: Mapping[str, Setting]) -> Iterable[Engine[Any, Any]]:
    """Return this plugin's engines.

    Runs when a worker starts. `settings` is the `engines` section of `config.yaml`; omit the
    parameter unless the set of engines depends on it.
    """
    raise NotImplementedError
