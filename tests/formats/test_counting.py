import io
from fractions import Fraction

import pytest

from portfolio.formats import InputError, Limits
from portfolio.formats.annotations import Annotations
from portfolio.formats.counting import read_counting

CLAUSES = b"p cnf 3 1\n1 2 0\n"


def parse_counting(text):
    return read_counting(io.BytesIO(text), Limits(), False, Annotations())


@pytest.mark.parametrize(
    ("text", "projection"),
    [
        (CLAUSES, None),
        (b"c ind 3 0\nc ind 1 3 0\n" + CLAUSES, [1, 3]),
        (b"\xef\xbb\xbfc\tp  show 2\r\n" + CLAUSES, [2]),
        (b"c first\rc p show 2 0 c the output\r" + CLAUSES, [2]),
        (CLAUSES + b"c p show 0", []),
        (CLAUSES + "c\xa0p show\xa02 0\n".encode(), [2]),
        (b"c ind 1 0\nc p show 1 0\n" + CLAUSES, [1]),
        (b"c independent\nc ind support follows\nc c ind 1 0\nc not c p show 1 0\n" + CLAUSES, None),
        (b"c t pmc\np cnf 3 1 2\nc p show 1 2 0\nc p optshow 1 2 3 0\n1 2 0\n", [1, 2]),
        (b"c t mc\nc p show 1 2 3 0\n" + CLAUSES, [1, 2, 3]),
        (b"c t is time\nc p cnf 9 9\nc weights 2 and 3 differ\nc MUST be sat\n" + CLAUSES, None),
        (b"c ind 5 0\n1 2 0\n", [5]),
        (b"p cnf 2 1\nc ind 1 0\n1 7 0\n", [1]),
        (b"p cnf 1 1\n1 2 0\n", None),
    ],
)
def test_reader_parses_projection(text, projection):
    assert parse_counting(text)[0].projection == projection


def test_reader_parses_weights_as_exact_fractions():
    problem, _ = parse_counting(
        CLAUSES + b"c p weight 1 1/3 0\nc p weight -1 1e-400 0\nc p weight 2 0 0\nc p weight -2 .5\n"
    )
    assert problem.weights == {1: (Fraction(1, 3), Fraction(1, 10**400)), 2: (0, Fraction(1, 2))}
    assert problem.default_weight == (1, 1)


def test_one_sided_weight_gets_complement_and_warning():
    problem, (warning,) = parse_counting(CLAUSES + b"c p weight 1 1/4 0\nc p weight -2 1 0\nc p weight 3 0\n")
    assert problem.weights == {1: (0.25, 0.75), 2: (0, 1), 3: (0, 1)}
    assert warning.startswith("3 variables have a weight w for only one literal")


def test_reader_parses_weight_list():
    problem, _ = parse_counting(b"c weights 0.25 0.75 1 2 3 0\n" + CLAUSES)
    assert problem.weights == {1: (0.25, 0.75), 2: (1, 2), 3: (3, 0)}


@pytest.mark.parametrize(
    ("directive", "expected"),
    [
        (b"MULTIPLY BY 8 0", 8),
        (b"MULTIPLY\tBY 8\r", 8),
        (b"MULTIPLY BY 0", 0),
        (b"MULTIPLY BY 2**70", 2**70),
        (b"MULTIPLY BY -3/4 0", Fraction(-3, 4)),
        (b"MULTIPLY BY 1.5e-3 0", Fraction(3, 2000)),
        (b"SHIFT BY 5 0", 32),
    ],
)
def test_reader_parses_multiplier(directive, expected):
    base, exponent = parse_counting(CLAUSES + b"c MUST " + directive + b"\n")[0].multiplier
    assert base**exponent == expected


def test_projection_must_have_the_size_in_the_header():
    with pytest.raises(InputError, match="declares 2 projected variables, but the projection has 1"):
        parse_counting(b"p cnf 3 1 2\n1 2 0\nc p show 1 0\n")


