"""The properties of each job kind, shared by the daemon and the worker. `portfolio.kinds` has the loaders."""

from typing import Literal, NamedTuple

Kind = Literal["solve", "query", "count", "sample", "check", "equiv", "explain", "backdoor", "analyze"]


class JobKind(NamedTuple):
    engine_task: str
    """The task whose kernels its loader needs. The parsed input may belong to another task."""

    params: set[str]
    is_seeded: bool = False
    """Whether the seed always determines the answer."""

    is_anytime: bool = False
    """Whether an interim answer is returned on timeout."""

    is_incremental: bool = False


_FORMULA = {"ignore_header", "variables"}
_COUNTING = _FORMULA | {"projection", "weights", "assume", "guarantee", "output", "pins"}
_CHECKING = {"depth", "shortest", "certify", "reset", "reset_frames", "covers", "initial", "clock"}
_CHECKING |= {"properties", "property_kinds"}
_COMPARING = {"depth", "certify", "reset", "reset_frames", "ignore_frames", "split", "names", "by_name"}

JOB_KINDS: dict[str, JobKind] = {
    "solve": JobKind("sat", _FORMULA | {"certify", "proof"}),
    "query": JobKind("sat", {"variables", "base"}, is_incremental=True),
    "count": JobKind("count", _COUNTING | {"epsilon", "delta", "marginals", "per"}),
    "sample": JobKind("sample", _COUNTING | {"samples", "first", "total", "ordered"}, is_seeded=True),
    "check": JobKind("circuit", _CHECKING | {"induction_traces", "fail_fast", "proof"}),
    "equiv": JobKind("circuit", _COMPARING),
    "explain": JobKind("explain", _CHECKING | _FORMULA, is_anytime=True),
    "backdoor": JobKind("analysis", _FORMULA | {"strong", "effort"}, is_seeded=True, is_anytime=True),
    "analyze": JobKind("analysis", _FORMULA | {"effort"}, is_anytime=True),
}

ENGINE_TASKS = ("sat", "qbf", "count", "sample", "circuit", "explain", "analysis")
