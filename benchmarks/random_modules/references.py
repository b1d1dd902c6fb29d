"""The reference simulators, each of which runs a batch of modules per invocation."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.random_modules.modules import RandomModule
from benchmarks.random_modules.profiles import ICARUS, Profile

REQUIREMENTS = {"icarus": "iverilog 13 or later", "verilator": "verilator 5 or later"}
_TIMEOUT_SECONDS = {"iverilog": 30, "vvp": 5, "verilator": 600}
_VERILATOR_OPTIONS = ("--binary", "-Wno-fatal", "-Wno-lint", "-Wno-style", "--top-module", "top")
_MAKE_FLAGS = "OPT_FAST=-O0 OPT_GLOBAL=-O0 VM_PARALLEL_BUILDS=0"
_WARNING = re.compile(r"warning:|sorry: constant selects|:\s+: ")

Rows = list[list[str]]
"""For each cycle, each output as a string of 0, 1, x and z."""


def is_simulator_available(profile: Profile) -> bool:
    program, option, min_version = (
        ("iverilog", "-V", 13) if profile is ICARUS else ("verilator", "--version", 5)
    )
    version = shutil.which(program) and re.search(r"\d+", _run_command(program, option))
    return bool(version and int(version[0]) >= min_version)


def create_testbench(module: RandomModule) -> str:
    signals = [("reg", module.inputs), ("wire", module.outputs)]
    lines = [f"module {module.name}_tb;", "  reg clk = 0;"]
    lines += [f"  {kind} [{width - 1}:0] {name};" for kind, ports in signals for name, width in ports.items()]
    total_width = sum(module.inputs.values())
    lines += [
        f"  {module.name} dut(.*);",
        # A two-state simulator would start at 0, and miss the edge of a reset in the first cycle.
        "  initial rst_n = 1;",
        f"  task run_cycle(input [{total_width - 1}:0] inputs);",
        f"    #1 {{{', '.join(module.inputs)}}} = inputs;",
        f'    #1 $display("{module.name}{" %b" * len(module.outputs)}", {", ".join(module.outputs)});',
        "    clk = 1;",
        "    #1 clk = 0;",
        "  endtask",
        "  initial begin",
    ]
    for values in module.stimulus:
        packed_inputs = 0
        for value, width in zip(values, module.inputs.values(), strict=True):
            packed_inputs = packed_inputs << width | value
        lines.append(f"    run_cycle({total_width}'h{packed_inputs:x});")
    return "\n".join([*lines, "  end", "endmodule", ""])


def run_reference(modules: Sequence[RandomModule], profile: Profile) -> list[Rows | str]:
    """Return each module's outputs, or the error message if the simulator fails on it."""
    try:
        return [*_run_batch(modules, profile)]
    except subprocess.SubprocessError as error:
        if len(modules) == 1:
            lines = str(getattr(error, "stderr", None) or error).splitlines()
            return ["\n".join(line for line in lines if not _WARNING.search(line))]
    middle = len(modules) // 2
    return run_reference(modules[:middle], profile) + run_reference(modules[middle:], profile)


def _run_batch(modules: Sequence[RandomModule], profile: Profile) -> list[Rows]:
    with tempfile.TemporaryDirectory() as directory:
        source, program = Path(directory, "batch.sv"), Path(directory, "batch")
        instances = "".join(f"  {module.name}_tb {module.name}();\n" for module in modules)
        text = "".join(module.text + create_testbench(module) for module in modules)
        source.write_text(f"{text}module top;\n{instances}endmodule\n")
        if profile is ICARUS:
            # By default Icarus widens an expression with an unsized literal so that it cannot overflow.
            _run_command("iverilog", "-g2012", "-gstrict-expr-width", "-o", program, source)
            output = _run_command("vvp", "-n", program)
        else:
            options = (*_VERILATOR_OPTIONS, "-MAKEFLAGS", _MAKE_FLAGS, "--Mdir", directory)
            _run_command("verilator", *options, "-o", program, source)
            output = _run_command(program)
    rows: dict[str, Rows] = {module.name: [] for module in modules}
    for line in output.splitlines():
        name, *values = line.split(" ")
        if name in rows:
            rows[name].append(values)
    for module in modules:
        if (row_count := len(rows[module.name])) != len(module.stimulus):
            raise subprocess.SubprocessError(
                f"expected {len(module.stimulus)} simulator output rows, got {row_count}"
            )
    return [*rows.values()]


def _run_command(*command: str | Path) -> str:
    timeout = _TIMEOUT_SECONDS.get(str(command[0]), 10)
    return subprocess.run(
        command, capture_output=True, text=True, errors="replace", timeout=timeout, check=True
    ).stdout
