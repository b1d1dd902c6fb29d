"""Reads a formula with its source information: line numbers, comments and variable names."""

import codecs
import re
from collections.abc import Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from portfolio.formats.dimacs import DimacsReader
from portfolio.formats.errors import InputError, Limits
from portfolio.formats.literals import read_literals
from portfolio.formats.qcir import is_qcir
from portfolio.formats.stream import is_aiger, iter_line_blocks, peek_header
from portfolio.problems import Cnf, Literals

_NAME = re.compile(rb"c\s+(\d{1,10})\$?\s+(?![-\d\s]*$)(\S.*)")
_MAX_TEXT_LENGTH = 300


class Source(NamedTuple):
    """Clauses and XORs share one 0-based numbering, in file order."""

    formula: Cnf
    is_xor: NDArray[np.bool_]
    lines: Literals | None = None
    """The first line of each constraint."""

    comments: Mapping[int, str] = {}
    """By line number: the trailing comment, or else the comment on the previous line."""

    names: Mapping[int, str] = {}

    def describe_clauses(self, clause_indices: NDArray[np.intp]) -> list[dict[str, Any]]:
        xor_prefix_counts = np.append(0, np.cumsum(self.is_xor))
        literal_arrays = self.formula.literals, self.formula.xor_literals
        clause_starts = [
            np.append(0, np.flatnonzero(literal_array == 0) + 1) for literal_array in literal_arrays
        ]
        entries = []
        for clause_index in clause_indices.tolist():
            is_xor = int(self.is_xor[clause_index])
            index = (
                xor_prefix_counts[clause_index] if is_xor else clause_index - xor_prefix_counts[clause_index]
            )
            literals = literal_arrays[is_xor][
                clause_starts[is_xor][index] : clause_starts[is_xor][index + 1] - 1
            ].tolist()
            line = None if self.lines is None else int(self.lines[clause_index])
            entries.append(
                {"clause": clause_index + 1, "line": line, "literals": literals, "xor": bool(is_xor)}
            )
            if line and line in self.comments:
                entries[-1]["comment"] = self.comments[line]
        return entries

    def get_variable_names(self, literals: list[int]) -> dict[int, str]:
        return {abs(literal): self.names[abs(literal)] for literal in literals if abs(literal) in self.names}


class _SourceReader(DimacsReader):
    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self.comments: dict[int, str] = {}
        self.names: dict[int, str] = {}
        self.starts, self.kinds = [np.zeros(0, np.int32)], [np.zeros(0, np.bool_)]
        self._at_start = True

    def read_block(self, block: bytes) -> None:
        for line_number, line in enumerate(block.splitlines() if b"c" in block else (), self.line):
            clause_text, comment_marker, comment_text = line.removeprefix(codecs.BOM_UTF8).partition(b"c")
            is_comment_line = not clause_text.strip()
            if is_comment_line and (name_match := _NAME.fullmatch(comment_marker + comment_text)):
                self.names[int(name_match[1])] = _decode_text(name_match[2])
            elif comment_text.strip() and b"p" not in clause_text:
                self.comments[line_number + 1 if is_comment_line else line_number] = _decode_text(
                    comment_text
                )
        self.lines = np.empty(len(block) // 2 + 1, np.int32)
        super().read_block(block)

    def _append_literals(self, literals: Literals) -> None:
        super()._append_literals(literals)
        if len(literals) and self.trailer_line is None:
            is_clause_start = np.append(self._at_start, literals[:-1] == 0)
            self.starts.append(self.lines[: len(literals)][is_clause_start])
            self.kinds.append(np.full(len(self.starts[-1]), self.target is self.xors))
            self._at_start = not literals[-1]


def read_source(
    file: BinaryIO, input_format: str, params: Mapping[str, Any], limits: Limits
) -> tuple[Source, list[str]]:
    if input_format == "literals":
        formula = read_literals(file.read(), limits, params["variables"])
        return Source(formula, np.zeros(formula.clause_count, np.bool_)), []
    if is_qcir(header_bytes := peek_header(file)) or is_aiger(header_bytes):
        raise InputError(f"expected clauses in DIMACS, found {'AIGER' if is_aiger(header_bytes) else 'QCIR'}")
    reader = _SourceReader(limits)
    for block in iter_line_blocks(file, limits):
        reader.read_block(block)
    problem, warnings = reader.build_problem(params["ignore_header"])
    if not isinstance(problem, Cnf):
        raise InputError(
            f"expected plain clauses, found quantifiers or iCNF queries ({type(problem).__name__})"
        )
    # A comment such as "c 50 variables" is not a name, so require names for variables 1 and 2.
    names = reader.names if {1, 2} <= reader.names.keys() else {}
    is_xor, lines = np.concatenate(reader.kinds), np.concatenate(reader.starts)
    return Source(problem, is_xor, lines, reader.comments, names), warnings


def _decode_text(data: bytes) -> str:
    return data.decode(errors="replace").strip()[:_MAX_TEXT_LENGTH]
