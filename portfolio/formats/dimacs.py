"""DIMACS CNF with XOR lines, iCNF and QDIMACS, including common deviations. See `docs/input.md`."""

import codecs
import os
import re
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

import numpy as np

from portfolio.formats import dimacs_scanner as scanner
from portfolio.formats.errors import NOT_TEXT, InputError, Limits, TooLargeError, quote_token
from portfolio.formats.prefix import Prefix
from portfolio.formats.stream import iter_line_blocks
from portfolio.formats.unsupported import reject_soft_clauses, reject_unsupported_format
from portfolio.memory_file import memory_file
from portfolio.problems import Cnf, Literals, Qbf, Script

_HEADER = re.compile(rb"p\s+cnf\s+(\d{1,18})\s+(\d{1,18})(?:\s+(\d{1,18}))?\s*(c.*)?")
_INCREMENTAL_HEADER = re.compile(rb"p\s+inccnf\s*(c.*)?")
_WEIGHT = re.compile(rb"w\s+-?\d+\s+[-+\d.eE/]+(\s+0)?\s*(c.*)?")
_QUANTIFIER = re.compile(rb"[ae]\s")
_REST_OF_LINE = re.compile(rb"[^\r\n]*")
_TOKEN = re.compile(rb"\S+")
_NUMBER = re.compile(rb"-?0*[1-9]\d*")
_WRITE_BATCH = 1 << 15


class ParseResult(NamedTuple):
    problem: Cnf | Script | Qbf
    warnings: list[str]


class _Header(NamedTuple):
    variables: int
    clauses: int
    projection_size: int | None
    """The optional fourth number of the Model Counting Competition's header."""


def read_dimacs(file: BinaryIO, limits: Limits | None = None, ignore_header: bool = False) -> ParseResult:
    """Read a seekable file, plain or compressed.

    >>> import io
    >>> list(read_dimacs(io.BytesIO(b"p cnf 2 1\\n1 -2 0\\n")).problem.clauses())
    [[1, -2]]
    """
    return read_blocks(iter_line_blocks(file, limits or Limits()), limits or Limits(), ignore_header)


def read_blocks(blocks: Iterable[bytes], limits: Limits, ignore_header: bool) -> ParseResult:
    reader = DimacsReader(limits)
    for block in blocks:
        reader.read_block(block)
    return reader.build_problem(ignore_header)


def write_dimacs(formula: Cnf, file: BinaryIO, after_header: bytes = b"") -> None:
    xors = list(formula.xors())
    file.write(b"p cnf %d %d\n" % (formula.variables, formula.clause_count + len(xors)) + after_header)
    for start in range(0, len(formula.literals), _WRITE_BATCH):
        file.write(_format_literals(formula.literals[start : start + _WRITE_BATCH]))
    file.writelines(f"x{' '.join(map(str, [*xor, 0]))}\n".encode() for xor in xors)


def _format_literals(literals: Literals) -> bytes:
    """Format `literals` at a fixed width with NUL padding, then strip the padding."""
    magnitudes = np.abs(literals).astype(np.uint32)
    characters = np.zeros((len(str(magnitudes.max())) + 2, len(literals)), np.uint8)
    characters[0], characters[-1] = (literals < 0) * ord("-"), np.where(literals, ord(" "), ord("\n"))
    for digit_index in range(len(characters) - 2, 0, -1):
        quotient = magnitudes // 10
        characters[digit_index], magnitudes = (
            (magnitudes - 10 * quotient + ord("0")) * (magnitudes > 0),
            quotient,
        )
    characters[-2] |= ord("0")
    return characters.T.tobytes().translate(None, b"\0")


