"""Job options, and their encoding in a request."""

import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypedDict

from portfolio.client.properties import Property
from portfolio.client.results import Progress
from portfolio_protocol.frames import Header
from portfolio_protocol.sizes import parse_size

Kind = Literal["solve", "count", "sample", "check", "equiv", "explain", "backdoor", "analyze"]

ANALYSIS_SECONDS = 30.0


class Options(TypedDict, total=False):
    timeout: float | None
    """Seconds of wall time from the call, including queue time."""

    run_timeout: float | None
    """Seconds of running time. Time spent queued or preempted does not count."""

    memory: int | str | None
    """The total limit for the job's engines: bytes, or a size such as "4G"."""

    cores: int | None
    engines: Sequence[str] | None
    seed: int | None
    """Default: 0, or a random seed for a `sample` job."""

    priority: int
    cache: bool
    """False disables cache lookup, job deduplication and caching of the result."""

    detach: bool
    """The job continues after the client disconnects. `submit` returns once the daemon has persisted it."""

    name: str
    """The input's name in messages."""

    variables: int
    """For clauses from memory: the number of variables, if the last ones do not occur."""

    ignore_header: bool
    projection: Sequence[int] | None
    weights: Mapping[int, object] | None
    """For counts and samples. A weight is a number, a `Fraction`, or text such as "1/4"."""

    assume: Sequence[int] | None
    epsilon: float | None
    delta: float | None
    """For a count. Setting `epsilon` or `delta` allows an approximate count."""

    marginals: bool | None
    """For a count: also compute each counted variable's probability of being true."""

    guarantee: str | None
    """The weakest acceptable guarantee: "exact", "pac" or "almost-uniform", or "heuristic"."""

    samples: int
    """The number of samples. `Client.sample` sets it."""

    output: str | None
    pins: Mapping[str, int] | None
    per: str | None
    """For a circuit: `output` is the constraint, `pins` fixes inputs, and `per` is the input to group by."""

    depth: int | None
    shortest: bool
    certify: bool
    reset: Sequence[str] | None
    reset_frames: int | None
    """`depth` to `reset_frames` are as in `portfolio check`. `solve` takes `certify` too."""

    ignore_frames: int | None
    """For `equiv`: the number of frames after the reset in which outputs are not yet compared."""

    properties: Sequence[str] | None
    property_kinds: Sequence[str] | None
    """For `check` and `explain`: as `--property` and `--kind`."""

    induction_traces: bool | None
    """Whether a property with no verdict gets a counterexample to induction."""

    fail_fast: bool | None
    """Whether `check` ends soon after the first failure. Default: only for a SymbiYosys task."""

    proof: bool
    """Implies `certify`, and returns the proof of an `unsat` result, or the certificate of each pass."""

    strong: bool
    effort: float | None
    """For a backdoor or an analysis: the CPU seconds that each search may take. Default: 5."""

    on_progress: Callable[[Progress], object] | None
    on_property: Callable[[Property], object] | None
    """Called once per property, as soon as it has a verdict. Only `AsyncClient` takes `async def`."""


_PARAMS = (
    "variables",
    "ignore_header",
    "projection",
    "weights",
    "assume",
    "epsilon",
    "delta",
    "marginals",
    "guarantee",
    "samples",
    "output",
    "pins",
    "per",
    "depth",
    "shortest",
    "certify",
    "proof",
    "reset",
    "reset_frames",
    "ignore_frames",
    "properties",
    "property_kinds",
    "induction_traces",
    "fail_fast",
    "strong",
    "effort",
)


def generate_seed() -> int:
    return int.from_bytes(os.urandom(4)) >> 1


def to_request(kind: str, options: Options) -> Header:
    if unknown_keys := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unknown options: {', '.join(sorted(unknown_keys))}")
    request: Header = {key: value for key, value in options.items() if value is not None}
    for key in request.keys() & {"projection", "assume"}:
        request[key] = list(map(operator.index, request[key]))
    if "weights" in request:
        request["weights"] = {str(literal): str(weight) for literal, weight in request["weights"].items()}
    if "pins" in request:
        request["pins"] = {name: hex(operator.index(value)) for name, value in request["pins"].items()}
    for key in request.keys() & {"reset", "properties", "property_kinds"}:
        request[key] = [request[key]] if isinstance(request[key], str) else list(request[key])
    request.pop("on_property", None)
    request["params"] = {key: request.pop(key) for key in _PARAMS if key in request}
    if kind == "sample" and "seed" not in request:
        request["seed"], request["params"]["ordered"] = generate_seed(), False
    if kind == "analyze":
        request.setdefault("timeout", ANALYSIS_SECONDS)
    if request.pop("on_progress", None):
        request["progress"] = True
    if isinstance(request.get("memory"), str):
        request["memory"] = parse_size(request["memory"])
    if "engines" in request:
        engines = request["engines"]
        request["engines"] = engines.split(",") if isinstance(engines, str) else list(engines)
    return request
