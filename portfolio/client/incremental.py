"""The client-side state of an incremental solver.

The client stores every clause, and sends only those not yet in the daemon's solver. If that solver
is lost to a worker failure or a timeout, the next query resends all clauses.
"""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from portfolio.client.connection import Connection, PendingRequest, generate_id
from portfolio.client.inputs import Input, pack_literals
from portfolio.client.options import Options
from portfolio.client.results import Result


class Query(NamedTuple):
    assumptions: bytes
    clause_bytes: int
    """The length of the clause buffer at creation. Clauses added later are not part of the query."""

    options: Options
    started: float


class BaseSolver:
    """The non-blocking part of a solver, shared by `Solver` and `AsyncSolver`."""

    def __init__(self, connection: Connection, max_bytes: int, options: Options) -> None:
        self._connection = connection
        self._max_bytes = max_bytes
        self._options = options
        self._id = generate_id()
        self._packed_clauses = bytearray()
        self._synced_bytes = 0
        """The length of the prefix of `_packed_clauses` that the daemon's solver holds."""

    def add_clause(self, clause: Iterable[int]) -> None:
        self._packed_clauses += pack_literals([clause])

    def add_clauses(self, clauses: Any) -> None:
        """`clauses` is lists of literals, or an integer array as in `Client.solve`."""
        self._packed_clauses += pack_literals(clauses)

    def close(self) -> None:
        """Free the daemon's solver. Closing the client also frees it."""
        if not self._connection.socket.closed:
            self._connection.send_message({"type": "close-solver", "solver": self._id})
        self._synced_bytes = 0

    def _create_query(self, assumptions: Iterable[int], options: Options) -> Query:
        return Query(
            pack_literals([assumptions]), len(self._packed_clauses), self._options | options, time.monotonic()
        )

    def _submit_query(self, query: Query) -> PendingRequest:
        base_offset, self._synced_bytes = self._synced_bytes, 0
        source = Input(
            query.assumptions + self._packed_clauses[base_offset : query.clause_bytes], self._max_bytes
        )
        fields = {"kind": "query", "format": "literals", "solver": self._id, "params": {"base": base_offset}}
        return self._connection.submit_job(fields, source, query.options, query.started)

    def _record_result(self, query: Query, result: Result) -> bool:
        """Update `_synced_bytes`. Return False if `query` must be resent."""
        self._synced_bytes = query.clause_bytes if result.status in ("sat", "unsat") else 0
        return result.status != "resend"
