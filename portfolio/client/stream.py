"""A sample stream as a sequence of jobs, shared by the blocking and the asyncio client.

Each job draws the next range of one seed's samples, so the concatenated batches equal the result of
a single job. One job is prefetched, and no core is reserved while the caller processes a batch.
"""

import math
import time
from collections.abc import Iterable

from portfolio.client.connection import Connection, PendingRequest, generate_id
from portfolio.client.inputs import Input, UnreadInput
from portfolio.client.options import Options, generate_seed
from portfolio.client.results import Result, SamplingError

_INITIAL_BATCH_SIZE = 1024
_BATCH_SECONDS = 1.0
_UNBOUNDED_TOTAL = 100_000
"""The sample count that engine selection assumes for an unbounded stream."""


class SampleStream:
    def __init__(
        self,
        connection: Connection,
        source: Input | UnreadInput,
        start_time: float,
        sample_count: int | None,
        batch_size: int | None,
        options: Options,
    ) -> None:
        if any(argument is not None and argument < 1 for argument in (sample_count, batch_size)):
            raise ValueError(
                f"n and batch must be at least 1 or None, got n={sample_count}, batch={batch_size}"
            )
        self._connection, self._source, self._started = connection, source, start_time
        self._sample_count, self._batch_size, self._job_size = (
            sample_count or math.inf,
            batch_size,
            batch_size or _INITIAL_BATCH_SIZE,
        )
        self._id, self._drawn_count = generate_id(), 0
        self._ordered = options.get("seed") is not None
        self._options = options if self._ordered else options | {"seed": generate_seed()}
        self.pending_request: PendingRequest | None = self._submit_next_job()
        """The request of the prefetched job."""

    def consume_result(self, result: Result) -> Iterable[Result]:
        """Submit the next job, and return `result`, which answers `pending_request`, in batches."""
        self.pending_request = None
        if result.status != "sampled" or result.packed_samples is None:
            raise SamplingError(result)
        self._options = self._options | {"engines": [str(result.engine)]}
        self._drawn_count += len(result.packed_samples)
        # The job size grows regardless of `batch_size`, since each job must redraw its first block.
        growth_factor = (
            min(max(2, _BATCH_SECONDS / (result.seconds + 1e-6)), 8) if result.seconds < _BATCH_SECONDS else 1
        )
        size_multiple = self._batch_size or 1
        self._job_size = (
            max(1, int(len(result.packed_samples) * growth_factor) // size_multiple) * size_multiple
        )
        self.pending_request = self._submit_next_job() if self._drawn_count < self._sample_count else None
        return result.in_batches(self._batch_size) if self._batch_size else [result]

    def close(self) -> None:
        if self.pending_request and not self._connection.socket.closed:
            self._connection.cancel_job(self.pending_request)
        if isinstance(self._source, Input):
            self._source.close()

    def _submit_next_job(self) -> PendingRequest:
        job_size = int(min(self._job_size, self._sample_count - self._drawn_count))
        total_samples = _UNBOUNDED_TOTAL if self._sample_count == math.inf else self._sample_count
        params = {
            "first": self._drawn_count,
            "samples": job_size,
            "total": total_samples,
            "ordered": self._ordered,
        }
        options, now = self._options.copy(), time.monotonic()
        if (timeout := options.get("timeout")) is not None:
            options["timeout"] = max(0.0, self._started + timeout - now)
        fields = {"kind": "sample", "stream": self._id, "params": params}
        return self._connection.submit_job(fields, self._source, options, now)
