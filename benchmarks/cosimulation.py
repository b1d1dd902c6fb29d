"""Compares the word-level simulation of SymbiYosys projects with Icarus Verilog or Verilator.

python -m benchmarks.cosimulation PROJECTS.tsv CHECKOUT_DIRECTORY

PROJECTS.tsv has the columns `repository`, `file` and `task`. The stimulus is seeded and random. Every
named signal is compared in every frame, except for the bits that are x or z in the simulator.
"""

import argparse
import csv
import hashlib
import os
import random
import re
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from portfolio.client.testbenches import INSTANCE_NAME, MODULE_NAME, format_reference, write_testbench
from portfolio.client.waveforms import FRAME_NANOSECONDS, TraceSignal
from portfolio.frontends.isolation import run_isolated
from portfolio.frontends.sby.config import TaskConfig
from portfolio.frontends.sby.script import Script
from portfolio.frontends.systemverilog.errors import SourceError
from portfolio.frontends.systemverilog.loading import load_design
from portfolio.frontends.systemverilog.options import LoadOptions
from portfolio.wordlevel.operators import INPUT
from portfolio.wordlevel.simulation import simulate_system
from portfolio.wordlevel.system import TransitionSystem

MONITOR_NAME = "monitor"
MAX_MEMORY_WORDS = 4096
"""A larger memory is neither initialised nor compared, except through the signals that read it."""

SIMULATOR_TIMEOUT = 120
_RESET_NAME = re.compile(r"reset|rst", re.IGNORECASE)
_ACTIVE_LOW_NAME = re.compile(r"(reset|rst)_?n", re.IGNORECASE)
_VALUE_DIGITS, _KNOWN_DIGITS = str.maketrans("xz", "00"), str.maketrans("01xz", "1100")


class SimulatorError(Exception):
    """The simulator could not compile or run the design."""


class Comparison(NamedTuple):
    configuration: str
    compared_bits: int
    unknown_bits: int
    mismatches: list[str]
    """The first mismatch of each signal, earliest first."""

    errors: Sequence[str] = ()
    """The error message of each configuration that failed earlier."""


def load_options(path: Path, task: str, directory: Path) -> LoadOptions:
    config = TaskConfig(str(path), task)
    config.populate_directory(str(directory))
    return Script(config, str(directory)).build_options()


def undefine_formal(options: LoadOptions) -> LoadOptions:
    return options._replace(
        sources=[
            source._replace(text=re.sub(r"(?m)^`define FORMAL\b.*", "", source.text))
            for source in options.sources
        ]
    )


def generate_inputs(system: TransitionSystem, frame_count: int, rng: random.Random) -> list[dict[int, int]]:
    """Resets are asserted in frame 0 and rarely afterwards, so that the design reaches deep states."""
    reset_levels = {
        signal.node: int(not _ACTIVE_LOW_NAME.search(signal.name))
        for signal in system.signals
        if signal.role == "input" and signal.word_width == 1 and _RESET_NAME.search(signal.name)
    }
    # The other input nodes represent x values, which Verilator sets to 0.
    named_nodes = {signal.node for signal in system.signals if signal.role in ("input", "free")}
    widths = {node: system.nodes[node][1] for node in sorted(named_nodes) if system.nodes[node][0] == INPUT}
    frames = []
    for frame in range(frame_count):
        values = {
            node: rng.getrandbits(width if rng.random() < 0.75 else min(width, 3))
            for node, width in widths.items()
        }
        is_reset = frame == 0 or rng.random() < 0.02
        frames.append(
            values | {node: int(active_level == is_reset) for node, active_level in reset_levels.items()}
        )
    return frames


def simulate_words(
    system: TransitionSystem, frame_count: int, seed: int
) -> tuple[list[TraceSignal], list[dict[str, int]]]:
    rng = random.Random(seed)
    signals, columns, initialized_names = [], [], set()
    for signal in system.signals:
        if len(suffixes := signal.get_word_suffixes()) > MAX_MEMORY_WORDS:
            continue
        initialized_names.add(signal.name)
        for index, suffix in enumerate(suffixes):
            path = [*signal.path[:-1], signal.path[-1] + suffix]
            signals.append(TraceSignal(".".join(path), signal.word_width, signal.edge or signal.role, path))
            columns.append((signal.node, index * signal.word_width))
    initial_values = {
        state.node: rng.getrandbits(system.nodes[state.node][1])
        for state in system.states
        if state.name in initialized_names and state.name not in system.top["hidden"]
    }
    frames = [
        {
            signal.name: values[node] >> offset & (1 << signal.width) - 1
            for signal, (node, offset) in zip(signals, columns, strict=True)
        }
        for values in simulate_system(system, initial_values, generate_inputs(system, frame_count, rng))
    ]
    return signals, frames


