"""Downloads large inputs to this machine, and caches them for later jobs.

A stored file is verified against its hash before each use.
"""

import hashlib
import logging
import os
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from weakref import WeakValueDictionary

from portfolio.worker.file_cache import FileCache, OpenFile
from portfolio_protocol.frames import CHUNK_BYTES, ProtocolError
from portfolio_protocol.reports import Fetch
from portfolio_protocol.transfer import Download

OnInput = Callable[[OpenFile | Exception], None]

log = logging.getLogger(__name__)


class Inputs:
    """A local worker reads `shared_directory`. A remote worker downloads into a temporary directory.

    A downloaded file is unlinked and held open, so that its space is freed even if the worker is killed.
    """

    def __init__(
        self, shared_directory: str | None, max_cached_bytes: int, send_report: Callable[[Fetch], None]
    ) -> None:
        self._temporary_directory = None
        if not shared_directory:
            # Lazy import, to reduce a private daemon's start-up time.
            import tempfile

            self._temporary_directory = tempfile.TemporaryDirectory(prefix="portfolio-worker-")
        self._directory = Path(
            self._temporary_directory.name if self._temporary_directory else str(shared_directory)
        )
        self._send_report = send_report
        self._downloads: dict[str, tuple[Download, list[OnInput]]] = {}
        self._cache = FileCache(max_cached_bytes)
        self._open_files = WeakValueDictionary[str, OpenFile]()
        self._verifications: dict[str, list[OnInput]] = {}
        self._verified_files: deque[tuple[str, int, OpenFile | Exception]] = deque()
        self.event_descriptor = os.eventfd(0, os.EFD_NONBLOCK)
        """Readable when the caller must call `deliver_verified_files`."""

    def request_input(self, sha256: str, size: int, on_input: OnInput) -> None:
        if sha256 in self._verifications:
            self._verifications[sha256].append(on_input)
        elif file := self._open_files.get(sha256):
            self._cache.add_file(sha256, file)
            self._start_verification(sha256, size, file, on_input)
        elif self._temporary_directory:
            self._start_download(sha256, size, [on_input])
        else:
            try:
                file = OpenFile(os.open(self._directory / sha256, os.O_RDONLY))
            except OSError as error:
                on_input(error)
            else:
                self._start_verification(sha256, size, file, on_input)

    def deliver_verified_files(self) -> None:
        os.eventfd_read(self.event_descriptor)
        while self._verified_files:
            self._finish_verification(*self._verified_files.popleft())

    def cancel_request(self, sha256: str, on_input: OnInput) -> None:
        if on_input in self._verifications.get(sha256, ()):
            self._verifications[sha256].remove(on_input)
        download, callbacks = self._downloads.get(sha256, (None, []))
        if download and on_input in callbacks:
            callbacks.remove(on_input)
            if not callbacks:
                self._downloads.pop(sha256)[0].discard_file()

    def receive_chunk(self, sha256: str, offset: int, chunk: bytes) -> None:
        download, callbacks = self._downloads.get(sha256, (None, []))
        if download is None or not download.accept_offset(offset):
            return
        outcome: OpenFile | Exception
        try:
            if not download.write_chunk(chunk):
                self._request_chunks(download)
                return
            outcome = self._open_files[sha256] = OpenFile(os.open(download.path, os.O_RDONLY))
            download.path.unlink()
            self._cache.add_file(sha256, outcome)
        except (OSError, ProtocolError) as error:
            outcome = error
            download.discard_file()
            # Free disk space for the next input, in case the error was ENOSPC.
            self._cache.clear()
        del self._downloads[sha256]
        for on_input in callbacks:
            on_input(outcome)

    def close(self) -> None:
        if self._temporary_directory:
            self._temporary_directory.cleanup()

    def _start_verification(self, sha256: str, size: int, file: OpenFile, on_input: OnInput) -> None:
        def verify_and_notify() -> None:
            self._verified_files.append((sha256, size, _verify_file(file, sha256)))
            os.eventfd_write(self.event_descriptor, 1)

        self._verifications[sha256] = [on_input]
        if file.size <= CHUNK_BYTES:
            self._finish_verification(sha256, size, _verify_file(file, sha256))
        else:
            # Hashing gigabytes in the event loop would outlast the worker's lease.
            threading.Thread(target=verify_and_notify, daemon=True).start()

    def _finish_verification(self, sha256: str, size: int, outcome: OpenFile | Exception) -> None:
        callbacks = self._verifications.pop(sha256)
        if isinstance(outcome, Exception) and self._temporary_directory:
            log.warning("a damaged input was dropped", extra={"sha256": sha256, "cause": str(outcome)})
            self._open_files.pop(sha256, None)
            self._cache.pop(sha256, None)
            if callbacks:
                self._start_download(sha256, size, callbacks)
        else:
            for on_input in callbacks:
                on_input(outcome)

    def _start_download(self, sha256: str, size: int, new_callbacks: list[OnInput]) -> None:
        download, callbacks = self._downloads.setdefault(
            sha256, (Download(self._directory, sha256, size), [])
        )
        callbacks += new_callbacks
        self._request_chunks(download)

    def _request_chunks(self, download: Download) -> None:
        for offset in download.request_chunks():
            self._send_report(Fetch(download.sha256, offset))


def _verify_file(file: OpenFile, expected_sha256: str) -> OpenFile | Exception:
    """Return `file` if it is intact."""
    digest = hashlib.sha256()
    try:
        for offset in range(0, file.size, CHUNK_BYTES):
            digest.update(os.pread(file.descriptor, CHUNK_BYTES, offset))
    except OSError as error:
        return error
    if (sha256 := digest.hexdigest()) != expected_sha256:
        return ProtocolError(f"the stored file is damaged: its SHA-256 is {sha256}")
    return file
