"""Validated models of clients' messages. Unknown fields are ignored."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from portfolio_protocol.kinds import JOB_KINDS, Kind

Id = Annotated[str, Field(pattern=r"^[0-9A-Za-z_-]{1,64}$")]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Word = Annotated[str, Field(max_length=128)]
Int63 = Annotated[int, Field(ge=0, lt=2**63)]
Literal32 = Annotated[int, Field(gt=-(2**31), lt=2**31)]
Seconds = Annotated[float, Field(ge=0, le=1e9)]
Name = Annotated[str, Field(max_length=4096)]


class Message(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)


class Question(Message):
    """A request with one reply, which echoes its `ref`."""

    ref: Id | None = None


class Hello(Question):
    pass


class ListEngines(Question):
    pass


class ListWorkers(Question):
    pass


class ListJobs(Question):
    limit: Annotated[int, Field(gt=0, le=1000)] = 50


class Look(Question):
    job: Id


class Health(Question):
    pass


class ClearCache(Question):
    pass


class Params(Message):
    """The parameters that affect the answer. Their names and order are part of the cache key."""

    ignore_header: bool = False
    variables: Int63 = 0
    base: Int63 = 0
    """For a query: the bytes of clauses that its solver holds already."""

    projection: list[Literal32] | None = None
    weights: dict[Annotated[str, Field(pattern=r"^-?[0-9]{1,10}$")], str] = Field(default_factory=dict)
    assume: list[Literal32] = Field(default_factory=list)
    epsilon: Annotated[float, Field(ge=0.001, le=1000)] | None = None
    delta: Annotated[float, Field(ge=1e-12, lt=1)] | None = None
    guarantee: Literal["exact", "pac", "almost-uniform", "heuristic"] | None = None
    marginals: bool = False
    samples: Annotated[Int63, Field(gt=0)] = 1
    first: Int63 = 0
    """The number of the seed's samples to skip."""

    total: Int63 = 0
    """The sample count of the entire stream. If set, the job may return fewer than `samples`."""

    ordered: bool = True
    """Whether engines are preferred in a fixed order, rather than by which is ready first."""

    output: Name | None = None
    pins: dict[Name, Annotated[str, Field(pattern=r"^-?0x[0-9a-f]+$")]] = Field(default_factory=dict)
    per: Name | None = None

    depth: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    shortest: bool = False
    certify: bool = False
    proof: bool = False
    reset: list[Name] = Field(default_factory=list)
    reset_frames: Annotated[int, Field(gt=0, le=10_000)] = 1
    ignore_frames: Annotated[int, Field(ge=0, le=10_000)] = 0
    """For `equiv`: the number of frames after the reset in which outputs are not yet compared."""

    covers: list[Int63] = Field(default_factory=list)
    """The indices of the bad states that are covers."""

    initial: Int63 = 0
    """The number of leading bad states that are also checked during reset."""

    clock: Name | None = None
    by_name: bool = False
    """Whether it is an error to match ports by their order."""

    split: Int63 = 0
    """The bytes in the first of two circuits."""

    names: Annotated[list[Name], Field(min_length=2, max_length=2)] | None = None

    strong: bool = False
    effort: Annotated[Seconds, Field(gt=0)] = 5.0
    """The CPU time limit of an anytime search."""

    properties: Annotated[list[Name], Field(max_length=20_000)] = Field(default_factory=list)
    property_kinds: list[Literal["assert", "cover", "live"]] = Field(default_factory=list)
    induction_traces: bool = False
    fail_fast: bool = False
    """Whether the job ends soon after its first failed goal."""


class Submit(Message):
    job: Id
    kind: Kind
    name: Name = "input"
    format: Literal["text", "literals"] = "text"
    sha256: Sha256 | None = None
    size: Annotated[Int63, Field(gt=0)] | None = None
    params: Params = Field(default_factory=Params)
    solver: Id | None = None
    stream: Id | None = None
    """The jobs of one stream share the first job's artifact, and are not stored."""

    engines: Annotated[list[Word], Field(min_length=1, max_length=64)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    timeout: Seconds | None = None
    run_timeout: Seconds | None = None
    memory: Annotated[Int63, Field(gt=0)] | None = None
    cores: Annotated[Int63, Field(gt=0)] | None = None
    priority: Annotated[int, Field(ge=-1000, le=1000)] = 0
    client: Word = ""
    cache: bool = True
    detach: bool = False
    progress: bool = False

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        kind = JOB_KINDS[self.kind]
        if unexpected_params := self.params.model_fields_set - kind.params:
            raise ValueError(
                f"kind {self.kind} does not accept params {', '.join(sorted(unexpected_params))}"
            )
        if kind.is_incremental != (self.solver is not None):
            raise ValueError(
                f"solver is required for a query and forbidden otherwise, got kind={self.kind}"
                f", solver={self.solver!r:.40}"
            )
        if self.detach and (self.stream or self.solver):
            raise ValueError(
                "detach=True cannot be combined with stream or solver"
                f", got stream={self.stream}, solver={self.solver!r:.40}"
            )
        return self

    @property
    def delivery_seconds(self) -> float:
        """The margin before `timeout` at which the job is stopped, to deliver its interim answer in time."""
        return min(0.3, (self.timeout or 0) / 10) * JOB_KINDS[self.kind].is_anytime

    @property
    def answer_seed(self) -> int | None:
        """The seed, if it determines the answer and not only the fastest engine."""
        params = self.params
        is_estimate = params.epsilon or params.delta or params.guarantee not in (None, "exact")
        return self.seed if JOB_KINDS[self.kind].is_seeded or is_estimate else None

    @property
    def is_cacheable(self) -> bool:
        """Unordered samples have a random seed, and so are never requested again."""
        return self.cache and self.params.ordered and not (self.solver or self.stream)

    @property
    def needs_checked_answer(self) -> bool:
        return self.params.certify

    @property
    def needs_fresh_answer(self) -> bool:
        """Proofs are too large to cache."""
        return self.params.proof

    @property
    def solver_bytes(self) -> int:
        return self.params.base

    @property
    def workload_class(self) -> str:
        """Equal for jobs whose engine timings are comparable."""
        params = self.params
        flags = (
            params.certify or params.proof,
            self.answer_seed is not None,
            params.marginals,
            params.shortest,
        )
        return " ".join([self.kind, *(str(int(flag)) for flag in flags), *sorted(self.engines or ())])


class Watch(Message):
    job: Id
    progress: bool = False


class Cancel(Message):
    job: Id


class CloseSolver(Message):
    solver: Id


class Chunk(Message):
    sha256: Sha256
    offset: Int63


def format_validation_error(error: ValidationError) -> str:
    """The first five errors on one line, each after the path of its field."""
    details = error.errors(include_url=False)[:5]
    return "; ".join(
        f"{'.'.join(map(str, detail['loc'])) or 'request':.200}: {detail['msg']}" for detail in details
    )
