"""Preprocessing for every engine, which removes the constructs that solvers are known to mishandle.

A normalised formula has no empty clause, no tautology and no duplicate variable in a clause or XOR.
At least half of its variables occur, since solvers allocate memory by maximum variable index. Clause
and literal order is preserved, so an engine searches exactly as it would on the original file.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from portfolio.kernel import kernel
from portfolio.problems.cnf import Cnf, Literals, Model, rename_literals


@dataclass(frozen=True, eq=False)
class Normalised:
    formula: Cnf
    original_variables: int
    original_numbers: NDArray[np.intp] | None
    """The original number of each variable, when they were renumbered."""

    refuted: bool = False
    """Whether a single constraint is unsatisfiable, such as an empty clause. `formula` is then unchanged."""

    def restore_model(self, model: Model) -> Model:
        """Map `model` from the normalised formula to the original variables."""
        if self.original_numbers is None:
            return model
        original_model = np.zeros(self.original_variables, np.bool_)
        original_model[self.original_numbers - 1] = model
        return original_model

    def restore_literals(self, literals: Literals) -> Literals:
        if self.original_numbers is None:
            return literals
        return rename_literals(literals, np.append(0, self.original_numbers))


def normalise_cnf(original: Cnf, dense: bool = False) -> Normalised:
    """With `dense`, every variable of the result occurs."""
    occurrence_flags = np.zeros(original.variables + 1, np.uint8)
    literals = original.literals
    has_empty, has_duplicates = _scan_clauses(literals, occurrence_flags)
    if has_empty:
        return Normalised(original, original.variables, None, refuted=True)
    if has_duplicates:
        output = np.empty_like(literals)
        literals = output[: _simplify_clauses(literals, np.zeros(len(occurrence_flags), np.int8), output)]
        occurrence_flags[:] = 0
        _scan_clauses(literals, occurrence_flags)
    xor_literals = original.xor_literals
    if len(xor_literals):
        xors = [simplified for xor in original.xors() if (simplified := _simplify_xor(xor)) is not None]
        if [] in xors:
            return Normalised(original, original.variables, None, refuted=True)
        xor_literals = Cnf.of([], xors).xor_literals
        occurrence_flags[np.abs(xor_literals)] = 1
    if (1 if dense else 2) * np.count_nonzero(occurrence_flags[1:]) >= original.variables:
        return Normalised(Cnf(original.variables, literals, xor_literals), original.variables, None)
    used_variables = np.flatnonzero(occurrence_flags[1:]) + 1
    variable_map = np.zeros(len(occurrence_flags), np.int32)
    variable_map[used_variables] = np.arange(1, len(used_variables) + 1)
    renumbered = (rename_literals(literal_array, variable_map) for literal_array in (literals, xor_literals))
    return Normalised(Cnf(len(used_variables), *renumbered), original.variables, used_variables)


@kernel
def _scan_clauses(literals: Literals, occurrence_flags: NDArray[np.uint8]) -> tuple[bool, bool]:
    """Set `occurrence_flags` for used variables. Returns (any empty clause, any duplicate variable)."""
    has_empty = has_duplicates = False
    clause_start = 0
    for index in range(len(literals)):
        if literals[index] != 0:
            variable = abs(literals[index])
            has_duplicates |= occurrence_flags[variable] == 2
            occurrence_flags[variable] = 2
        else:
            has_empty |= index == clause_start
            for literal_index in range(clause_start, index):
                occurrence_flags[abs(literals[literal_index])] = 1
            clause_start = index + 1
    return has_empty, has_duplicates


@kernel
def _simplify_clauses(literals: Literals, signs: NDArray[np.int8], output: Literals) -> int:
    """Copy `literals` to `output` without tautologies and duplicate literals; return the length written."""
    clause_start = output_length = 0
    is_tautology = False
    for literal in literals:
        if literal != 0:
            sign = 1 if literal > 0 else -1
            if signs[abs(literal)] == 0:
                signs[abs(literal)] = sign
                output[output_length] = literal
                output_length += 1
            is_tautology |= signs[abs(literal)] != sign
        else:
            for index in range(clause_start, output_length):
                signs[abs(output[index])] = 0
            output[output_length] = 0
            clause_start = output_length = clause_start if is_tautology else output_length + 1
            is_tautology = False
    return output_length


def _simplify_xor(xor: list[int]) -> list[int] | None:
    """Cancel pairs of a variable. None if the constraint always holds; empty if it never does."""
    variables: dict[int, None] = {}
    for literal in xor:
        if abs(literal) in variables:
            del variables[abs(literal)]
        else:
            variables[abs(literal)] = None
    simplified = list(variables)
    if sum(literal < 0 for literal in xor) % 2 == 0:
        return simplified
    return [-simplified[0], *simplified[1:]] if simplified else None
