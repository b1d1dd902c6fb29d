"""The blocking client's handling of `on_progress` and `on_property`. It cannot await their results."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, cast

from portfolio.client.options import Options

_CALLBACK_OPTIONS = ("on_progress", "on_property")

_CO_COROUTINE = 0x80
"""The value of `inspect.CO_COROUTINE`. Importing that module would slow every command."""


def require_synchronous_callbacks(options: Options) -> Options:
    """Reject an `async def` callback now, and any other callback as soon as it returns a coroutine."""
    callbacks: dict[str, Any] = {
        name: value for name, value in options.items() if name in _CALLBACK_OPTIONS and value
    }
    for name, callback in callbacks.items():
        if (code := getattr(callback, "__code__", None)) and code.co_flags & _CO_COROUTINE:
            raise _create_error(name)
    return options | cast(
        Options, {name: partial(_invoke_callback, name, callback) for name, callback in callbacks.items()}
    )


def _invoke_callback(name: str, callback: Callable[[Any], object], event: object) -> None:
    if isinstance(value := callback(event), Coroutine):
        value.close()
        raise _create_error(name)


def _create_error(name: str) -> TypeError:
    return TypeError(f"{name} must be synchronous for Client, got a coroutine: use AsyncClient")
