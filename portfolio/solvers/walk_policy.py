"""The variable selection policy of local search."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Policy:
    weights: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    """Selection weight by break count. Counts past the end use the last weight."""

    noise: float = 0.0
    """WalkSAT's probability of a random move. Used only if `weights` is empty."""

    annealing: float = 0.0
    """The fraction of moves that propose a uniformly random variable instead of one in a violated clause."""

    acceptance: NDArray[np.float64] = field(default_factory=lambda: np.ones(1))
    """Acceptance probability by increase in violated clauses. Larger increases use the last entry."""

    greedy: bool = False
    """Flip the variable that minimises the number of violated clauses (GSAT)."""

    resample: bool = False
    """Resample each variable of a violated clause uniformly (Moser-Tardos)."""
