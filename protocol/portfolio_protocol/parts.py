"""Sends a message of any size as `part` messages, and a frame that repeats only once.

Both ends of a connection hold a table of frames by id. The sender alone decides what it contains, so the
receiver needs no eviction policy. A repeated frame, such as the signal table of each trace of one design,
is also one object in the receiver's memory.
"""

import io
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from portfolio_protocol.frames import FRAME_BYTES, Header, ProtocolError, decode_message, encode_message

PART_BYTES = 1024 * 1024
"""Small enough that a part takes much less than a lease to transfer."""

_MAX_UNSPLIT_BYTES = 16 * 1024 * 1024
"""More than any valid request, so only daemons and workers send parts."""

_MIN_SHARED_BYTES = 2048
_MAX_KEPT_FRAMES, _MAX_KEPT_BYTES = 64, FRAME_BYTES

_PART_PREFIX = encode_message({"type": "part"})[0].removesuffix(b"}")
_BEAT = encode_message({"type": "beat"})

Buffer = bytes | memoryview


class Splitter:
    """The sending end of one connection."""

    def __init__(self) -> None:
        self._kept_ids: dict[bytes, int] = {}
        """The frames that the receiver holds, most recently used last."""
        self._id_counter = itertools.count()

    def split_message(self, message: Sequence[bytes]) -> Sequence[Sequence[Buffer]]:
        """Return the messages to send, in order. `message` is an encoded header and its frames."""
        # A message with one frame, such as a model or a chunk of an input, has nothing that repeats.
        if sum(map(len, message)) <= (_MAX_UNSPLIT_BYTES if len(message) <= 2 else _MIN_SHARED_BYTES):
            return [message]
        frame_ids, new_frames = self._assign_ids(message)
        batches = [*_batch_slices(new_frames)]
        last_fields = {"message": frame_ids, "keep": [*self._kept_ids.values()]}
        parts: list[Sequence[Buffer]] = []
        for index, (slice_ids, slices) in enumerate(batches):
            header = {"type": "part", "index": index, "ids": slice_ids}
            parts.append(
                [*encode_message(header | last_fields if index == len(batches) - 1 else header), *slices]
            )
        return parts

    def _assign_ids(self, message: Sequence[bytes]) -> tuple[list[int], dict[int, bytes]]:
        """Return the id of each frame, and the frames that the receiver lacks."""
        frame_ids, new_frames, known_ids = [], {}, self._kept_ids
        for frame in message:
            # Hashing a frame that is too large to keep would only block the caller.
            is_shared = len(frame) <= _MAX_KEPT_BYTES
            if (frame_id := known_ids.pop(frame, None) if is_shared else None) is None:
                new_frames[frame_id := next(self._id_counter)] = frame
            if is_shared:
                known_ids[frame] = frame_id
            frame_ids.append(frame_id)
        kept_frames, free_bytes = [], _MAX_KEPT_BYTES
        for frame in itertools.islice(reversed(known_ids), _MAX_KEPT_FRAMES):
            if len(frame) <= free_bytes:
                kept_frames.append(frame)
                free_bytes -= len(frame)
        self._kept_ids = {frame: known_ids[frame] for frame in reversed(kept_frames)}
        return frame_ids, new_frames


def _batch_slices(frames: dict[int, bytes]) -> Iterator[tuple[list[int], list[Buffer]]]:
    """Yield at least one batch of slices, with the id of each slice's frame. Nothing is copied."""
    slice_ids: list[int] = []
    slices: list[Buffer] = []
    batch_bytes = 0
    for frame_id, frame in frames.items():
        for start in range(0, len(frame) or 1, PART_BYTES):
            frame_slice = memoryview(frame)[start : start + PART_BYTES]
            if batch_bytes + len(frame_slice) > PART_BYTES:
                yield slice_ids, slices
                slice_ids, slices, batch_bytes = [], [], 0
            slice_ids.append(frame_id)
            slices.append(frame_slice)
            batch_bytes += len(frame_slice)
    yield slice_ids, slices


class Joiner:
    """The receiving end of one connection."""

    def __init__(self) -> None:
        self._kept_frames: dict[int, bytes] = {}
        # Unlike `bytes.join`, a BytesIO copies each slice on arrival, and returns its value without a copy.
        self._buffers = defaultdict[int, io.BytesIO](io.BytesIO)
        self._next_index = 0

    @property
    def is_incomplete(self) -> bool:
        """Whether more parts of a message are expected."""
        return self._next_index > 0

    def join_message(self, message: list[bytes]) -> list[bytes]:
        """Return a whole message. A part that is not the last becomes a `beat`, which renews a lease."""
        if not is_part(message):
            # Parts are consecutive, so the connection was replaced if any are still expected.
            if self._next_index:
                self._discard_parts()
            return message
        header, slices = decode_message(message)
        try:
            return self._add_part(header, slices)
        except (KeyError, TypeError, ValueError) as error:
            self._discard_parts()
            raise ProtocolError(f"invalid part: {type(error).__name__}: {error!s:.200}") from None

    def _add_part(self, header: Header, slices: list[bytes]) -> list[bytes]:
        if header["index"] == 0:
            self._discard_parts()
        elif header["index"] != self._next_index:
            raise ValueError(f"expected index {self._next_index}, got {header['index']!r}")
        self._next_index += 1
        for frame_id, frame_slice in zip(header["ids"], slices, strict=True):
            self._buffers[frame_id].write(frame_slice)
        if "message" not in header:
            return _BEAT
        frames = self._kept_frames | {frame_id: file.getvalue() for frame_id, file in self._buffers.items()}
        self._discard_parts()
        self._kept_frames = {frame_id: frames[frame_id] for frame_id in header["keep"]}
        return [frames[frame_id] for frame_id in header["message"]]

    def _discard_parts(self) -> None:
        self._buffers.clear()
        self._next_index = 0


def is_part(message: Sequence[bytes]) -> bool:
    """Compares a prefix, so that no other header is parsed twice."""
    return message[0].startswith(_PART_PREFIX)