class DimacsReader:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.state = np.zeros(scanner.STATE_SIZE, np.int64)
        self.state[scanner.LINE] = 1
        self.scratch: Literals = np.empty(0, np.int32)
        self.lines: Literals = np.empty(0, np.int32)
        self.clauses, self.xors, self.queries = array("i"), array("i"), array("i")
        self.prefix = Prefix()
        self.target = self.clauses
        self.positions: list[int] = []
        self.incremental = False
        self.header: _Header | None = None
        self.header_line: int | None = None
        self.weight_lines: list[tuple[int, bytes]] = []
        self.trailer_line: int | None = None
        self._unterminated_line = b""
        """The last line, if the file does not end with a line break."""
        self._has_maxsat_comment = False

    @property
    def line(self) -> int:
        return int(self.state[scanner.LINE])

    @property
    def in_prefixed_line(self) -> bool:
        """Whether an `x`, `a` or `e` prefix has redirected `target` until the next 0."""
        return self.target is not self.clauses

    @property
    def ends_in_token(self) -> bool:
        """Whether the file ends directly after a token outside a comment, which may be truncated."""
        return bool(self._unterminated_line[-1:].strip()) and b"c" not in self._unterminated_line

    def read_block(self, block: bytes) -> None:
        """Only the file's last `block` may end without a line feed."""
        block, first_line = block.removeprefix(codecs.BOM_UTF8), self.line
        if not block.endswith(b"\n"):
            self._unterminated_line = block[block.rfind(b"\r") + 1 :]
            block += b"\n"
        try:
            self._scan_block(block)
        except InputError:
            reject_unsupported_format(block, first_line)
            raise
        # The MaxSAT Evaluation's files start with statistics in a JSON comment.
        self._has_maxsat_comment |= first_line == 1 and not self.header and b'"nsofts"' in block

    def _scan_block(self, block: bytes) -> None:
        if len(self.scratch) <= len(block) // 2:
            self.scratch = np.empty(len(block) // 2 + 1, np.int32)
        text = np.frombuffer(block, np.uint8)
        position = 0
        while position < len(block):
            position, literal_count = scanner.scan_literals(
                text,
                position,
                self.state,
                self.scratch,
                self.limits.variables,
                self.in_prefixed_line,
                self.lines,
            )
            self._append_literals(self.scratch[:literal_count])
            if self.in_prefixed_line and literal_count and not self.state[scanner.PENDING_LENGTH]:
                self.target = self.clauses
            elif position < len(block):
                position = self._read_token(block, position)

    def _append_literals(self, literals: Literals) -> None:
        if self.trailer_line is None:
            self.target.frombytes(literals.data.cast("B"))
        elif literals.any():
            raise InputError("unexpected clauses follow the % end marker", self.trailer_line)
        else:
            self.state[scanner.CLAUSE_COUNT] -= len(literals)

    def _read_token(self, block: bytes, position: int) -> int:
        """Handle the non-literal token at `position`, and return the offset at which to resume."""
        first_byte = block[position : position + 1]
        if first_byte not in (b"ap" if self.incremental else b"xpw%ae"):
            raise self._create_token_error(_match_text(_TOKEN, block, position))
        self.prefix.require_terminated(self.target)
        if self.state[scanner.PENDING_LENGTH] or self.in_prefixed_line:
            token = quote_token(_match_text(_TOKEN, block, position))
            raise InputError(f"expected a literal or the 0 that ends the clause, found {token}", self.line)
        if first_byte == b"x" and self.trailer_line is None:
            self.target = self.xors
            return position + 1
        if first_byte in b"ae" and not self.incremental:
            if self.clauses or self.xors or not _QUANTIFIER.match(block, position):
                raise self._create_token_error(_match_text(_TOKEN, block, position))
            self.target = self.prefix.start_block(universal=first_byte == b"a", line=self.line)
            return position + 1
        if first_byte == b"a":
            self.target = self.queries
            self.positions.append(len(self.clauses))
            return position + 1
        if first_byte == b"%":
            self.trailer_line = self.line
            return position + 1
        line = _match_text(_REST_OF_LINE, block, position)
        if first_byte == b"p":
            self._read_header(line)
        elif _WEIGHT.fullmatch(line):
            self.weight_lines.append((self.line, line))
        else:
            raise self._create_token_error(line)
        return position + len(line)

    def _read_header(self, line: bytes) -> None:
        if _INCREMENTAL_HEADER.fullmatch(line) and not (self.header or self.xors):
            self.incremental = True
            return
        match = None if self.incremental else _HEADER.fullmatch(line)
        if b"\0" in line:
            raise self._create_token_error(line)
        if match is None or int(match[3] or 0) > int(match[1]):
            raise InputError(
                f"expected the header 'p cnf VARIABLES CLAUSES', found {quote_token(line)}", self.line
            )
        header = _Header(int(match[1]), int(match[2]), int(match[3]) if match[3] else None)
        if self.header not in (None, header):
            raise InputError(
                f"header {quote_token(line)} differs from the header on line {self.header_line}", self.line
            )
        if header.variables > self.limits.variables:
            cause = f"{header.variables:,} variables exceed the limit of {self.limits.variables:,}"
            raise TooLargeError(cause, self.line)
        self.header, self.header_line = header, self.header_line or self.line

    def _create_token_error(self, token: bytes) -> InputError:
        if _NUMBER.fullmatch(token):
            cause = (
                f"the literal {quote_token(token)} exceeds the limit of {self.limits.variables:,} variables"
            )
            return TooLargeError(cause, self.line)
        if b"\0" in token or token.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return InputError(NOT_TEXT, self.line)
        cause = f"expected a literal, found {quote_token(token)}"
        if token in (b"a", b"e"):
            cause += " (quantifiers come before the first clause, and assumptions require `p inccnf`)"
        return InputError(cause, self.line)

    def build_problem(self, ignore_header: bool) -> ParseResult:
        header, warnings = self.header, []
        self.prefix.require_terminated(self.target)
        clause_count, max_variable = (
            int(self.state[scanner.CLAUSE_COUNT]) - len(self.prefix),
            int(self.state[scanner.MAX_VARIABLE]),
        )
        if self.state[scanner.PENDING_LENGTH] or self.in_prefixed_line:
            clause_count += 1
            if (
                header is None
                or clause_count != header.clauses
                or not self.state[scanner.PENDING_LENGTH]
                or self.ends_in_token
            ):
                line = (
                    int(self.state[scanner.LAST_LINE])
                    if self.state[scanner.PENDING_LENGTH]
                    else self.line - 1
                )
                raise InputError("the last clause has no closing 0: the file is probably truncated", line)
            self.target.append(0)
            warnings.append("the last clause has no closing 0")
        if header is None and clause_count == 0 and not self.incremental:
            raise InputError("expected DIMACS, found no header and no clause", max(1, self.line - 1))
        if header is not None:
            count_mismatch = (
                f"the header declares {header.clauses:,} clauses, but the file has {clause_count:,}"
            )
            if clause_count < header.clauses and not ignore_header:
                hint = "the file is probably truncated (--ignore-header skips this check)"
                hint += ", or a quantifier line has no terminating 0" if self.prefix else ""
                hint += ", although Cachet's files with `w` lines often miscount" if self.weight_lines else ""
                raise InputError(f"{count_mismatch}: {hint}", self.header_line)
            if clause_count != header.clauses:
                warnings.append(count_mismatch)
            if max_variable > header.variables:
                warnings.append(
                    f"variable {max_variable:,} exceeds the header's variable count {header.variables:,}"
                )
        variable_count = max(max_variable, header.variables if header else 0)
        literals, xors, queries = (
            np.frombuffer(buffer, np.int32) for buffer in (self.clauses, self.xors, self.queries)
        )
        formula = Cnf(variable_count, literals, xors)
        if self.prefix:
            return ParseResult(self.prefix.build_qbf(formula), warnings)
        if self.positions:
            return ParseResult(Script(formula, Cnf(variable_count, queries), self.positions), warnings)
        if not (header or ignore_header or self.incremental or self.weight_lines):
            reject_soft_clauses(formula, self._has_maxsat_comment)
        return ParseResult(formula, warnings)


def _match_text(pattern: re.Pattern[bytes], block: bytes, position: int) -> bytes:
    match = pattern.match(block, position)
    return match[0] if match else b""


@contextmanager
def create_dimacs_file(formula: Cnf, after_header: bytes = b"") -> Iterator[str]:
    """Yield a path to `formula` for this process or a child. It is in memory, so a kill leaks no file."""
    with os.fdopen(memory_file("formula"), "wb") as file:
        write_dimacs(formula, file, after_header=after_header)
        file.flush()
        yield f"/proc/{os.getpid()}/fd/{file.fileno()}"
