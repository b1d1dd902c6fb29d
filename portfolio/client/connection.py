"""Non-blocking connection state, shared by the blocking and the asyncio client."""

import math
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypedDict

from portfolio.client.designs import stop_front_end
from portfolio.client.inputs import Input, UnreadInput
from portfolio.client.options import Options, to_request
from portfolio.client.properties import Property
from portfolio.client.results import PortfolioError, Progress, Result
from portfolio_protocol import sockets
from portfolio_protocol.answers import rank_status
from portfolio_protocol.frames import Header, ProtocolError, encode_message
from portfolio_protocol.keys import read_key

if TYPE_CHECKING:
    from portfolio.client.private import PrivateDaemon

POLL_INTERVAL_SECONDS = 0.05
HEARTBEAT_INTERVAL_SECONDS = 1.0

GRACE_SECONDS = 0.12
"""How long after a job's deadline the client waits for the daemon's timeout result."""

_STALLED_SECONDS = 5.0
"""After this long with no part of an incomplete message, deadlines apply again."""

_CAPABILITIES = {"compact": True}
"""Sent in every request, since any may be the first after a silent reconnection."""


class PendingRequest:
    """A sent request, which is resent after each reconnect until its response arrives."""

    def __init__(
        self,
        header: Header,
        source: Input | None = None,
        options: Options | None = None,
        start_time: float = 0.0,
    ) -> None:
        self.id: str = header.get("ref") or header["job"]
        self.header = header
        self.source = source
        self.started = start_time
        self.deadline = start_time + header.get("timeout", math.inf)
        self.on_progress = (options or {}).get("on_progress")
        self.on_property = (options or {}).get("on_property")
        self.settled: dict[int, tuple[Header, list[bytes]]] = {}
        self._reported_indices: set[int] = set()
        self.on_result: Callable[[PendingRequest], None] | None = None
        self.delivered = "sha256" not in header and not header.get("detach")
        """Whether the daemon has received the input and, for a detached job, persisted it."""
        self.cancelled = False
        self.reply: tuple[Header, list[bytes]] | None = None
        """The response to a query."""
        self.result: Result | None = None
        """The result of a job. For a detached job, its status is `queued`."""

    def report_property(self, index: int, verdict: Property) -> None:
        if self.on_property and index not in self._reported_indices:
            self._reported_indices.add(index)
            self.on_property(verdict)

    def make_timeout_result(self, now: float) -> Result:
        """Build a client-side `timeout` result that includes the verdicts already received."""
        message = "the timeout expired with no response from the daemon"
        result = Result.without_answer(self.id, "timeout", message, now - self.started)
        if not self.settled:
            return result
        header = result.to_json()
        unsettled_goal = {**header, "name": "(other properties)", "kind": "assert", "frames": []}
        goals = [*(self.settled[index] for index in sorted(self.settled)), (unsettled_goal, [])]
        self._reported_indices = set(range(len(goals) - 1))
        status = min((fields["status"] for fields, _ in goals), key=rank_status)
        header |= {"status": status, "goals": [fields for fields, _ in goals]}
        return Result(header, [frame for _, frames in goals for frame in frames])


class Settings(TypedDict, total=False):
    """The keyword arguments of a client."""

    key: str | os.PathLike[str] | None
    """The key file required for a TCP endpoint. Default: `PORTFOLIO_KEY`."""

    connect_timeout: float
    """The timeout for the daemon's first response. Default: 5 seconds."""

    patience: float
    """The timeout for later responses, for example during a restart. Default: 60 seconds."""

    config: str | os.PathLike[str] | None
    cores: int | None
    warm: bool
    """`config`, `cores` and `warm` configure a private daemon. `warm` preloads every engine."""


