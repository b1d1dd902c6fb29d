"""Truncates a file at every offset. The reader must refuse the prefix, or read the same problem."""

import io
from contextlib import suppress

import pytest

from portfolio.formats import InputError, Limits
from portfolio.formats.aiger import read_aiger
from portfolio.formats.annotations import Annotations
from portfolio.formats.counting import read_counting
from portfolio.formats.dimacs import read_dimacs
from portfolio.formats.qcir import read_qcir
from portfolio.formats.source import read_source
from portfolio.formats.stream import iter_line_blocks


def dump_formula(formula):
    return formula.variables, list(formula.clauses()), list(formula.xors())


def parse_cnf(file):
    return dump_formula(read_dimacs(file).problem)


def parse_source(file):
    return dump_formula(read_source(file, "text", {"ignore_header": False}, Limits())[0].formula)


def parse_counting(file):
    problem, _ = read_counting(file, Limits(), False, Annotations())
    return dump_formula(problem.formula), problem.digest()


def parse_qdimacs(file):
    qbf = read_dimacs(file).problem
    return dump_formula(qbf.formula), qbf.levels.tolist()


def parse_qcir(file):
    return read_qcir(iter_line_blocks(file, Limits()))


def parse_aiger(file):
    design = read_aiger(file, Limits())
    return design.circuit.gates.tolist(), design.outputs.tolist()


# White space after a literal marks it complete, so the last clause of each DIMACS file has one literal.
@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_cnf, b"p cnf 23 2\n2 -11 0\n-23 0\n"),
        (parse_cnf, b"p cnf 23 2\r\n2 -11 0\r\nx-23 0\r\n"),
        (parse_source, b"p cnf 23 2\n2 -11 0\n-23 0\n"),
        (parse_counting, b"p cnf 23 2\nw 1 0.25\n2 -11 0\n-23 0\n"),
        (parse_counting, b"c t pmc\np cnf 23 1 3\n-23 0\nc p show 1 20 0\nc p show 21 0\n"),
        (parse_qdimacs, b"p cnf 23 2\na 2 0\ne 11 23 0\n2 -11 0\n-23 0\n"),
        (parse_qcir, b"#QCIR-G14\nexists(1, 12)\noutput(123)\n13 = or(1)\n123 = and(13, -12)\n"),
        (parse_aiger, b"aag 12 2 0 1 1\n2\n22\n24\n24 2 22\n"),
        (parse_aiger, b"aig 12 12 0 1 0\n24\n"),
        (parse_aiger, b"aig 100 99 0 1 1\n200\n\x02\x82\x01"),
    ],
)
def test_truncated_file_is_refused_or_unchanged(parse, text):
    expected = parse(io.BytesIO(text))
    for length in range(len(text)):
        with suppress(InputError):
            assert parse(io.BytesIO(text[:length])) == expected, text[:length]


@pytest.mark.parametrize("last_line", [b"-12 3 0", b"a -12 3 0"])
def test_icnf_truncated_inside_a_line_is_refused(last_line):
    for length in range(1, len(last_line)):
        with pytest.raises(InputError):
            read_dimacs(io.BytesIO(b"p inccnf\n1 0\na 1 0\n" + last_line[:length]))


def test_aiger_needs_no_final_line_break_if_no_literal_extends_the_last():
    text = b"aag 12 2 0 1 1\n2\n22\n24\n24 2 22"
    assert parse_aiger(io.BytesIO(text)) == parse_aiger(io.BytesIO(text + b"\n"))
