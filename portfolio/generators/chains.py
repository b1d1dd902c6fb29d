"""Wei and Selman's chain formulas, which show the effect of long-range dependencies on random walks."""

from collections.abc import Callable

import numpy as np

from portfolio.problems import Cnf, Literals

REACHES: dict[str, Callable[[Literals], np.ndarray]] = {
    "near": lambda i: i - 2,
    "half": lambda i: i // 2,
    "log": lambda i: np.log2(i),
}
"""low(i) for each `reach`. A random walk takes exponential, quasi-polynomial or polynomial time, in order."""


def generate_chain(variable_count: int, reach: str | None = None) -> Cnf:
    """A cycle of implications. With `reach`: units 1 and 2, and variables i - 1 and low(i) imply i."""
    if not 3 <= variable_count < 2**31:
        raise ValueError(f"variable_count must be from 3 to {2**31 - 1}, got {variable_count}")
    variables = np.arange(1, variable_count + 1, dtype=np.int32)
    if reach is None:
        return Cnf(
            variable_count, np.stack([-variables, np.roll(variables, -1), 0 * variables], axis=1).ravel()
        )
    variables = variables[2:]
    rows = np.stack(
        [-REACHES[reach](variables).astype(np.int32), 1 - variables, variables, 0 * variables], axis=1
    )
    return Cnf(variable_count, np.append(np.array([1, 0, 2, 0], np.int32), rows))
