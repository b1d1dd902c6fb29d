"""Per-connection framing: compact for workers and for clients that ask for it, and otherwise plain."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from portfolio_protocol.frames import (
    REQUEST_HEADER_BYTES,
    Header,
    ProtocolError,
    decode_message,
    encode_message,
)
from portfolio_protocol.parts import Buffer, Joiner, Splitter
from portfolio_protocol.plain import encode_plain_message

_IDLE_SECONDS = 10.0
"""ZeroMQ does not report disconnections, so state expires. A peer that expects a message gets heartbeats."""


class _CompactState(NamedTuple):
    splitter: Splitter
    joiner: Joiner | None
    """None for a client, whose requests are small."""


class Framing:
    def __init__(self) -> None:
        self._states: dict[bytes, _CompactState] = {}
        self._active_peers: set[bytes] = set()
        self._next_expiry = 0.0

    def decode_parts(self, peer: bytes, is_worker_key: bool, message: list[bytes]) -> list[bytes]:
        """Return what `Joiner.join_message` does. Raises `ProtocolError`."""
        if state := self._states.get(peer) or _create_state(is_worker_key, message):
            self._states[peer] = state
            self._active_peers.add(peer)
        return state.joiner.join_message(message) if state and state.joiner else message

    def encode_parts(
        self, peer: bytes, header: Header, frames: Sequence[bytes]
    ) -> Sequence[Sequence[Buffer]]:
        """Return the ZeroMQ messages to send. If one cannot be sent, call `remove_peer`."""
        if (state := self._states.get(peer)) is None:
            return [encode_plain_message(header, frames)]
        self._active_peers.add(peer)
        return state.splitter.split_message(encode_message(header, frames))

    def remove_peer(self, peer: bytes) -> None:
        self._states.pop(peer, None)

    def remove_idle_peers(self, now: float) -> None:
        if now >= self._next_expiry:
            self._states = {peer: state for peer, state in self._states.items() if peer in self._active_peers}
            self._active_peers, self._next_expiry = set(), now + _IDLE_SECONDS


def _create_state(is_worker_key: bool, message: list[bytes]) -> _CompactState | None:
    # The substring tests avoid parsing every header of a plain client twice.
    if b'"compact"' in message[0] or b'"join"' in message[0]:
        with suppress(ProtocolError):
            header, _ = decode_message(message, REQUEST_HEADER_BYTES)
            if header["type"] == "join" and is_worker_key:
                return _CompactState(Splitter(), Joiner())
            if header.get("compact") is True:
                return _CompactState(Splitter(), None)
    return None
