"""A kernel's entire state as one NumPy record, which Numba passes as a single pointer.

Its arrays have fixed, oversized lengths. Pages use no physical memory until they are touched.
"""

import functools
import mmap
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

State = TypeVar("State")

_PADDING_ITEMS = 48
"""Padding that keeps the arrays from all being page-aligned, which would cause cache conflict misses."""


def declare_array_field(dtype: DTypeLike, length: int) -> Any:
    """Declare an array field. A field without a declaration is a 64-bit integer."""
    return dtype, (length + _PADDING_ITEMS,)


def allocate_record(record_class: type[State]) -> State:
    """Return a zero-initialised `record_class`. Kernels can read and write its fields as attributes."""
    dtype = _build_dtype(cast(Any, record_class))
    memory = mmap.mmap(-1, dtype.itemsize, mmap.MAP_PRIVATE)
    return cast(State, np.frombuffer(memory, dtype).view(np.recarray)[0])


@functools.cache
def _build_dtype(record_class: Any) -> np.dtype[np.void]:
    return np.dtype(
        [(name, getattr(record_class, name, np.int64)) for name in record_class.__annotations__], align=True
    )
