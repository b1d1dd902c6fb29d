"""Kissat and CaDiCaL through the symbols that PySAT's extension exports.

PySAT's Python API takes clauses as lists and cannot set Kissat's seed or options. These
symbols are not a public API, so the version is pinned and no other module uses them.
"""

import ctypes
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from ctypes import c_bool, c_char_p, c_int, c_int64, c_void_p
from typing import Any, cast

import numpy as np
import pysolvers
from numpy.typing import NDArray

from portfolio.engine import IncrementalSolver, kernel, memory_file
from portfolio.formats import Limits
from portfolio.formats.dimacs import create_dimacs_file, read_dimacs
from portfolio.problems import Cnf, Literals, Model, Sat, Unsat

_library = ctypes.CDLL(pysolvers.__file__)

KISSAT_VERSION = "4.0.4"

INCREMENTAL_OPTIONS = {"lucky": 0, "factor": 0}
"""CaDiCaL options for incremental use. The `lucky` phase costs more than an easy query."""

_SATISFIABLE, _UNSATISFIABLE = 10, 20

# An upper bound on sizeof(CaDiCaL::Solver), which holds a few pointers and flags.
_CADICAL_BYTES = 4096


def _bind_symbol(name: str, result_type: Any, *argument_types: Any) -> Any:
    function = _library[name]
    function.restype, function.argtypes = result_type, argument_types
    return function


_kissat_init = _bind_symbol("kissat_init", c_void_p)
_kissat_set = _bind_symbol("kissat_set_option", c_int, c_void_p, c_char_p, c_int)
_kissat_has = _bind_symbol("kissat_options_has", c_void_p, c_char_p)
_kissat_get = _bind_symbol("kissat_get_option", c_int, c_void_p, c_char_p)
_kissat_reserve = _bind_symbol("kissat_reserve", None, c_void_p, c_int)
_kissat_add = _bind_symbol("kissat_add", None, c_void_p, c_int)
_kissat_solve = _bind_symbol("kissat_solve", c_int, c_void_p)
_kissat_value = _bind_symbol("kissat_value", c_int, c_void_p, c_int)

_cadical_construct = _bind_symbol("_ZN10CaDiCaL3006SolverC1Ev", None, c_void_p)
_cadical_destroy = _bind_symbol("_ZN10CaDiCaL3006SolverD1Ev", None, c_void_p)
_cadical_phase = _bind_symbol("_ZN10CaDiCaL3006Solver5phaseEi", None, c_void_p, c_int)
_cadical_unphase = _bind_symbol("_ZN10CaDiCaL3006Solver7unphaseEi", None, c_void_p, c_int)
_cadical_conflicts = _bind_symbol("_ZNK10CaDiCaL3006Solver9conflictsEv", c_int64, c_void_p)
_cadical_set = _bind_symbol("_ZN10CaDiCaL3006Solver3setEPKci", c_bool, c_void_p, c_char_p, c_int)
_cadical_resize = _bind_symbol("_ZN10CaDiCaL3006Solver6resizeEi", None, c_void_p, c_int)
_cadical_add = _bind_symbol("_ZN10CaDiCaL3006Solver3addEi", None, c_void_p, c_int)
_cadical_assume = _bind_symbol("_ZN10CaDiCaL3006Solver6assumeEi", None, c_void_p, c_int)
_cadical_failed = _bind_symbol("_ZN10CaDiCaL3006Solver6failedEi", c_bool, c_void_p, c_int)
_cadical_solve = _bind_symbol("_ZN10CaDiCaL3006Solver5solveEv", c_int, c_void_p)
_cadical_value = _bind_symbol("_ZN10CaDiCaL3006Solver3valEib", c_int, c_void_p, c_int, c_bool)
_cadical_limit = _bind_symbol("_ZN10CaDiCaL3006Solver5limitEPKci", c_bool, c_void_p, c_char_p, c_int)
_cadical_trace = _bind_symbol("_ZN10CaDiCaL3006Solver11trace_proofEPKc", c_bool, c_void_p, c_char_p)
_cadical_end_trace = _bind_symbol("_ZN10CaDiCaL3006Solver17close_proof_traceEb", None, c_void_p, c_bool)
_cadical_read = _bind_symbol(
    "_ZN10CaDiCaL3006Solver11read_dimacsEPKcRii", c_char_p, c_void_p, c_char_p, c_void_p, c_int
)
_cadical_freeze = _bind_symbol("_ZN10CaDiCaL3006Solver6freezeEi", None, c_void_p, c_int)
_cadical_simplify = _bind_symbol("_ZN10CaDiCaL3006Solver8simplifyEi", c_int, c_void_p, c_int)
_cadical_write = _bind_symbol(
    "_ZN10CaDiCaL3006Solver12write_dimacsEPKci", c_char_p, c_void_p, c_char_p, c_int
)


def solve_with_kissat(formula: Cnf, options: Mapping[str, int]) -> Sat | Unsat | None:
    """The solver is never freed: process exit releases its memory faster."""
    solver = _kissat_init()
    for name, value in options.items():
        # Kissat clamps values and ignores unknown names, so read the option back.
        _kissat_set(solver, name.encode(), value)
        if not _kissat_has(name.encode()) or _kissat_get(solver, name.encode()) != value:
            raise ValueError(f"Kissat has no option {name} that accepts the value {value}")
    _kissat_reserve(solver, formula.variables)
    _call_for_literals(formula.literals, _kissat_add, solver)
    status = _kissat_solve(solver)
    if status != _SATISFIABLE:
        return Unsat() if status == _UNSATISFIABLE else None
    model = np.empty(formula.variables, np.bool_)
    _read_kissat_model(model, _kissat_value, solver)
    return Sat(model)


