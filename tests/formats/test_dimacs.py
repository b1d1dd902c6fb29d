import bz2
import gzip
import io
import lzma
from contextlib import suppress
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from portfolio.formats import InputError, Limits, TooLargeError, stream
from portfolio.formats.dimacs import read_dimacs
from portfolio.problems import Cnf
from tests.support.formulas import encode_dimacs, generate_clauses

pytestmark = pytest.mark.usefixtures("kernel_mode")

CANONICAL = b"p cnf 3 2\n1 -2 0\n2 3 0\n"
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, partial(lzma.compress, format=lzma.FORMAT_ALONE)]


def parse_dimacs(text, limits=None, **options):
    formula, warnings = read_dimacs(io.BytesIO(text), limits, **options)
    return formula.variables, list(formula.clauses()), list(formula.xors()), warnings


EQUIVALENT_INPUTS = {
    "crlf": CANONICAL.replace(b"\n", b"\r\n"),
    "cr": b"c old mac\r" + CANONICAL.replace(b"\n", b"\r"),
    "tabs": CANONICAL.replace(b" ", b"\t"),
    "bom": b"\xef\xbb\xbf" + CANONICAL,
    "blank lines": b"\n\n" + CANONICAL.replace(b"\n", b"\n \n"),
    "comments in any encoding": b"c caf\xe9 \xff\x00\n" + CANONICAL + b"c \xe2\x9c\x93",
    "comment in a clause": b"p cnf 3 2 c sizes\n1\nc -1 0\n-2 0c done\n2 3 c why\n0\n",
    "several to a line": b"p cnf 3 2\n1 -2 0 2 3 0",
    "satlib trailer": CANONICAL + b"%\n0\n\n",
    "repeated header": b"p cnf 3 2\n" + CANONICAL,
    "projection size": b"p cnf 3 2 1\nc p show 1 0\n1 -2 0\n2 3 0\n",
    "no header": b"1 -2 0\n2 3 0\n",
    "projection": b"c ind 1 0\nc p show 2 0\nc p weight 1 1/4 0\n" + CANONICAL,
    "cachet weights": b"p cnf 3 2\nw 1 0.5\nw\t2\t-1\n1 -2 0\n2 3 0\n",
    **{f"compressed {number}": compress(CANONICAL) for number, compress in enumerate(COMPRESSORS)},
    "concatenated gzip": gzip.compress(CANONICAL[:14]) + gzip.compress(CANONICAL[14:]),
}

WARNING_CASES = {
    "no last 0": (b"p cnf 3 2\n1 -2 0\n2 3 ", "no closing 0"),
    "no last 0 before a comment": (b"p cnf 3 2\n1 -2 0\n2 3 c 1", "no closing 0"),
    "more clauses": (b"p cnf 3 1\n1 -2 0\n2 3 0\n", "declares 1 clauses, but the file has 2"),
    "higher variable": (b"p cnf 2 2\n1 -2 0\n2 3 0\n", "variable 3 exceeds"),
}

