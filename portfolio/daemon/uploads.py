"""Large inputs: fetched from clients, stored by SHA-256, and reference-counted by job.

A hash is no proof of possession, so a key may use a stored input only after it has uploaded that itself.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from portfolio.storage.database import RunInBackground
from portfolio.storage.job import LOCAL_OWNER, Job
from portfolio_protocol.frames import CHUNK_BYTES, Header
from portfolio_protocol.messages import Chunk
from portfolio_protocol.transfer import Download


class Uploads:
    """Each connection sends one input at a time, in the order of its jobs."""

    def __init__(
        self,
        directory: Path,
        run_in_background: RunInBackground,
        send_message: Callable[[bytes, Header], None],
        on_complete: Callable[[Job], None],
        on_failure: Callable[[Job, str], None],
    ) -> None:
        self.directory = directory
        self._create_directory()
        self._run_in_background, self._send_message = run_in_background, send_message
        self._on_complete, self._on_failure = on_complete, on_failure
        self._uploaders: dict[Job, bytes | None] = {}
        """Each job that needs an input, with the connection that has yet to upload it."""
        self._reference_counts: Counter[str] = Counter()
        self._input_sizes: dict[str, int] = {}
        """The size in bytes of each complete input, by SHA-256."""
        self._suppliers: dict[str, set[str]] = {}
        """The owners that have uploaded each input."""
        self._damaged_inputs: set[str] = set()
        """The referenced inputs that were found damaged, even if they have been uploaded again."""
        self._queues: dict[bytes, dict[Job, None]] = {}
        self._downloads: dict[bytes, Download] = {}

    @property
    def pending_jobs(self) -> list[Job]:
        return [job for jobs in self._queues.values() for job in jobs]

    def recover_inputs(self, jobs: Iterable[Job]) -> list[Job]:
        """Delete inputs not referenced by `jobs`, and return the jobs whose input is missing or truncated."""
        expected_sizes = {job: job.request.size for job in jobs if job.request.sha256}
        self._input_sizes = {path.name: path.stat().st_size for path in self.directory.glob("*")}
        self._uploaders = {
            job: None for job, size in expected_sizes.items() if self._input_sizes.get(job.sha256) == size
        }
        self._reference_counts = Counter(job.sha256 for job in self._uploaders)
        for job in self._uploaders:
            self._suppliers.setdefault(job.sha256, set()).add(job.owner)
        for file_name in self._input_sizes.keys() - self._reference_counts.keys():
            self._delete_input(file_name)
        return [job for job in expected_sizes if job not in self._uploaders]

    def is_pending(self, job: Job) -> bool:
        return self._uploaders.get(job) is not None

    def has_input(self, job: Job) -> bool:
        may_use = job.owner == LOCAL_OWNER or job.owner in self._suppliers.get(job.sha256, ())
        return may_use and self._input_sizes.get(job.sha256) == job.request.size

    def verify_input(self, sha256: str, callback: Callable[[bool], None]) -> None:
        """Hash the file on the disk thread, and tell `callback` whether it is or was damaged."""

        def hash_file() -> str:
            with open(self.directory / sha256, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()

        def handle_hash(actual_sha256: str | Exception) -> None:
            if actual_sha256 != sha256 and sha256 in self._reference_counts:
                self._input_sizes.pop(sha256, None)
                self._damaged_inputs.add(sha256)
            callback(sha256 in self._damaged_inputs)

        self._run_in_background(hash_file, handle_hash)

    def request_input(self, job: Job, peer: bytes) -> None:
        self.release_input(job)
        self._uploaders[job] = peer
        self._reference_counts[job.sha256] += 1
        self._queues.setdefault(peer, {})[job] = None
        self._start_next_download(peer)

    def receive_chunk(self, peer: bytes, chunk: Chunk, payload: bytes) -> None:
        download = self._downloads.get(peer)
        if download and download.sha256 == chunk.sha256 and download.accept_offset(chunk.offset):
            self._run_in_background(
                partial(download.write_chunk, payload), partial(self._handle_chunk_written, peer, download)
            )

    def release_input(self, job: Job) -> None:
        if job not in self._uploaders:
            return
        peer = self._uploaders.pop(job)
        self._reference_counts[job.sha256] -= 1
        if not self._reference_counts[job.sha256]:
            del self._reference_counts[job.sha256]
            self._delete_input(job.sha256)
        if peer is not None:
            if job is next(iter(self._queues[peer])) and peer in self._downloads:
                self._run_in_background(self._downloads.pop(peer).discard_file)
            del self._queues[peer][job]
            self._start_next_download(peer)

    def read_chunk(self, sha256: str, offset: int) -> bytes:
        try:
            with open(self.directory / sha256, "rb") as file:
                file.seek(offset)
                return file.read(CHUNK_BYTES)
        except OSError:
            return b""

    def _create_directory(self) -> None:
        # On a full disk the daemon starts anyway, and an upload reports the error.
        with suppress(OSError):
            self.directory.mkdir(mode=0o700, exist_ok=True)

    def _start_next_download(self, peer: bytes) -> None:
        while peer not in self._downloads and (queue := self._queues.get(peer)):
            job = next(iter(queue))
            if self.has_input(job):
                del queue[job]
                self._uploaders[job] = None
                self._on_complete(job)
            else:
                self._create_directory()
                self._downloads[peer] = Download(self.directory, job.sha256, job.request.size or 0)
                self._request_chunks(peer)
        if not self._queues.get(peer, True):
            del self._queues[peer]

    def _request_chunks(self, peer: bytes) -> None:
        download = self._downloads[peer]
        for offset in download.request_chunks():
            self._send_message(peer, {"type": "fetch", "sha256": download.sha256, "offset": offset})

    def _handle_chunk_written(self, peer: bytes, download: Download, write_result: bool | Exception) -> None:
        if self._downloads.get(peer) is not download:
            # The download was cancelled while this chunk was being written.
            if write_result is True and download.sha256 not in self._reference_counts:
                self._delete_input(download.sha256)
        elif isinstance(write_result, Exception):
            job = next(iter(self._queues[peer]))
            self.release_input(job)
            self._on_failure(job, f"the upload failed: {write_result}")
        elif write_result:
            self._input_sizes[self._downloads.pop(peer).sha256] = download.size
            self._suppliers.setdefault(download.sha256, set()).add(next(iter(self._queues[peer])).owner)
            self._start_next_download(peer)
        else:
            self._request_chunks(peer)

    def _delete_input(self, file_name: str) -> None:
        self._input_sizes.pop(file_name, None)
        self._suppliers.pop(file_name, None)
        self._damaged_inputs.discard(file_name)
        self._run_in_background(partial((self.directory / file_name).unlink, missing_ok=True))
