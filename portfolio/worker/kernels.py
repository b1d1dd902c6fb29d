"""Loads kernels into the fork server. Those missing from the disk cache are compiled in another process."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from portfolio import kinds
from portfolio.engine.registry import Registry
from portfolio.worker import linux
from portfolio_protocol.children import NUMBA


class _CacheMiss(BaseException):
    """Not an `Exception`, which would mark its plugin as broken."""


class Kernels:
    def __init__(
        self, registry: Registry, precompile_tasks: Sequence[str], detach_process: Callable[[], None]
    ) -> None:
        """The engine tasks in `precompile_tasks` are compiled sequentially, or earlier on demand."""
        self.loaded: set[str] = set()
        self.compilers: dict[int, tuple[str, int]] = {}
        """The engine task and pid of each compiler, by the pipe on which it reports progress."""
        self._registry, self._precompile_queue, self._detach_process = (
            registry,
            list(precompile_tasks),
            detach_process,
        )
        self._retried_tasks: set[str] = set()

    def load_kernels(self, task: str, on_progress: Callable[[], object] = tuple) -> None:
        """Load the kernels of one engine task in this process, compiling them if necessary."""
        for name, warm_up in self._find_pending_warm_ups(task):
            self._run_warm_up(name, warm_up)
            on_progress()

    def request_kernels(self, tasks: Sequence[str]) -> None:
        """Load the kernels of `tasks` from the disk cache, and start compiling on a cache miss."""
        self.load_kernels(NUMBA)
        for task in tasks:
            self._load_or_compile_kernels(task)
        while self._precompile_queue and not self.compilers:
            self._load_or_compile_kernels(self._precompile_queue.pop(0))

    def read_compiler_progress(self, pipe: int) -> int | None:
        """Load new kernels from the compiler on `pipe`. Return its pid if it exited. Retry once if killed."""
        task, pid = self.compilers[pipe]
        if os.read(pipe, 4096):
            self._load_cached_kernels(task)
            return None
        del self.compilers[pipe]
        os.close(pipe)
        exit_info = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        if exit_info and exit_info.si_code != os.CLD_EXITED and task not in self._retried_tasks:
            self._retried_tasks.add(task)
        else:
            self.load_kernels(task)
        self.request_kernels([task])
        return pid

    def _find_pending_warm_ups(self, task: str) -> Iterator[tuple[str, Callable[[], None]]]:
        warm_ups = {task if task == NUMBA else f"+{task}": partial(kinds.warm_up, task)}
        for name in self._registry.list_enabled_engines(task):
            warm_ups[name] = partial(self._registry.warm_up_engine, name)
        return ((name, warm_up) for name, warm_up in warm_ups.items() if name not in self.loaded)

    def _run_warm_up(self, name: str, warm_up: Callable[[], None]) -> None:
        gc.disable()
        try:
            import numba  # noqa: F401  (after this import, all kernels are JIT-compiled)

            warm_up()
        finally:
            gc.freeze()
            gc.enable()
        self.loaded.add(name)

    def _load_cached_kernels(self, task: str) -> bool:
        """Return whether all kernels of `task` were in the disk cache."""
        from numba.core import event

        class CompilationInterrupter(event.RecordingListener):  # type: ignore[misc]
            def on_start(self, _: object) -> None:
                raise _CacheMiss

        for name, warm_up in self._find_pending_warm_ups(task):
            with suppress(_CacheMiss), event.install_listener("numba:compile", CompilationInterrupter()):
                self._run_warm_up(name, warm_up)
        return not any(self._find_pending_warm_ups(task))

    def _load_or_compile_kernels(self, task: str) -> None:
        if task in (
            compiler_task for compiler_task, _ in self.compilers.values()
        ) or self._load_cached_kernels(task):
            return
        read_end, write_end = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                linux.set_parent_death_signal()
                linux.set_process_name("portfolio-jit")
                self._detach_process()
                self.load_kernels(task, partial(os.write, write_end, b"."))
            finally:
                os._exit(0)
        os.close(write_end)
        self.compilers[read_end] = task, pid