ERROR_CASES = {
    "empty": (b"", 1, "no header and no clause"),
    "only comments": (b"c a\nc b\n", 2, "no header and no clause"),
    "fewer clauses": (b"c\np cnf 2 3\n1 0\n", 2, "truncated"),
    "truncated in a clause": (b"p cnf 2 3\n1 0\n2\n\n", 3, "truncated"),
    "no header and no last 0": (b"1 0\n2", 2, "truncated"),
    "truncated after x": (b"p cnf 1 1\nx", 2, "truncated"),
    "word": (b"p cnf 2 1\r\n1 two 0\r\n", 2, "'two'"),
    "literal with a suffix": (b"p cnf 2 1\n1a 0\n", 2, "'1a'"),
    "unseparated literals": (b"p cnf 2 1\n1-2 0\n", 2, "'1-2'"),
    "decimal": (b"p cnf 2 1\n1.0 0\n", 2, "'1.0'"),
    "minus zero": (b"p cnf 1 1\n-0\n", 2, "'-0'"),
    "lone minus": (b"p cnf 1 1\n- 1 0\n", 2, "'-'"),
    "escape": (b"\x1b[2J 0\n", 1, r"'\x1b[2J'"),
    "huge literal": (b"1 0\n" + b"9" * 30 + b" 0\n", 2, "exceeds the limit"),
    "short header": (b"p cnf 1\n", 1, "expected the header"),
    "top weight in the header": (b"p cnf 1 1 9\n9 1 0\n", 1, "expected the header"),
    "truncated in the last literal": (b"p cnf 23 2\r2 0\r-2", 3, "truncated"),
    "cachet miscount": (b"p cnf 3 3\nw 1 0.5\n1 -2 0\n2 3 0\n", 1, "`w` lines often miscount"),
    "wcnf with a header": (b"p wcnf 1 1\n5 1 0\n", 1, "found WCNF"),
    "wcnf with hard clauses": (b"c new style\r\n5 1 0\r\nh -1 0\r\n", 3, "found WCNF"),
    "wcnf with soft clauses": (b"5 1 2 0\n3 -1 0\n4 -2 0\n", 1, "looks like WCNF"),
    "wcnf with unit weights": (b"1 1 0\n1 -1 0\n", 1, "looks like WCNF"),
    "wcnf with statistics": (b'c{\nc "nsofts": 1,\nc}\n0 2 0\n', 1, "looks like WCNF"),
    "opb": (b"* #variable= 2 #constraint= 1\n+1 x1 +1 x2 >= 1;\n", 1, "found OPB"),
    "opb with no header": (b"1 x1 2 ~x2 >= 1;\n", 1, "found OPB"),
    "smt-lib": (b"; comment\n(set-logic QF_BV)\n(check-sat)\n", 2, "found SMT-LIB"),
    "two headers": (b"p cnf 1 1\n1 0\np cnf 2 1\n2 0\n", 3, "differs from the header on line 1"),
    "x in a clause": (b"p cnf 2 2\n1\nx2 0\n", 3, "ends the clause"),
    "clauses after the trailer": (b"p cnf 1 1\n1 0\n%\n-1 0\n", 3, "follow the %"),
    "quantifiers": (b"p cnf 1 1\n1 0\na 1 0\n", 3, "quantifiers come before"),
    "truncated in a query": (b"p inccnf\n1 0\na 1", 3, "truncated"),
    "xor in icnf": (b"p inccnf\nx1 0\n", 2, "'x1'"),
    "utf-16": (CANONICAL.decode().encode("utf-16"), 1, "UTF-16"),
    "utf-16 without a mark": (CANONICAL.decode().encode("utf-16-le"), 1, "UTF-16"),
    "utf-16 comment first": ("c hi\n1 0\n".encode("utf-16-le"), 2, "UTF-16"),
}


@pytest.mark.parametrize("case", EQUIVALENT_INPUTS)
def test_reader_accepts_equivalent_syntax(case):
    assert parse_dimacs(EQUIVALENT_INPUTS[case]) == (3, [[1, -2], [2, 3]], [], [])


@pytest.mark.parametrize("case", WARNING_CASES)
def test_reader_warns_on_recoverable_errors(case):
    text, expected = WARNING_CASES[case]
    *formula, (warning,) = parse_dimacs(text)
    assert formula == [3, [[1, -2], [2, 3]], []]
    assert expected in warning


@pytest.mark.parametrize("case", ERROR_CASES)
def test_reader_reports_error_line_and_message(case):
    text, line, cause = ERROR_CASES[case]
    with pytest.raises(InputError) as error:
        parse_dimacs(text)
    assert error.value.line == line
    assert cause in str(error.value)


def test_ignore_header_accepts_missing_clauses():
    assert parse_dimacs(b"p cnf 2 9\n1 0\n", ignore_header=True)[:2] == (2, [[1]])


