"""Job results, progress events and the client's exceptions."""

import io
import itertools
import json
import struct
from collections.abc import Container, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from portfolio.client.advice import generate_advice
from portfolio.client.properties import Property
from portfolio.client.samples import PackedSamples, unpack_literals
from portfolio_protocol.frames import Header

if TYPE_CHECKING:
    from numpy.typing import NDArray

INTEGER_FIELDS = ("failed", "core", "correction", "backbone", "backdoor")

_BATCH_SIZE = 1 << 16
_SATISFIABLE = 10
_ANSWER_FIELDS = (
    *("model", "names", "count", "counts", "interval", "marginals", "samples"),
    *(*INTEGER_FIELDS, "source", "labels", "analysis"),
)


class PortfolioError(Exception):
    """The daemon cannot be reached, or has rejected a request. A job that fails has a result instead."""


class InputTooLargeError(PortfolioError):
    """The input exceeds the daemon's size limit, so it was not sent."""


class DesignError(PortfolioError):
    """The Verilog is invalid or unsupported, so it was not sent."""


class SamplingError(PortfolioError):
    """A sample stream ended early. `result` has the cause, and any samples drawn before a timeout."""

    def __init__(self, result: "Result") -> None:
        super().__init__(f"{result.status}: {result.message}")
        self.result = result


class EngineProgress(NamedTuple):
    name: str
    state: str
    """`running`, `paused`, or the outcome of its attempt."""

    seconds: float


class Progress(NamedTuple):
    job: str
    stage: str
    """`uploading`, `queued`, `reading` or `racing`."""

    seconds: float
    engines: list[EngineProgress]
    remaining: list[float | None] | None = None
    """The bounds of an 80% prediction interval for the remaining seconds. None if unknown."""

    safe_depths: Mapping[str, int] = {}
    """For the open properties of a design, up to 100: the last frame shown free of failure."""

    @classmethod
    def of(cls, header: Header) -> "Progress":
        engines = [
            EngineProgress(engine["name"], engine["state"], engine["seconds"]) for engine in header["engines"]
        ]
        return cls(
            header["job"],
            header["stage"],
            header["seconds"],
            engines,
            header.get("remaining"),
            header.get("safe_depths", {}),
        )


