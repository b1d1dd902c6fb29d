"""Hardware benchmarks against reference tools: equivalence, a FIFO, stimulus, and a million-gate design."""

import argparse
import io
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.compare import PORTFOLIO_LABEL, format_summary
from benchmarks.running import PORTFOLIO, start_warm_daemon, time_command
from portfolio.client import Client, Verilog
from portfolio.client.designs import stage_design
from portfolio.formats import Limits
from portfolio.formats.aiger import encode_aiger
from portfolio.kinds.design_input import read_design
from portfolio.problems import Safety
from portfolio.transforms.builder import Builder
from portfolio_plugins.circuit.abc import find_abc, normalise_for_abc

DESIGNS = Path(__file__).parents[1] / "examples/hardware"
TIMEOUT_SECONDS = 20.0
ABC = str(find_abc())

_SCRIPTS = {"dc2": "dc2; dc2", "mapped": "dch; if -K 6; strash"}
_ARITHMETIC = [("add_ripple", "add_ks", 32), ("add_ripple", "add_bug", 32), ("mul_star", "mul_bug", 6)]
_ARITHMETIC += [("mul_star", "mul_shift", width) for width in (6, 8, 12)]


def _export_with_yosys(top: str, width: int, path: Path) -> Path:
    """ABC cannot parse this Verilog, so both tools read the same AIGER file."""
    script = (
        f"read_verilog -sv {DESIGNS}/arith.v; chparam -set W {width} {top}; synth -flatten -noabc -top {top}"
    )
    subprocess.run(["yosys", "-qp", script], check=True, timeout=TIMEOUT_SECONDS)
    return path


def _build_command(endpoint: str, *arguments: str | Path) -> list[str | Path]:
    return [PORTFOLIO, *arguments, "--connect", endpoint, "--no-cache"]


def _generate_pairs(circuits: list[Path], directory: Path) -> Iterator[tuple[str, Path, Path]]:
    for *tops, width in _ARITHMETIC:
        left_path, right_path = (_export_with_yosys(top, width, directory / f"{top}.aig") for top in tops)
        yield f"{tops[1]} {width}", left_path, right_path
    for circuit in circuits:
        for name, script in _SCRIPTS.items():
            commands = f"read {circuit}; {script}; write_aiger -s {directory}/copy.aig"
            subprocess.run([ABC, "-s", "-c", commands], capture_output=True, check=True)
            yield f"{circuit.stem} {name}", circuit, directory / "copy.aig"


def measure_equivalence(endpoint: str, directory: Path, circuits: list[Path]) -> None:
    times: dict[str, dict[str, float | None]] = {PORTFOLIO_LABEL: {}, "cec": {}}
    for name, left_path, right_path in _generate_pairs(circuits, directory):
        run = time_command(_build_command(endpoint, "equiv", left_path, right_path), TIMEOUT_SECONDS)
        peer_run = time_command([ABC, "-s", "-c", f"cec -T 1000 {left_path} {right_path}"], TIMEOUT_SECONDS)
        peer_exit_code = (
            2 if b"NOT EQUIVALENT" in peer_run.output else 0 if b"are equivalent" in peer_run.output else None
        )
        if {run.exit_code, peer_exit_code} == {0, 2}:
            raise SystemExit(
                f"benchmark aborted: {name}: exit code {run.exit_code} contradicts cec's verdict"
                f" (equivalent to exit code {peer_exit_code})"
            )
        times[PORTFOLIO_LABEL][name] = run.seconds if run.exit_code in (0, 2) else None
        times["cec"][name] = None if peer_exit_code is None else peer_run.seconds
        print(f"{name:24}{run.seconds:8.3f}{peer_run.seconds:8.3f}", flush=True)
    print(format_summary(times, TIMEOUT_SECONDS))