def format_monitor(top: dict[str, Any], signals: Sequence[TraceSignal]) -> str:
    """Return a module that writes the signal values in the middle of each frame, one per line."""
    references = (
        f"bench.{INSTANCE_NAME}.{format_reference(signal.path, top['escaped'])}" for signal in signals
    )
    writes = "".join(f'    $fdisplay(file, "%b", {reference});\n' for reference in references)
    return (
        f"module {MONITOR_NAME};\n  {MODULE_NAME} bench ();\n  integer file;\n"
        '  initial file = $fopen("values.txt", "w");\n'
        f"  always begin\n    #4;\n{writes}    $fflush(file);\n"
        f"    #{FRAME_NANOSECONDS - 4};\n  end\nendmodule\n"
    )


def run_command(command: Sequence[str], directory: Path) -> None:
    try:
        run = subprocess.run(
            command, cwd=directory, capture_output=True, timeout=SIMULATOR_TIMEOUT, check=False
        )
    except subprocess.TimeoutExpired:
        raise SimulatorError(f"{command[0]} exceeded the timeout of {SIMULATOR_TIMEOUT} s") from None
    if run.returncode:
        lines = (run.stderr + run.stdout).decode(errors="replace").splitlines() or [
            f"status {run.returncode}"
        ]
        raise SimulatorError(next((line for line in lines if re.search("(?i)error|sorry", line)), lines[0]))


def run_simulator(simulator: str, options: LoadOptions, directory: Path, build_directory: Path) -> list[str]:
    """Return the lines that the monitor wrote."""
    arguments = [f"-I{path}" for path in (directory, *options.include_directories)]
    arguments += [word for path in options.library_directories for word in ("-y", path)]
    arguments += ["all_sources.sv", "replay.sv"]
    if simulator == "icarus":
        flags = ["-g2012", "-gno-assertions", "-s", MONITOR_NAME, "-o", "replay"]
        run_command(["iverilog", *flags, *arguments], directory)
        run_command(["vvp", "-n", "replay"], directory)
    else:
        flags = ["--binary", "--no-assert", "-Wno-fatal", "-Wno-lint", "-Wno-style", "--top", MONITOR_NAME]
        flags += ["-Wno-BADVLTPRAGMA", "--x-assign", "0", "--x-initial", "0", "--Mdir", str(build_directory)]
        # `make -o` ignores the makefile's timestamp, so the runtime library is compiled only once.
        flags += ["-MAKEFLAGS", f"-o V{MONITOR_NAME}.mk OPT_FAST=-O0 OPT_GLOBAL=-O0 VM_PARALLEL_BUILDS=0"]
        run_command(["verilator", *flags, *arguments], directory)
        run_command([str(build_directory / f"V{MONITOR_NAME}")], directory)
    return (directory / "values.txt").read_text().split()


def compare_values(
    configuration: str, signals: Sequence[TraceSignal], frames: Sequence[dict[str, int]], lines: Sequence[str]
) -> Comparison:
    if len(lines) < len(signals) * len(frames):
        raise SimulatorError(f"expected {len(frames)} simulated frames, got {len(lines) // len(signals)}")
    compared_bits, unknown_bits, mismatches, line_iterator = 0, 0, dict[str, str](), iter(lines)
    for frame, values in enumerate(frames):
        for signal, digits in zip(signals, line_iterator, strict=False):
            known_mask = int(digits.translate(_KNOWN_DIGITS), 2)
            compared_bits += known_mask.bit_count()
            unknown_bits += len(digits) - known_mask.bit_count()
            expected = values[signal.name]
            if len(digits) != signal.width or expected & known_mask != int(
                digits.translate(_VALUE_DIGITS), 2
            ):
                message = f"frame {frame}: {signal.name} is {expected:0{signal.width}b}, simulator {digits}"
                mismatches.setdefault(signal.name, message)
    return Comparison(configuration, compared_bits, unknown_bits, list(mismatches.values()))


