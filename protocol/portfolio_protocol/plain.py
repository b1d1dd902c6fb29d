"""Encodes a message for a client that has not asked for compact messages."""

from collections.abc import Sequence

from portfolio_protocol.frames import FRAME_BYTES, Header, ProtocolError, encode_message
from portfolio_protocol.witnesses import measure_witness, unpack_witness

_CONTINUED_FRAMES = ("proof", "samples")
"""If one of these is the last named frame, all later frames continue it."""

_MAX_WITNESS_BYTES = 1024 * 1024 * 1024
"""For the text of all witnesses of a message, which the daemon builds in memory."""


def encode_plain_message(header: Header, frames: Sequence[bytes]) -> list[bytes]:
    """Return an `error` in place of a message that is too large, at which the client might disconnect."""
    try:
        message = encode_message(header, _convert_frames(header, frames) if frames else ())
        _validate_size("a frame", max(map(len, message)), FRAME_BYTES)
    except ProtocolError as error:
        echoed_fields = {key: header[key] for key in ("job", "ref") if header.get(key)}
        return encode_message({"type": "error", "message": str(error), **echoed_fields})
    return message


def _convert_frames(header: Header, frames: Sequence[bytes]) -> list[bytes]:
    answers = header.get("goals") or [header.get("fields", header)]
    names = [name for answer in answers for name in answer.get("frames", ())] or [None]
    named_frames = [(names[min(index, len(names) - 1)], frame) for index, frame in enumerate(frames)]
    witness_sizes = [measure_witness(frame) for name, frame in named_frames if name == "witness"]
    _validate_size("a witness", max(witness_sizes, default=0), FRAME_BYTES)
    _validate_size("the witnesses", sum(witness_sizes), _MAX_WITNESS_BYTES)
    converted_frames = []
    for name, frame in named_frames:
        if name in _CONTINUED_FRAMES:
            starts = range(0, len(frame) or 1, FRAME_BYTES)
            converted_frames += [frame[start : start + FRAME_BYTES] for start in starts]
        else:
            converted_frames.append(unpack_witness(frame) if name == "witness" else frame)
    return converted_frames


def _validate_size(subject: str, size: int, max_size: int) -> None:
    if size > max_size:
        raise ProtocolError(
            f"the size of {subject} ({size:,} bytes) exceeds this client's limit of {max_size:,}: "
            'upgrade the client, or set "compact": true in its requests'
        )
