"""The daemon's sockets: an IPC socket for the local user, and a TCP socket for allow-listed keys."""

import fcntl
import logging
import os
import stat
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import zmq
from zmq.utils import z85

from portfolio.daemon.core import LOCAL_RIGHTS
from portfolio.daemon.framing import Framing
from portfolio.daemon.keyring import Keyring, Rights
from portfolio.settings import ConfigError
from portfolio_protocol import sockets
from portfolio_protocol.frames import Header, ProtocolError
from portfolio_protocol.parts import PART_BYTES

_MAX_PATH_BYTES = 107
_KEY_LENGTH = 40
_LOCAL_KEY = b" " * _KEY_LENGTH
"""A peer is its public key followed by its route. This is the placeholder key of a local peer."""

_MAX_QUEUED_MESSAGES = 200_000
"""A peer with this many queued messages is treated as disconnected."""

_MAX_BATCH_BYTES = 32 * PART_BYTES
"""Ends a batch of received messages, so that a long transfer does not delay other peers' results."""

log = logging.getLogger(__name__)


def acquire_lock(path: Path, resource: str) -> int:
    """Lock `path` until this process exits."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise ConfigError(f"another daemon is using {resource}") from None
    return descriptor


class Listener:
    def __init__(self, endpoint: str, default_ipc_endpoint: str, keyring: Keyring) -> None:
        self._context: zmq.Context[sockets.Socket] = zmq.Context()
        self._keyring = keyring
        self._framing = Framing()
        self._allowed_keys: dict[str, Rights] = {}
        self._rejected_keys: set[str] = set()
        self._local_socket = self._open_router()
        self._tcp_socket: sockets.Socket | None = None
        self.sockets = [self._local_socket]
        is_tcp = endpoint.startswith("tcp://")
        if not is_tcp and (not endpoint.startswith("ipc://") or endpoint.startswith(("ipc://@", "ipc://*"))):
            raise ConfigError(f"cannot listen on {endpoint}: expected ipc:///path or tcp://address:port")
        self.local_endpoint = default_ipc_endpoint if is_tcp else endpoint
        try:
            self.endpoint = self._bind_tcp(endpoint) if is_tcp else endpoint
            self._bind_file(Path(self.local_endpoint.removeprefix("ipc://")))
        except (OSError, zmq.ZMQError) as error:
            raise ConfigError(f"cannot listen on {endpoint}: {error.strerror}") from None

    def receive_messages(
        self, socket: sockets.Socket, max_count: int
    ) -> Iterator[tuple[bytes, Rights, list[bytes]]]:
        self._framing.remove_idle_peers(time.monotonic())
        batch_bytes = 0
        for peer, rights, parts in self._receive_parts(socket, max_count):
            try:
                message = self._framing.decode_parts(peer, rights.worker, parts)
            except ProtocolError as error:
                self.send_message(peer, {"type": "error", "message": str(error)})
            else:
                yield peer, rights, message
            if (batch_bytes := batch_bytes + sum(map(len, parts))) > _MAX_BATCH_BYTES:
                return

    def _receive_parts(
        self, socket: sockets.Socket, max_count: int
    ) -> Iterator[tuple[bytes, Rights, list[bytes]]]:
        for route, *frames in sockets.receive_parts(socket, max_count):
            parts = [frame.bytes for frame in frames]
            if socket is self._local_socket:
                yield _LOCAL_KEY + route.bytes, LOCAL_RIGHTS, parts
            elif socket is not self._tcp_socket:
                self._authenticate_peer(socket, parts)
            elif rights := self._allowed_keys.get(key := str(frames[0].get("User-Id"))):
                yield key.encode() + route.bytes, rights, parts

    def send_message(self, peer: bytes, header: Header, frames: Sequence[bytes] = ()) -> bool:
        """False if the peer has disconnected, or its key has been revoked."""
        key, route = peer[:_KEY_LENGTH], peer[_KEY_LENGTH:]
        socket = (
            self._local_socket
            if key == _LOCAL_KEY
            else self._tcp_socket
            if key.decode() in self._allowed_keys
            else None
        )
        is_sent = socket is not None and all(
            sockets.send_multipart(socket, [route, *parts])
            for parts in self._framing.encode_parts(peer, header, frames)
        )
        if not is_sent:
            self._framing.remove_peer(peer)
        return is_sent

    def reload_keys(self) -> None:
        if self._tcp_socket:
            self._allowed_keys = self._keyring.load_allow_list()

    def close(self) -> None:
        self._context.destroy(linger=200)

    def _open_router(self) -> sockets.Socket:
        socket = sockets.open_socket(self._context, zmq.ROUTER)
        socket.router_mandatory = True
        socket.sndhwm = _MAX_QUEUED_MESSAGES
        socket.backlog = 4096
        return socket

    def _bind_file(self, path: Path) -> None:
        if len(os.fsencode(path)) > _MAX_PATH_BYTES:
            raise ConfigError(f"the socket path exceeds the limit of {_MAX_PATH_BYTES} bytes: {path}")
        # ZeroMQ replaces any file at `path`, even another daemon's socket or a regular file.
        if path.exists() and not stat.S_ISSOCK(path.stat().st_mode):
            raise ConfigError(f"{path} exists and is not a socket")
        self._lock = acquire_lock(path.with_name(path.name + ".lock"), str(path))
        old_umask = os.umask(0o177)
        try:
            self._local_socket.bind(f"ipc://{path}")
        finally:
            os.umask(old_umask)

    def _bind_tcp(self, endpoint: str) -> str:
        secret_key = self._keyring.read_daemon_key().secret
        # Bind the authenticator first: without it, CURVE accepts every key.
        authenticator = sockets.open_socket(self._context, zmq.REP)
        authenticator.bind("inproc://zeromq.zap.01")
        self._tcp_socket = self._open_router()
        self._tcp_socket.curve_secretkey, self._tcp_socket.curve_server = secret_key.encode(), True
        self._tcp_socket.zap_domain = b"portfolio"
        self._tcp_socket.ipv6 = endpoint.startswith("tcp://[")
        self._tcp_socket.bind(endpoint)
        self.sockets += [self._tcp_socket, authenticator]
        self.reload_keys()
        return self._tcp_socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def _authenticate_peer(self, authenticator: sockets.Socket, request: list[bytes]) -> None:
        """ZeroMQ RFC 27. The user id in the reply is attached to each message from the connection."""
        request_id, _domain, address, _route, mechanism, *credentials = request
        key = z85.encode(credentials[0]).decode() if mechanism == b"CURVE" else ""
        if (
            key not in self._allowed_keys
            and key not in self._rejected_keys
            and len(self._rejected_keys) < 1000
        ):
            self._rejected_keys.add(key)
            log.warning("a key is not on the allow-list", extra={"key": key, "address": address.decode()})
        reply = [b"200", b"OK", key.encode()] if key in self._allowed_keys else [b"400", b"Unknown key", b""]
        sockets.send_parts(authenticator, [b"1.0", request_id, *reply, b""])
