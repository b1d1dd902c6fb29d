"""QCIR, prenex or not, read into named gates. See `docs/qbf.md`."""

import codecs
import graphlib
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from portfolio.formats.errors import InputError, quote_token

QUANTIFIERS = {b"exists": 0, b"free": 0, b"forall": 1}
"""The parity of each quantifier's level."""

_ARITIES = {b"and": None, b"or": None, b"xor": 2, b"ite": 3, b"exists": 1, b"forall": 1}

_STATEMENT = re.compile(rb"(?:(\w+)\s*=\s*)?([A-Za-z]+)\s*\((?:([^();]*);)?([^();]*)\)")
_LIST = re.compile(rb"\s*(?:-?\w+(?:\s*,\s*-?\w+)*\s*)?")
_LITERAL = re.compile(rb"-?\w+")
_START = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s|#(?!qcir)[^\r\n]*)*+(?:#qcir|(?:free|exists|forall|output)\s*\()", re.IGNORECASE
)


class Statement(NamedTuple):
    keyword: bytes
    bound: list[bytes]
    operands: list[bytes]
    line: int


class Qcir(NamedTuple):
    prefix: list[Statement]
    output: Statement
    gates: dict[bytes, Statement]


def is_qcir(header_bytes: bytes) -> bool:
    return bool(_START.match(header_bytes))


def read_qcir(blocks: Iterable[bytes]) -> Qcir:
    prefix: list[Statement] = []
    outputs: list[Statement] = []
    line = 1
    gates: dict[bytes, Statement] = {}
    for name, statement in _parse_statements(blocks):
        keyword, bound_variables, operands, line = statement
        if name:
            if keyword not in _ARITIES:
                raise InputError(
                    f"expected gate type and, or, xor, ite, exists or forall, found {quote_token(keyword)}",
                    line,
                )
            # Some tools repeat a gate's definition at each use.
            first_definition = gates.setdefault(name, statement)
            if first_definition is not statement and _get_gate_key(first_definition) != _get_gate_key(
                statement
            ):
                raise InputError(
                    f"the gate {quote_token(name)} has another definition on line {first_definition.line}",
                    line,
                )
            if _ARITIES[keyword] not in (None, len(operands)):
                raise InputError(
                    f"{keyword.decode()} takes {_ARITIES[keyword]} operands, got {len(operands)}", line
                )
        elif keyword == b"output" and len(operands) == 1 and not outputs:
            outputs.append(statement)
        elif keyword in QUANTIFIERS and not (outputs or gates or (keyword == b"free" and prefix)):
            prefix.append(statement._replace(bound=operands, operands=[]))
        else:
            expected_order = "one free, then exists and forall, then one output of one literal, then gates"
            raise InputError(f"unexpected statement {quote_token(keyword)}: expected {expected_order}", line)
        if bound_variables and not (name and keyword in QUANTIFIERS):
            raise InputError(
                "a variable list before ';' is valid only in an exists or forall gate, "
                f"found {quote_token(keyword)}",
                line,
            )
    if not outputs:
        raise InputError("expected an output statement, found none", line)
    _check_uses(qcir := Qcir(prefix, outputs[0], gates))
    return qcir


def _get_gate_key(gate: Statement) -> object:
    return (
        gate.keyword,
        set(gate.bound),
        set(gate.operands) if gate.keyword in (b"and", b"or") else gate.operands,
    )


def _check_uses(qcir: Qcir) -> None:
    """Reject undefined names and cycles in all gates, including those outside the output's cone."""
    gates = qcir.gates
    defined_names = set(gates).union(*(block.bound for block in (*qcir.prefix, *gates.values())))
    is_sorted = True
    for statement in (qcir.output, *gates.values()):
        for name in _list_operand_names(statement):
            if name not in defined_names:
                raise InputError(
                    f"{quote_token(name)} is neither a gate nor a quantified variable", statement.line
                )
            is_sorted &= statement is qcir.output or name not in gates or gates[name].line < statement.line
    if is_sorted:
        return
    try:
        graphlib.TopologicalSorter(
            {name: _list_operand_names(gate) for name, gate in gates.items()}
        ).prepare()
    except graphlib.CycleError as error:
        name = min(error.args[1], key=lambda name: gates[name].line)
        raise InputError(f"the gate {quote_token(name)} depends on itself", gates[name].line) from None


def _list_operand_names(statement: Statement) -> list[bytes]:
    return [operand.removeprefix(b"-") for operand in statement.operands]


def _parse_statements(blocks: Iterable[bytes]) -> Iterator[tuple[bytes | None, Statement]]:
    lines = (line for block in blocks for line in block.removeprefix(codecs.BOM_UTF8).splitlines())
    for line_number, line in enumerate(lines, 1):
        if not (text := line.partition(b"#")[0].strip()):
            continue
        match = _STATEMENT.fullmatch(text)
        if not match or not all(_LIST.fullmatch(name_list or b"") for name_list in match.groups()[2:]):
            raise InputError(
                f"expected a statement such as 'g = and(x, -y)', found {quote_token(text)}", line_number
            )
        bound_variables, operands = _LITERAL.findall(match[3] or b""), _LITERAL.findall(match[4])
        yield match[1], Statement(match[2].lower(), bound_variables, operands, line_number)
