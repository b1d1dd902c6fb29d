"""Fuzzes one parser with atheris. It may raise only its declared error, within time and memory limits.

    python -m tests.fuzz_parsers TARGET -max_total_time=60

Kernels run interpreted here, so that an out-of-bounds index raises `IndexError`.
"""

import io
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["portfolio.formats", "portfolio.checks", "portfolio.frontends"]):
    from portfolio import kernel
    from portfolio.checks.lrat import InvalidRefutationError, verify_refutation
    from portfolio.formats import InputError, Limits
    from portfolio.frontends.systemverilog.errors import SourceError
    from portfolio.frontends.systemverilog.file_lists import FileList
    from portfolio.kinds import LOADERS, MultiGoalInput
    from portfolio.problems import Cnf
    from portfolio_protocol.messages import Params

kernel.INTERPRETED_ITEMS = sys.maxsize
LIMITS = Limits(variables=10_000, decompressed_bytes=1 << 20)
TEMP_DIRECTORY = Path(tempfile.mkdtemp())

DIMACS = b"c 1 a\nc 2 b\np cnf 3 3\n1 -2 0 c why\nx 2 3 0\n3 0\n%\n0\n"
AIGER = [
    b"aag 3 1 1 1 1 1 1 1 1\n2\n4 6 4\n6\n4\n3\n1\n4\n2\n6 2 5\ni0 a[0]\nl0 r\nb0 p\nc\n",
    b"aig 3 1 1 1 1\n6\n6\n\x02\x02o0 y\n",
]
BTOR2 = (
    b"1 sort bitvec 1\n2 sort bitvec 6\n3 sort bitvec 16\n4 sort array 2 3\n5 input 2 a\n6 constd 3 -2\n"
    b"7 state 4 m\n8 init 4 7 6\n9 sext 3 5 10\n10 write 4 7 5 -9\n11 next 4 7 10\n12 read 3 7 5\n"
    b"13 smod 3 12 6\n14 slice 1 13 3 3\n15 bad 14 p\n16 constraint -14\n17 output 12\n18 justice 2 14 -14\n"
)


def create_reader_target(kind, input_format="text", **params):
    def fuzz_reader(data):
        with suppress(InputError):
            loaded_input, _ = LOADERS[kind](
                io.BytesIO(data), input_format, Params(**params).model_dump(), LIMITS
            )
            (
                loaded_input.get_goal(0)
                if isinstance(loaded_input, MultiGoalInput) and loaded_input.describe_goals()
                else loaded_input
            ).solve_trivially()

    return fuzz_reader


def fuzz_lrat_checker(data):
    with suppress(InvalidRefutationError):
        verify_refutation(Cnf.of([[1, 2], [-1, 2], [1, -2], [-1, -2]]), np.frombuffer(data, np.uint8))
    with suppress(InvalidRefutationError):
        verify_refutation(Cnf.of([[1, 2], [-1, 2], [1, -2]]), np.frombuffer(data, np.uint8))
        raise AssertionError("verify_refutation accepted a proof for a satisfiable formula")


def fuzz_file_list(data):
    (TEMP_DIRECTORY / "list.f").write_bytes(data.replace(b"/", b"_"))
    with suppress(SourceError, OSError):
        FileList().add_list(str(TEMP_DIRECTORY / "list.f"))


TARGETS = {
    "dimacs": (create_reader_target("solve"), [DIMACS, b"p inccnf\n1 2 0\na -1 0\n"]),
    "qdimacs": (create_reader_target("solve"), [b"p cnf 3 2\na 1 0\ne 2 3 0\n1 2 0\n-1 3 0\n"]),
    "qcir": (
        create_reader_target("solve"),
        [b"#QCIR-G14\nforall(z)\nexists(a,b)\noutput(g)\nh = xor(a,b)\nq = exists(c;h)\ng = ite(z,q,-h)\n"],
    ),
    "literals": (create_reader_target("solve", "literals"), [np.array([1, -2, 0], "<i4").tobytes()]),
    "counting": (
        create_reader_target("count"),
        [
            b"p cnf 3 1\nc p show 1 2 0\nc p weight 1 1/4 0\nc p weight -1 0.7e1 0\n1 2 0\n",
            b"p cnf 2 1\nw 1 0.5\n1 2 0\n",
        ],
    ),
    "source": (create_reader_target("explain"), [DIMACS]),
    "aiger": (create_reader_target("check"), AIGER),
    "btor2": (create_reader_target("check"), [BTOR2]),
    "lrat": (fuzz_lrat_checker, [b"a\x0a\x04\0\x02\x04\0d\x02\0a\x0c\0\x0a\x06\x08\0"]),
    "file-list": (fuzz_file_list, [b"+incdir+a+b\n+define+X=1\n-y lib\n-f other.f\n// why\na.v $HOME\n"]),
}

if __name__ == "__main__":
    target, seeds = TARGETS[sys.argv[1]]
    (corpus := TEMP_DIRECTORY / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    atheris.Setup(
        [sys.argv[0], "-rss_limit_mb=1500", "-timeout=5", "-max_len=2000", *sys.argv[2:], str(corpus)], target
    )
    atheris.Fuzz()
