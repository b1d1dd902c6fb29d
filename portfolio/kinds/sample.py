"""Random sampling of models.

Drawing is never raced, since taking the first to finish would bias samples towards easy models. Engines race
only to build a sampler. Its samples form one infinite sequence per seed, in fixed-size blocks that each have
a derived seed. Any range of the sequence is therefore the same on any number of cores.
"""

import hashlib
import time
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from portfolio.checks.diagnostics import describe_array
from portfolio.checks.samples import InvalidSampleError, SampleChecker
from portfolio.engine import Run, SampleEngine, Sampler
from portfolio.formats import InputError, Limits
from portfolio.kinds.base import EncodedAnswer, Goal, RejectedError, Split, SplittableGoal
from portfolio.kinds.counting_input import read_counting_problem, validate_probability_weights
from portfolio.kinds.sat_answers import encode_unsat
from portfolio.kinds.stimulus import Stimulus
from portfolio.problems import Cnf, Counting, Samples, Unsat
from portfolio.problems.counting import sample_bernoulli
from portfolio.transforms.normalise_counting import normalise_counting
from portfolio_protocol.frames import SAMPLE_BYTES

_MAX_BLOCK_VALUES = 1 << 23
_MAX_BATCH_VALUES = 1 << 24
"""Maximum samples x variables in one job of a stream, which is submitted before the sample width is known."""

_PILOT_SAMPLES, _PILOT_SECONDS = 256, 0.02

_SAMPLE_SECONDS, _VALUE_SECONDS = 3e-6, 3e-8
"""Cost of checking and delivery, per sample and per value, which is independent of the engine."""

_HEURISTIC_PENALTY_SECONDS = 2.0
"""Added to a heuristic sampler's estimated time, so that one with a guarantee has longer to finish."""


class SamplerArtifact(NamedTuple):
    sampler: Sampler
    seconds_per_sample: float