@pytest.mark.parametrize(
    "text", [b"1 2 0\n1 -2 0\n", b"2 1 0\n-2 1 0\n", b"2 -1 0\n1 0\n", b"p cnf 3 2\n2 1 0\n3 -1 0\n"]
)
def test_cnf_is_not_mistaken_for_soft_clauses(text):
    assert len(parse_dimacs(text)[1]) == 2


def test_ignore_header_reads_possible_weights_as_literals():
    assert parse_dimacs(b"2 1 0\n3 -1 0\n", ignore_header=True)[1] == [[2, 1], [3, -1]]


def test_xor_lines_count_as_clauses():
    assert parse_dimacs(b"p cnf 3 4\nx1 -2 0 3 0\nx 2\n3 0\nx-1 0\n") == (
        3,
        [[3]],
        [[1, -2], [2, 3], [-1]],
        [],
    )


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_reader_rejects_truncated_archive(compress):
    with pytest.raises(InputError, match="corrupt or truncated"):
        parse_dimacs(compress(b"1 0\n" * 1000)[:-6])


@pytest.mark.parametrize(
    ("text", "limits"),
    [
        (b"p cnf 11 0\n", Limits(variables=10)),
        (b"-11 0\n", Limits(variables=10)),
        (gzip.compress(b"1 0\n" * 100, mtime=0), Limits(decompressed_bytes=399)),
    ],
)
def test_reader_rejects_input_exceeding_limits(text, limits):
    with pytest.raises(TooLargeError):
        parse_dimacs(text, limits)


def test_reader_rejects_decompression_bomb_early():
    with pytest.raises(TooLargeError, match="compression ratio"):
        parse_dimacs(gzip.compress(b" " * (1 << 24)) * 1000, Limits(expansion=500))


@given(generate_clauses(300), generate_clauses(300, max_clauses=3), st.integers(1, 40), st.randoms())
def test_reader_ignores_whitespace_and_block_boundaries(monkeypatch, clauses, xors, block_bytes, rng):
    monkeypatch.setattr(stream, "BLOCK_BYTES", block_bytes)
    separators = [b" ", b"\t", b"\n", b"\r\n", b"\r", b"  ", b" c 7 x 0\n"]
    header, _, body = encode_dimacs(Cnf.of(clauses, xors, 300)).partition(b"\n")
    text = header + b"\n" + b"".join(token + rng.choice(separators) for token in body.split())
    assert parse_dimacs(text) == (300, clauses, xors, [])


@given(st.lists(st.sampled_from([*b"p cnf 0 1 -2 x w % c - 99999999999 \xff".split(), b" ", b"\n", b"\r"])))
def test_reader_parses_arbitrary_text_or_raises_input_error(tokens):
    with suppress(InputError):
        variables, clauses, xors, _ = parse_dimacs(b"".join(tokens))
        assert all(0 < abs(literal) <= variables for clause in clauses + xors for literal in clause)


def test_reader_records_icnf_query_positions():
    script, _ = read_dimacs(io.BytesIO(b"p inccnf\n1 2 0\na -1 5 0\n-2 0\na 0\n3 0\n"))
    assert (list(script.formula.clauses()), script.formula.variables) == ([[1, 2], [-2], [3]], 5)
    assert (list(script.queries.clauses()), list(script.positions)) == ([[-1, 5], []], [3, 5])


@pytest.mark.parametrize("compress", COMPRESSORS[:3])
def test_reader_decompresses_all_concatenated_streams(compress):
    first_stream, second_stream = compress(b"1 0\n"), compress(b"-1 0\n")
    assert parse_dimacs(first_stream + bytes(4) + second_stream + bytes(4))[1] == [[1], [-1]]
    with pytest.raises(InputError, match="corrupt or truncated"):
        parse_dimacs(first_stream + b"?" + second_stream[1:])


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_reader_decompresses_archive_into_multiple_blocks(monkeypatch, compress):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 100)
    assert parse_dimacs(compress(b"1 0\n" * 1000))[1] == [[1]] * 1000
