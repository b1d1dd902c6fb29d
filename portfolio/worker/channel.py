"""Typed messages between a worker and its own processes, as packets that can carry file descriptors."""

import marshal
import mmap
import os
import select
import socket
from collections.abc import Sequence
from typing import Any

import msgspec

from portfolio.memory_file import memory_file
from portfolio_protocol.children import Assignment, Finished
from portfolio_protocol.frames import FRAME_BYTES, ProtocolError
from portfolio_protocol.structs import Message, Parser

MAX_DESCRIPTORS = 16

_PACKET_BYTES = 64 * 1024
_SPILLED = b"\0"


def create_socket_pair() -> tuple[int, int]:
    local_end, remote_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    return local_end.detach(), remote_end.detach()


class Channel:
    """A large message is sent in a memory file, so that sending does not wait for the receiver."""

    def __init__(self, descriptor: int, parser: Parser) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET, fileno=descriptor)
        self._parser = parser
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)

    def fileno(self) -> int:
        return self._socket.fileno()

    def is_readable(self) -> bool:
        return self.fileno() >= 0 and bool(self._poll.poll(0))

    def close(self) -> None:
        self._socket.close()

    def send_message(self, message: Message, descriptors: Sequence[int] = ()) -> None:
        """Ignore a closed connection, which `receive_message` detects."""
        fields = msgspec.to_builtins(message, builtin_types=(bytes,))
        large_frames = _extract_large_frames(fields)
        # Unlike MessagePack, marshal supports large integers and the surrogates of undecodable file names.
        data = marshal.dumps(fields)
        try:
            if len(data) > _PACKET_BYTES or large_frames:
                with os.fdopen(memory_file("message"), "wb") as file:
                    marshal.dump((data, {index: len(frame) for index, frame in large_frames.items()}), file)
                    file.writelines(large_frames.values())
                    file.seek(0)
                    socket.send_fds(self._socket, [_SPILLED], [*descriptors, file.fileno()])
            elif descriptors:
                socket.send_fds(self._socket, [data], descriptors)
            else:
                self._socket.send(data)
        except ConnectionError:
            pass

    def receive_message(self) -> tuple[Any, list[int]]:
        """The message is None if the peer has closed the channel, or has sent an invalid packet."""
        try:
            data, descriptors, _, _ = socket.recv_fds(self._socket, _PACKET_BYTES, MAX_DESCRIPTORS)
            if data == _SPILLED:
                return self._read_spilled_message(descriptors.pop()), descriptors
            return self._parser.parse_message(marshal.loads(data)), descriptors
        except ConnectionResetError:
            # The peer closed with unread messages. ECONNRESET is raised once, before any queued messages.
            return self.receive_message()
        except (ConnectionError, EOFError, IndexError, TypeError, ValueError, ProtocolError):
            return None, []

    def _read_spilled_message(self, descriptor: int) -> Any:
        """Large frames become read-only views of the file, since a copy could outlast the worker's lease."""
        with os.fdopen(descriptor, "rb") as file:
            data, frame_sizes = marshal.load(file)
            view = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))
        message = self._parser.parse_message(marshal.loads(data))
        offset = len(view) - sum(frame_sizes.values())
        for index, size in frame_sizes.items():
            _get_frames(message)[index] = view[offset : (offset := offset + size)]
        return message


def _get_frames(message: Message) -> list[Any]:
    if isinstance(message, Assignment):
        return message.task.frames
    return message.report.frames if isinstance(message, Finished) else message.frames


def _extract_large_frames(fields: dict[str, Any]) -> dict[int, bytes]:
    """Replace the frames of over `FRAME_BYTES` with empty ones, and return them by index."""
    carrier = fields["task"] if fields["type"] == "assignment" else fields.get("report", fields)
    frames = carrier.get("frames", ())
    large_frames = {index: frame for index, frame in enumerate(frames) if len(frame) > FRAME_BYTES}
    for index in large_frames:
        frames[index] = b""
    return large_frames
