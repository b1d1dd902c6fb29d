"""Sequential equivalence against ABC's `dsec` and `dprove`, on public RTL.

Each design is compared with its Yosys `synth` netlist, and with that netlist after ABC has retimed and
resynthesised it. ABC reads no Verilog and has no undefined values, so both tools get the same AIGER files, in
which every x and every missing initial value is 0.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

from benchmarks.compare import PORTFOLIO_LABEL, format_summary
from benchmarks.running import PORTFOLIO, CommandResult, start_warm_daemon, time_command
from portfolio_plugins.circuit.abc import find_abc

TIMEOUT_SECONDS = 20.0
ABC = str(find_abc())

_DESIGNS = {
    "tuning": {
        "wb2axip/rtl": ["axil2axis", "axi2axilite", "axiperf", "wbxbar"],
        "zipcpu/rtl/core": ["div", "idecode", "pipemem", "axiops"],
    },
    "held-out": {
        "wb2axip/rtl": ["axilsafety", "demofull", "axilxbar"],
        "zipcpu/rtl/core": ["slowmpy", "memops", "dblfetch", "axilpipe"],
    },
}
_PEER_SCRIPTS = {"dsec": "dsec {} {}", "dprove": "miter {} {}; dprove"}
_WRITE_AIGER = "async2sync; dffunmap; aigmap; opt_clean; setundef -zero -init; write_aiger -zinit -symbols"


def _generate_pairs(sources: Path, top: str, directory: Path) -> Iterator[tuple[str, Path, Path]]:
    rtl, netlist, retimed = (directory / f"{top}.{version}.aig" for version in ("rtl", "synth", "retimed"))
    if not retimed.exists():
        script = (
            f"read_verilog {sources}/{top}.v; hierarchy -libdir {sources} -top {top}; proc; flatten; "
            "memory -nordff; techmap; setundef -undriven -zero -init; design -save rtl; "
            f"{_WRITE_AIGER} {rtl}; design -load rtl; synth; {_WRITE_AIGER} {netlist}"
        )
        subprocess.run(["yosys", "-qp", script], capture_output=True, check=True)
        script = f"read {netlist}; retime -M 4; strash; zero; dc2; write_aiger -s {retimed}"
        subprocess.run([ABC, "-s", "-c", script], capture_output=True, check=True)
    yield f"{top} synth", rtl, netlist
    yield f"{top} retimed", rtl, retimed


def _get_peer_verdict(run: CommandResult) -> str | None:
    if b"NOT EQUIVALENT" in run.output or b"was asserted in frame" in run.output:
        return "fail"
    return "pass" if b"Networks are equivalent" in run.output else None


def measure_pair(endpoint: str, first: Path, second: Path) -> dict[str, float | None]:
    """Return each tool's seconds, or None for no verdict. The two peers run together, on one core each."""
    run = time_command(
        [PORTFOLIO, "equiv", first, second, "--connect", endpoint, "--no-cache"], TIMEOUT_SECONDS
    )
    results = {PORTFOLIO_LABEL: ({0: "pass", 2: "fail"}.get(run.exit_code), run.seconds)}
    commands = [[ABC, "-s", "-c", script.format(first, second)] for script in _PEER_SCRIPTS.values()]
    with ThreadPoolExecutor() as pool:
        peer_runs = pool.map(lambda command: time_command(command, TIMEOUT_SECONDS), commands)
    for name, peer_run in zip(_PEER_SCRIPTS, peer_runs, strict=True):
        results[name] = _get_peer_verdict(peer_run), peer_run.seconds
    if {"pass", "fail"} <= {verdict for verdict, _ in results.values()}:
        raise SystemExit(f"benchmark aborted: contradictory verdicts on {second}: {results}")
    return {name: seconds if verdict else None for name, (verdict, seconds) in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, help="a directory with clones of ZipCPU's wb2axip and zipcpu")
    parser.add_argument("--half", choices=_DESIGNS, default="held-out")
    parser.add_argument("--netlists", type=Path, help="a directory that keeps the AIGER files between runs")
    args = parser.parse_args()
    times: dict[str, dict[str, float | None]] = {name: {} for name in (PORTFOLIO_LABEL, *_PEER_SCRIPTS)}
    print(f"{'':24}", *(f"{name:>10}" for name in times))
    with start_warm_daemon() as daemon, tempfile.TemporaryDirectory() as temporary_directory:
        directory, sources = (args.netlists or Path(temporary_directory)).resolve(), args.sources.resolve()
        directory.mkdir(exist_ok=True)
        # ABC leaves the miters that it cannot prove in the working directory.
        with chdir(temporary_directory):
            for subdirectory, tops in _DESIGNS[args.half].items():
                for name, *pair in (
                    p for top in tops for p in _generate_pairs(sources / subdirectory, top, directory)
                ):
                    for tool, seconds in measure_pair(daemon.endpoint, *pair).items():
                        times[tool][name] = seconds
                    cells = (f"{row[name]:10.2f}" if row[name] else f"{'-':>10}" for row in times.values())
                    print(f"{name:24}", *cells, flush=True)
    print(format_summary(times, TIMEOUT_SECONDS))


if __name__ == "__main__":
    main()
