"""Reads an input in blocks of complete lines, decompressing it if necessary."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import BinaryIO

from portfolio.formats.errors import InputError, Limits, TooLargeError

BLOCK_BYTES = 1 << 21
_COMPRESSED_BYTES = 1 << 16
_PEEK_BYTES = 256

FREE_EXPANSION_BYTES = 1 << 26
"""Up to this size a compressed input may expand by any factor."""


def is_aiger(header_bytes: bytes) -> bool:
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*a[ai]g[ \t]+\d", header_bytes))


def normalise_newlines(text: bytes) -> bytes:
    """Replace CR, CRLF and doubly converted CRLF (CR CR LF) with LF."""
    return re.sub(rb"\r(?:\r?\n)?", b"\n", text) if b"\r" in text else text


def peek_header(file: BinaryIO) -> bytes:
    """Return the first decompressed bytes of `file`, and rewind it."""
    with suppress(EOFError, OSError, lzma.LZMAError, zlib.error):
        try:
            return next(filter(None, _iter_decompressed(file, _PEEK_BYTES)), b"")
        finally:
            file.seek(0)
    return b""


def iter_line_blocks(file: BinaryIO, limits: Limits) -> Iterator[bytes]:
    """Yield blocks that end with a line feed. Any text after the last line feed is the final block."""
    partial_line: list[bytes] = []
    for block in iter_blocks(file, limits):
        end = block.rfind(b"\n") + 1
        if end:
            yield b"".join([*partial_line, memoryview(block)[:end]])
            partial_line = []
        partial_line.append(block[end:])
    if any(partial_line):
        yield b"".join(partial_line)


def iter_blocks(file: BinaryIO, limits: Limits) -> Iterator[bytes]:
    total_bytes = 0
    try:
        for block in _iter_decompressed(file, min(BLOCK_BYTES, limits.decompressed_bytes + 1)):
            total_bytes += len(block)
            if total_bytes > limits.decompressed_bytes:
                raise TooLargeError(
                    f"the decompressed size exceeds the limit of {limits.decompressed_bytes:,} bytes, "
                    f"got at least {total_bytes:,}"
                )
            if total_bytes > max(FREE_EXPANSION_BYTES, limits.expansion * file.tell()):
                raise TooLargeError(
                    f"the compression ratio exceeds the limit of {limits.expansion}: "
                    f"{file.tell():,} bytes decompressed to {total_bytes:,}"
                )
            yield block
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"the compressed data is corrupt or truncated: {error}") from None


def _iter_decompressed(file: BinaryIO, block_bytes: int) -> Iterator[bytes]:
    """Detect the format by magic number: a file extension is often wrong, and standard input has none."""
    magic_bytes = file.read(6)
    file.seek(0)
    if magic_bytes.startswith(b"BZh"):
        return _decompress_streams(file, bz2.BZ2Decompressor, block_bytes)
    if magic_bytes.startswith((b"\xfd7zXZ\x00", b"\x5d\x00\x00")):
        return _decompress_streams(file, lzma.LZMADecompressor, block_bytes)
    decoded_file = gzip.GzipFile(fileobj=file, mode="rb") if magic_bytes.startswith(b"\x1f\x8b") else file
    return iter(partial(decoded_file.read, block_bytes), b"")


def _decompress_streams(
    file: BinaryIO, decompressor_type: type[bz2.BZ2Decompressor | lzma.LZMADecompressor], block_bytes: int
) -> Iterator[bytes]:
    """`bz2.open` and `lzma.open` silently stop at a later stream that is corrupt or follows padding."""
    decompressor = None
    while data := file.read(_COMPRESSED_BYTES):
        while data or (decompressor and not decompressor.needs_input):
            if decompressor is None:
                if not (data := data.lstrip(b"\0")):
                    break
                decompressor = decompressor_type()
            yield decompressor.decompress(data, block_bytes)
            data, decompressor = (decompressor.unused_data, None) if decompressor.eof else (b"", decompressor)
    if decompressor:
        raise EOFError("unexpected end of file before the end-of-stream marker")
