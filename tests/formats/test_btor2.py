import io
import itertools
import lzma

import pytest

from portfolio.formats import InputError, Limits, TooLargeError
from portfolio.formats.btor2 import encode_btor2_witness, read_btor2
from portfolio.formats.btor2_header import is_btor2
from portfolio.formats.wordlevel import read_wordlevel
from portfolio.wordlevel.simulation import simulate_system

SORTS = "1 sort bitvec 1\n2 sort bitvec 2\n3 sort array 2 2\n"


def read_text(text):
    """The round trip through the serialised format validates every node's widths."""
    system = read_btor2(io.BytesIO(text.encode()), Limits())
    return read_wordlevel(io.BytesIO(system.to_bytes()), Limits())


def simulate_signals(system, initial, frames):
    nodes = {signal.name: signal.node for signal in system.signals}
    initial, *inputs = ({nodes[name]: value for name, value in row.items()} for row in (initial, *frames))
    return [
        {name: values[node] for name, node in nodes.items()}
        for values in simulate_system(system, initial, inputs)
    ]


def compute_reference(a, b, width):
    """Return (word results, one-bit results), by the definitions of SMT-LIB."""
    x, y = (value - (value >> width - 1 << width) for value in (a, b))
    signed_range, rotation = range(-(1 << width - 1), 1 << width - 1), b % width
    quotient = int(x / y) if y else 1 if x < 0 else -1
    words = {
        "not": ~a,
        "inc": a + 1,
        "dec": a - 1,
        "neg": -a,
        "add": a + b,
        "sub": a - b,
        "mul": a * b,
        "and": a & b,
        "or": a | b,
        "xor": a ^ b,
        "nand": ~(a & b),
        "nor": ~(a | b),
        "xnor": ~(a ^ b),
        "sll": a << b,
        "srl": a >> b,
        "sra": x >> b,
        "udiv": a // b if b else -1,
        "urem": a % b if b else a,
        "sdiv": quotient,
        "srem": x - quotient * y,
        "smod": x % y if y else x,
        "rol": a << rotation | a >> width - rotation,
        "ror": a >> rotation | a << width - rotation,
    }
    bits = {
        "redand": a + 1 == 1 << width,
        "redor": a > 0,
        "redxor": a.bit_count() % 2,
        "eq": a == b,
        "neq": a != b,
        "ult": a < b,
        "ulte": a <= b,
        "ugt": a > b,
        "ugte": a >= b,
        "slt": x < y,
        "slte": x <= y,
        "sgt": x > y,
        "sgte": x >= y,
        "uaddo": a + b >= 1 << width,
        "usubo": a < b,
        "umulo": a * b >= 1 << width,
        "udivo": False,
        "saddo": x + y not in signed_range,
        "ssubo": x - y not in signed_range,
        "smulo": x * y not in signed_range,
        "sdivo": y != 0 and quotient not in signed_range,
        **({"iff": a == b, "implies": a <= b} if width == 1 else {}),
    }
    return {op: value % (1 << width) for op, value in words.items()}, bits


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_operators_match_definitions(width):
    lines = ["sort bitvec 1", f"sort bitvec {width}", "input 2 a", "input 2 b"]
    for sort, results in zip((2, 1), compute_reference(0, 0, width), strict=True):
        for op in results:
            is_unary = op in ("not", "inc", "dec", "neg") or op.startswith("red")
            lines += [f"{op} {sort} 3{'' if is_unary else ' 4'}", f"output {len(lines) + 1} {op}"]
    system = read_text("".join(f"{line_id} {line}\n" for line_id, line in enumerate(lines, 1)))
    frames = [{"a": a, "b": b} for a, b in itertools.product(range(1 << width), repeat=2)]
    for frame, actual in zip(frames, simulate_signals(system, {}, frames), strict=True):
        words, bits = compute_reference(frame["a"], frame["b"], width)
        assert actual == frame | words | bits


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("constd 4 -8", 8),
        ("constd 4 15", 15),
        ("consth 4 0A", 10),
        ("const 4 0110", 6),
        ("ones 4", 15),
        ("one 4", 1),
        ("concat 4 5 -5", 0b1001),
        ("sext 4 5 2", 0b1110),
        ("uext 4 5 2", 0b0010),
        ("uext 2 5 0", 0b10),
        ("slice 1 -5 0 0", 1),
    ],
)
def test_constants_and_indexed_operators(expression, expected):
    system = read_text(f"{SORTS}4 sort bitvec 4\n5 input 2 a\n6 {expression} ; a comment\n7 output 6 y\n")
    assert simulate_signals(system, {}, [{"a": 2}])[0]["y"] == expected


def test_decimal_constant_may_exceed_python_digit_limit():
    system = read_text(f"1 sort bitvec 20000\n2 constd 1 1{'0' * 5000}\n3 output 2 y\n")
    assert simulate_signals(system, {}, [{}])[0]["y"] == 10**5000


def test_init_may_depend_on_a_later_state():
    system = read_text(
        f"{SORTS}4 state 2 a\n5 state 2 b\n6 inc 2 5\n7 init 2 4 6\n8 dec 2 4\n9 next 2 4 8\n10 next 2 5 4\n"
    )
    assert simulate_signals(system, {"b": 1}, [{}] * 3) == [
        {"a": 2, "b": 1},
        {"a": 1, "b": 2},
        {"a": 0, "b": 1},
    ]


