"""Bit-parallel rejection sampling: randomise the inputs, evaluate the gates, and accept the models.

Each word holds 64 trials. Each model has a distinct input assignment, so all are equally likely. It needs
no search, and is fastest on any circuit that a large enough fraction of the inputs satisfies.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from portfolio.engine import Capabilities, Run, SampleEngine, Sampler, hookimpl
from portfolio.problems import Counting, Samples
from portfolio.solvers.counting.gates import Circuit, find_circuit

_PILOT_WORK, _QUOTA_WORK, _BATCH_WORK = 1 << 25, 1 << 27, 1 << 22
"""In units of literals times words; a core processes a few units per nanosecond."""

_PILOT_MODELS = 16
_SLOW_WORK = 1 << 14
_MAX_WORDS = 256


class RejectionSampler(Sampler):
    def __init__(self, problem: Counting, circuit: Circuit) -> None:
        self._circuit, self._literals, self._columns = circuit, problem.formula.literals, problem.columns
        literal_count = len(self._literals) + len(circuit.gate_clauses)
        self._word_count = min(max(1, _BATCH_WORK // literal_count), _MAX_WORDS)
        self.batch_work = literal_count * self._word_count
        """The work of one batch of trials."""

    def draw(self, random: np.random.Generator) -> Iterator[Samples]:
        for values, accepted in self.simulate_batches(random):
            (words,) = accepted.nonzero()
            lanes = np.unpackbits(accepted[words].view(np.uint8), bitorder="little").reshape(-1, 64).nonzero()
            for start in range(0, len(lanes[0]), 1024):
                word, bit = words[lanes[0][start : start + 1024]], lanes[1][start : start + 1024]
                rows = values.view(np.uint8)[self._columns + 1, (8 * word + bit // 8)[:, None]]
                yield (rows >> (bit % 8).astype(np.uint8)[:, None] & 1).view(np.bool_)

    def simulate_batches(
        self, rng: np.random.Generator
    ) -> Iterator[tuple[NDArray[np.uint64], NDArray[np.uint64]]]:
        """Yield the bit-packed values of each variable and the bit mask of the trials that are models."""
        # Lazy import: listing engines must not load Numba.
        from portfolio_plugins.sample.simulation import simulate_circuit

        inputs, gates, gate_clauses = self._circuit
        while True:
            values = np.zeros((len(inputs) + len(gates) + 1, self._word_count), np.uint64)
            values[inputs] = rng.bit_generator.random_raw((len(inputs), self._word_count))
            yield values, simulate_circuit(gate_clauses, self._literals, values)


class RejectionEngine(SampleEngine):
    name = "rejection"
    version = "1"
    capabilities = Capabilities(accepts=frozenset({"projection"}), complete=False, compiled=True)
    preference = 10

    def solve(self, problem: Counting, run: Run) -> Sampler | None:
        circuit = find_circuit(problem.formula, problem.columns + 1)
        if not circuit.covers_all_variables(problem.formula):
            return None
        sampler, model_count, work = RejectionSampler(problem, circuit), 0, 0
        for _, accepted in sampler.simulate_batches(np.random.default_rng(0)):
            model_count, work = model_count + int(np.bitwise_count(accepted).sum()), work + sampler.batch_work
            if model_count >= _PILOT_MODELS or work >= _PILOT_WORK:
                break
        if not model_count:
            return None
        sampler.quota = max(64, min(sampler.quota, _QUOTA_WORK * model_count // work))
        sampler.slow = work > model_count * max(_SLOW_WORK, len(problem.formula.literals))
        return sampler

    def share(self, problem: Counting) -> float:
        # The pilot run determines within milliseconds whether the engine applies.
        return 16


@hookimpl
def portfolio_engines() -> list[SampleEngine]:
    return [RejectionEngine()]
