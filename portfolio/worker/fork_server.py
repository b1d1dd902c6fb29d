"""The single-threaded process, with every plugin loaded, from which a worker's children are forked.

It reaps a child only on the worker's request. Until then the child's pid cannot be reused, so the worker
may signal it safely. Standard input is a pipe from the worker: when that closes, for any reason, this
process kills all its descendants and exits.
"""

import gc
import importlib
import os
import resource
import select
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import msgspec

from portfolio import kinds
from portfolio.engine import Setting
from portfolio.engine.registry import Registry
from portfolio.worker import linux
from portfolio.worker.channel import Channel, create_socket_pair
from portfolio.worker.executor import TaskExecutor
from portfolio.worker.kernels import Kernels
from portfolio_protocol.children import NUMBA, Assignment, Configure, Fork, Forked, InPlugin, Inventory
from portfolio_protocol.kinds import ENGINE_TASKS
from portfolio_protocol.reports import Description
from portfolio_protocol.structs import Parser

_EXIT_SIGNALS = (signal.SIGIO, signal.SIGTERM)
_FORK_RETRY_SECONDS = 0.1
_CHILD_GC_THRESHOLD = 200_000
"""Parsers and checkers build large acyclic lists, which the default threshold would traverse repeatedly."""

_PARSER = Parser(Configure | Fork | Assignment)


class ForkServer:
    def __init__(self, descriptor: int) -> None:
        linux.set_process_name("portfolio-fork")
        linux.become_subreaper()
        linux.signal_on_pipe_close(sys.stdin.fileno())
        # A stopped process could not handle SIGIO.
        linux.set_parent_death_signal(signal.SIGCONT)
        self._channel = Channel(descriptor, _PARSER)
        self._children: set[int] = set()
        self._unreaped_pids: set[int] = set()
        self._reported_kernels: set[str] | None = None
        self._settings: Configure = self._receive_request()[0]
        engines = {name: Setting(**setting) for name, setting in self._settings.engines.items()}
        self._registry = Registry(engines, self._settings.broken, self._guard_plugin_call)
        self._kernels = Kernels(
            self._registry, ENGINE_TASKS if self._settings.compile_ahead else (), self._detach_compiler
        )
        self._executor = TaskExecutor(self._registry, self._settings)

    def serve_forever(self) -> NoReturn:
        if self._settings.warm:
            importlib.import_module("psutil")
        if self._settings.compile_ahead:
            self._kernels.request_kernels([])
        elif self._settings.warm:
            for task in (NUMBA, *ENGINE_TASKS):
                self._kernels.load_kernels(task)
        # Install handlers only after loading: SIG_DFL also terminates a plugin that hangs in native code.
        for signal_number in _EXIT_SIGNALS:
            signal.signal(signal_number, lambda *_: self._exit_process())
        while True:
            self._send_inventory()
            sources = [self._channel.fileno(), *self._kernels.compilers]
            for source in select.select(sources, [], [], 0.002 if self._unreaped_pids else None)[0][:1]:
                if source == self._channel.fileno():
                    self._handle_request(*self._receive_request())
                elif pid := self._kernels.read_compiler_progress(source):
                    self._unreaped_pids.add(pid)
            self._reap_children()

    def _receive_request(self) -> tuple[Any, list[int]]:
        request, descriptors = self._channel.receive_message()
        return (request, descriptors) if request else self._exit_process()

    def _handle_request(self, request: Fork, descriptors: list[int]) -> None:
        self._unreaped_pids.update(request.reap)
        pids: list[int] = []
        try:
            if request.load_kernels:
                self._kernels.request_kernels(request.load_kernels)
                self._send_inventory()
            while len(pids) < len(descriptors):
                if (pid := os.fork()) == 0:
                    self._run_child(descriptors.pop(len(pids)), descriptors)
                os.setpgid(pid, pid)
                self._children.add(pid)
                pids.append(pid)
        except OSError as error:
            print(f"cannot fork: {error}", file=sys.stderr)
            time.sleep(_FORK_RETRY_SECONDS)
        for descriptor in descriptors:
            os.close(descriptor)
        self._channel.send_message(Forked(pids, linux.get_private_bytes()))

    @contextmanager
    def _guard_plugin_call(self, plugin: str) -> Iterator[None]:
        """If the plugin hangs, SIGALRM terminates this process, and the worker then excludes the plugin."""
        self._channel.send_message(InPlugin(plugin))
        signal.alarm(self._settings.plugin_seconds)
        try:
            yield
        finally:
            signal.alarm(0)
            self._channel.send_message(InPlugin(None))

    def _send_inventory(self) -> None:
        if self._kernels.loaded != self._reported_kernels:
            # The collector never visits frozen objects, so children do not copy their pages.
            gc.freeze()
            self._reported_kernels = self._kernels.loaded.copy()
            engines = msgspec.convert(self._registry.describe_engines(), list[Description])
            broken = [
                {"name": name, "reason": reason} for name, reason in sorted(self._registry.broken.items())
            ]
            self._channel.send_message(Inventory(engines, broken, sorted(self._reported_kernels)))

    def _disconnect_worker(self) -> None:
        for signal_number in _EXIT_SIGNALS:
            signal.signal(signal_number, signal.SIG_DFL)
        self._channel.close()

    def _detach_compiler(self) -> None:
        """The messages of a compiler process must not reach the worker."""
        self._disconnect_worker()
        local_end, remote_end = create_socket_pair()
        self._channel = Channel(local_end, _PARSER)
        os.close(remote_end)

    def _run_child(self, descriptor: int, sibling_descriptors: list[int]) -> NoReturn:
        try:
            self._disconnect_worker()
            linux.set_parent_death_signal()
            linux.become_subreaper()
            linux.set_process_name(linux.CHILD_PROCESS_NAME)
            with suppress(OSError):
                linux.raise_oom_score()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            gc.set_threshold(_CHILD_GC_THRESHOLD)
            for sibling in sibling_descriptors:
                os.close(sibling)
            null_device = os.open(os.devnull, os.O_RDWR)
            for standard_stream in range(3):
                os.dup2(null_device, standard_stream)
            channel = Channel(descriptor, _PARSER)
            if "+sat" in self._kernels.loaded and not select.select([channel], [], [], 0.002)[0]:
                # While idle, trigger the page faults that would otherwise delay the first task.
                kinds.warm_up_parser()
            self._executor.serve_channel(channel)
        finally:
            os._exit(0)

    def _reap_children(self) -> None:
        reaped_pids = {pid for pid in self._unreaped_pids if os.waitpid(pid, os.WNOHANG)[0]}
        self._unreaped_pids -= reaped_pids
        self._children -= reaped_pids
        if reaped_pids and not self._unreaped_pids:
            # The orphans of a child, even those in another session, have been reparented to this process.
            known_pids = self._children | {pid for _, pid in self._kernels.compilers.values()}
            for orphan in linux.list_children():
                if orphan.pid not in known_pids:
                    orphan.kill()
                    self._children.add(orphan.pid)
                    self._unreaped_pids.add(orphan.pid)

    def _exit_process(self) -> NoReturn:
        for signal_number in _EXIT_SIGNALS:
            signal.signal(signal_number, signal.SIG_IGN)
        linux.kill_descendants()
        os._exit(0)


if __name__ == "__main__":
    ForkServer(int(sys.argv[1])).serve_forever()
