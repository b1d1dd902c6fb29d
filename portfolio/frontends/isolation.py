"""Runs a front end in a child process, which bounds its time and memory and provides a large stack.

The child is forked, so it starts with the modules that its parent has imported. It is reused for the next
call, since its page faults take as long as loading a small design. A command starts it first of all, so that
it imports the front end on one core while its parent imports the client on another.
"""

import fcntl
import gc
import mmap
import os
import pickle
import select
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any, NoReturn, TypeVar

from portfolio.frontends.systemverilog.errors import SourceError

T = TypeVar("T")

_STACK_BYTES = 1 << 30
"""Address space, of which only the used part takes memory."""

_MAX_IDLE_BYTES = 1 << 26
"""A child frees nothing, and is replaced once it has grown by this much."""

_ENTRY_POINTS = "portfolio.frontends.entry_points"
_RECURSION_LIMIT = 4_000_000
_POLL_MILLISECONDS = 10

_idle_children: list["_Child"] = []
os.register_at_fork(after_in_child=_idle_children.clear)


def start_idle_child() -> None:
    if not _idle_children:
        _idle_children.append(_Child())


def bind_entry_point(name: str, *arguments: Any) -> Callable[[], Any]:
    """Return a call of a function of `entry_points`, which this process imports only if it must fork."""
    if not _idle_children:
        import_module(_ENTRY_POINTS)
    return partial(_call_entry_point, name, arguments)


def _call_entry_point(name: str, arguments: tuple[Any, ...]) -> Any:
    return getattr(import_module(_ENTRY_POINTS), name)(*arguments)


def run_isolated(call: Callable[[], T], deadline: float, memory_bytes: int | None) -> T:
    """Return the result of `call`, which must be picklable, or raise its `SourceError` or `OSError`.

    Raise `TimeoutError` at `deadline`, and `MemoryError` once the call has allocated over `memory_bytes`.
    """
    request, child = pickle.dumps(call), _acquire_child()
    try:
        result, error, is_reusable = child.run_call(request, deadline, memory_bytes)
    except BaseException:
        child.stop_process()
        raise
    if is_reusable and child.get_rss_growth_bytes() < _MAX_IDLE_BYTES and not _idle_children:
        _idle_children.append(child)
    else:
        child.stop_process()
    if error:
        raise error
    return result  # type: ignore[no-any-return]


def stop_idle_children() -> None:
    with suppress(IndexError):
        while True:
            _idle_children.pop().stop_process()


def _acquire_child() -> "_Child":
    with suppress(IndexError):
        child = _idle_children.pop()
        if child.context == _get_cwd_and_environment() and not child.has_exited():
            return child
        child.stop_process()
    return _Child()


def _get_cwd_and_environment() -> tuple[str, dict[bytes, bytes]]:
    """Return the working directory and environment, which path resolution depends on."""
    return os.getcwd(), os.environb.copy()


class _Child:
    def __init__(self) -> None:
        self.context = _get_cwd_and_environment()
        (request_fd, request_writer), (reply_reader, reply_fd), (liveness_fd, liveness_writer) = (
            os.pipe() for _ in range(3)
        )
        # The child uses no lock that another thread may hold: it only computes, and reads and writes files.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._pid = os.fork()
        if not self._pid:
            _run_child(request_fd, reply_fd, liveness_fd)
        for descriptor in (request_fd, reply_fd, liveness_fd):
            os.close(descriptor)
        self._descriptors = request_writer, reply_reader, liveness_writer
        self._requests = open(request_writer, "wb", closefd=False)  # noqa: SIM115
        self._replies = open(reply_reader, "rb", closefd=False)  # noqa: SIM115
        self._initial_bytes = 0
        """Its resident size after its imports, which is its first reply."""

        self._poller = select.poll()
        self._poller.register(reply_reader, select.POLLIN)

    def has_exited(self) -> bool:
        return any(events & select.POLLHUP for _, events in self._poller.poll(0))

    def run_call(self, request: bytes, deadline: float, memory_bytes: int | None) -> Any:
        try:
            self._initial_bytes = self._initial_bytes or self._read_reply(deadline, None)
            max_growth_bytes = memory_bytes and memory_bytes + max(0, self.get_rss_growth_bytes())
            self._requests.write(request)
            self._requests.flush()
            return self._read_reply(deadline, max_growth_bytes)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError) as error:
            raise SourceError(
                f"the front end failed: its child process exited without a result ({type(error).__name__})"
            ) from None

    def _read_reply(self, deadline: float, max_growth_bytes: int | None) -> Any:
        while not self._poller.poll(_POLL_MILLISECONDS):
            if time.monotonic() >= deadline:
                raise TimeoutError
            if max_growth_bytes and self.get_rss_growth_bytes() > max_growth_bytes:
                raise MemoryError
        return pickle.load(self._replies)

    def get_rss_growth_bytes(self) -> int:
        return _get_resident_bytes(self._pid) - self._initial_bytes

    def stop_process(self) -> None:
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
        with suppress(BrokenPipeError):
            self._requests.close()
        for descriptor in self._descriptors:
            os.close(descriptor)


def _run_child(request_fd: int, reply_fd: int, liveness_fd: int) -> NoReturn:
    try:
        gc.disable()
        signal.set_wakeup_fd(-1)
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGIO):
            signal.signal(signal_number, signal.SIG_DFL)
        # SIGIO terminates this process when its parent exits, even while slang holds the GIL.
        fcntl.fcntl(liveness_fd, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(liveness_fd, fcntl.F_SETFL, os.O_ASYNC)
        os.dup2(2, 1)
        sys.stdout = sys.stderr = open(2, "w", buffering=1, closefd=False)  # noqa: SIM115
        open_fds = sorted((request_fd, reply_fd, liveness_fd))
        for low_fd, high_fd in zip([2, *open_fds], [*open_fds, os.sysconf("SC_OPEN_MAX")], strict=True):
            os.closerange(low_fd + 1, high_fd)
        import_module(_ENTRY_POINTS)
        sys.setrecursionlimit(_RECURSION_LIMIT)
        threading.stack_size(_STACK_BYTES)
        thread = threading.Thread(target=_serve_calls, args=(request_fd, reply_fd))
        thread.start()
        thread.join()
    finally:
        os._exit(0)


def _serve_calls(request_fd: int, reply_fd: int) -> None:
    with (
        suppress(EOFError, BrokenPipeError),
        open(request_fd, "rb") as reader,
        open(reply_fd, "wb") as writer,
    ):
        pickle.dump(_get_resident_bytes(os.getpid()), writer)
        writer.flush()
        while True:
            call, old_state = pickle.load(reader), _get_interpreter_state()
            outcome = _run_call(call)
            pickle.dump((*outcome, _get_interpreter_state() == old_state), writer)
            writer.flush()


def _get_interpreter_state() -> tuple[object, ...]:
    """Return the state that a trusted `pycode` block may modify, which must not leak into the next call."""
    return len(sys.modules), sys.path.copy(), _get_cwd_and_environment()


def _run_call(call: Callable[[], T]) -> tuple[T | None, Exception | None]:
    try:
        return call(), None
    except SourceError as error:
        return None, SourceError(str(error))
    except (OSError, MemoryError) as error:
        return None, error
    except Exception:
        import traceback

        return None, SourceError(f"the front end failed: {traceback.format_exc(limit=-4)}")


def _get_resident_bytes(pid: int) -> int:
    with open(f"/proc/{pid}/statm", "rb") as file:
        return int(file.read().split()[1]) * mmap.PAGESIZE