def test_array_is_initialised_by_a_word_or_by_writes():
    writes = "".join(
        f"{20 + index} constd 2 {index}\n{31 + index} write 3 {30 + index} {20 + index} -{20 + index}\n"
        for index in range(4)
    )
    system = read_text(
        f"{SORTS}4 one 2\n5 state 3 a\n6 init 3 5 4\n7 next 3 5 5\n8 state 2 word\n9 next 2 8 8\n"
        f"10 state 3 b\n11 init 3 10 8\n12 next 3 10 10\n13 eq 1 5 10\n14 output 13 is_equal\n"
        f"30 state 3\n{writes}40 state 3 c\n41 init 3 40 34\n42 next 3 40 40\n"
    )
    for word in (1, 2):
        last = simulate_signals(system, {"word": word}, [{}] * 2)[-1]
        assert [last[name] for name in ("a", "b", "c", "is_equal")] == [
            0x55,
            0x55 * word,
            0b00011011,
            word == 1,
        ]
    assert [state.known for state in system.states if state.name == "c"] == [0xFF]


def test_witness_lists_only_values_that_the_model_leaves_free():
    system = read_text(
        f"{SORTS}4 input 2 in\n5 zero 1\n6 state 1 reset\n7 init 1 6 5\n8 next 1 6 6\n"
        "9 state 3 memory\n10 next 3 9 9\n11 state 2\n12 bad 6\n"
    )
    port, _, memory, free_state = (signal.node for signal in system.signals)
    frames = simulate_system(system, {memory: 0b01_00_11_00}, [{port: 1}, {free_state: 2}])
    assert encode_btor2_witness(system, "b0", frames).decode().splitlines() == [
        *["sat", "b0", "#0", "1 [01] 11 memory#0", "1 [11] 01 memory#0", "2 00", "@0", "0 01 in@0"],
        *["#1", "2 10", "@1", "0 00 in@1", "."],
    ]


def test_names_are_unique_and_statements_have_lines():
    system = read_text(
        f"{SORTS}4 input 1 a\n5 input 1 a\n6 bad 4 p\n7 bad 5 p\n8 bad -4\n9 constraint 4\n10 fair 4\n"
    )
    assert [signal.name for signal in system.signals] == ["a", "a_5"]
    assert [(statement.kind, statement.name, statement.line) for statement in system.statements] == [
        *[
            ("assert", "p", 6),
            ("assert", "p_7", 7),
            ("assert", "b2", 8),
            ("assume", "c0", 9),
            ("fair", "f0", 10),
        ]
    ]


def test_compressed_file_with_bom_and_crlf_is_read():
    data = b"\xef\xbb\xbf; \xff\r\n\r\n1\tsort bitvec 1\r\n2 input 1\r\n3 bad 2\r\n"
    assert is_btor2(data)
    assert len(read_btor2(io.BytesIO(lzma.compress(data)), Limits()).statements) == 1


@pytest.mark.parametrize("header", [b"1 2 0\n", b"c sort\n", b"aag 0 0 0 0 0\n", b"module sort;", b""])
def test_other_formats_are_not_detected(header):
    assert not is_btor2(header)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("7 bad 4", "cut short"),
        ("7 bad\n", "expected an operand id, found the end of the line"),
        ("7 bad 5\n", "expected bitvec 1 as operand 1 of bad, found bitvec 2"),
        ("7 bad 8\n", "earlier expression, found 8"),
        ("7 bad 1\n", "earlier expression, found 1"),
        ("7 bad 4 p q\n", "end of the line after the symbol, found 'q'"),
        ("7 justice 2 4\n", "expected an operand id"),
        ("6 input 1\n", "id that no other line has"),
        ("x input 1\n", "expected a positive id, found 'x'"),
        ("7 input 4\n", "earlier sort"),
        ("7 nego 1 4\n", "unknown operator 'nego'"),
        ("7 add 1 5 5\n", "expected bitvec 1 as operand 1 of add"),
        ("7 add 3 6 6\n", "expected bitvec 2 as the result of add"),
        ("7 eq 1 6 -6\n", "negates an array"),
        ("7 read 2 5 5\n", "expected an array"),
        ("7 write 3 6 4 5\n", "operand 2 of write"),
        ("7 slice 1 5 2 2\n", "upper=2"),
        ("7 uext 2 5 1\n", "expected bitvec 3 as the result"),
        ("7 const 2 1\n", "expected 2 binary digits"),
        ("7 constd 2 4\n", "does not fit"),
        ("7 constd 2 -3\n", "does not fit"),
        ("7 consth 2 0x1\n", "digits of a consth"),
        ("7 next 1 4 4\n", "expected a state"),
        ("7 next 3 6 5\n", "operand 2 of next"),
        ("7 next 2 5 5\n8 next 2 5 5\n", "second next"),
        ("7 sort bitvec 0\n", "positive width"),
        ("7 sort array 2 3\n", "nested arrays"),
    ],
)
def test_malformed_line_is_refused(text, cause):
    with pytest.raises(InputError, match=cause) as error:
        read_text(f"{SORTS}4 input 1\n5 state 2\n6 state 3\n{text}")
    assert error.value.line == 6 + len(text.splitlines())


def test_cyclic_init_is_refused():
    with pytest.raises(InputError, match="depends on itself"):
        read_text(f"{SORTS}4 state 2\n5 inc 2 4\n6 init 2 4 5\n")


def test_yosys_output_needs_its_trailer():
    text = f"; BTOR description generated by Yosys 0.9\n{SORTS}"
    read_text(text + "; end of yosys output\n")
    with pytest.raises(InputError, match="cut short"):
        read_text(text)


@pytest.mark.parametrize("index_width", [24, 32, 10**8])
def test_oversized_array_is_refused(index_width):
    with pytest.raises(TooLargeError, match="limit of 268,435,456 bits"):
        read_text(f"1 sort bitvec {index_width}\n2 sort bitvec 32\n3 sort array 1 2\n")
