"""The base class of engines that run an external program."""

import select
import shutil
import subprocess
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

from portfolio.engine import Run
from portfolio.formats.dimacs import create_dimacs_file
from portfolio.problems import Cnf
from portfolio.solvers.versions import CommandSnapshot, compute_command_version


class Command:
    runs_command: ClassVar[bool] = True

    def __init__(self, name: str, command: Sequence[str]) -> None:
        self.name, self._command = name, list(command)

    @cached_property
    def version(self) -> str:
        return compute_command_version(self._resolved_command[0])

    @cached_property
    def _resolved_command(self) -> tuple[list[str], CommandSnapshot]:
        """`PATH` is searched once, so that every run uses the program that `version` describes."""
        program = shutil.which(self._command[0])
        if program is None:
            raise FileNotFoundError(f"{self._command[0]} is not an executable program")
        command = [program, *self._command[1:]]
        return command, CommandSnapshot(command)

    def run_command(self, formula: Cnf, run: Run, prefix: bytes = b"") -> tuple[int, list[bytes]]:
        """Run the command on `formula`. Return its exit status and its result and value lines."""
        template, snapshot = self._resolved_command
        with snapshot.require_unchanged(), create_dimacs_file(formula, after_header=prefix) as path:
            arguments = template if "{file}" in " ".join(template) else [*template, "{file}"]
            command = [
                argument.replace("{file}", path).replace("{seed}", str(run.seed)) for argument in arguments
            ]
            status, lines, stderr_tail = _run_process(command)
        if status not in (0, 10, 20):
            raise RuntimeError(f"{self._command[0]} exited with status {status}: {stderr_tail}")
        return status, lines


def _run_process(command: list[str]) -> tuple[int, list[bytes], str]:
    """Return the exit status, the `s` and `v` lines, and the last 200 bytes of stderr."""
    lines: list[bytes] = []
    partial_line, stderr_tail = bytearray(), b""
    with subprocess.Popen(command, bufsize=0, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        pipes: list[Any] = [process.stdout, process.stderr]
        while pipes:
            # A descendant process may hold the pipes open, so stop on process exit instead of EOF.
            exited = process.poll() is not None
            readable_pipes = select.select(pipes, [], [], 0 if exited else 0.05)[0]
            if exited and process.stdout not in readable_pipes:
                pipes = []
            for pipe in readable_pipes:
                if not (chunk := pipe.read(1 << 16)):
                    pipes = [open_pipe for open_pipe in pipes if open_pipe is not pipe]
                elif pipe is process.stderr:
                    stderr_tail = (stderr_tail + chunk)[-200:]
                else:
                    partial_line += chunk
                    if b"\n" in chunk:
                        *complete_lines, partial_line = partial_line.split(b"\n")
                        lines += [
                            bytes(line) for line in complete_lines if line.startswith((b"s ", b"v ", b"V "))
                        ]
    return process.returncode, [*lines, bytes(partial_line)], stderr_tail.decode(errors="replace").strip()
