"""Framing: a message is one JSON header followed by raw frames.

This module is separate from the validated models, so that a client need not import pydantic.
"""

import json
from collections.abc import Sequence
from typing import Any

VERSION = 1

INLINE_BYTES = 256 * 1024
"""The largest input that may be sent inside its request."""

CHUNK_BYTES = 1024 * 1024
"""The chunk size for any other input."""

FRAME_BYTES = 64 * 1024 * 1024
"""A peer that sends a larger ZeroMQ frame is disconnected. A larger frame of a message is sent in parts."""

SAMPLE_BYTES = 256 * 1024 * 1024
"""The maximum size of one job's samples, at one bit per value."""

REQUEST_HEADER_BYTES = 8 * 1024 * 1024
"""The limit for a client's header."""

HEADER_BYTES = 1024 * 1024 * 1024
"""The limit for other headers, which may list every goal."""

ENGINE_NAME = r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}"

MAX_GOALS = 20_000

Header = dict[str, Any]

_to_json = json.JSONEncoder(separators=(",", ":")).encode


class ProtocolError(Exception):
    """A message that violates the protocol."""


def encode_message(header: Header, frames: Sequence[bytes] = ()) -> list[bytes]:
    return [_to_json({"v": VERSION, **header}).encode(), *frames]


def decode_message(
    parts: Sequence[bytes], max_header_bytes: int = HEADER_BYTES
) -> tuple[Header, list[bytes]]:
    if not parts or len(parts[0]) > max_header_bytes:
        header_bytes = len(parts[0]) if parts else 0
        raise ProtocolError(f"expected a header of at most {max_header_bytes} bytes, got {header_bytes}")
    try:
        header = json.loads(parts[0].decode())
    except (ValueError, RecursionError) as error:
        raise ProtocolError(f"the header is not JSON: {error}") from None
    if not isinstance(header, dict) or not isinstance(header.get("type"), str):
        actual = (
            f"a field of type {type(header.get('type')).__name__}"
            if isinstance(header, dict)
            else type(header).__name__
        )
        raise ProtocolError(f"the header must be an object with a string field 'type', got {actual}")
    # `error` has the same format in every version, so that a version mismatch can be reported.
    if header.get("v") != VERSION and header["type"] != "error":
        raise ProtocolError(f"protocol version {header.get('v')!r:.20} is not supported: use {VERSION}")
    return header, list(parts[1:])
