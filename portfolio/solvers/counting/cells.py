"""Partitions the models into random cells with XOR constraints, for ApproxMC and UniGen.

An XOR includes each support variable with probability 1/2, and has a random parity. This hash family is
3-wise independent, which both guarantees require.
"""

import math
import random
from collections.abc import Callable

import pycryptosat

from portfolio.problems import Cnf


class Cells:
    """The nested cells of one XOR sequence. Each model is found once and cached as a bit mask."""

    def __init__(self, formula: Cnf, support: list[int], threshold: int, rng: random.Random) -> None:
        self._support, self._threshold, self._rng = support, threshold, rng
        # CryptoMiniSat's local search takes 50 times longer per solver than enumerating a small cell.
        self._solver = pycryptosat.Solver(options={"sls": "0"})
        self._solver.add_clauses(formula.literals)
        self._first_activation = formula.variables + 1
        self._xors: list[tuple[int, int]] = []
        self._models: list[int] = []
        self.values: list[tuple[bool | None, ...]] = []
        """For each model that was found, the value of variable v at index v."""
        self._exhausted_xor_count = math.inf
        """The minimum XOR count whose cell is fully enumerated."""

    def is_small(self, xor_count: int) -> bool:
        return self.count_models(xor_count) < self._threshold

    def count_models(self, xor_count: int) -> int:
        """Count the models that satisfy the first `xor_count` XORs; enumeration stops at `threshold`."""
        while len(self._xors) < xor_count:
            self._add_random_xor()
        active_xors = self._xors[:xor_count]
        model_count = sum(
            all((model & mask).bit_count() % 2 == parity for mask, parity in active_xors)
            for model in self._models
        )
        assumptions = [-(self._first_activation + index) for index in range(xor_count)]
        while model_count < self._threshold and xor_count < self._exhausted_xor_count:
            satisfiable, values = self._solver.solve(assumptions)
            if not satisfiable:
                self._exhausted_xor_count = xor_count
                break
            model_count += 1
            self.values.append(values)
            self._models.append(
                sum(1 << bit for bit, variable in enumerate(self._support) if values[variable])
            )
            self._solver.add_clause(
                [-variable if values[variable] else variable for variable in self._support]
            )
        return model_count

    def _add_random_xor(self) -> None:
        """The XOR applies only while its activation variable is false; otherwise it is always satisfiable."""
        mask, parity = self._rng.getrandbits(len(self._support)), self._rng.getrandbits(1)
        variables = [variable for bit, variable in enumerate(self._support) if mask >> bit & 1]
        self._solver.add_xor_clause([*variables, self._first_activation + len(self._xors)], bool(parity))
        self._xors.append((mask, parity))


def find_first_true(predicate: Callable[[int], bool], initial_guess: int) -> int:
    """Return the minimum integer that satisfies `predicate`, which must be monotone and false at 0."""
    low, high, step = 0, initial_guess, 1
    while not predicate(high):
        low, high, step = high, high + step, 2 * step
    step = 1
    while high - low > 1:
        probe = max(high - step, (low + high) // 2)
        low, high, step = (low, probe, 2 * step) if predicate(probe) else (probe, high, step)
    return high
