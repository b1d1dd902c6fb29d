"""The process controls that Python's standard library lacks."""

import ctypes
import fcntl
import mmap
import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

CHILD_PROCESS_NAME = "portfolio-child"
SHARE_PROCESS_PREFIX = "share-"
"""The prefix of a child's name while it calls an engine's `share`."""

_PR_SET_PDEATHSIG, _PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 1, 15, 36

_libc = ctypes.CDLL(None)
_prctl = _libc.prctl


def set_parent_death_signal(number: int = signal.SIGKILL) -> None:
    _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number))


def become_subreaper() -> None:
    """Orphaned descendants are reparented to this process instead of to init."""
    _prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def set_process_name(name: str) -> None:
    """The name that `top` and `ps -o comm` show."""
    _prctl(_PR_SET_NAME, name.encode())


def raise_oom_score() -> None:
    Path("/proc/self/oom_score_adj").write_text("1000")


def signal_on_pipe_close(pipe: int) -> None:
    """Receive SIGIO when the pipe's last writer closes it, whatever this process is busy with."""
    fcntl.fcntl(pipe, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)


def get_cpu_seconds(pid: int) -> float:
    """More precise than `/proc`, which counts clock ticks."""
    clock = ctypes.c_int()
    if error := _libc.clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def get_private_bytes() -> int:
    resident_pages, shared_pages = Path("/proc/self/statm").read_bytes().split()[1:3]
    return (int(resident_pages) - int(shared_pages)) * mmap.PAGESIZE


def list_children(recursive: bool = False) -> list[Any]:
    """Return `psutil.Process` objects, parents first. A small job avoids the import of psutil."""
    import psutil

    return psutil.Process().children(recursive)


def kill_descendants(killed_pids: Iterable[int] = ()) -> None:
    """For a subreaper. Returns when no descendant remains."""
    for pid in killed_pids:
        with suppress(ChildProcessError):
            os.waitpid(pid, 0)
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG):
            for descendant in list_children(recursive=True):
                with suppress(OSError):
                    os.kill(descendant.pid, signal.SIGKILL)
            os.wait()


def discard_pages(address: int, size: int) -> None:
    """Release the pages that lie entirely within this range. They read as zeros afterwards."""
    offset = -address % mmap.PAGESIZE
    length = max(0, size - offset) // mmap.PAGESIZE * mmap.PAGESIZE
    _libc.madvise(ctypes.c_void_p(address + offset), ctypes.c_size_t(length), mmap.MADV_DONTNEED)
