"""The children that hold incremental solvers between queries.

Any session may be evicted at any time: its client must then resend its clauses. A client only
appends clauses, so a solver's name and the size of its clauses identify its state.
"""

from collections.abc import Callable

from cachetools import LRUCache

from portfolio.worker.fork_client import Child

SESSIONS_PER_CORE = 32


class SolverSessions(LRUCache[str, tuple[Child, int]]):
    def __init__(self, cores: int, kill_child: Callable[[Child], None]) -> None:
        super().__init__(SESSIONS_PER_CORE * cores)
        self._kill_child = kill_child

    def popitem(self) -> tuple[str, tuple[Child, int]]:
        entry = super().popitem()
        self._kill_child(entry[1][0])
        return entry

    def take_child(self, solver: str, solver_bytes: int) -> Child | None:
        child, cached_bytes = self.get(solver, (None, None))
        is_usable = child and cached_bytes == solver_bytes and child.channel.fileno() >= 0
        return self.pop(solver)[0] if is_usable else None

    def drop_solvers(self, *solvers: str) -> None:
        for solver in self.keys() & solvers:
            self._kill_child(self.pop(solver)[0])
