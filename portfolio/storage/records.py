"""Checksummed values of any size. SQLite detects no changed byte in a value, and limits it to 1 GB.

A head is a CRC-32 in hexadecimal followed by JSON. The CRC also covers a `context` that names the row, so a
value is never accepted for another row. A body is a blob or, if large, the id of rows in the table `chunks`.
"""

import io
import itertools
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from sqlite3 import Connection
from typing import Any
from zlib import crc32

from portfolio.storage.schema import BODY_TABLES

CHUNK_BYTES = 1 << 20
STAGED_BATCH_BYTES = 8 << 20

Body = bytes | int


class ChecksumError(Exception):
    """A stored value differs from the value that was written."""


class StagedFrames:
    """Frames whose chunks are written ahead of their row, in transactions too short to stall the daemon."""

    def __init__(self, frames: Sequence[bytes]) -> None:
        self.body, self.checksum = _generate_body_id(), 0
        self._chunks, self._written_count = _split_frames([*dict.fromkeys(frames)]), 0

    @property
    def is_complete(self) -> bool:
        return self._written_count == len(self._chunks)

    def write_batch(self, run_transaction: Callable[[Callable[[Connection], None]], None]) -> None:
        start = end = self._written_count
        batch_bytes = 0
        while end < len(self._chunks) and batch_bytes < STAGED_BATCH_BYTES:
            batch_bytes, end = batch_bytes + len(self._chunks[end]), end + 1
        batch = self._chunks[start:end]
        run_transaction(lambda sql: _insert_chunks(sql, self.body, start, batch))
        self.checksum, self._written_count = _compute_checksum(batch, self.checksum), end


def encode_head(context: str, value: object) -> bytes:
    text = json.dumps(value).encode()
    return b"%08x%b" % (_compute_checksum([context.encode(), text]), text)


def decode_head(context: str, head: object) -> Any:
    if not isinstance(head, bytes) or head[:8] != b"%08x" % _compute_checksum([context.encode(), head[8:]]):
        raise ChecksumError("its fields are missing or do not match their checksum")
    return json.loads(head[8:].decode())


def write_record(
    sql: Connection, context: str, value: object, frames: Sequence[bytes], staged: StagedFrames | None = None
) -> tuple[bytes, Body]:
    """Return the head and the body, which the caller must insert in the same transaction."""
    # A frame that repeats, such as the signal table of each trace, is stored once.
    indices: dict[bytes, int] = {}
    order = [indices.setdefault(frame, len(indices)) for frame in frames]
    frames, sizes = [*indices], [*map(len, indices)]
    if staged and staged.is_complete:
        return encode_head(context, [value, sizes, staged.checksum, order]), staged.body
    body = b"".join(frames) if sum(sizes) <= CHUNK_BYTES else write_chunks(sql, _split_frames(frames))
    return encode_head(context, [value, sizes, _compute_checksum(frames), order]), body


def read_value(context: str, head: object) -> Any:
    """Return the value of a record without reading its frames."""
    return decode_head(context, head)[0]


def read_record(sql: Connection, context: str, head: object, body: object) -> tuple[Any, list[bytes]]:
    value, sizes, checksum, order = decode_head(context, head)
    if isinstance(body, bytes):
        frames = [*map(io.BytesIO(body).read, sizes)]
    else:
        chunks = read_chunks(sql, body)
        frames = [_join_chunks(chunks, size) for size in sizes]
    if [*map(len, frames)] != sizes or _compute_checksum(frames) != checksum:
        raise ChecksumError("its frames are missing or do not match their checksum")
    return value, [frames[index] for index in order]


def write_chunks(sql: Connection, chunks: Iterable[bytes | memoryview]) -> int:
    _insert_chunks(sql, body := _generate_body_id(), 0, chunks)
    return body


def delete_chunks(sql: Connection, body: int) -> None:
    sql.execute("DELETE FROM chunks WHERE body = ?", [body])


def delete_unreferenced_chunks(sql: Connection) -> None:
    """A crash leaves the chunks of staged frames behind, and damage those of lost rows."""
    bodies = " UNION ".join(
        f"SELECT body FROM {table} WHERE typeof(body) = 'integer'" for table in BODY_TABLES
    )
    for (body,) in sql.execute(f"SELECT DISTINCT body FROM chunks WHERE body NOT IN ({bodies})").fetchall():
        delete_chunks(sql, body)


def read_chunks(sql: Connection, body: object) -> Iterator[bytes]:
    """The caller must verify the chunks."""
    if isinstance(body, bytes):
        yield body
        return
    for number in itertools.count():
        query = "SELECT data FROM chunks WHERE body = ? AND number = ? AND typeof(data) = 'blob'"
        if not (rows := sql.execute(query, [body, number]).fetchall()):
            return
        yield rows[0][0]


def _join_chunks(chunks: Iterator[bytes], size: int) -> bytes:
    """Unlike `bytes.join`, this does not hold the frame in memory twice."""
    frame = io.BytesIO()
    while frame.tell() < size and (chunk := next(chunks, None)):
        frame.write(chunk)
    return frame.getvalue()


def _generate_body_id() -> int:
    """The id is random, so that it is not reused for a row whose chunks were lost."""
    return int.from_bytes(os.urandom(7))


def _split_frames(frames: Sequence[bytes]) -> list[memoryview]:
    return [
        memoryview(frame)[start : start + CHUNK_BYTES]
        for frame in frames
        for start in range(0, len(frame), CHUNK_BYTES)
    ]


def _insert_chunks(
    sql: Connection, body: int, first_number: int, chunks: Iterable[bytes | memoryview]
) -> None:
    rows = zip(itertools.repeat(body), itertools.count(first_number), chunks)
    sql.executemany("INSERT INTO chunks VALUES (?, ?, ?)", rows)


def _compute_checksum(parts: Iterable[bytes | memoryview], checksum: int = 0) -> int:
    for part in parts:
        checksum = crc32(part, checksum)
    return checksum
