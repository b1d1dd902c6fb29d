"""Benchmark matrix cases: each job at three sizes, as a command and a client call, with a baseline."""

import gzip
import io
import lzma
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from benchmarks.hardware import ABC, generate_layered_design
from benchmarks.running import PORTFOLIO
from portfolio.client import AsyncClient, Client, Kind, Options
from portfolio.formats.aiger import encode_aiger
from portfolio.formats.dimacs import write_dimacs
from portfolio.generators import generate_ksat, generate_pigeonhole_cnf
from portfolio.problems import Cnf, Safety
from portfolio.transforms.builder import Builder

Command = list[Any]

TIMEOUT_SECONDS = 20.0


class Job(NamedTuple):
    arguments: Command
    call: Callable[[Any], object]
    """Returns the decoded answer, or None. A coroutine function receives an `AsyncClient`."""

    peer: Command
    program: str = PORTFOLIO


class Case(NamedTuple):
    sizes: tuple[int, int, int]
    peer: str
    create_job: Callable[[Path, int], Job]


def _build_options(**overrides: Unpack[Options]) -> Options:
    return Options(cache=False, timeout=TIMEOUT_SECONDS) | overrides


def _encode_dimacs(formula: Cnf, prefix: bytes = b"") -> bytes:
    write_dimacs(formula, file := io.BytesIO(), after_header=prefix)
    return file.getvalue()


def _write_file(path: Path, data: bytes) -> Path:
    path.write_bytes(data)
    return path


def _generate_easy_formula(variable_count: int, ratio: float = 2.5) -> Cnf:
    return generate_ksat(variable_count, round(ratio * variable_count), seed=variable_count)


def _build_python_command(code: str) -> Command:
    return [sys.executable, "-c", code]


def _build_peer_command(name: str, path: Path) -> Command:
    return [sys.executable, "-m", "benchmarks.peers", name, path]


def make_solve_factory(
    suffix: str = "", compress: Callable[[bytes], bytes] = bytes
) -> Callable[[Path, int], Job]:
    def create_job(directory: Path, size: int) -> Job:
        path = _write_file(
            directory / f"f.cnf{suffix}", compress(_encode_dimacs(_generate_easy_formula(size)))
        )
        return Job(
            ["solve", path],
            lambda client: client.solve(path, **_build_options()).model,
            ["kissat", "-q", path],
        )

    return create_job


def create_sat_drop_in_job(directory: Path, size: int) -> Job:
    _, path = (job := make_solve_factory()(directory, size)).arguments

    async def call_client(client: AsyncClient) -> object:
        return (await client.solve(path, **_build_options())).model

    return Job([path], call_client, job.peer, f"{PORTFOLIO}-sat")


def create_certify_job(directory: Path, size: int) -> Job:
    path = _write_file(
        directory / "f.cnf",
        _encode_dimacs(_generate_easy_formula(size).with_clauses(generate_pigeonhole_cnf(7).clauses())),
    )
    peer = ["kissat", "-q", "-f", path, directory / "proof"]
    return Job(
        ["solve", "--certify", path],
        lambda client: client.solve(path, **_build_options(certify=True)).engine,
        peer,
    )


def create_qbf_job(directory: Path, size: int) -> Job:
    existentials = " ".join(map(str, range(5, size + 1)))
    path = _write_file(
        directory / "f.qdimacs",
        _encode_dimacs(_generate_easy_formula(size, 1.5), f"a 1 2 3 4 0\ne {existentials} 0\n".encode()),
    )
    return Job(
        ["solve", path], lambda client: client.solve(path, **_build_options()).engine, ["depqbf", path]
    )


def create_incremental_job(directory: Path, size: int) -> Job:
    """The command reads the `size` queries from an iCNF file; the client sends them sequentially."""
    formula, queries = _generate_easy_formula(1000), [*generate_ksat(1000, size, seed=0).clauses()]
    lines = [f"a {' '.join(map(str, query))} 0\n" for query in queries]
    clauses = _encode_dimacs(formula).partition(b"\n")[2]
    path = _write_file(directory / "f.icnf", b"p inccnf\n" + clauses + "".join(lines).encode())
    baseline_code = (
        f"from pysat.solvers import Solver; solver = Solver('cadical195', {[*formula.clauses()]});"
    )
    baseline_code += f"[solver.solve(query) and solver.get_model() for query in {queries}]"

    def call_client(client: Client) -> object:
        with client.open_solver(timeout=TIMEOUT_SECONDS) as solver:
            solver.add_clauses(formula.literals)
            return [solver.solve(query).model for query in queries]

    return Job(["solve", path], call_client, _build_python_command(baseline_code))


