"""ABC, by Alan Mishchenko and others, from the extra `hardware` or from PATH.

ABC treats uninitialised latches as 0 and ignores constraints, so both are eliminated from its input.
"""

import os
import re
import shutil
import subprocess
from contextlib import ExitStack, suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from portfolio.engine import CircuitEngine, Run, hookimpl, memory_file
from portfolio.formats.aiger import encode_aiger
from portfolio.problems import Proof, Safe, Safety, Trace
from portfolio.problems.circuit import FALSE, TRUE, UNINITIALISED, Verdict, make_literals, map_literals
from portfolio.solvers.versions import CommandSnapshot, compute_command_version
from portfolio.transforms.builder import Builder
from portfolio.transforms.cone import hash_structurally

_SIMPLIFY_SCRIPT = "dc2; scorr; dc2; write_aiger {simplified}"
_CONSTANT_FALSE_AIGER = re.compile(rb"aig \d+ \d+ 0 1 0\n0\n")
"""No latches, no gates, and the literal 0 as the only output."""


class AbcEngine(CircuitEngine):
    def __init__(self, program: str, name: str, script: str, share: float, sequential: bool = True) -> None:
        self._program, self.name, self._script = program, name, script
        self._share, self._sequential = share, sequential
        self._snapshot = CommandSnapshot(_list_abc_files(program))
        self.version = get_abc_version(program)

    def solve(self, problem: Safety, run: Run) -> Verdict | None:
        if problem.circuit.latches and not self._sequential:
            return None
        normalised = normalise_for_abc(problem, self._sequential)
        if normalised.bad == FALSE:
            # Some ABC commands report a constant-false output as undecided.
            return Proof(0)
        with self._snapshot.require_unchanged(), ExitStack() as stack:
            # In-memory files, so a killed process leaves no temporary files.
            files = [stack.enter_context(os.fdopen(memory_file("abc"), "w+b", 0)) for _ in range(4)]
            design_path, trace_path, invariant_path, simplified_path = (
                f"/proc/{os.getpid()}/fd/{file.fileno()}" for file in files
            )
            files[0].write(encode_aiger(normalised))
            frames_option = "" if problem.depth is None else f"-F {problem.depth + 1}"
            script = self._script.format(
                frames=frames_option, invariant=invariant_path, simplified=simplified_path
            )
            commands = f"read_aiger {design_path}; {script}; print_status; write_cex -a {trace_path}"
            process = subprocess.run(
                [self._program, "-s", "-c", commands], capture_output=True, text=True, check=True
            )
            status_match = re.search(r"^Status = (-?\d+) +Frames = (-?\d+)", process.stdout, re.MULTILINE)
            if status_match is None:
                raise RuntimeError(f"expected a Status line in ABC's output, got: {process.stdout[-200:]}")
            if status_match[1] == "0":
                return _parse_trace(problem, Path(trace_path).read_text(), shortest="bmc3" in script)
            if status_match[1] == "1":
                return _parse_invariant(problem, Path(invariant_path).read_text()) or Safe()
            if _CONSTANT_FALSE_AIGER.match(Path(simplified_path).read_bytes()):
                # `pdr` and `bmc3` report undecided if simplification has already proved the property.
                return Safe()
        reached_bound = (
            "bmc3" in script and problem.depth is not None and int(status_match[2]) >= problem.depth
        )
        return Safe() if reached_bound else None

    def share(self, problem: Safety) -> float:
        return self._share if bool(problem.circuit.latches) == self._sequential else 0