def measure_fifo(endpoint: str, directory: Path, _circuits: list[Path]) -> None:
    for macro, script in (("BUG", "bmc3"), ("DEEP", "pdr"), ("RIGHT", "dprove")):
        staged_design = stage_design(Verilog([DESIGNS / "fifo.v"], defines={macro: 1}), "check")
        assert staged_design is not None
        # ABC checks a single property: the disjunction of `design.bads`.
        design, _ = read_design(io.BytesIO(staged_design.data), Limits(), with_outputs=False)
        builder = Builder(design.circuit.inputs, design.circuit.latches)
        builder.append_circuit(design.circuit)
        bad_literal = builder.reduce_or(design.bads)
        problem = Safety(builder.build_circuit(design.circuit.nexts, design.circuit.resets), bad_literal)
        (directory / "one.aig").write_bytes(encode_aiger(normalise_for_abc(problem, sequential=True)))
        peer_command: list[str | Path] = [ABC, "-s", "-c", f"read {directory}/one.aig; {script}"]
        portfolio_seconds, peer_seconds = (
            statistics.median(time_command(command, TIMEOUT_SECONDS).seconds for _ in range(3))
            for command in (_build_command(endpoint, "check", DESIGNS / "fifo.v", f"-D{macro}"), peer_command)
        )
        print(
            f"{macro}: {portfolio_seconds:.2f} s for every property,"
            f" and {peer_seconds:.2f} s for {script}'s first verdict"
        )


def _measure_sample_rate(draw_samples: Callable[[], int]) -> str:
    start = time.perf_counter()
    return f"{draw_samples() / (time.perf_counter() - start):,.0f} samples/s"


def _sample_constrainedrandom(sample_count: int) -> int:
    from constrainedrandom import RandObj

    bus = RandObj()
    for name, bit_width in (("addr", 8), ("length", 4), ("size", 2), ("kind", 2)):
        bus.add_rand_var(name, bits=bit_width)

    def is_legal(addr: int, length: int, size: int, kind: int) -> bool:
        is_legal_by_kind = length == 0, addr % 64 + (length + 1 << size) <= 64, length in (1, 3, 7, 15), False
        return size != 3 and addr % (1 << size) == 0 and is_legal_by_kind[kind]

    bus.add_constraint(is_legal, ("addr", "length", "size", "kind"))
    for _ in range(sample_count):
        bus.randomize()
    return sample_count


def measure_stimulus(endpoint: str, *_: object) -> None:
    """Measure samples per second from Verilog source to Python dictionaries, including preparation."""
    with Client(endpoint) as client:
        for name in ("bus.v", "sparse.v"):
            batches = client.sample_batches(
                DESIGNS / name, 500_000, guarantee="exact", cache=False, timeout=60
            )
            print(name, _measure_sample_rate(lambda: sum(len(batch.samples or ()) for batch in batches)))  # noqa: B023
    print("bus.v with constrainedrandom", _measure_sample_rate(lambda: _sample_constrainedrandom(20_000)))


def generate_layered_design(gate_count: int) -> Safety:
    """Generate ten layers of random logic. A shift register delays the property's failure to frame 10."""
    rng, builder = np.random.default_rng(0), Builder(gate_count // 100, gate_count // 100 + 10)
    layer = np.append(builder.inputs, builder.latches[10:])
    for layer_index in range(10):
        operands = (
            rng.permutation(np.resize(layer, gate_count // 10)),
            rng.choice(layer, gate_count // 10) ^ 1,
        )
        layer = builder.add_or(*operands) ^ layer_index % 2
    next_states = np.concatenate([[1], builder.latches[:9], layer[: gate_count // 100]])
    bad_literal = builder.reduce_and([builder.latches[9], builder.reduce_or(layer)])
    return Safety(builder.build_circuit(next_states, np.zeros_like(next_states)), bad_literal)


def measure_large_designs(endpoint: str, directory: Path, _: list[Path]) -> None:
    for gate_count in (10**4, 10**5, 10**6):
        (directory / "large.aig").write_bytes(encode_aiger(generate_layered_design(gate_count)))
        run = time_command(
            _build_command(endpoint, "check", directory / "large.aig", "--depth", "9", "--engines", "bmc")
        )
        print(
            f"{gate_count:,} gates, read and unrolled ten times:"
            f" {run.seconds:.2f} s, exit code {run.exit_code}"
        )


def main() -> None:
    benchmarks: dict[str, Callable[[str, Path, list[Path]], None]] = {
        "equivalence": measure_equivalence,
        "fifo": measure_fifo,
        "stimulus": measure_stimulus,
        "size": measure_large_designs,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=benchmarks)
    parser.add_argument("circuits", nargs="*", type=Path, help="for equivalence: AIGER files to optimise")
    args = parser.parse_args()
    with start_warm_daemon() as daemon, tempfile.TemporaryDirectory() as directory:
        benchmarks[args.part](daemon.endpoint, Path(directory), args.circuits)


if __name__ == "__main__":
    main()