class SampleGoal(SplittableGoal):
    task = "sample"

    def __init__(
        self, original: Counting, params: Mapping[str, Any], stimulus: Stimulus | None = None
    ) -> None:
        self._ports = (
            {"ports": [[name, len(bits)] for name, bits in stimulus.ports.items()]} if stimulus else {}
        )
        # Omit the weights, which would be slow to unpickle in every subtask.
        self._original = Counting(original.possible(), original.projection)
        self._probabilities = original.chances()[0]
        self._has_zero_weights = self._original.formula is not original.formula
        self._normalised = normalise_counting(original)
        self.problem = self._normalised.problem
        self.parts = self.problem.parts
        self.guarantee = params["guarantee"] or "almost-uniform"
        self.ordered = params["ordered"]
        self._sample_range = range(params["first"], params["first"] + params["samples"])
        self._total_samples = max(params["total"], params["samples"])

    def compute_artifact_key(self) -> str:
        formula_digest = hashlib.sha256(self.problem.formula.literals.data).hexdigest()
        return f"{formula_digest} {self.problem.digest()}"

    def solve_trivially(self) -> EncodedAnswer | None:
        return self._encode_no_models() if self._normalised.known_count == 0 else None

    def solve(self, engine: SampleEngine, run: Run) -> EncodedAnswer | Split | None:
        sampler = engine.solve(self.problem, Run(options=run.options))
        if sampler is None:
            return None
        if isinstance(sampler, Unsat):
            return self._encode_no_models(engine)
        if not isinstance(sampler, Sampler):
            raise RejectedError(f"expected a Sampler or Unsat, got {type(sampler).__name__}")
        # A pilot run validates the sampler and measures its speed. The pilot samples are discarded.
        start_time, batches = time.process_time(), []
        for batch in self._draw_batches(sampler, np.random.SeedSequence(0)):
            batches.append(batch)
            if (elapsed_seconds := time.process_time() - start_time) > _PILOT_SECONDS or sum(
                map(len, batches)
            ) >= _PILOT_SAMPLES:
                pilot_samples = np.concatenate(batches)
                self._check_samples(pilot_samples[:_PILOT_SAMPLES])
                artifact = SamplerArtifact(sampler, elapsed_seconds / len(pilot_samples))
                digest = f"{self._get_block_size(sampler)} {hashlib.sha256(batches[0].tobytes()).hexdigest()}"
                return self._make_split(engine, artifact, run, reused=False)._replace(
                    artifact=artifact, digest=digest
                )
        return None

    def reuse_artifact(self, engine: SampleEngine, artifact: SamplerArtifact, run: Run) -> Split:
        return self._make_split(engine, artifact, run, reused=True)

    def solve_subtask(self, artifact: SamplerArtifact, index: int, run: Run) -> EncodedAnswer | None:
        block_size = self._get_block_size(artifact.sampler)
        block_index = self._sample_range.start // block_size + index
        start, stop = (
            max(self._sample_range.start - block_index * block_size, 0),
            min(self._sample_range.stop - block_index * block_size, block_size),
        )
        batches, sample_count = [], 0
        for batch in self._draw_batches(
            artifact.sampler, np.random.SeedSequence(run.seed, spawn_key=[block_index])
        ):
            batches.append(batch)
            if (sample_count := sample_count + len(batch)) >= stop:
                samples = np.concatenate(batches)[start:stop]
                fields = {"status": "sampled", "checked": self._check_samples(samples)}
                return EncodedAnswer(fields, [self._pack_samples(samples)])
        return None

    def _make_split(self, engine: SampleEngine, artifact: SamplerArtifact, run: Run, reused: bool) -> Split:
        sampler, guarantee = artifact.sampler, engine.capabilities.guarantee
        fields = {"guarantee": guarantee, **sampler.facts, "status": "sampled", "checked": True}
        fields |= {**self._ports, "seed": run.seed, "reused": reused, "frames": ["variables", "samples"]}
        partial_answer = EncodedAnswer(fields, [(self._original.columns + 1).astype("<i4").tobytes()])
        block_size, is_heuristic = self._get_block_size(sampler), guarantee == "heuristic"
        subtask_count = self._sample_range[-1] // block_size - self._sample_range.start // block_size + 1
        avoidable_seconds = max(
            0.0, artifact.seconds_per_sample - _VALUE_SECONDS * len(self._original.counted) - _SAMPLE_SECONDS
        )
        estimated_seconds = (
            self._total_samples * avoidable_seconds + _HEURISTIC_PENALTY_SECONDS * is_heuristic
        )
        return Split(
            partial_answer,
            None,
            subtask_count,
            "concatenate",
            estimated_seconds,
            sampler.slow or is_heuristic,
        )

    def _get_block_size(self, sampler: Sampler) -> int:
        return max(1, min(sampler.quota, _MAX_BLOCK_VALUES // (len(self._original.counted) + 1)))

    def _draw_batches(self, sampler: Sampler, seed: np.random.SeedSequence) -> Iterator[Samples]:
        """Yield batches over the original counted variables. Also sample the variables in no clause."""
        sampler_rng, free_variable_rng = map(np.random.default_rng, seed.spawn(2))
        width, block_size = len(self._original.counted), self._get_block_size(sampler)
        for batch in sampler.draw(sampler_rng):
            shape = batch.shape[1:] if isinstance(batch, np.ndarray) and batch.dtype == np.bool_ else None
            if shape != (len(self.problem.counted),) or not len(batch):
                raise RejectedError(
                    f"expected a boolean batch of shape (n, {len(self.problem.counted)}) with n > 0, "
                    f"got {describe_array(batch)}"
                )
            if len(self._normalised.columns) == width:
                yield batch[:block_size, :width]
            else:
                yield self._normalised.restore_values(
                    batch[:block_size],
                    sample_bernoulli(free_variable_rng, len(batch[:block_size]), self._probabilities),
                )

    def _check_samples(self, samples: Samples) -> bool:
        try:
            return SampleChecker(self._original).verify_samples(samples)
        except InvalidSampleError as error:
            raise RejectedError(str(error)) from None

    def _pack_samples(self, samples: Samples) -> bytes:
        """A zero-variable sample is padded to one byte, so that the length gives the sample count."""
        return np.packbits(samples, axis=1, bitorder="little").tobytes() or bytes(len(samples))

    def _encode_no_models(self, engine: SampleEngine | None = None) -> EncodedAnswer:
        encoded = encode_unsat(engine)
        encoded.fields["message"] = (
            f"the formula has no model{' with positive weight' * self._has_zero_weights} to sample"
        )
        return encoded


def load_input(
    file: BinaryIO, input_format: str, params: Mapping[str, Any], limits: Limits
) -> tuple[Goal, list[str]]:
    problem, warnings, stimulus = read_counting_problem(file, input_format, params, limits)
    if params["guarantee"] == "pac":
        raise InputError("guarantee must be exact, almost-uniform or heuristic for sample, got pac")
    validate_probability_weights(problem)
    if params["total"]:
        params = {
            **params,
            "samples": min(params["samples"], max(1, _MAX_BATCH_VALUES // (len(problem.counted) + 1))),
        }
    max_samples = SAMPLE_BYTES // max(1, (len(problem.counted) + 7) // 8)
    if params["samples"] > max_samples:
        raise InputError(
            f"samples ({params['samples']:,}) exceeds the per-job limit: "
            f"the limit for one job is {max_samples:,} samples of this formula: use a stream"
        )
    return SampleGoal(problem, params, stimulus), warnings


def warm_up() -> None:
    SampleChecker(Counting(Cnf.of([[1, 2]]), [1])).verify_samples(np.zeros((1, 1), np.bool_))