class Connection:
    def __init__(self, endpoint: str | None, settings: Settings) -> None:
        if unknown_keys := settings.keys() - Settings.__optional_keys__:
            raise TypeError(f"unknown settings: {', '.join(sorted(unknown_keys))}")
        self.limits: Header | None = None
        self.daemon: PrivateDaemon | None = None
        self._settings = settings
        self._pending: dict[str, PendingRequest] = {}
        self._uploads: dict[str, list[Input]] = {}
        self._client_name = os.environ.get("PORTFOLIO_CLIENT") or generate_id()
        self._connection_id: str | None = None
        self._endpoint = os.environ.get("PORTFOLIO_ENDPOINT", "") if endpoint is None else endpoint
        self._next_deadline, self._last_received_at = math.inf, -math.inf
        self._unanswered_since: float | None = None
        if not self._endpoint:
            from portfolio.client import private

            self.daemon = private.PrivateDaemon(
                settings.get("config"), settings.get("cores"), settings.get("warm", False)
            )
            self._endpoint = self.daemon.endpoint

    def connect(self) -> None:
        """Blocks while a private daemon starts."""
        if self.daemon:
            self.daemon.wait_until_listening()
        key = self._settings.get("key") or os.environ.get("PORTFOLIO_KEY")
        try:
            self.socket = sockets.connect_socket(
                self._endpoint, read_key(key) if key and not self.daemon else None
            )
        except ProtocolError as error:
            raise PortfolioError(str(error)) from None
        self._send_hello(time.monotonic())

    def close(self) -> None:
        """Blocks until a private daemon has exited."""
        self.disconnect()
        stop_front_end()
        if self.daemon:
            self.daemon.close()

    def disconnect(self) -> None:
        if hasattr(self, "socket") and not self.socket.closed:
            for request in list(self._pending.values()):
                if request.header["type"] == "submit":
                    sockets.send_parts(self.socket, encode_message({"type": "cancel", "job": request.id}))
                    self._complete_request(
                        request, Result.without_answer(request.id, "cancelled", "the client was closed")
                    )
            # Unsent messages can be dropped, because the daemon detects the disconnect.
            self.socket.close()

    def submit_job(
        self, fields: Header, source: Input | UnreadInput, options: Options, start_time: float
    ) -> PendingRequest:
        if isinstance(source, UnreadInput):
            request, elapsed_seconds = PendingRequest({"job": generate_id()}), time.monotonic() - start_time
            request.result = Result.without_answer(None, source.status, source.message, elapsed_seconds)
            return request
        header = {
            "type": "submit",
            "job": generate_id(),
            "client": self._client_name,
            **source.fields,
            **to_request(fields["kind"], options),
        }
        header |= {**fields, "params": header["params"] | source.params | fields.get("params", {})}
        request = self._start_request(PendingRequest(header, source, options, start_time))
        if sha256 := header.get("sha256"):
            self._uploads.setdefault(sha256, []).append(source)
        self._next_deadline = min(self._next_deadline, request.deadline)
        return request

    def watch_job(self, job_id: str, options: Options) -> PendingRequest:
        header = {"type": "watch", "job": job_id, "progress": bool(options.get("on_progress"))}
        return self._pending.get(job_id) or self._start_request(PendingRequest(header, options=options))

    def send_query(self, query: Header) -> PendingRequest:
        return self._start_request(PendingRequest({**query, "ref": generate_id()}))

    def cancel_job(self, request: PendingRequest) -> None:
        if request.result is None or request.result.status == "queued":
            request.cancelled = True
            self.send_message({"type": "cancel", "job": request.id})

    def send_message(self, header: Header, frames: list[bytes] | None = None) -> None:
        if self.socket.closed:
            raise PortfolioError(f"cannot send a {header['type']!r} message: the client is closed")
        if not sockets.send_parts(self.socket, encode_message(header | _CAPABILITIES, frames or ())):
            raise PortfolioError(
                f"connection to {self._endpoint} rejected:"
                " the peer is not a daemon, or does not accept this key"
            )

    def process_events(self) -> float:
        """Handle received messages and expired timers. Return the seconds until the next call is due."""
        has_received = False
        try:
            for header, frames in sockets.receive_messages(self.socket):
                has_received, self._unanswered_since = True, None
                self._handle_message(header, frames)
        except ProtocolError as error:
            raise PortfolioError(f"{self._endpoint}: {error}") from None
        now = time.monotonic()
        if now >= self._next_hello:
            self._send_hello(now)
        if has_received:
            self._last_received_at = now
            return 0.0
        if self.daemon and not self.daemon.alive:
            raise PortfolioError(
                f"the private daemon process has exited with exit code {self.daemon.exit_code}"
            )
        if self._unanswered_since is not None and now - self._unanswered_since > self._get_response_timeout():
            key_hint = ", or the daemon does not accept this key" if self._endpoint.startswith("tcp") else ""
            raise PortfolioError(
                f"connection timed out: no response from the daemon at {self._endpoint}{key_hint}"
            )
        if self.socket.joiner.is_incomplete and now - self._last_received_at < _STALLED_SECONDS:
            # The message in transit may be an answer, which must not become a timeout.
            return POLL_INTERVAL_SECONDS
        if now >= self._next_deadline + GRACE_SECONDS:
            self._expire_requests(now)
            return 0.0
        return min(POLL_INTERVAL_SECONDS, self._next_deadline + GRACE_SECONDS - now)

    def _get_response_timeout(self) -> float:
        if self.limits:
            return self._settings.get("patience", 60.0)
        return self._settings.get("connect_timeout", 5.0)

    def _send_hello(self, now: float) -> None:
        self.send_message({"type": "hello"})
        self._next_hello = now + HEARTBEAT_INTERVAL_SECONDS
        self._unanswered_since = self._unanswered_since or now

    def _start_request(self, request: PendingRequest) -> PendingRequest:
        self._send_request(request)
        self._pending[request.id] = request
        return request

    def _send_request(self, request: PendingRequest) -> None:
        remaining_seconds = max(0.0, request.deadline - time.monotonic())
        timeout_field = {"timeout": remaining_seconds} if remaining_seconds < math.inf else {}
        self.send_message(request.header | timeout_field, request.source.frames if request.source else None)
        if request.cancelled:
            self.cancel_job(request)

    def _handle_message(self, header: Header, frames: list[bytes]) -> None:
        request = self._pending.get(header.get("ref") or header.get("job", ""))
        match header["type"]:
            case _ if request and "ref" in request.header:
                self._pending.pop(request.id).reply = header, frames
            case "result" if request and request.source and header.get("abandoned") and not request.cancelled:
                # The retry raced with the daemon's cleanup of the previous connection.
                self._send_request(request)
            case "result" if request:
                self._complete_request(request, Result(header, frames))
            case "settled" if request and "kind" in header["fields"]:
                request.settled[header["goal"]] = header["fields"], frames
                request.report_property(header["goal"], Property(header["fields"], frames))
            case "received" if request:
                request.delivered = not request.header.get("detach")
            case "accepted" if request and request.header.get("detach"):
                elapsed_seconds = time.monotonic() - request.started
                self._complete_request(
                    request, Result.without_answer(request.id, "queued", None, elapsed_seconds)
                )
            case "progress" if request and request.on_progress:
                request.on_progress(Progress.of(header))
            case "fetch" if header["sha256"] in self._uploads:
                source = self._uploads[header["sha256"]][0]
                self.send_message({**header, "type": "chunk"}, [source.read_chunk(header["offset"])])
            case "welcome":
                self._handle_welcome(header)
            case "error" if request:
                self._complete_request(request, Result.without_answer(request.id, "error", header["message"]))
            case "error" if not header.keys() & {"job", "ref"}:
                raise PortfolioError(f"the daemon rejected a request: {header['message']}")

    def _handle_welcome(self, welcome: Header) -> None:
        self.limits = welcome["limits"]
        if self._connection_id != welcome["connection"]:
            self._connection_id = welcome["connection"]
            for request in self._pending.values():
                self._send_request(request)

    def _expire_requests(self, now: float) -> None:
        for request in list(self._pending.values()):
            if now >= request.deadline + GRACE_SECONDS:
                self.cancel_job(request)
                self._complete_request(request, request.make_timeout_result(now))
        self._next_deadline = min((request.deadline for request in self._pending.values()), default=math.inf)

    def _complete_request(self, request: PendingRequest, result: Result) -> None:
        del self._pending[request.id]
        if request.source:
            result.warnings[:0] = request.source.warnings
            if "stream" not in request.header:
                request.source.close()
            if sha256 := request.header.get("sha256"):
                self._uploads[sha256].remove(request.source)
                if not self._uploads[sha256]:
                    del self._uploads[sha256]
        request.result, request.delivered = result, True
        if request.on_property:
            for index, verdict in enumerate(result.properties or ()):
                request.report_property(index, verdict)
        if request.on_result:
            request.on_result(request)


def generate_id() -> str:
    """The id has a timestamp prefix, so that inserts into the daemon's job index are appends."""
    return f"{time.time_ns() // 10**6:011x}{os.urandom(7).hex()}"


def get_reply(request: PendingRequest) -> tuple[Header, list[bytes]] | None:
    """Return the reply to `request`, or None if it is pending. Raise `PortfolioError` for an error reply."""
    if request.reply and request.reply[0]["type"] == "error":
        raise PortfolioError(request.reply[0]["message"])
    return request.reply
