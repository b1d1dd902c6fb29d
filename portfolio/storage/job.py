"""A client's job, and the messages that describe it."""

import hashlib
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from portfolio.scheduler import snapshots
from portfolio.scheduler.model import Execution, Phase
from portfolio.scheduler.results import Result
from portfolio.storage.records import StagedFrames
from portfolio_protocol.frames import Header
from portfolio_protocol.messages import Submit

LOCAL_OWNER = ""
"""The user of the local socket, who can read the store anyway, and so may access all jobs."""

CACHE_EPOCH = 2
"""Increment this when a release interprets some input differently, to invalidate older cache entries."""

_STAGES = {Phase.QUEUED: "queued", Phase.QUICK_LOAD: "reading", Phase.LOADING: "reading"}


class JobKey(NamedTuple):
    """Clients choose job ids, so each owner has its own namespace."""

    id: str
    owner: str


@dataclass(eq=False)
class Job:
    request: Submit
    owner: str
    """The client's public key, or `LOCAL_OWNER`."""

    sha256: str
    submitted_at: float
    data: bytes | None = None
    """An inline input, until it is stored."""

    solver: str | None = None
    owner_name: str = ""
    warnings: list[str] = field(default_factory=list)
    stored: bool = False
    is_started: bool = False
    """Whether it has had its input, and so is a job that its client need not keep alive if detached."""

    is_damaged: bool = False
    """Whether `result` is an error in place of a row that is damaged."""

    is_delivered: bool = False
    is_input_repaired: bool = False
    submitter: bytes | None = None
    """The connection that last submitted it, which therefore has its input."""

    execution: Execution | None = None
    peers: set[bytes] = field(default_factory=set)
    """The connections waiting for the result."""

    result: Result | None = None
    staged_frames: StagedFrames | None = None
    """The frames of a large `result`, while they are being written."""

    @property
    def id(self) -> str:
        return self.request.job

    @cached_property
    def key(self) -> JobKey:
        return JobKey(self.request.job, self.owner)

    @property
    def client(self) -> str:
        """The fair-share account. Clients of the local socket are one user, so each supplies a label."""
        return f"local:{self.request.client}" if self.owner == LOCAL_OWNER else self.owner

    @property
    def idempotency_key(self) -> tuple[object, ...]:
        """The fields that must be equal in a retry of the job."""
        return self.sha256, self.request.kind, self.request.format, self.request.params

    @cached_property
    def cache_key(self) -> bytes:
        return self._hash_request(vars(self.request.params))

    @property
    def byte_fingerprint(self) -> str:
        """For an input without a fingerprint. Equal for jobs on the same bytes whose answers must agree."""
        return self._hash_request(vars(self.request.params) | {"certify": False, "proof": False}).hex()

    @property
    def is_durable(self) -> bool:
        """The client of a query or a stream retains its clauses and can resubmit, so neither is stored."""
        return self.solver is None and self.request.stream is None

    @property
    def deadline(self) -> float:
        # A query has no race for run_timeout to measure, and is rarely queued.
        timeouts = self.request.timeout, self.request.run_timeout if self.solver else None
        timeout_seconds = min((timeout for timeout in timeouts if timeout is not None), default=math.inf)
        return self.submitted_at + timeout_seconds - self.request.delivery_seconds

    @property
    def status(self) -> str:
        if self.result:
            return str(self.result.fields["status"])
        return "running" if self.execution and self.execution.phase is not Phase.QUEUED else "queued"

    def is_visible_to(self, owner: str) -> bool:
        return owner in (self.owner, LOCAL_OWNER)

    def format_result(self, result: Result, now: float) -> Result:
        fields = {"cached": False, "attempts": [], "warnings": [], **result.fields, **self._make_header(now)}
        fields.pop("wins_by_default", None)
        if self.warnings:
            fields["warnings"] = [*fields["warnings"], *self.warnings]
        input_name = fields.pop("file", None) or self.request.name
        if (line := fields.pop("line", None)) is not None:
            fields["message"] = f"{input_name}{f':{line}' if line else ''}: {fields['message']}"
        return Result({**fields, "type": "result"}, result.frames)

    def take_snapshot(self, now: float, with_goals: bool = True) -> Result:
        """Return the job's result or, if it is unfinished, its status and current verdicts."""
        if self.result:
            return self.result
        result = Result.from_status(self.status, None)
        if with_goals and self.execution and self.execution.is_multi_goal:
            result = snapshots.describe_goals(self.execution, result)
        return self.format_result(result, now)

    def to_summary(self, now: float) -> Header:
        fields, request = self.take_snapshot(now, with_goals=False).fields, self.request
        return {key: fields[key] for key in ("job", "status", "engine", "seconds", "cached")} | {
            "kind": request.kind,
            "name": request.name,
            "owner": self.owner_name,
            "priority": request.priority,
            "remaining": self.execution and snapshots.estimate_remaining_seconds(self.execution, now),
        }

    def to_progress(self, now: float) -> Header:
        execution = self.execution
        return {
            "type": "progress",
            **self._make_header(now),
            "stage": _STAGES.get(execution.phase, "racing") if execution else "uploading",
            "engines": snapshots.describe_attempts(execution, now) if execution else [],
            "remaining": execution and snapshots.estimate_remaining_seconds(execution, now),
            "safe_depths": snapshots.list_safe_depths(execution) if execution else {},
        }

    def _hash_request(self, params: dict[str, object]) -> bytes:
        """Hash every field that affects the answer. `engines` is included only if `answer_seed` is set."""
        request = self.request
        seed_key = None if request.answer_seed is None else (request.answer_seed, request.engines)
        key = f"{CACHE_EPOCH} {request.kind} {request.format} {self.sha256} {params} {seed_key}"
        return hashlib.sha256(key.encode()).digest()

    def _make_header(self, now: float) -> Header:
        return {"job": self.id, "seconds": round(now - self.submitted_at, 6)}
