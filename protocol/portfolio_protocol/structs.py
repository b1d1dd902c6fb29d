"""The base of the messages that workers and their processes exchange.

They are msgspec structs, because importing pydantic would take a worker longer than a small job does.
"""

from typing import Annotated, Any, NewType

import msgspec

from portfolio_protocol.frames import Header, ProtocolError

ExecutionId = NewType("ExecutionId", int)
TaskId = NewType("TaskId", int)

Index = Annotated[int, msgspec.Meta(ge=0)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Word = Annotated[str, msgspec.Meta(max_length=128)]
Sha256 = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class Record(msgspec.Struct, omit_defaults=True):
    """A part of a message."""


class Message(Record, tag_field="type", tag=str.lower, kw_only=True):
    frames: list[bytes] = []
    """A worker's channels deliver a frame of over `FRAME_BYTES` as a read-only `memoryview`."""


def to_wire(message: Message) -> tuple[Header, list[bytes]]:
    header = msgspec.to_builtins(message, builtin_types=(bytes, memoryview))
    return header, header.pop("frames", [])


class Parser:
    """Converts plain data to one of a union of message types."""

    def __init__(self, message_types: Any) -> None:
        # msgspec caches the analysis of a struct's fields, but not of a top-level union.
        self._envelope = msgspec.defstruct("Envelope", [("message", message_types)], array_like=True)

    def parse_message(self, header: Header, frames: list[bytes] | None = None) -> Any:
        try:
            fields = header if frames is None else {**header, "frames": frames}
            return msgspec.convert([fields], self._envelope, builtin_types=(bytes,)).message  # type: ignore[attr-defined]
        except (msgspec.ValidationError, UnicodeError) as error:
            raise ProtocolError(f"invalid message: {error!s:.300}") from None