def make_count_factory(epsilon: float | None = None) -> Callable[[Path, int], Job]:
    def create_job(directory: Path, size: int) -> Job:
        path = _write_file(directory / "f.cnf", _encode_dimacs(_generate_easy_formula(size, 0.15)))
        return Job(
            ["count", path, *(["--epsilon", epsilon] if epsilon else [])],
            lambda client: client.count(path, **_build_options(epsilon=epsilon)).count,
            _build_peer_command("ganak", path),
        )

    return create_job


def create_sample_job(directory: Path, size: int) -> Job:
    path = _write_file(directory / "f.cnf", _encode_dimacs(_generate_easy_formula(100, 0.4)))
    baseline_code = f"import numpy, sys; rows = numpy.full(({size}, 200), 44, 'u1');"
    baseline_code += (
        f"rows[:, ::2] = numpy.random.randint(48, 50, ({size}, 100), 'u1'); sys.stdout.buffer.write(rows)"
    )
    return Job(
        ["sample", path, "-n", size, "--format", "csv"],
        lambda client: client.sample(path, size, **_build_options()).array,
        _build_python_command(baseline_code),
    )


def create_streaming_job(directory: Path, size: int) -> Job:
    _, path, *_ = (job := create_sample_job(directory, size)).arguments

    def call_client(client: Client) -> object:
        return all(batch.array is not None for batch in client.sample_batches(path, size, **_build_options()))

    return Job(["sample", path, "-n", size], call_client, job.peer)


def make_check_factory(kind: Kind) -> Callable[[Path, int], Job]:
    def create_job(directory: Path, size: int) -> Job:
        path = _write_file(directory / "d.aig", encode_aiger(generate_layered_design(size)))
        return Job(
            [kind, path, "--depth", 11],
            lambda client: client.submit(path, kind, **_build_options(depth=11)).result().engine,
            [ABC, "-s", "-c", f"read {path}; bmc3 -F 12"],
        )

    return create_job


def create_ric3_drop_in_job(directory: Path, size: int) -> Job:
    _, path, *_ = (job := make_check_factory("check")(directory, size)).arguments

    async def call_client(client: AsyncClient) -> object:
        return (await client.check(path, **_build_options(depth=11))).engine

    return Job([path, "-e", "bmc", "--end", 11], call_client, job.peer, f"{PORTFOLIO}-sby")


def create_verilog_job(directory: Path, size: int) -> Job:
    path = directory / "d.v"
    path.write_text(f"""
        module twins(input clk, input [{size - 1}:0] x);
          reg [{size - 1}:0] a = 0, b = 0;
          always @(posedge clk) begin a <= a ^ x; b <= (b | x) & ~(b & x); end
          always @* assert (a == b);
        endmodule""")
    script = f"read_verilog -formal {path}", "prep", "chformal -lower", "techmap", "opt -fast", "aigmap"
    baseline_code = (
        f"from pyosys import libyosys as y; d = y.Design(); [y.run_pass(name, d) for name in {script}]"
    )
    return Job(
        ["check", path],
        lambda client: client.check(path, **_build_options()).engine,
        _build_python_command(baseline_code),
    )


def create_equiv_job(directory: Path, size: int) -> Job:
    def build_comparator(restructure: bool) -> bytes:
        builder = Builder(2 * size)
        left, right = builder.inputs.reshape(2, -1)
        equal_bits = (
            builder.add_mux(left, right, right ^ 1) if restructure else builder.add_xor(right, left) ^ 1
        )
        bad_literal = builder.reduce_and(np.roll(equal_bits, restructure))
        return encode_aiger(Safety(builder.build_circuit(), bad_literal))

    left_path, right_path = (
        _write_file(directory / f"{restructure}.aig", build_comparator(restructure))
        for restructure in (False, True)
    )
    peer = [ABC, "-s", "-c", f"cec {left_path} {right_path}"]
    return Job(
        ["equiv", left_path, right_path],
        lambda client: client.equiv(left_path, right_path, **_build_options()).engine,
        peer,
    )


