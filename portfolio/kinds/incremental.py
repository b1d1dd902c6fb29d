"""Incremental SAT solving, for a client's queries or those of an iCNF file."""

from array import array
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from portfolio.checks.diagnostics import describe_number
from portfolio.engine import Run, SatEngine
from portfolio.engine.registry import Registry
from portfolio.formats import InputError, Limits, TooLargeError
from portfolio.formats.literals import read_literals
from portfolio.kinds.base import EncodedAnswer, Goal, RejectedError
from portfolio.kinds.sat_answers import encode_sat, encode_unsat, extract_model
from portfolio.problems import Cnf, Literals, Script, Unsat

PARTS = frozenset({"assumptions"})

_MAX_SCRIPT_MODEL_BYTES = 1 << 30
"""Limit on the total size of a script's models, which the worker, the daemon and the client each hold."""


class CheckedSolver:
    """Maps the client's variables to the engine's dense numbering, and checks each answer."""

    def __init__(self, engine: SatEngine, run: Run) -> None:
        self.engine = engine
        self._solver = engine.open(run)
        self._clauses = array("i")
        self._variables = 0
        self._refuted = False
        self._dense = np.zeros(1, np.int32)
        """The engine variable for each client variable, or 0 if it is unmapped."""
        self._original = array("i")

    def add_clauses(self, clauses: Cnf) -> None:
        self._variables = max(self._variables, clauses.variables)
        if len(clauses.literals):
            self._clauses.frombytes(clauses.literals.tobytes())
            self._refuted |= not clauses.clause_lengths().all()
            literals = self._renumber_literals(clauses.literals)
            if not self._refuted:
                self._solver.add(Cnf(len(self._original), literals))

    def solve(self, assumptions: Sequence[int]) -> EncodedAnswer | None:
        if self._refuted:
            return encode_unsat(failed=[])
        assumption_array = np.array(assumptions, np.int32)
        previous_variable_count = len(self._original)
        dense_assumptions = self._renumber_literals(assumption_array).tolist()
        if len(self._original) > previous_variable_count:
            self._solver.add(Cnf(len(self._original), assumption_array[:0]))
        answer = self._solver.solve(dense_assumptions)
        if answer is None:
            return None
        if isinstance(answer, Unsat):
            failed = set(answer.failed)
            if not failed.issubset(dense_assumptions):
                raise RejectedError(
                    "Unsat.failed contains a literal that was not assumed: "
                    f"got {describe_number(next(iter(failed.difference(dense_assumptions))))}"
                )
            failed_literals = [
                literal
                for literal, dense_literal in zip(assumptions, dense_assumptions, strict=True)
                if dense_literal in failed
            ]
            return encode_unsat(self.engine, failed=list(dict.fromkeys(failed_literals)))
        model = np.zeros(self._variables, np.bool_)
        model[np.frombuffer(self._original, np.int32) - 1] = extract_model(answer, len(self._original))
        if (model[np.abs(assumption_array) - 1] != (assumption_array > 0)).any():
            is_false = model[np.abs(assumption_array) - 1] != (assumption_array > 0)
            raise RejectedError(
                f"an assumption is false in the model: literal {assumption_array[is_false][0]}"
            )
        return encode_sat(Cnf(self._variables, np.frombuffer(self._clauses, np.int32)), model)

    def _renumber_literals(self, literals: Literals) -> NDArray[np.int32]:
        variables = np.abs(literals)
        self._variables = max(self._variables, int(variables.max(initial=0)))
        if self._variables >= len(self._dense):
            resized_map = np.zeros(2 * self._variables, np.int32)
            resized_map[: len(self._dense)] = self._dense
            self._dense = resized_map
        new_variables = variables[(self._dense[variables] == 0) & (variables != 0)]
        if len(new_variables):
            new_variables = np.unique(new_variables)
            self._dense[new_variables] = np.arange(
                len(self._original) + 1, len(self._original) + len(new_variables) + 1
            )
            self._original.frombytes(new_variables.tobytes())
        return np.asarray(self._dense[variables] * np.sign(literals), np.int32)


class Query(NamedTuple):
    engine: SatEngine
    assumptions: list[int]
    clauses: Cnf


class QuerySession:
    """The incremental solver that persists in one process between a client's queries."""

    def __init__(self, registry: Registry, default_engine: str) -> None:
        self._registry, self._default_engine = registry, default_engine
        self._solver: CheckedSolver | None = None

    def parse_query(
        self, file: BinaryIO, params: Mapping[str, Any], limits: Limits, names: list[str] | None
    ) -> Query | None:
        """The first clause is the assumptions. Return None if the solver uses a different engine."""
        formula = read_literals(file.read(), limits, params["variables"])
        if not len(formula.literals):
            raise InputError("a query must start with its assumptions, terminated by a 0")
        assumptions_end = int((formula.literals == 0).argmax())
        engines = self._registry.find_eligible_engines([SatEngine.task], PARTS, names)
        default_engines = [engine for engine in engines if engine.name == self._default_engine and not names]
        engine = cast(SatEngine, (default_engines or engines)[0])
        if self._solver and self._solver.engine is not engine:
            return None
        return Query(
            engine,
            formula.literals[:assumptions_end].tolist(),
            Cnf(formula.variables, formula.literals[assumptions_end + 1 :]),
        )

    def solve_query(self, query: Query, seed: int) -> EncodedAnswer | None:
        self._solver = self._solver or CheckedSolver(
            query.engine, self._registry.make_run(query.engine.name, seed)
        )
        self._solver.add_clauses(query.clauses)
        return self._solver.solve(query.assumptions)


class ScriptGoal(Goal):
    """An iCNF script. The status is `sat` if any query is satisfiable, as for cubes or BMC depths."""

    task = "sat"
    parts = PARTS

    def __init__(self, script: Script) -> None:
        self._script = script
        self.problem = script.formula

    def solve(self, engine: SatEngine, run: Run) -> EncodedAnswer | None:
        formula = self._script.formula
        solver = CheckedSolver(engine, run)
        verdicts, models, start = array("i"), bytearray(), 0
        statuses = set()
        for end, assumptions in zip(self._script.positions, self._script.queries.clauses(), strict=True):
            solver.add_clauses(Cnf(formula.variables, formula.literals[start:end]))
            start = end
            if (encoded := solver.solve(assumptions)) is None:
                return None
            statuses.add(encoded.fields["status"])
            if encoded.fields["status"] == "unsat":
                verdicts.extend([20, *np.frombuffer(encoded.frames[0], "<i4").tolist(), 0])
            else:
                verdicts.extend([10, 0])
                models += encoded.frames[0]
                if len(models) > _MAX_SCRIPT_MODEL_BYTES:
                    raise TooLargeError(
                        f"the models exceed the limit of {_MAX_SCRIPT_MODEL_BYTES:,} bytes for one job: "
                        "split the file, or use an incremental solver of the client"
                    )
        fields = {
            "status": "sat" if "sat" in statuses else "unsat",
            "checked": statuses == {"sat"},
            "guarantee": "exact",
            "variables": formula.variables,
            "frames": ["queries", "models"],
        }
        return EncodedAnswer(fields, [np.asarray(verdicts, "<i4").tobytes(), bytes(models)])
