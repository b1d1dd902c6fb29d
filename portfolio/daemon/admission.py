"""Makes a job of a request, within the daemon's limits and the rights of the client's key."""

import hashlib
import math

from portfolio.daemon.keyring import Rights
from portfolio.storage.job import Job
from portfolio_protocol.frames import INLINE_BYTES, ProtocolError
from portfolio_protocol.messages import Submit


def create_job(request: Submit, frames: list[bytes], rights: Rights, max_input_bytes: int, now: float) -> Job:
    _validate_input(request, frames, max_input_bytes)
    sha256 = request.sha256 or hashlib.sha256(frames[0]).hexdigest()
    job = Job(request, rights.owner, sha256, now, frames[0] if frames else None, owner_name=rights.name)
    if request.priority > 0 and "priority" not in rights.grants:
        job.warnings.append(
            f"priority {request.priority} was lowered to 0: this key lacks the right `priority`"
        )
        request.priority = 0
    if request.stream:
        # Clients choose stream ids, and a stream's jobs share its artifacts.
        request.stream = hashlib.sha256(f"{rights.owner} {request.stream}".encode()).hexdigest()
    return job


def _validate_input(request: Submit, frames: list[bytes], max_input_bytes: int) -> None:
    input_bytes = len(frames[0]) if frames else request.size
    if len(frames) > 1 or input_bytes is None or bool(frames) == bool(request.sha256):
        raise ProtocolError(
            f"expected either one frame of input or sha256 and size, got {len(frames)} frames, "
            f"sha256={request.sha256}, size={request.size}"
        )
    max_bytes = min(max_input_bytes, INLINE_BYTES if frames else math.inf)
    if input_bytes > max_bytes:
        raise ProtocolError(
            f"{request.name}: input size {input_bytes:,} is past the limit of {max_bytes:,} bytes"
        )