class Result:
    """The result of a job. The fields are those of `--json`, which `docs/commands.md` describes."""

    def __init__(self, header: Header, frames: list[bytes]) -> None:
        self.job: str | None = header["job"]
        self.status: str = header["status"]
        self.engine: str | None = header["engine"]
        self.seconds: float = header["seconds"]
        self.cached: bool = header["cached"]
        self.checked: bool = header["checked"]
        self.guarantee: str | None = header.get("guarantee")
        self.attempts: list[dict[str, Any]] = header["attempts"]
        self.warnings: list[str] = header["warnings"]
        self.message: str | None = header.get("message")
        self.seed: int | None = header.get("seed")
        self.verdict: str | None = header.get("verdict")
        """For an explanation interrupted by a timeout: the status that it would have had."""
        self.minimal: bool | None = header.get("minimal")
        self.fewest: bool | None = header.get("fewest")
        self.complete: bool | None = header.get("complete")
        self.strong: bool | None = header.get("strong")
        self.smallest: bool | None = header.get("smallest")
        self.ports: dict[str, int] | None = dict(header["ports"]) if "ports" in header else None
        """For a circuit's samples: the width of each input."""
        self._header, frame_iterator = header, iter(frames)
        self._goals = [
            (goal, [*itertools.islice(frame_iterator, len(goal["frames"]))])
            for goal in header.get("goals", ())
        ]
        self._frames = dict(zip(header.get("frames", ()), frames, strict=False))
        # `samples` or `proof` is the last named frame, and may continue in further frames.
        for name in self._frames.keys() & {"samples", "proof"}:
            self._frames[name] = b"".join(frames[header["frames"].index(name) :])
        self.proof = self._frames.get("proof")
        """The proof, in binary LRAT."""
        self._model_bits = self._frames.get("model")
        if models := self._frames.get("models"):
            self._model_bits = models[: (header["variables"] + 7) // 8]

    @classmethod
    def without_answer(
        cls, job: str | None, status: str, message: str | None, seconds: float = 0.0
    ) -> "Result":
        fields = {"job": job, "status": status, "engine": None, "seconds": round(seconds, 6), "cached": False}
        return cls({**fields, "checked": False, "attempts": [], "warnings": [], "message": message}, [])

    @cached_property
    def model(self) -> list[int] | None:
        """When `sat`, a signed literal for every variable. For a QBF, the outermost assignment."""
        if "move" in self._frames:
            return self._read_integers("move")
        return [literal for batch in self.model_batches() for literal in batch] if self.has_model else None

    @cached_property
    def names(self) -> list[str] | None:
        """For a QCIR file whose names are not numbers: the variable names, in the order of `model`."""
        return self._frames["names"].decode().split() if "names" in self._frames else None

    @cached_property
    def count(self) -> str | None:
        """A decimal string, since the count may be too long for `int` to parse and too small for `float`."""
        if self.counts and self.status == "counted":
            import decimal

            with decimal.localcontext(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX):
                return str(sum(decimal.Decimal(count or 0) for count in self.counts.values()))
        return self._frames["count"].decode() if "count" in self._frames else None

    @cached_property
    def counts(self) -> dict[int, str | None] | None:
        """With `per`: the count for each value, or None if it is not yet computed."""
        counts_by_value = {
            goal["value"]: frames[0].decode() if frames else None
            for goal, frames in self._goals
            if "value" in goal
        }
        return counts_by_value or None

    @cached_property
    def properties(self) -> list[Property] | None:
        """For `check` and `equiv`."""
        return [Property(*goal) for goal in self._goals if "kind" in goal[0]] or None

    @cached_property
    def interval(self) -> list[str] | None:
        """For an approximate count, the lower and upper bounds of its confidence interval."""
        return (
            [self._frames[bound].decode() for bound in ("least", "most")] if "least" in self._frames else None
        )

    @cached_property
    def variables(self) -> list[int] | None:
        """The variables of `samples` and `marginals`, in order."""
        return self._read_integers("variables")

    @cached_property
    def marginals(self) -> dict[int, float] | None:
        """For each counted variable, the probability that it is true."""
        if "marginals" not in self._frames:
            return None
        return {variable: value for batch in self.marginal_batches() for variable, value in batch.items()}

    @cached_property
    def packed_samples(self) -> PackedSamples | None:
        if "samples" not in self._frames:
            return None
        return PackedSamples(self._view_integers("variables"), self._frames["samples"])

    @cached_property
    def samples(self) -> list[Any] | None:
        """Each sample has one signed literal per entry of `variables`, or one value per entry of `ports`."""
        if (packed := self.packed_samples) is None:
            return None
        if self.ports is None:
            return packed.to_lists()
        rows = (
            zip(*packed.split_columns(self.ports.values()), strict=True) if self.ports else [()] * len(packed)
        )
        return [dict(zip(self.ports, row, strict=True)) for row in rows]

    @cached_property
    def array(self) -> "NDArray[Any] | None":
        """The samples as booleans: one row per sample, and one column per entry of `variables`."""
        return None if self.packed_samples is None else self.packed_samples.to_array()

    @cached_property
    def failed(self) -> list[int] | None:
        """When a query is `unsat`, an unsatisfiable subset of its assumptions."""
        return self._read_integers("failed")

    @cached_property
    def core(self) -> list[int] | None:
        """The 1-based clause indices of an unsatisfiable core."""
        return self._read_integers("core")

    @cached_property
    def correction(self) -> list[int] | None:
        """The 1-based indices of clauses whose removal makes the formula satisfiable."""
        return self._read_integers("correction")

    @cached_property
    def backbone(self) -> list[int] | None:
        return self._read_integers("backbone")

    @cached_property
    def backdoor(self) -> list[int] | None:
        """Literals or, if it is `strong`, variables."""
        return self._read_integers("backdoor")

    @cached_property
    def source(self) -> list[dict[str, Any]] | None:
        """The clauses of `core` and `correction`, each with its source location."""
        return self.document("source")  # type: ignore[no-any-return]

    @cached_property
    def labels(self) -> dict[int, str] | None:
        """The input file's names for the variables of an explanation."""
        return {int(key): name for key, name in (self.document("labels") or {}).items()} or None

    @cached_property
    def analysis(self) -> dict[str, Any] | None:
        return _build_analysis(self.parts) if self.parts else None

    @cached_property
    def parts(self) -> "dict[str, Result]":
        """The results of the parts of an analysis, by name."""
        return {
            goal["part"]: Result(self._header | {"goals": (), "message": None} | goal, frames)
            for goal, frames in self._goals
            if "part" in goal
        }

    def document(self, frame: str) -> Any:
        """Parse the frame named `frame` as JSON. Return None if it is absent."""
        return json.loads(self._frames.get(frame, "null"))

    def _read_integers(self, frame: str) -> list[int] | None:
        return self._view_integers(frame).tolist() if frame in self._frames else None

    def _view_integers(self, frame: str) -> memoryview:
        # The protocol is little-endian, like every supported platform.
        return memoryview(self._frames.get(frame, b"")).cast("i")

    def has_frame(self, frame: str) -> bool:
        return frame in self._frames

    @cached_property
    def queries(self) -> "list[Result] | None":
        """For an iCNF file, the answer to each query."""
        return list(self.iter_queries()) if "queries" in self._frames else None

    def iter_queries(self) -> "Iterator[Result]":
        integers, models = iter(self._view_integers("queries")), io.BytesIO(self._frames.get("models", b""))
        for verdict in integers:
            failed_assumptions = list(iter(integers.__next__, 0))
            if verdict == _SATISFIABLE:
                frame = models.read((self._header["variables"] + 7) // 8)
                fields = {"status": "sat", "checked": True, "frames": ["model"] if frame else []}
            else:
                frame = struct.pack(f"<{len(failed_assumptions)}i", *failed_assumptions)
                fields = {"status": "unsat", "checked": False, "frames": ["failed"]}
            yield Result(self._header | fields, [frame])

    def in_batches(self, size: int) -> "Iterator[Result]":
        """Yield copies of this result that partition its samples into batches of at most `size`."""
        if (packed := self.packed_samples) is not None:
            for start in range(0, len(packed), size):
                yield Result(self._header, [self._frames["variables"], packed.get_rows(start, size)])

    def model_batches(self) -> Iterator[list[int]]:
        """Yield the model in batches, for a model that is too large for one list."""
        variable_count = self._header["variables"] if self._model_bits else 0
        return unpack_literals(range(1, variable_count + 1), self._model_bits or b"")

    def integer_batches(self, frame: str) -> Iterator[list[int]]:
        integers = self._view_integers(frame)
        return (
            integers[start : start + _BATCH_SIZE].tolist() for start in range(0, len(integers), _BATCH_SIZE)
        )

    def marginal_batches(self) -> Iterator[dict[int, float]]:
        probabilities = memoryview(self._frames.get("marginals", b"")).cast("d")
        starts = range(0, len(probabilities), _BATCH_SIZE)
        for start, variables in zip(starts, self.integer_batches("variables"), strict=False):
            yield dict(zip(variables, probabilities[start : start + _BATCH_SIZE], strict=True))

    @property
    def has_model(self) -> bool:
        return self._model_bits is not None

    def to_json(self, model: bool = True, exclude: Container[str] = ()) -> dict[str, Any]:
        """If `model` is false, omit all answer fields, such as the model, count or samples.

        `exclude` names answer fields to omit without unpacking them.
        """
        fields = {
            key: value
            for key, value in self._header.items()
            if key not in ("v", "type", "ref", "frames", "claim", "rank")
        }
        if self.properties is not None:
            del fields["goals"]
            if "properties" not in exclude:
                fields["properties"] = [verdict.to_json(trace=model) for verdict in self.properties]
        if not model:
            return fields
        fields.pop("goals", None)
        if "queries" not in exclude and self.queries is not None:
            answers = (query.to_json() for query in self.queries)
            fields["queries"] = [
                {key: answer[key] for key in ("status", "model", "failed") if key in answer}
                for answer in answers
            ]
        keys = (key for key in _ANSWER_FIELDS if key not in exclude)
        return fields | {key: value for key in keys if (value := getattr(self, key)) is not None}

    def __bool__(self) -> NoReturn:
        raise TypeError("the truth value of a Result is ambiguous: test its status attribute")

    def __repr__(self) -> str:
        return f"<Result {self.status}: {self.engine or self.message}>"


def _build_analysis(parts: Mapping[str, Result]) -> dict[str, Any]:
    """Combine the results in `parts`. After a timeout, any part except `race` may be missing."""
    race, backdoor_result = parts["race"], parts.get("backdoor")
    timeline = race.to_json(model=False)["timeline"]
    winner_cpu_seconds = sum(entry["cpu_seconds"] for entry in timeline if entry["name"] == race.engine)
    analysis: dict[str, Any] = {
        "race": {
            "status": race.status,
            "engine": race.engine,
            "seconds": winner_cpu_seconds,
            "timeline": timeline,
        },
        "backdoor": None,
        **{
            name: parts[name].document("facts") if name in parts else None
            for name in ("structure", "run_times")
        },
    }
    if backdoor_result is not None and backdoor_result.backdoor is not None:
        analysis["backdoor"] = {
            "verdict": backdoor_result.verdict or backdoor_result.status,
            "literals": backdoor_result.backdoor,
            "strong": backdoor_result.strong,
            "smallest": backdoor_result.smallest,
            "labels": backdoor_result.labels or {},
        }
    return analysis | {"advice": list(generate_advice(analysis))}