def normalise_for_abc(problem: Safety, sequential: bool) -> Safety:
    """Eliminate constraints and non-zero resets from `problem`.

    Two latches are added: `started` is true after frame 0, and `violated` once a constraint has failed. In
    frame 0, new inputs replace the uninitialised latches. Latches that reset to 1 are inverted.
    """
    circuit = problem.circuit
    uninitialised, inverted = circuit.resets == UNINITIALISED, make_literals(circuit.resets == TRUE)
    builder = Builder(circuit.inputs + int(uninitialised.sum()) + 1, circuit.latches + 2 * sequential)
    started, violated = builder.latches[-2:] if sequential else (TRUE, FALSE)
    state = builder.latches[: circuit.latches] ^ inverted
    state[uninitialised] = builder.add_mux(started, state[uninitialised], builder.inputs[circuit.inputs : -1])
    images = builder.instantiate_circuit(circuit, builder.inputs[: circuit.inputs], state)
    valid = builder.reduce_and([violated ^ 1, *map_literals(images, problem.constraints)])
    valid = valid if len(problem.constraints) else TRUE
    bad = builder.reduce_and([valid, *map_literals(images, make_literals([problem.bad]))])
    next_states = np.append(map_literals(images, circuit.nexts) ^ inverted, [TRUE, valid ^ 1] * sequential)
    transformed = builder.build_circuit(next_states, np.zeros_like(next_states))
    return Safety(transformed, bad).moved(*hash_structurally(transformed))


def _parse_trace(problem: Safety, text: str, shortest: bool) -> Trace:
    """ABC writes a line for the latches, and then one for each frame's inputs."""
    circuit = problem.circuit
    rows = np.array([[bit == "1" for bit in line] for line in re.findall(r"\n([01]+)", text)])
    initial_state = circuit.resets == TRUE
    initial_state[circuit.resets == UNINITIALISED] = rows[0, circuit.inputs : -1]
    return Trace(initial_state, rows[:, : circuit.inputs], shortest)


def _parse_invariant(problem: Safety, pla_text: str) -> Proof | None:
    """Build a proof from the blocked cubes that `pdr` writes, over the latches listed in `.ilb`."""
    if not (names_match := re.search(r"^\.ilb(.*)", pla_text, re.MULTILINE)):
        return None
    circuit, latch_indices = (
        problem.circuit,
        make_literals([*map(int, re.findall(r"lo(\d+)", names_match[1]))]),
    )
    lines = "".join(re.findall(r"^([01-]+) 1$", pla_text, re.MULTILINE)).encode()
    cubes = np.frombuffer(lines, np.uint8).reshape(-1, max(1, len(latch_indices)))[:, : len(latch_indices)]
    signs = (cubes == ord("0")).astype(np.int32) - (cubes == ord("1"))
    # After frame 0 on a path that satisfies the constraints, `started` is true and `violated` is false.
    variables = circuit.first_latch + 1 + np.arange(circuit.latches)
    literals = np.append(np.where(circuit.resets == TRUE, -variables, variables), [-1, 1])[latch_indices]
    rows = np.pad(signs * literals, ((0, 0), (0, 1)))
    return Proof(
        1,
        make_literals(rows[(rows != 0) | (np.arange(len(latch_indices) + 1) == len(latch_indices))]),
        start=1,
    )


def find_abc() -> str | None:
    programs = ["yosys-abc", "berkeley-abc"]
    if spec := find_spec("pyosys"):
        programs.insert(0, str(Path(str(spec.origin)).with_name("yosys-abc")))
    return next(filter(None, map(shutil.which, programs)), None)


@cache
def get_abc_version(program: str) -> str:
    with suppress(PackageNotFoundError):
        package = distribution("pyosys")
        if Path(program) == package.locate_file("pyosys/yosys-abc"):
            return f"pyosys {package.version}"
    return compute_command_version(_list_abc_files(program))


def _list_abc_files(program: str) -> list[str]:
    """The program may be a wrapper script that is the same in every release, for a binary in `libexec`."""
    path = Path(program).resolve()
    binary = path.parent.parent / "libexec" / path.name
    return [program, str(binary)] if binary.is_file() else [program]


@hookimpl
def portfolio_engines() -> list[CircuitEngine]:
    if (program := find_abc()) is None:
        return []
    return [
        AbcEngine(program, "pdr", "pdr -d -I {invariant}", 1),
        AbcEngine(program, "pdr-pre", f"{_SIMPLIFY_SCRIPT}; pdr", 0.3),
        AbcEngine(program, "bmc3", "bmc3 {frames}", 0.5),
        AbcEngine(program, "bmc3-pre", f"{_SIMPLIFY_SCRIPT}; bmc3 {{frames}}", 0.3),
        AbcEngine(program, "dprove", "dprove", 0.4),
        AbcEngine(program, "cec", "iprove", 10, sequential=False),
    ]
