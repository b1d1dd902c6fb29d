"""Anonymous in-memory files. Conda's builds of Python lack `os.memfd_create`."""

import ctypes
import os

_CLOSE_ON_EXEC = 1

_libc = ctypes.CDLL(None, use_errno=True)


def memory_file(label: str) -> int:
    """Create an empty memfd named `label`, and return its file descriptor."""
    descriptor: int = _libc.memfd_create(label.encode(), _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
