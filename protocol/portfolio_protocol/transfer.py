"""Transfers a large input. The receiver requests a window of chunks, so no queue holds the entire file."""

import hashlib
import os
from pathlib import Path

from portfolio_protocol.frames import CHUNK_BYTES, ProtocolError

WINDOW_CHUNK_COUNT = 8


class Download:
    """A transfer to `directory/sha256`, which is created only once the input is complete and verified.

    `write_chunk` and `discard_file` perform disk I/O, and may run on a separate thread.
    """

    def __init__(self, directory: Path, sha256: str, size: int) -> None:
        self.sha256 = sha256
        self.size = size
        self.path = directory / sha256
        self._partial_path = directory / f"{os.urandom(8).hex()}.part"
        self._requested_bytes = self._received_bytes = self._written_bytes = 0
        self._hash = hashlib.sha256()

    def request_chunks(self) -> range:
        """Return the offsets to request so that the window is full."""
        window_end = min(self.size, self._written_bytes + WINDOW_CHUNK_COUNT * CHUNK_BYTES)
        offsets = range(self._requested_bytes, window_end, CHUNK_BYTES)
        self._requested_bytes += len(offsets) * CHUNK_BYTES
        return offsets

    def accept_offset(self, offset: int) -> bool:
        """Return whether `offset` is the next expected offset. If so, the caller must call `write_chunk`."""
        is_expected = self._received_bytes == offset < self._requested_bytes
        self._received_bytes += CHUNK_BYTES * is_expected
        return is_expected

    def write_chunk(self, chunk: bytes) -> bool:
        """Return whether the input is now complete."""
        if len(chunk) != (expected_bytes := min(CHUNK_BYTES, self.size - self._written_bytes)):
            raise ProtocolError(
                f"expected a chunk of {expected_bytes} bytes, got {len(chunk)}: the file may have changed"
            )
        self._hash.update(chunk)
        with self._partial_path.open("ab") as file:
            file.write(chunk)
        self._written_bytes += len(chunk)
        if self._written_bytes < self.size:
            return False
        if self._hash.hexdigest() != self.sha256:
            raise ProtocolError(
                f"the input does not match its hash: expected SHA-256 {self.sha256}, "
                f"got {self._hash.hexdigest()}"
            )
        self._partial_path.rename(self.path)
        return True

    def discard_file(self) -> None:
        self._partial_path.unlink(missing_ok=True)