def compare_design(options: LoadOptions, directory: Path, args: argparse.Namespace) -> tuple[Any, ...] | str:
    """Return the fields of a `Comparison`, or the reason for skipping the design."""
    text = "".join(source.text for source in options.sources)
    if any(re.search(rf"\bmodule\s+{re.escape(name)}\b", text) for name in options.module_parameters):
        return "the script changes the parameter defaults of a submodule"
    errors = []
    for label, variant in (("", options), (" without FORMAL", undefine_formal(options))):
        try:
            system, _ = load_design(variant)
        except SourceError as error:
            errors.append(f"load failed{label}: {error}")
            if not label:
                break
            continue
        signals, frames = simulate_words(system, args.frames, args.seed)
        observed_signals = [
            signal for signal in signals if not signal.is_clock and signal.name not in system.top["hidden"]
        ]
        observed_signals = [signal for signal in observed_signals if "$in" not in signal.path[0]]
        # Verilator's predefined macros would enable code that the front end has not parsed.
        (directory / "all_sources.sv").write_text(
            "`undef VERILATOR\n`undef verilator\n"
            + "".join(f"`default_nettype wire\n{source.text}\n" for source in variant.sources)
        )
        with (directory / "replay.sv").open("w") as file:
            write_testbench(file, system.top, signals, frames)
            file.write(format_monitor(system.top, observed_signals))
        for simulator in args.simulators:
            try:
                lines = run_simulator(simulator, variant, directory, directory.parent / "verilator")
                comparison = compare_values(simulator + label, observed_signals, frames, lines)
                return tuple(comparison._replace(errors=errors))
            except SimulatorError as error:
                errors.append(f"{simulator}{label}: {error}")
    return "; ".join(errors)


def compare_projects(args: argparse.Namespace, work_directory: Path) -> None:
    totals, digests = Counter[str](), set()
    with args.projects.open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for index, row in enumerate(rows):
        path = args.checkout_directory / row["repository"].rpartition("/")[2] / row["file"]
        task = row["task"].strip("-")
        name = f"{os.path.relpath(path, args.checkout_directory)} {task}".strip()
        if not re.search(args.filter, name):
            continue
        directory = work_directory / str(index)
        directory.mkdir(parents=True)
        try:
            options = load_options(path, task, directory)
            texts = [source.text for source in options.sources]
            key = texts, options.top, options.parameters, options.module_parameters, options.multiclock
            if (digest := hashlib.sha256(repr(key).encode()).digest()) in digests:
                continue
            digests.add(digest)
            deadline = time.monotonic() + 4 * SIMULATOR_TIMEOUT
            outcome = run_isolated(partial(compare_design, options, directory, args), deadline, None)
        except (SourceError, OSError) as error:
            outcome = f"load failed: {error or type(error).__name__}"
        if isinstance(outcome, str):
            totals["skipped"] += 1
            print(f"{name}: skipped: {outcome}", flush=True)
            continue
        configuration, compared_bits, unknown_bits, mismatches, errors = outcome
        totals.update({"designs compared": 1, f"with {configuration}": 1, "bits compared": compared_bits})
        totals.update({"x or z bits": unknown_bits, "designs with mismatches": int(bool(mismatches))})
        print(
            f"{name}: {configuration}: {compared_bits:,} bits, {len(mismatches)} signals differ", flush=True
        )
        for line in [*(errors if "without" in configuration else ()), *mismatches[:3]]:
            print(f"    {line}")
    for key_name, total in sorted(totals.items()):
        print(f"{key_name}: {total:,}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("projects", type=Path)
    add("checkout_directory", type=Path)
    add("--frames", type=int, default=200)
    add("--seed", type=int, default=0)
    add("--filter", default="", metavar="REGEX", help="compare only the tasks whose file and name match")
    add("--simulators", nargs="+", choices=["icarus", "verilator"], default=["icarus", "verilator"])
    add("--work-directory", type=Path, help="output directory for the generated files; must be new")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        compare_projects(args, (args.work_directory or Path(temporary_directory)).resolve())


if __name__ == "__main__":
    main()
