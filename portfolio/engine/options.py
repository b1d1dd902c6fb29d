"""Resolves an engine's options for a run."""

from typing import Any

from portfolio.engine import Engine, Run


def resolve_options(engine: Engine[Any, Any], run: Run) -> dict[str, Any]:
    """Return `engine.options` overridden by `run.options`. Raise `ValueError` for an unknown option."""
    if unknown_names := run.options.keys() - engine.options.keys():
        raise ValueError(f"unknown option for engine {engine.name}: {', '.join(sorted(unknown_names))}")
    return {**engine.options, **run.options}
