import gzip
import io

import pytest

from portfolio.engine.circuit_conformance import generate_random_circuit
from portfolio.formats import InputError, Limits
from portfolio.formats.aiger import encode_aiger, read_aiger
from portfolio.problems import Circuit, Safety
from portfolio.problems.ports import group_ports

ALL_SECTIONS = b"aag 9 2 1 1 2 1 1 1 1\n8\n2\n4 18 4\n18\n19\n3\n2\n4\n12\n9\n18 12 2\n12 8 5\ni0 a[1]\ni1 a[0]\nb0 a name\nc\ni0 no\n"


def parse_aiger(data):
    return read_aiger(io.BytesIO(data), Limits())


def dump_design(design):
    circuit = design.circuit
    arrays = [circuit.nexts, circuit.resets, circuit.gates, design.outputs, design.bads, design.constraints]
    return [literals.tolist() for literals in (*arrays, *design.justice, design.fairness)], design.symbols


def test_reader_parses_all_sections_with_unsorted_gates():
    design = parse_aiger(ALL_SECTIONS)
    assert dump_design(design)[0] == [[10], [2], [2, 7, 8, 4], [10], [11], [5], [6, 8], [3]]
    assert (group_ports(design, "i"), design.get_name("b", 0), design.get_name("j", 0)) == (
        {"a": [1, 0]},
        "a name",
        "j0",
    )


@pytest.mark.parametrize(
    "variant",
    [
        ALL_SECTIONS.replace(b"\n", b"\r\n"),
        ALL_SECTIONS.replace(b"\n", b"\r"),
        ALL_SECTIONS.replace(b"\ni1", b"\ri1"),
        b"\xef\xbb\xbf" + ALL_SECTIONS,
        ALL_SECTIONS.replace(b"\n", b" \n\n"),
        ALL_SECTIONS.replace(b"18 12", b"\t18\t 12"),
        gzip.compress(ALL_SECTIONS, mtime=0),
    ],
)
def test_reader_accepts_whitespace_and_encoding_variants(variant):
    assert dump_design(parse_aiger(variant)) == dump_design(parse_aiger(ALL_SECTIONS))


@pytest.mark.parametrize(
    ("data", "line", "cause"),
    [
        (b"p cnf 1 1\n", 1, "not AIGER"),
        (b"aag 1 1\n", 1, "five to nine"),
        (b"aag 1 2 0 0 0\n2\n4\n", 1, "I \\+ L \\+ A"),
        (b"aag 2 2 0 0 0\n2\n", 3, "unexpected end of file"),
        (b"aag 2 2 0 0 0\n2\n2\n", 3, "defined twice"),
        (b"aag 2 1 0 0 0\n3\n", 2, "is odd"),
        (b"aag 1 1 0 0 0\n4\n", 2, "above the header"),
        (b"aag 2 1 0 1 0\n2\n5\n", 3, "5 is not defined"),
        (b"aag 1 0 1 0 0 1\n2 2 3\n2\n", 2, "reset value of 0, 1 or the latch's literal, found 3"),
        (b"aag 3 1 0 0 2\n2\n4 6 2\n6 4 2\n", 4, "depends on itself"),
        (b"aag 2 1 0 0 1\n2\n4 2\n", 3, "3 numbers"),
        (b"aag 1 1 0 0 0\n2\n2\n", 3, "exceeds the header's counts"),
        (b"aag 1 1 0 0 0\n2\ni1 x\n", 3, "index is out of range"),
        (b"aig 3 2 0 1 1\n6\n\x02", None, "truncated"),
        (b"aig 3 2 0 1 1\n6\n\x07\x01", None, "corrupt"),
        (b"aig 3 2 0 1 1\r\n6\r\n\x02\x02", 1, "converted as text"),
        (b"aig 3 2 0 1 1\r6\r\x02\x02", 1, "converted as text"),
        (b"aag 2 2 0 0 0\r2\r2\r", 3, "defined twice"),
        (ALL_SECTIONS.decode().encode("utf-16"), 1, "UTF-16"),
        (b"aig 4000000000 4000000000 0 0 0\n", 1, "the limit"),
    ],
)
def test_reader_reports_error_line_and_message(data, line, cause):
    with pytest.raises(InputError, match=cause) as error:
        parse_aiger(data)
    assert error.value.line == line


def test_binary_encoding_round_trips():
    for seed in range(50):
        sample = generate_random_circuit(seed)
        original_circuit = parse_aiger(sample.to_aiger()).circuit
        shift = (original_circuit.gates > 1) * 40_000
        wide_circuit = Circuit(
            original_circuit.inputs + 20_000,
            original_circuit.nexts,
            original_circuit.resets & 1,
            original_circuit.gates + shift * (original_circuit.gates > 2),
        )
        reparsed = parse_aiger(encode_aiger(Safety(wide_circuit, sample.bad))).circuit
        assert [sorted(pair) for pair in reparsed.gates.reshape(-1, 2).tolist()] == [
            sorted(pair) for pair in wide_circuit.gates.reshape(-1, 2).tolist()
        ]
