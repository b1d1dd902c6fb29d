"""DIMACS for model counting: the comment lines and `w` lines that change a count. See `docs/counting.md`."""

import re
from decimal import Decimal
from fractions import Fraction
from typing import BinaryIO

import numpy as np

from portfolio.formats.annotations import Annotations
from portfolio.formats.dimacs import DimacsReader
from portfolio.formats.errors import InputError, Limits, TooLargeError, quote_token
from portfolio.formats.stream import iter_line_blocks
from portfolio.problems import Cnf, Qbf, Script
from portfolio.problems.counting import Counting, Multiplier

_DIRECTIVE = re.compile(
    rb"""c[ \t]+(
        ind(?=[ \t]+-?\d)
        | p[ \t]+(?:show|optshow|weight|exist|forall)\b
        | weights(?=[ \t]+[-+.\d][-+.\deE/ \t]*+(?![^\r\n]))
        | t(?=[ \t]+(?:[pw]{0,2}mc\b|amc))
        | MUST[ \t]+(?:MULTIPLY|SHIFT)[ \t]+BY
    )([^\r\n]*)""",
    re.VERBOSE,
)
_DIRECTIVE_STARTS = (b"c ind", b"c p show", b"c p weight", b"c MUST MULTIPLY BY", b"c MUST SHIFT BY")
"""A file that ends within one of these, with no line break, is truncated."""

_PROBLEM_TYPES = {b"mc", b"pmc", b"wmc", b"pwmc", b"wpmc"}
_INTEGER = re.compile(rb"-?\d{1,18}")
_NUMBER = re.compile(
    rb"[-+]?(\d{1,999}/0*[1-9]\d{0,999}|(\d{1,999}\.?\d{0,999}|\.\d{1,999})([eE][-+]?\d{1,4})?)"
)
_TRUNCATED_LINE = "the last line has no closing 0 and no line break: the file is probably truncated"


