"""The asyncio client. A job is awaitable, so `asyncio.gather` and `asyncio.as_completed` collect many."""

import asyncio
import inspect
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable
from contextlib import closing
from functools import partial
from typing import Any, Self, TypeVar, Unpack

from portfolio.client.connection import Connection, PendingRequest, Settings, get_reply
from portfolio.client.incremental import BaseSolver
from portfolio.client.inputs import Formula, read_input
from portfolio.client.job_methods import JobMethods
from portfolio.client.options import Kind, Options
from portfolio.client.results import PortfolioError, Progress, Result
from portfolio.client.stream import SampleStream
from portfolio_protocol.frames import Header

T = TypeVar("T")


class AsyncClient(JobMethods[Coroutine[Any, Any, Result]]):
    """The asyncio counterpart of `Client`, with the same interface. Connects in `__aenter__`."""

    def __init__(self, endpoint: str | None = None, **settings: Unpack[Settings]) -> None:
        self._endpoint, self._settings = endpoint, settings
        self._waiters: dict[asyncio.Future[Any], Callable[[], Any]] = {}
        self._jobs: dict[PendingRequest, AsyncJob] = {}
        self._timer: asyncio.Handle | None = None

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self._connection = Connection(self._endpoint, self._settings)
        try:
            await asyncio.to_thread(self._connection.connect)
            self._loop.add_reader(self._connection.socket.fileno(), self._process_events)
            self._max_bytes: int = (await self._wait_until(lambda: self._connection.limits))["input_bytes"]
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._timer:
            self._timer.cancel()
            self._loop.remove_reader(self._connection.socket.fileno())
        self._connection.disconnect()
        for job in list(self._jobs.values()):
            job._cancel_callbacks()
        self._fail_pending_requests(PortfolioError("the client was closed"))
        await asyncio.to_thread(self._connection.close)

    async def sample_batches(
        self, formula: Formula, n: int | None = None, batch: int | None = None, **options: Unpack[Options]
    ) -> AsyncGenerator[Result, None]:
        start_time = time.monotonic()
        source = await asyncio.to_thread(read_input, formula, "sample", options, self._max_bytes, start_time)
        with closing(SampleStream(self._connection, source, start_time, n, batch, options)) as stream:
            job = stream.pending_request and self._track_job(stream.pending_request)
            while job:
                batches = stream.consume_result(await job)
                # The prefetched job has callbacks while the caller processes `batches`.
                job = stream.pending_request and self._track_job(stream.pending_request)
                for result in batches:
                    yield result

    async def submit(self, formula: Formula, kind: Kind = "solve", **options: Unpack[Options]) -> "AsyncJob":
        start_time = time.monotonic()
        load_input = partial(read_input, formula, kind, options, self._max_bytes, start_time)
        # For a short list, thread dispatch overhead exceeds the serialization time.
        source = (
            load_input()
            if isinstance(formula, list) and len(formula) < 10_000
            else await asyncio.to_thread(load_input)
        )
        request = self._connection.submit_job({"kind": kind}, source, options, start_time)
        job = self._track_job(request)
        try:
            if not request.delivered:
                await self._wait_until(lambda: request.delivered or None)
        except asyncio.CancelledError:
            job.cancel()
            raise
        return job

    def open_solver(self, **options: Unpack[Options]) -> "AsyncSolver":
        return AsyncSolver(self, options)

    def job(self, job_id: str, on_progress: Callable[[Progress], object] | None = None) -> "AsyncJob":
        return self._track_job(self._connection.watch_job(job_id, {"on_progress": on_progress}))

    async def look(self, job_id: str) -> Result:
        return Result(*await self._send_query({"type": "look", "job": job_id}))

    async def jobs(self, limit: int = 50) -> list[dict[str, Any]]:
        return list((await self._send_query({"type": "jobs", "limit": limit}))[0]["jobs"])

    async def engines(self) -> list[dict[str, Any]]:
        return list((await self._send_query({"type": "engines"}))[0]["workers"])

    async def workers(self) -> list[dict[str, Any]]:
        return list((await self._send_query({"type": "workers"}))[0]["workers"])

    async def health(self) -> dict[str, Any]:
        return dict((await self._send_query({"type": "health"}))[0]["health"])

    async def clear_cache(self) -> int:
        return int((await self._send_query({"type": "clear-cache"}))[0]["removed"])

    async def _run_job(self, job_input: Formula, kind: Kind, options: Options) -> Result:
        """Cancelling the task cancels the job."""
        return await (await self.submit(job_input, kind, **options))._wait_or_cancel()

    async def _send_query(self, query: Header) -> tuple[Header, list[bytes]]:
        request = self._connection.send_query(query)
        reply = await self._wait_until(lambda: request.reply)
        return get_reply(request) or reply

    def _track_job(self, request: PendingRequest) -> "AsyncJob":
        self._schedule_processing()
        return self._jobs.get(request) or AsyncJob(self, request)

    async def _wait_until(self, get_value: Callable[[], T | None]) -> T:
        future: asyncio.Future[T] = self._loop.create_future()
        self._waiters[future] = get_value
        self._schedule_processing()
        try:
            return await future
        finally:
            del self._waiters[future]

    def _schedule_processing(self, delay: float = 0.0) -> None:
        # ZeroMQ's descriptor is edge-triggered, and a send can consume an edge, so poll after every send.
        if self._timer:
            self._timer.cancel()
        self._timer = (
            self._loop.call_later(delay, self._process_events)
            if delay
            else self._loop.call_soon(self._process_events)
        )

    def _process_events(self) -> None:
        try:
            self._schedule_processing(self._connection.process_events())
        except Exception as error:
            self._fail_pending_requests(error)
        for future, get_value in self._waiters.items():
            if not future.done() and (value := get_value()) is not None:
                future.set_result(value)

    def _fail_pending_requests(self, error: Exception) -> None:
        for future in (*self._waiters, *(job._result for job in self._jobs.values())):
            if not future.done():
                future.set_exception(error)


