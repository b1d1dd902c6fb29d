"""The worker's side of the fork server, and of the children that it forks."""

import os
import signal
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from portfolio.worker.channel import Channel, create_socket_pair
from portfolio.worker.launcher import ForkServerProcess
from portfolio_protocol.children import ChildReport, Configure, Fork, Forked, ForkServerReply
from portfolio_protocol.structs import Parser

_CHILD_PARSER = Parser(ChildReport)


@dataclass(eq=False)
class Child:
    """A process in its own process group. Its pid cannot be reused until the fork server reaps it."""

    pid: int
    channel: Channel
    loaded: frozenset[str]
    inherited_bytes: int
    earlier_cpu_seconds: float = 0.0
    task_count: int = 0
    is_paused: bool = False
    descendants: list[int] = field(default_factory=list)
    """Descendant pids. They may be in other process groups, and must be paused with the child."""

    def set_paused(self, is_paused: bool) -> None:
        if is_paused != self.is_paused:
            self.is_paused = is_paused
            self.send_signal(signal.SIGSTOP if is_paused else signal.SIGCONT)

    def send_signal(self, signal_number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal_number)
        # The fork server kills the descendants, without the risk that a pid has been reused.
        for pid in self.descendants if signal_number != signal.SIGKILL else ():
            with suppress(OSError):
                os.kill(pid, signal_number)

    def read_process_name(self) -> str:
        with suppress(OSError):
            return Path(f"/proc/{self.pid}/comm").read_text(errors="replace").strip()
        return ""

    def describe_exit(self) -> str:
        with suppress(OSError, ValueError):
            wait_status = int(Path(f"/proc/{self.pid}/stat").read_bytes().split()[-1])
            return describe_exit_code(os.waitstatus_to_exitcode(wait_status))
        return f"process {self.pid} exited with an unknown status"


class ForkServerClient:
    """At most one request is in flight, so the channel never fills, and the worker never blocks on it."""

    def __init__(self, server: ForkServerProcess, settings: Configure) -> None:
        self.process, descriptor = server
        self.channel = Channel(descriptor, Parser(ForkServerReply))
        self.channel.send_message(settings)
        self.is_busy = False
        self.unreaped_pids: list[int] = []
        self._child_descriptors: list[int] = []

    def send_request(self, fork_count: int, load_kernels: Collection[str] = ()) -> None:
        socket_pairs = [create_socket_pair() for _ in range(fork_count)]
        request, self.unreaped_pids = Fork(self.unreaped_pids, [*load_kernels]), []
        self.channel.send_message(request, [child_end for _, child_end in socket_pairs])
        self.is_busy, self._child_descriptors = True, [worker_end for worker_end, _ in socket_pairs]
        for _, child_end in socket_pairs:
            os.close(child_end)

    def complete_request(self, reply: Forked, loaded_kernels: frozenset[str]) -> list[Child]:
        channels = [Channel(descriptor, _CHILD_PARSER) for descriptor in self._child_descriptors]
        self.is_busy, self._child_descriptors = False, []
        for channel in channels[len(reply.pids) :]:
            channel.close()
        return [
            Child(*pid_and_channel, loaded_kernels, reply.inherited_bytes)
            for pid_and_channel in zip(reply.pids, channels, strict=False)
        ]

    def close(self) -> int:
        """Kill the fork server, and return its exit code. The caller kills its descendants."""
        self.process.kill()
        self.channel.close()
        while self._child_descriptors:
            os.close(self._child_descriptors.pop())
        self.process.communicate()
        return self.process.returncode


def describe_exit_code(exit_code: int) -> str:
    return (
        f"killed by signal {-exit_code} ({signal.strsignal(-exit_code)})"
        if exit_code < 0
        else f"exited with status {exit_code}"
    )