def make_explain_factory(is_unsatisfiable: bool) -> Callable[[Path, int], Job]:
    def create_job(directory: Path, size: int) -> Job:
        path = _write_file(
            directory / "f.cnf",
            _encode_dimacs(
                _generate_easy_formula(size).with_clauses(
                    generate_pigeonhole_cnf(4).clauses() if is_unsatisfiable else [[1]]
                )
            ),
        )
        return Job(
            ["explain", path],
            lambda client: client.explain(path, **_build_options()).engine,
            _build_peer_command("filtering", path),
        )

    return create_job


def make_analysis_factory(kind: Kind) -> Callable[[Path, int], Job]:
    def create_job(directory: Path, size: int) -> Job:
        path = _write_file(directory / "f.cnf", _encode_dimacs(_generate_easy_formula(size)))
        baseline_code = ["sh", "-c", 'kissat -q "$0"; sleep 1', path]
        return Job(
            [kind, path, "--effort", 1],
            lambda client: client.submit(path, kind, **_build_options(effort=1)).result().engine,
            baseline_code,
        )

    return create_job


def create_suite_job(directory: Path, size: int) -> Job:
    for seed in range(size):
        _write_file(directory / f"{seed}.cnf", _encode_dimacs(generate_ksat(50, 200, seed=seed)))
    suite = _write_file(directory / "suite.yaml", b"jobs: [{solve: '*.cnf'}]")

    def call_client(client: Client) -> object:
        return [
            job.result()
            for job in [client.submit(path, **_build_options()) for path in directory.glob("*.cnf")]
        ]

    return Job(
        ["run", suite], call_client, ["sh", "-c", 'ls "$0"/*.cnf | xargs -P 2 -n 1 kissat -q', directory]
    )


CASES = {
    "solve": Case((100, 10**5, 10**6), "Kissat", make_solve_factory()),
    "solve gzip": Case(
        (100, 10**5, 10**6), "Kissat", make_solve_factory(".gz", lambda data: gzip.compress(data, 1))
    ),
    "solve xz": Case(
        (100, 10**5, 10**6), "Kissat", make_solve_factory(".xz", lambda data: lzma.compress(data, preset=0))
    ),
    "solve --certify": Case((100, 10**4, 10**5), "Kissat, writing a proof", create_certify_job),
    "solve QBF": Case((100, 10**4, 10**5), "DepQBF", create_qbf_job),
    "queries": Case((10, 100, 1000), "CaDiCaL in PySAT", create_incremental_job),
    "count": Case((100, 10**3, 10**4), "Ganak", make_count_factory()),
    "count --epsilon": Case((100, 10**3, 10**4), "Ganak", make_count_factory(0.8)),
    "sample CSV": Case((10, 10**5, 10**6), "NumPy, tossing coins", create_sample_job),
    "sample as literals, stream": Case((10, 10**5, 10**6), "NumPy, tossing coins", create_streaming_job),
    "check": Case((1000, 10**4, 10**5), "ABC's bmc3", make_check_factory("check")),
    "check Verilog": Case((8, 100, 1000), "Yosys, only reading", create_verilog_job),
    "equiv": Case((16, 10**3, 10**4), "ABC's cec", create_equiv_job),
    "explain core": Case((100, 10**4, 10**5), "MUSX", make_explain_factory(True)),
    "explain backbone": Case((100, 10**4, 10**5), "PySAT's loop", make_explain_factory(False)),
    "explain design": Case((200, 1000, 10**4), "ABC's bmc3", make_check_factory("explain")),
    "backdoor": Case((100, 10**3, 10**4), "Kissat, and the effort", make_analysis_factory("backdoor")),
    "analyze": Case((100, 10**4, 10**5), "Kissat, and the effort", make_analysis_factory("analyze")),
    "portfolio-sat, asyncio": Case((100, 10**5, 10**6), "Kissat", create_sat_drop_in_job),
    "portfolio-sby, asyncio": Case((1000, 10**4, 10**5), "ABC's bmc3", create_ric3_drop_in_job),
    "run": Case((3, 100, 1000), "Kissat for each file", create_suite_job),
}
