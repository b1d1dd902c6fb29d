"""Converts QCIR's named gates into a prenex circuit of ORs.

A quantifier inside the circuit moves to the prefix with fresh variables, once for each sign and each
enclosing quantifier under which it is used. The conversion is iterative, so circuit depth is unbounded.
"""

from array import array
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from portfolio.formats.errors import InputError, Limits, TooLargeError, quote_token
from portfolio.formats.qcir import QUANTIFIERS, Qcir, Statement
from portfolio.problems import Cnf, Gates, Qbf

_MAX_COPIES = 1 << 22
"""The limit on duplicated gates and operands. Each quantifier nested under an XOR doubles their number."""


class NamedQbf(NamedTuple):
    qbf: Qbf
    names: list[str]
    """The names of the variables in the file's declared prefix, which are numbered first."""


@dataclass(eq=False)
class _Scope:
    level: int
    gate_cache: dict[tuple[bytes, bool], int] = field(default_factory=dict)


_Request = tuple[bytes, bool, _Scope, int]
"""A literal, whether its context has negative polarity, its scope, and the line that uses it."""


def to_prenex(qcir: Qcir, limits: Limits) -> NamedQbf:
    return _Builder(qcir, limits).build_qbf()


class _Builder:
    """Variables and gates are numbered together in creation order until `build_qbf` renumbers them."""

    def __init__(self, qcir: Qcir, limits: Limits) -> None:
        self._qcir = qcir
        self._levels, self._literals = array("i"), array("i")
        """A gate has the level -1."""
        self._bindings: dict[bytes, int] = {}
        self._nested = any(gate.bound for gate in qcir.gates.values())
        input_size = sum(
            len(statement.bound) + len(statement.operands) + 6
            for statement in (*qcir.prefix, *qcir.gates.values())
        )
        self._max_literals, self._max_variables = 3 * input_size + _MAX_COPIES, limits.variables

    def build_qbf(self) -> NamedQbf:
        level = 0
        for block in self._qcir.prefix:
            level = self._bind_variables(block, level, QUANTIFIERS[block.keyword])
        names = [name.decode() for name in self._bindings]
        output = self._qcir.output
        output_literal = self._resolve_literal((output.operands[0], False, _Scope(level), output.line))
        levels = np.array(self._levels, np.int32)
        variable_map = np.append(0, np.argsort(np.argsort(levels < 0, kind="stable")) + 1).astype(np.int32)
        literals = np.array([*self._literals, output_literal], np.int32)
        literals = variable_map[np.abs(literals)] * np.sign(literals)
        input_levels = levels[levels >= 0]
        circuit = Gates(len(input_levels), Cnf(len(levels), literals[:-1]), int(literals[-1]))
        declared_levels = input_levels[: len(names)]
        outermost_variables = np.flatnonzero(declared_levels == declared_levels.min(initial=1)) + 1
        return NamedQbf(replace(Qbf.from_circuit(circuit, input_levels), first=outermost_variables), names)

    def _bind_variables(self, block: Statement, level: int, parity: int) -> int:
        level += bool(block.bound) and level % 2 != parity
        for name in block.bound:
            if name.startswith(b"-"):
                raise InputError(
                    f"expected a variable in the quantifier, found {quote_token(name)}", block.line
                )
            if name in self._bindings:
                raise InputError(f"the variable {quote_token(name)} is quantified twice", block.line)
            if name in self._qcir.gates:
                raise InputError(
                    f"{quote_token(name)} is both a variable and a gate", self._qcir.gates[name].line
                )
            self._bindings[name] = self._allocate_variable(level)
        return level

    def _resolve_literal(self, request: _Request) -> int:
        stack: list[Generator[_Request, int, int]] = []
        value = self._lookup_literal(request)
        while value is None or stack:
            if value is None:
                stack.append(self._build_gate(*request))
            try:
                request = stack[-1].send(value)  # type: ignore[arg-type]
                value = self._lookup_literal(request)
            except StopIteration as stop:
                stack.pop()
                value = stop.value
        return value

    def _lookup_literal(self, request: _Request) -> int | None:
        literal, negated, scope, _ = request
        name = literal.removeprefix(b"-")
        is_negative = len(name) < len(literal)
        gate_literal = self._bindings.get(name) or scope.gate_cache.get(
            (name, self._nested and negated != is_negative)
        )
        return gate_literal and (-gate_literal if is_negative else gate_literal)

    def _build_gate(
        self, literal: bytes, negated: bool, scope: _Scope, line: int
    ) -> Generator[_Request, int, int]:
        name = literal.removeprefix(b"-")
        is_negative = len(name) < len(literal)
        negated = self._nested and negated != is_negative
        if (gate := self._qcir.gates.get(name)) is None:
            raise InputError(f"the variable {quote_token(name)} is used outside its quantifier", line)
        inner_scope = (
            _Scope(self._bind_variables(gate, scope.level, QUANTIFIERS[gate.keyword] ^ negated))
            if gate.bound
            else scope
        )
        terms = []
        for term in _to_dnf(gate):
            operands = []
            for operand in term:
                operands.append(-(yield operand, negated, inner_scope, gate.line))
            terms.append(-self._add_or_gate(operands))
        gate_literal = scope.gate_cache[name, negated] = self._add_or_gate(terms)
        for variable in gate.bound:
            del self._bindings[variable]
        return -gate_literal if is_negative else gate_literal

    def _add_or_gate(self, operands: list[int]) -> int:
        distinct_operands = dict.fromkeys(operands)
        if len(distinct_operands) == 1:
            return operands[0]
        if any(-operand in distinct_operands for operand in distinct_operands):
            return -self._add_or_gate([])
        self._literals.extend([*distinct_operands, 0])
        return self._allocate_variable(-1)

    def _allocate_variable(self, level: int) -> int:
        self._levels.append(level)
        if len(self._levels) > self._max_variables:
            raise TooLargeError(
                f"the number of variables and gates exceeds the limit of {self._max_variables:,}, "
                f"got at least {len(self._levels):,}"
            )
        if len(self._levels) + len(self._literals) > self._max_literals:
            raise TooLargeError(f"prenexing exceeds the limit of {_MAX_COPIES:,} gate and operand copies")
        return len(self._levels)


def _to_dnf(gate: Statement) -> list[list[bytes]]:
    """Return `gate` as an OR of ANDs."""
    if gate.keyword == b"or":
        return [[operand] for operand in gate.operands]
    if gate.keyword == b"xor":
        left, right = gate.operands
        return [[left, _negate_literal(right)], [_negate_literal(left), right]]
    if gate.keyword == b"ite":
        condition, then_operand, else_operand = gate.operands
        return [[condition, then_operand], [_negate_literal(condition), else_operand]]
    return [gate.operands]


def _negate_literal(literal: bytes) -> bytes:
    return literal[1:] if literal.startswith(b"-") else b"-" + literal
