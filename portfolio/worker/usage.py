"""The memory and CPU time of a child and its descendants, read from outside so that it works if they hang."""

import signal
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from portfolio.worker import linux
from portfolio.worker.fork_client import Child
from portfolio.worker.launcher import FORK_SERVER_MODULE
from portfolio.worker.machine_memory import measure_memory_domains


class Usage(NamedTuple):
    memory_bytes: int = 0
    """Private resident memory. Address space would be wrong: some engines reserve gigabytes untouched."""

    descendants_cpu_seconds: float = 0.0
    is_zombie: bool = False


def get_usable_memory() -> int:
    """The machine's memory, or an enclosing cgroup's limit if that is less."""
    return min(domain.total_bytes for domain in measure_memory_domains())


def measure_task_cpu(child: Child) -> float:
    """The CPU time of the current task, without the child's descendants."""
    with suppress(OSError):
        return max(0.0, linux.get_cpu_seconds(child.pid) - child.earlier_cpu_seconds)
    return 0.0


def measure_children(children: Iterable[Child]) -> dict[Child, Usage]:
    """One pass over the process table serves every child."""
    import psutil

    children_by_pid = {child.pid: child for child in children}
    usages: dict[Child, Usage] = {}
    owner_by_pid = dict(children_by_pid)
    for process in linux.list_children(recursive=True):
        with suppress(psutil.Error), process.oneshot():
            child = owner_by_pid.get(process.pid) or owner_by_pid.get(process.ppid())
            if child is None:
                continue
            owner_by_pid[process.pid] = child
            memory = process.memory_info()
            private_bytes = memory.rss - memory.shared
            if process.pid in children_by_pid:
                is_zombie = process.status() == psutil.STATUS_ZOMBIE
                usages[child] = Usage(
                    max(0, private_bytes - child.inherited_bytes), sum(process.cpu_times()[2:4]), is_zombie
                )
            else:
                if FORK_SERVER_MODULE in process.cmdline():
                    # It was forked without an exec, and so shares the fork server's pages too.
                    private_bytes = max(0, private_bytes - child.inherited_bytes)
                subtotal = usages.get(child, Usage())
                cpu_seconds = subtotal.descendants_cpu_seconds + sum(process.cpu_times()[:4])
                usages[child] = Usage(subtotal.memory_bytes + private_bytes, cpu_seconds, subtotal.is_zombie)
    descendants: dict[Child, list[int]] = {child: [] for child in children_by_pid.values()}
    for pid in owner_by_pid.keys() - children_by_pid.keys():
        descendants[owner_by_pid[pid]].append(pid)
    for child, pids in descendants.items():
        child.descendants = pids
        if child.is_paused and pids:
            child.send_signal(signal.SIGSTOP)
    return usages
