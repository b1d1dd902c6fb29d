"""ZeroMQ sockets with the options common to all peers, and multipart message I/O."""

from collections.abc import Iterator, Sequence

import zmq

from portfolio_protocol.frames import FRAME_BYTES, Header, ProtocolError, decode_message
from portfolio_protocol.keys import Key
from portfolio_protocol.parts import Buffer, Joiner, Splitter

Socket = zmq.Socket[bytes]

# Plain integers: combining pyzmq's flag enums costs more than sending a small frame.
_NONBLOCKING = int(zmq.DONTWAIT)
_NONBLOCKING_MORE = int(zmq.DONTWAIT | zmq.SNDMORE)


class DaemonSocket(Socket):
    """A connection to the daemon, on which `send_parts` and `receive_messages` take messages of any size."""

    splitter: Splitter
    joiner: Joiner


def open_socket(context: zmq.Context[Socket], socket_type: int) -> Socket:
    return _set_options(context.socket(socket_type))


def _set_options(socket: Socket) -> Socket:
    socket.linger = 0
    socket.maxmsgsize = FRAME_BYTES
    # Senders bound their own backlog; a high-water mark would drop results instead.
    socket.sndhwm = 0
    # ZeroMQ's I/O thread answers heartbeats, so a busy peer is not disconnected.
    socket.heartbeat_ivl = 5_000
    socket.heartbeat_timeout = 30_000
    return socket


def connect_socket(endpoint: str, key: Key | None) -> DaemonSocket:
    """Connect to the daemon at `endpoint`. After an automatic reconnection the socket is a new peer."""
    if endpoint.startswith("tcp://") and key is None:
        raise ProtocolError(f"endpoint {endpoint} needs a key: pass --key or set PORTFOLIO_KEY")
    socket = DaemonSocket(zmq.Context.instance(), zmq.DEALER)
    socket.splitter, socket.joiner = Splitter(), Joiner()
    _set_options(socket)
    # With a full queue ZeroMQ stops reading heartbeats too, and a caller that is busy would be disconnected.
    socket.rcvhwm = 0
    try:
        if key and endpoint.startswith("tcp://"):
            socket.ipv6 = endpoint.startswith("tcp://[")
            socket.curve_publickey, socket.curve_secretkey, socket.curve_serverkey = map(str.encode, key)
        socket.connect(endpoint)
    except zmq.ZMQError as error:
        socket.close()
        raise ProtocolError(
            f"{endpoint} is not an endpoint: expected ipc:///path or tcp://host:port: {error}"
        ) from None
    return socket


def send_parts(socket: Socket, parts: Sequence[bytes]) -> bool:
    """False if the peer has disconnected, has a full queue, or failed the handshake."""
    if not isinstance(socket, DaemonSocket):
        return send_multipart(socket, parts)
    return all(send_multipart(socket, message) for message in socket.splitter.split_message(parts))


def send_multipart(socket: Socket, parts: Sequence[Buffer]) -> bool:
    """Like `send_parts`, but always as one ZeroMQ message."""
    try:
        for part in parts[:-1]:
            socket.send(part, _NONBLOCKING_MORE, copy=False)
        socket.send(parts[-1], _NONBLOCKING, copy=False)
    except zmq.ZMQError as error:
        if error.errno not in (zmq.EHOSTUNREACH, zmq.EAGAIN):
            raise
        return False
    return True


def receive_parts(socket: Socket, max_count: int = 256) -> Iterator[list[zmq.Frame]]:
    """Up to `max_count` queued messages, so that a flood cannot starve the caller's timers."""
    for _ in range(max_count):
        try:
            parts = [socket.recv(_NONBLOCKING, copy=False)]
        except zmq.Again:
            return
        while parts[-1].more:
            parts.append(socket.recv(_NONBLOCKING, copy=False))
        yield parts


def receive_messages(socket: Socket) -> Iterator[tuple[Header, list[bytes]]]:
    for parts in receive_parts(socket):
        message = [part.bytes for part in parts]
        yield decode_message(
            socket.joiner.join_message(message) if isinstance(socket, DaemonSocket) else message
        )
