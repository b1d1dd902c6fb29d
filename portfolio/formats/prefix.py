"""The quantifier lines of a QDIMACS file."""

from array import array

import numpy as np

from portfolio.formats.errors import InputError
from portfolio.problems import Cnf, Qbf


class Prefix:
    def __init__(self) -> None:
        self._variables = array("i")
        """The variables of each quantifier line, terminated by 0."""
        self._universal: list[bool] = []
        self._lines: list[int] = []

    def __len__(self) -> int:
        return len(self._lines)

    def start_block(self, universal: bool, line: int) -> "array[int]":
        """Return the array to which the block's variables must be appended."""
        self._universal.append(universal)
        self._lines.append(line)
        return self._variables

    def require_terminated(self, target: "array[int]") -> None:
        """`target` is the array to which the reader currently appends literals."""
        if target is self._variables:
            raise InputError("the quantifier line has no closing 0", self._lines[-1])

    def build_qbf(self, formula: Cnf) -> Qbf:
        """A variable that occurs and is not quantified is existential and outermost."""
        if len(formula.xor_literals):
            raise InputError("XOR lines cannot be mixed with quantifiers", self._lines[0])
        prefix_entries = np.array(self._variables, np.int32)
        variables, block_indices = (
            prefix_entries[prefix_entries != 0],
            np.cumsum(prefix_entries == 0)[prefix_entries != 0],
        )
        is_duplicate = np.ones(len(variables), np.bool_)
        is_duplicate[np.unique(variables, return_index=True)[1]] = False
        for index in np.flatnonzero(is_duplicate | (variables < 0))[:1]:
            variable = variables[index]
            cause = (
                f"variable {variable} is quantified twice"
                if variable > 0
                else f"expected a positive variable in the quantifier, found {variable}"
            )
            raise InputError(cause, self._lines[block_indices[index]])
        levels = np.zeros(formula.variables, np.int32)
        levels[variables - 1] = np.cumsum(np.diff(np.array(self._universal)[block_indices], prepend=False))
        is_bound = np.zeros(formula.variables + 1, np.bool_)
        is_bound[variables] = is_bound[np.abs(formula.literals)] = True
        is_outermost = is_bound[1:] & (levels == levels[is_bound[1:]].min(initial=1))
        return Qbf(formula, levels, first=np.flatnonzero(is_outermost) + 1)