class NativeCadical(IncrementalSolver):
    """Adding variables after a solve requires `factor=0`, or they collide with extension variables."""

    def __init__(self, options: Mapping[str, int]) -> None:
        self._storage = ctypes.create_string_buffer(_CADICAL_BYTES)
        self._solver = ctypes.addressof(self._storage)
        self._variables = 0
        _cadical_construct(self._solver)
        for name, value in options.items():
            if not _cadical_set(self._solver, name.encode(), value):
                raise ValueError(f"CaDiCaL has no option {name} (value {value})")

    def add(self, clauses: Cnf) -> None:
        if clauses.variables > self._variables:
            self._variables = clauses.variables
            _cadical_resize(self._solver, clauses.variables)
        _call_for_literals(clauses.literals, _cadical_add, self._solver)

    def solve(self, assumptions: Sequence[int]) -> Sat | Unsat | None:
        literals = np.array(assumptions, np.int32)
        if satisfiable := self.solve_assuming(literals):
            return Sat(self.get_values(np.arange(1, self._variables + 1, dtype=np.int32)))
        return (
            None if satisfiable is None else Unsat(tuple(literals[self.get_failed_mask(literals)].tolist()))
        )

    def solve_with_proof(self, formula: Cnf, proof_path: str) -> Sat | Unsat | None:
        """Requires a new solver with `lrat=1`. Only CaDiCaL's DIMACS parser preserves the clause IDs."""
        if not _cadical_trace(self._solver, proof_path.encode()):
            raise OSError(f"CaDiCaL cannot open the proof file {proof_path} for writing")
        with create_dimacs_file(formula) as path:
            if error := _cadical_read(self._solver, path.encode(), ctypes.byref(c_int()), 0):
                raise OSError(error.decode())
        self._variables = formula.variables
        result = self.solve([])
        _cadical_end_trace(self._solver, False)
        return result

    def set_conflict_limit(self, conflicts: int | None) -> None:
        """Set the conflict limit of the next query only. None means unlimited."""
        _cadical_limit(self._solver, b"conflicts", -1 if conflicts is None else conflicts)

    def set_phases(self, literals: Literals) -> None:
        """Force the decision phase of the variables in `literals`, until the phases are cleared."""
        _call_for_literals(literals, _cadical_phase, self._solver)

    def clear_phases(self, literals: Literals) -> None:
        _call_for_literals(literals, _cadical_unphase, self._solver)

    @property
    def conflicts(self) -> int:
        return int(_cadical_conflicts(self._solver))

    def close(self) -> None:
        """Free the solver, which must not be used afterwards. Unnecessary before process exit."""
        _cadical_destroy(self._solver)

    def solve_assuming(self, assumptions: Literals) -> bool | None:
        _call_for_literals(assumptions, _cadical_assume, self._solver)
        return {_SATISFIABLE: True, _UNSATISFIABLE: False}.get(_cadical_solve(self._solver))

    def get_values(self, variables: Literals) -> Model:
        """Return the model values of `variables` after a SAT result. Variable 0 is false."""
        model = np.empty(len(variables), np.bool_)
        _read_cadical_values(variables, model, _cadical_value, self._solver)
        return model

    def get_failed_mask(self, assumptions: Literals) -> NDArray[np.bool_]:
        """Return a mask of the failed `assumptions` after an UNSAT result."""
        failed_mask = np.empty(len(assumptions), np.bool_)
        _read_failed_assumptions(assumptions, failed_mask, _cadical_failed, self._solver)
        return failed_mask

    def simplify_formula(self, frozen: Iterable[int], rounds: int) -> Cnf:
        """Return a CNF with the same models projected onto `frozen`. Other variables may be eliminated."""
        for variable in frozen:
            _cadical_freeze(self._solver, variable)
        _cadical_simplify(self._solver, rounds)
        with os.fdopen(memory_file("simplified"), "rb") as file:
            path = f"/proc/self/fd/{file.fileno()}"
            if error := _cadical_write(self._solver, path.encode(), self._variables):
                raise OSError(error.decode())
            return cast(Cnf, read_dimacs(file, Limits()).problem)


@kernel
def _call_for_literals(literals: Literals, function: Callable[[int, int], None], solver: int) -> None:
    for literal in literals:
        function(solver, literal)


@kernel
def _read_kissat_model(model: Model, get_value: Callable[[int, int], int], solver: int) -> None:
    for index in range(len(model)):
        model[index] = get_value(solver, index + 1) > 0


@kernel
def _read_cadical_values(
    variables: Literals, model: Model, get_value: Callable[[int, int, bool], int], solver: int
) -> None:
    for index in range(len(variables)):
        # With True, a variable that occurs in no clause gets a default value instead of aborting.
        model[index] = variables[index] != 0 and get_value(solver, variables[index], True) > 0


@kernel
def _read_failed_assumptions(
    assumptions: Literals, failed_mask: Model, is_failed: Callable[[int, int], bool], solver: int
) -> None:
    for index in range(len(assumptions)):
        failed_mask[index] = is_failed(solver, assumptions[index])
