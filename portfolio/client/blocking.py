"""The blocking client."""

import select
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, Self, TypeVar, Unpack

from portfolio.client.callbacks import require_synchronous_callbacks
from portfolio.client.connection import Connection, PendingRequest, Settings, get_reply
from portfolio.client.incremental import BaseSolver
from portfolio.client.inputs import Formula, read_input
from portfolio.client.job_methods import JobMethods
from portfolio.client.options import Kind, Options
from portfolio.client.results import PortfolioError, Progress, Result
from portfolio.client.stream import SampleStream
from portfolio_protocol.frames import Header

T = TypeVar("T")


class Client(JobMethods[Result]):
    """A connection to the daemon at `endpoint`, or at `PORTFOLIO_ENDPOINT`, or else to a private daemon.

    An empty `endpoint` selects a private daemon even if `PORTFOLIO_ENDPOINT` is set.
    """

    def __init__(self, endpoint: str | None = None, **settings: Unpack[Settings]) -> None:
        self._connection = Connection(endpoint, settings)
        self._lock = threading.RLock()
        """A ZeroMQ socket that two threads use at once can mix the frames of different jobs."""
        try:
            self._connection.connect()
            self._max_bytes: int = self._wait_until(lambda: self._connection.limits)["input_bytes"]
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancel unfinished jobs that are not detached, and stop the private daemon if there is one."""
        with self._lock:
            self._connection.close()

    def sample_batches(
        self, formula: Formula, n: int | None = None, batch: int | None = None, **options: Unpack[Options]
    ) -> Generator[Result, None, None]:
        """Yield `n` samples (unbounded if None) in batches of size `batch`, or of growing size if None.

        Raises `SamplingError` for any status but `sampled`. `timeout` applies to the entire stream.
        """
        start_time, options = time.monotonic(), require_synchronous_callbacks(options)
        source = read_input(formula, "sample", options, self._max_bytes, start_time)
        with self._lock:
            stream = SampleStream(self._connection, source, start_time, n, batch, options)
        try:
            while stream.pending_request:
                result = Job(self, stream.pending_request).result()
                with self._lock:
                    batches = stream.consume_result(result)
                yield from batches
        finally:
            with self._lock:
                stream.close()

    def submit(self, formula: Formula, kind: Kind = "solve", **options: Unpack[Options]) -> "Job":
        """Start a job. Returns once the formula is sent, so its file may then be changed."""
        start_time, options = time.monotonic(), require_synchronous_callbacks(options)
        source = read_input(formula, kind, options, self._max_bytes, start_time)
        with self._lock:
            request = self._connection.submit_job({"kind": kind}, source, options, start_time)
        self._wait_until(lambda: request.delivered or None)
        return Job(self, request)

    def as_completed(self, jobs: Iterable["Job"]) -> Iterator["Job"]:
        """Yield `jobs` in order of completion."""
        pending_jobs = {job._request: job for job in jobs}
        with self._lock:
            completed_requests = deque(request for request in pending_jobs if request.result is not None)
            for request in pending_jobs:
                request.on_result = completed_requests.append
        while pending_jobs:
            yield pending_jobs.pop(
                self._wait_until(lambda: completed_requests.popleft() if completed_requests else None)
            )

    def open_solver(self, **options: Unpack[Options]) -> "Solver":
        """Create an incremental solver. `options` apply to every query."""
        return Solver(self, options)

    def job(self, job_id: str, on_progress: Callable[[Progress], object] | None = None) -> "Job":
        """Return a handle to the previously submitted job `job_id`."""
        options = require_synchronous_callbacks({"on_progress": on_progress})
        with self._lock:
            return Job(self, self._connection.watch_job(job_id, options))

    def look(self, job_id: str) -> Result:
        """Return the job's result without blocking. Its status may be `queued` or `running`."""
        return Result(*self._send_query({"type": "look", "job": job_id}))

    def jobs(self, limit: int = 50) -> list[dict[str, Any]]:
        """Return the `limit` most recent jobs, newest first."""
        return list(self._send_query({"type": "jobs", "limit": limit})[0]["jobs"])

    def engines(self) -> list[dict[str, Any]]:
        """Return each worker's `cores`, `engines` and `broken` plugins."""
        return list(self._send_query({"type": "engines"})[0]["workers"])

    def workers(self) -> list[dict[str, Any]]:
        """Return each worker's `name`, `cores`, number of `jobs` and `draining` flag."""
        return list(self._send_query({"type": "workers"})[0]["workers"])

    def health(self) -> dict[str, Any]:
        """Return the daemon's load and its `faults`, which is empty if it is healthy."""
        return dict(self._send_query({"type": "health"})[0]["health"])

    def clear_cache(self) -> int:
        """Return the number of cache entries removed."""
        return int(self._send_query({"type": "clear-cache"})[0]["removed"])

    def _run_job(self, job_input: Formula, kind: Kind, options: Options) -> Result:
        return self._wait_or_cancel(self.submit(job_input, kind, **options))

    def _send_query(self, query: Header) -> tuple[Header, list[bytes]]:
        with self._lock:
            request = self._connection.send_query(query)
        return self._wait_until(lambda: get_reply(request))

    def _wait_or_cancel(self, job: "Job") -> Result:
        try:
            return job.result()
        except PortfolioError:
            raise
        except BaseException:
            job.cancel()
            raise

    def _wait_until(self, get_value: Callable[[], T | None]) -> T:
        while True:
            with self._lock:
                if (value := get_value()) is not None:
                    return value
                if self._connection.socket.closed:
                    raise PortfolioError("the client was closed")
                delay, descriptor = self._connection.process_events(), self._connection.socket.fileno()
                if (value := get_value()) is not None:
                    return value
                if not delay or self._connection.socket.poll(0):
                    continue
            # Wait without the lock. If another thread consumes the event, `delay` bounds the wait.
            (poller := select.poll()).register(descriptor, select.POLLIN)
            poller.poll(max(0, delay) * 1000 + 1)


