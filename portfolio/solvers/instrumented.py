"""The interface of a randomised backtracking solver, for run-length prediction and restart policies."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from portfolio.problems import Sat, Unsat

ObservationTable = NDArray[np.float64]

UNLIMITED_STEPS = 1 << 62


class InstrumentedSolver(ABC):
    """Paused at a choice point between calls, unless `answer` is set. A step is one decision."""

    feature_names: ClassVar[tuple[str, ...]]
    """The names of the features observed at each choice point."""

    answer: Sat | Unsat | None
    steps: int
    backtracks: int
    """`steps` and `backtracks` count from the last restart."""

    @abstractmethod
    def restart_search(self, seed: int | None = None) -> None:
        """Return to the first choice point. If `seed` is None, the RNG state is unchanged."""

    @abstractmethod
    def _run_steps(self, max_steps: int, observations: ObservationTable) -> None:
        """Run at most `max_steps` steps. Before step i, fill row i of `observations` if it exists."""

    def run_search(self, max_steps: int = UNLIMITED_STEPS) -> Sat | Unsat | None:
        """Continue for at most `max_steps` steps."""
        if self.answer is None:
            self._run_steps(min(max_steps, UNLIMITED_STEPS), np.empty((0, len(self.feature_names))))
        return self.answer

    def observe_steps(self, max_steps: int) -> ObservationTable:
        """Like `run_search`, but return one row of observations for each executed step."""
        observations, initial_steps = np.empty((max_steps, len(self.feature_names))), self.steps
        if self.answer is None:
            self._run_steps(max_steps, observations)
        return observations[: self.steps - initial_steps]