def test_job_may_project_a_file_of_type_mc():
    (annotations := Annotations()).add_projection([1], "the job's projection")
    assert read_counting(io.BytesIO(b"c t mc\n" + CLAUSES), Limits(), False, annotations)[0].projection == [1]


def test_reader_parses_cachet_weights():
    problem, _ = parse_counting(CLAUSES + b"w 1 0.25\nw\t2\t-1 \n")
    assert (problem.weights, problem.default_weight) == ({1: (0.25, 0.75), 2: (1, 1)}, (0.5, 0.5))


@pytest.mark.parametrize(
    ("suffix", "line", "cause"),
    [
        (b"c p weight 2 3 0\n", 3, "a weight for the literal -2"),
        (b"c p weight -2 -0.3 0\n", 3, "a weight for the literal 2"),
        (b"c weights 1 2 3\n", 3, "expected 6 numbers"),
        (b"c MUST MULTIPLY BY\n", 3, "expected a multiplier"),
        (b"c MUST MULTIPLY BY 2**3*5\n", 3, "expected a multiplier"),
        (b"c MUST MULTIPLY BY 1/0\n", 3, "expected a multiplier"),
        (b"c MUST MULTIPLY BY 1 + 2i 0\n", 3, "expected a multiplier"),
        (b"c MUST MULTIPLY BY 2**99999999999\n", 3, "exceeds the limit"),
        (b"c MUST MULTIPLY BY 2\nc MUST MULTIPLY BY 2\n", 4, "second multiplier"),
        (b"c t mc\nc p show 1 0\n", 3, "type mc, but the file has a projection"),
        (b"c t wmc\nc ind 1 0\n", 3, "type wmc, but the file has a projection"),
        (b"c t mc\nw 1 0.5\n", 3, "type mc, but the file has weights"),
        (b"c t pmc\nc p show 1 0\nc p weight 1 0.5 0\n", 3, "type pmc, but the file has weights"),
        (b"c t pwmc\n", 3, "has no `c p show` line"),
        (b"c t amc-complex\n", 3, "found 'amc-complex'"),
        (b"c t mc\nc t wmc\n", 4, "differs from the type on line 3"),
        (b"c p exist 1 0\n", 3, "not supported"),
        (b"c p show 1 0\nc p optshow 1 2 0\nc p weight 2 0.5 0\n", 4, "whether its weight counts"),
        (b"c p show 1 2", 3, "truncated"),
        (b"c p show 1 ", 3, "truncated"),
        (b"c p weight 1 0", 3, "truncated"),
        (b"c MUST MULTIPLY BY 1", 3, "truncated"),
        (b"c MUST MUL", 3, "truncated"),
        (b"c p sh", 3, "truncated"),
        (b"w 1 0.2", 3, "truncated"),
        (b"c p weight 1 0.3 0\r\nc p weight 1 0.4 0\n", 4, "two different weights"),
        (b"c p weight 1 0,3 0\n", 3, "found '0,3'"),
        (b"c p weight 1 1/0 0\n", 3, "found '1/0'"),
        (b"c p weight 1 1e999999999 0\n", 3, "expected a weight"),
        (b"c p weight 1\n", 3, "a literal and its weight"),
        (b"c p weight 1 1 0\nc p weight -1 1 0\nw 2 0.5\n", 5, "cannot be mixed"),
        (b"w 1 1.5\n", 3, "from 0 to 1"),
        (b"c ind 1 x 0\n", 3, "found 'x'"),
        (b"c ind -1 0\n", 3, "found -1"),
        (b"\n\nc p show 4 0\n", 5, "variable 4 exceeds the header's variable count 3"),
        (b"c ind 1 0\nc p show 2 0\n", None, "name different variables"),
        (b"7 0\n", 1, "number of unused variables is ambiguous"),
    ],
)
def test_reader_rejects_ambiguous_or_malformed_annotations(suffix, line, cause):
    with pytest.raises(InputError, match=cause) as error:
        parse_counting(CLAUSES + suffix)
    assert error.value.line == line
