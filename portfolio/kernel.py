"""Hot loops that are JIT-compiled for large inputs and interpreted for small ones.

Importing Numba and loading a cached kernel takes longer than interpreting the same loop over a small input,
and a command without a daemon has that overhead on every run. A `@kernel` is therefore written once, as plain
loops over one-dimensional arrays that its caller allocates, and runs in either mode.
"""

import functools
import os
import sys
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager, suppress
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")

INTERPRETED_ITEMS = 1 << 20
"""Interpreting a loop over this many items takes about as long as loading Numba."""

_helpers: list[Callable[..., Any]] = []


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Register `function` for calls from kernels, compiled or interpreted. It must not allocate."""
    _helpers.append(function)
    return function


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """`numba.njit`, cached in `__pycache__` or, on a read-only install, in the user's cache directory."""
    import numba.extending

    while _helpers:
        numba.extending.register_jitable(forceinline=True, _nrt=False)(_helpers.pop())
    dispatcher = numba.njit(function, error_model="numpy")
    try:
        dispatcher._cache = _define_cache_class()(function)
    except RuntimeError:
        print(
            f"cannot cache kernel {function.__name__}, so each process recompiles it: set NUMBA_CACHE_DIR",
            file=sys.stderr,
        )
    return cast(Callable[P, R], dispatcher)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` once Numba is imported or its first arguments total over `INTERPRETED_ITEMS`."""
    get_compiled = functools.cache(lambda: compiled(function))
    interpreted: Callable[..., R] = function
    item_count = 0

    @functools.wraps(function)
    def dispatch_call(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal item_count
        item_count += len(cast(Sized, args[0]))
        if "numba" in sys.modules or item_count > INTERPRETED_ITEMS:
            return get_compiled()(*args, **kwargs)
        # A memoryview yields Python integers, which are faster than NumPy's and do not wrap.
        return interpreted(*(arg.data if isinstance(arg, np.ndarray) else arg for arg in args), **kwargs)

    return dispatch_call


@functools.cache
def _define_cache_class() -> Any:
    """Defined on first use, since the base class imports Numba."""
    from numba.core.caching import FunctionCache

    class FaultTolerantCache(FunctionCache):  # type: ignore[misc]
        """A damaged file is a cache miss, and a failed write loses only the cache entry."""

        def load_overload(self, signature: object, context: object) -> Any:
            with self._discard_index_on_error():
                return super().load_overload(signature, context)

        def save_overload(self, signature: object, result: object) -> None:
            # The index is written first, so after a failure it may refer to an outdated data file.
            with self._discard_index_on_error():
                super().save_overload(signature, result)

        @contextmanager
        def _discard_index_on_error(self) -> Iterator[None]:
            try:
                yield
            except Exception:
                with suppress(OSError):
                    os.unlink(self._cache_file._index_path)

    return FaultTolerantCache