class _CountingReader(DimacsReader):
    def __init__(self, limits: Limits, annotations: Annotations) -> None:
        super().__init__(limits)
        self._annotations = annotations
        self._directive_lines: dict[bytes, int] = {}
        """The line of each directive's first occurrence."""
        self._problem_type = b""
        self._optional_projection: set[int] = set()
        self._weight_list_length = 0

    def read_block(self, block: bytes) -> None:
        self._read_directives(block.replace("\N{NO-BREAK SPACE}".encode(), b" "))
        super().read_block(block)

    def _read_directives(self, block: bytes) -> None:
        position, line = 0, self.line
        last_line = b" ".join(block[max(block.rfind(b"\n"), block.rfind(b"\r")) + 1 :].split())
        if len(last_line) > len(b"c") and any(start.startswith(last_line) for start in _DIRECTIVE_STARTS):
            raise InputError(_TRUNCATED_LINE, line + len(block.splitlines()) - 1)
        for match in _DIRECTIVE.finditer(block):
            preceding_text = block[position : match.start()]
            line += preceding_text.count(b"\n") + preceding_text.count(b"\r") - preceding_text.count(b"\r\n")
            position = match.end()
            # A match after an earlier `c` on the same line is comment text, not a directive.
            if b"c" in preceding_text[max(preceding_text.rfind(b"\n"), preceding_text.rfind(b"\r")) + 1 :]:
                continue
            keyword = b" ".join(match[1].split())
            self._directive_lines.setdefault(keyword, line)
            if keyword == b"t":
                self._read_problem_type(match[2].split()[0], line)
            else:
                tokens = _split_tokens(match[2])
                may_be_truncated = position == len(block) and b"c" not in match[2]
                if may_be_truncated and not _has_closing_zero(keyword, tokens):
                    raise InputError(_TRUNCATED_LINE, line)
                self._read_directive(
                    keyword, tokens[:-1] if _has_closing_zero(keyword, tokens) else tokens, line
                )

    def _read_problem_type(self, problem_type: bytes, line: int) -> None:
        if problem_type not in _PROBLEM_TYPES:
            raise InputError(
                f"expected the type mc, pmc, wmc or pwmc in `c t`, found {quote_token(problem_type)}", line
            )
        if self._problem_type not in (b"", problem_type):
            raise InputError(f"`c t` differs from the type on line {self._directive_lines[b't']}", line)
        self._problem_type = problem_type

    def _read_directive(self, keyword: bytes, tokens: list[bytes], line: int) -> None:
        annotations, source = self._annotations, f"`c {keyword.decode()}`"
        match keyword:
            case b"ind" | b"p show":
                annotations.add_projection((_parse_integer(token, line) for token in tokens), source, line)
            case b"p optshow":
                self._optional_projection.update(_parse_integer(token, line) for token in tokens)
            case b"p weight":
                annotations.add_weight(*_parse_literal_weight(tokens, line), line)
            case b"weights":
                self._weight_list_length = len(tokens)
                for index, token in enumerate(tokens):
                    annotations.add_weight((index // 2 + 1) * (-1) ** index, parse_weight(token, line), line)
            case b"MUST MULTIPLY BY":
                annotations.set_multiplier(_parse_multiplier(b" ".join(tokens), self.limits, line), line)
            case b"MUST SHIFT BY":
                annotations.set_multiplier(
                    _parse_multiplier(b"2**" + b" ".join(tokens), self.limits, line), line
                )
            case _:
                raise InputError(f"{source} is not supported: specify a projection with `c p show`", line)

    def _read_cachet_weight(self, text: bytes, line: int) -> None:
        tokens = _split_tokens(text[1:])
        if self.ends_in_token and line == self.line - 1 and len(tokens) == 2:
            raise InputError(_TRUNCATED_LINE, line)
        variable, probability = _parse_literal_weight(tokens[:2], line)
        if variable < 0 or not (0 <= probability <= 1 or probability == -1):
            raise InputError(
                "expected a positive variable and a weight from 0 to 1, or -1 for unweighted, in a `w` line,"
                f" found {quote_token(text)}",
                line,
            )
        for literal, weight in ((variable, probability), (-variable, 1 - probability)):
            self._annotations.add_weight(literal, Fraction(1) if probability == -1 else weight, line, "w")

    def build_counting_problem(self, ignore_header: bool) -> tuple[Counting, list[str]]:
        formula, warnings = self.build_problem(ignore_header)
        if isinstance(formula, Script):
            raise InputError("expected a CNF formula to count, found iCNF queries")
        if isinstance(formula, Qbf):
            raise InputError(
                "a quantified formula cannot be counted or sampled: specify a projection with `c p show`"
            )
        for line, text in self.weight_lines:
            self._read_cachet_weight(text, line)
        self._check_weight_list(formula)
        problem, annotation_warnings = self._annotations.build_problem(
            formula, self.limits, declared=self.header is not None
        )
        if problem.projection is None:
            self._check_unused_variables(formula)
        self._check_problem_type(problem)
        self._check_optional_projection(problem)
        projection_size = None if ignore_header or not self.header else self.header.projection_size
        if projection_size not in (None, len(problem.counted)):
            raise InputError(
                f"the header declares {projection_size:,} projected variables, "
                f"but the projection has {len(problem.counted):,}",
                self.header_line,
            )
        if b"w" in self._problem_type and not problem.weighted:
            warnings.append(f"the type is {self._problem_type.decode()}, but the file has no weights")
        return problem, warnings + annotation_warnings

    def _check_unused_variables(self, formula: Cnf) -> None:
        if self.header and formula.variables > (declared_count := self.header.variables):
            used_variables = np.abs(np.concatenate([formula.literals, formula.xor_literals]))
            undeclared_variables = np.unique(used_variables[used_variables > declared_count])
            if len(undeclared_variables) < formula.variables - declared_count:
                cause = f"variable {formula.variables:,} exceeds the header's count {declared_count:,}"
                raise InputError(f"{cause}, so the number of unused variables is ambiguous", self.header_line)

    def _check_problem_type(self, problem: Counting) -> None:
        """The file's lines must agree with its `c t` line. The job may add a projection or weights."""
        if not (problem_type := self._problem_type.decode()):
            return
        directives = self._directive_lines.keys()
        has_projection = directives & {b"ind", b"p show"} and len(problem.counted) < problem.formula.variables
        if "p" in problem_type and problem.projection is None:
            cause = "has no `c p show` line"
        elif "p" not in problem_type and has_projection:
            cause = "has a projection"
        elif "w" not in problem_type and (directives & {b"p weight", b"weights"} or self.weight_lines):
            cause = "has weights"
        else:
            return
        raise InputError(
            f"`c t` declares the type {problem_type}, but the file {cause}", self._directive_lines[b"t"]
        )

    def _check_weight_list(self, formula: Cnf) -> None:
        if self._weight_list_length not in (0, 2 * formula.variables):
            raise InputError(
                f"expected {2 * formula.variables:,} numbers in `c weights`, two for each variable, "
                f"found {self._weight_list_length:,}",
                self._directive_lines[b"weights"],
            )

    def _check_optional_projection(self, problem: Counting) -> None:
        weighted_optional_variables = self._optional_projection & problem.weights.keys()
        if weighted_optional_variables and (
            ambiguous := weighted_optional_variables.difference(problem.counted)
        ):
            raise InputError(
                f"variable {min(ambiguous):,} is weighted and in `c p optshow` but not in `c p show`, "
                "so it is ambiguous whether its weight counts",
                self._directive_lines[b"p optshow"],
            )


def read_counting(
    file: BinaryIO, limits: Limits, ignore_header: bool, annotations: Annotations
) -> tuple[Counting, list[str]]:
    """The file's annotations are added to `annotations`, and must not conflict with them."""
    reader = _CountingReader(limits, annotations)
    for block in iter_line_blocks(file, limits):
        reader.read_block(block)
    return reader.build_counting_problem(ignore_header)


def parse_weight(text: bytes, line: int | None = None) -> Fraction:
    if not _NUMBER.fullmatch(text):
        raise InputError(f"expected a weight such as 0.25 or 1/4, found {quote_token(text)}", line)
    return Fraction(text.decode())


def _split_tokens(text: bytes) -> list[bytes]:
    return text.partition(b"c")[0].split()


def _has_closing_zero(keyword: bytes, tokens: list[bytes]) -> bool:
    """Return whether the last of `tokens` is a terminating 0, not a weight or multiplier of 0."""
    value_count = {b"p weight": 2, b"weights": len(tokens), b"MUST MULTIPLY BY": 1, b"MUST SHIFT BY": 1}
    return tokens[value_count.get(keyword, 0) :][-1:] == [b"0"]


def _parse_literal_weight(tokens: list[bytes], line: int) -> tuple[int, Fraction]:
    if len(tokens) != 2:
        raise InputError(f"expected a literal and its weight, found {quote_token(b' '.join(tokens))}", line)
    return _parse_integer(tokens[0], line), parse_weight(tokens[1], line)


def _parse_multiplier(text: bytes, limits: Limits, line: int) -> Multiplier:
    if power := re.fullmatch(rb"2\*\*(\d{1,18})", text):
        if (exponent := int(power[1])) > limits.variables:
            raise TooLargeError(f"the exponent {exponent:,} exceeds the limit of {limits.variables:,}", line)
        return Multiplier(Fraction(2), exponent)
    if ratio := re.fullmatch(rb"(-?\d+)(?:/(0*+\d+))?", text):
        # `int` refuses more than 4,300 digits, which a preprocessor's exact factor can exceed.
        return Multiplier(Fraction(*(int(Decimal(digits.decode())) for digits in ratio.groups(b"1"))))
    if not _NUMBER.fullmatch(text):
        raise InputError(f"expected a multiplier such as 8, 2**3 or 1/4, found {quote_token(text)}", line)
    return Multiplier(parse_weight(text))


def _parse_integer(token: bytes, line: int) -> int:
    if not _INTEGER.fullmatch(token):
        raise InputError(f"expected a variable, found {quote_token(token)}", line)
    return int(token)