class AsyncJob:
    """Callbacks run one at a time, in order. The job is done after the last, or after an exception."""

    def __init__(self, client: AsyncClient, request: PendingRequest) -> None:
        self.id = request.id
        self._client = client
        self._request = request
        self._result: asyncio.Future[Result] = client._loop.create_future()
        self._queued_callbacks: deque[Callable[[], object]] = deque()
        self._awaited_callback: asyncio.Future[Any] | None = None
        client._jobs[request] = self
        request.on_result = lambda _: self._run_callbacks()
        if request.on_progress:
            request.on_progress = partial(self._queue_callback, request.on_progress)
        if request.on_property:
            request.on_property = partial(self._queue_callback, request.on_property)
        self._run_callbacks()

    def __await__(self) -> Generator[Any, None, Result]:
        return asyncio.shield(self._result).__await__()

    def done(self) -> bool:
        return self._result.done()

    def cancel(self) -> None:
        """Cancel the job. Its status becomes `cancelled`, unless it finishes first."""
        if not self._client._connection.socket.closed:
            self._client._connection.cancel_job(self._request)
            self._client._schedule_processing()

    async def _wait_or_cancel(self) -> Result:
        try:
            return await self
        except BaseException:
            self.cancel()
            self._cancel_callbacks()
            raise

    def _queue_callback(self, callback: Callable[[T], object], event: T) -> None:
        # A later progress event supersedes this one, so a slow callback must not build a backlog.
        if not (self._result.done() or (self._awaited_callback and isinstance(event, Progress))):
            self._queued_callbacks.append(partial(callback, event))
            self._run_callbacks(can_resolve=False)

    def _run_callbacks(self, can_resolve: bool = True) -> None:
        """Run queued callbacks until one must be awaited. After the last, resolve the job if it has ended."""
        try:
            while self._queued_callbacks and not self._awaited_callback:
                if inspect.isawaitable(value := self._queued_callbacks.popleft()()):
                    self._awaited_callback = asyncio.ensure_future(value)
                    self._awaited_callback.add_done_callback(self._finish_callback)
        except Exception as error:
            self._fail_job(error)
        if can_resolve and not self._awaited_callback and self._request.result is not None:
            self._client._jobs.pop(self._request, None)
            if not self._result.done():
                self._result.set_result(self._request.result)

    def _finish_callback(self, future: "asyncio.Future[Any]") -> None:
        self._awaited_callback = None
        if not future.cancelled() and (error := future.exception()):
            self._fail_job(error)
        self._run_callbacks()

    def _fail_job(self, error: BaseException) -> None:
        """An exception from a callback fails only this job."""
        self._queued_callbacks.clear()
        self.cancel()
        if self._result.done():
            self._client._loop.call_exception_handler(
                {"message": f"a callback of job {self.id} failed", "exception": error}
            )
        else:
            self._result.set_exception(error)

    def _cancel_callbacks(self) -> None:
        self._queued_callbacks.clear()
        self._request.on_progress = self._request.on_property = None
        if self._awaited_callback:
            self._awaited_callback.cancel()
            self._awaited_callback = None
        self._run_callbacks()


class AsyncSolver(BaseSolver):
    def __init__(self, client: AsyncClient, options: Options) -> None:
        super().__init__(client._connection, client._max_bytes, options)
        self._client = client
        self._lock = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    async def solve(self, assumptions: Iterable[int] = (), **options: Unpack[Options]) -> Result:
        query = self._create_query(assumptions, options)
        async with self._lock:
            while True:
                result = await self._client._track_job(self._submit_query(query))._wait_or_cancel()
                if self._record_result(query, result):
                    return result
