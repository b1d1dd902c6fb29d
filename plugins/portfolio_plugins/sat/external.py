"""Any program that reads a DIMACS file and prints the competition's `s` and `v` lines."""

from collections.abc import Mapping

from portfolio.engine import Run, SatEngine, Setting, hookimpl
from portfolio.problems import Cnf, Sat, Unsat
from portfolio.solvers.program import Command


class Program(Command, SatEngine):  # type: ignore[override]
    def solve(self, problem: Cnf, run: Run) -> Sat | Unsat | None:
        exit_status, lines = self.run_command(problem, run)
        statuses = {line[2:].strip() for line in lines if line.startswith(b"s ")}
        literals = (int(token) for line in lines if line.startswith(b"v ") for token in line[2:].split())
        if statuses == {b"UNSATISFIABLE"} and exit_status != 10:
            return Unsat()
        return Sat.of(literals, problem.variables) if statuses == {b"SATISFIABLE"} else None


@hookimpl
def portfolio_engines(settings: Mapping[str, Setting]) -> list[SatEngine]:
    return [
        Program(name, setting.command)
        for name, setting in settings.items()
        if setting.command and setting.format == "dimacs"
    ]