class Job:
    def __init__(self, client: Client, request: PendingRequest) -> None:
        self.id = request.id
        self._client = client
        self._request = request

    def result(self) -> Result:
        """Block until the job ends. A detached job returns `queued`: `Client.job` gets the final result."""
        return self._client._wait_until(lambda: self._request.result)

    def done(self) -> bool:
        with self._client._lock:
            if self._request.result is None:
                self._client._connection.process_events()
        return self._request.result is not None

    def cancel(self) -> None:
        """Cancel the job. Its status becomes `cancelled`, unless it finishes first."""
        with self._client._lock:
            self._client._connection.cancel_job(self._request)
        if self._request.result is not None and self._request.result.status == "queued":
            # Wait for confirmation: a detached job continues to run if the cancel message is never sent.
            self._client.job(self.id).result()


class Solver(BaseSolver):
    """An incremental solver, which retains its learned clauses between queries.

    >>> with Client() as client, client.open_solver() as solver:
    ...     solver.add_clauses([[-1, 2], [-2, 3]])
    ...     solver.solve([1]).model, solver.solve([1, 4, -3]).failed
    ([1, 2, 3], [1, -3])
    """

    def __init__(self, client: Client, options: Options) -> None:
        super().__init__(client._connection, client._max_bytes, require_synchronous_callbacks(options))
        self._client, self._query_lock = client, threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def solve(self, assumptions: Iterable[int] = (), **options: Unpack[Options]) -> Result:
        with self._query_lock:
            query = self._create_query(assumptions, require_synchronous_callbacks(options))
            while True:
                with self._client._lock:
                    job = Job(self._client, self._submit_query(query))
                if self._record_result(query, result := self._client._wait_or_cancel(job)):
                    return result

    def close(self) -> None:
        with self._client._lock:
            super().close()
