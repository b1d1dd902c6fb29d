"""Any program that reads QDIMACS, and DepQBF if it is installed."""

import shutil
from collections.abc import Mapping

import numpy as np

from portfolio.engine import QbfEngine, Run, Setting, hookimpl
from portfolio.problems import Qbf, Sat, Winner
from portfolio.solvers.program import Command

_TRUTH_VALUES = {10: True, 20: False, b"1": True, b"0": False}
"""The truth value for each exit status and each token after `s cnf`."""


class QbfProgram(Command, QbfEngine):  # type: ignore[override]
    def solve(self, problem: Qbf, run: Run) -> Winner | None:
        """Accept the program's truth value unchecked, but verify its move: DepQBF can print a losing move."""
        is_true, literals = self._query_solver(problem, run)
        first_level = problem.levels[problem.occurring()].min()
        if is_true is None:
            return None
        if first_level % 2 == is_true:
            # The losing player owns the outermost block, so no winning move exists.
            return Winner(is_true, np.zeros(problem.formula.variables, np.bool_))
        block = np.flatnonzero(problem.occurring() & (problem.levels == first_level)) + 1
        move = np.where(np.isin(block, literals), block, -block)
        if self._query_solver(problem.given(move), run)[0] != is_true:
            for index in range(len(move)):
                if (prefix_result := self._query_solver(problem.given(move[: index + 1]), run)[0]) is None:
                    return None
                move[index] *= 1 if prefix_result == is_true else -1
        return Winner(is_true, Sat.of(move, problem.formula.variables).model)

    def _query_solver(self, problem: Qbf, run: Run) -> tuple[bool | None, list[int]]:
        formula = problem.formula
        if not len(formula.literals) or not formula.clause_lengths().all():
            return not len(formula.literals), []
        exit_status, lines = self.run_command(formula, run, _format_prefix(problem.merged()))
        tokens = [token for line in lines if line.startswith(b"s cnf ") for token in line.split()[2:3]]
        verdicts = {
            _TRUTH_VALUES.get(result_code) for result_code in ([exit_status] if exit_status else []) + tokens
        }
        literals = [
            int(token) for line in lines if line.startswith((b"V ", b"v ")) for token in line[2:].split()
        ]
        return verdicts.pop() if len(verdicts) == 1 else None, literals

    def share(self, problem: Qbf) -> float:
        # The largest share, so that the program gets a dedicated core and runs at its standalone speed.
        return 12


def _format_prefix(problem: Qbf) -> bytes:
    variables = np.flatnonzero(problem.occurring())
    variables = variables[np.argsort(problem.levels[variables], kind="stable")]
    blocks = np.split(variables, np.flatnonzero(np.diff(problem.levels[variables])) + 1)
    lines = (f"{'ea'[problem.levels[block[0]] % 2]} {' '.join(map(str, block + 1))} 0\n" for block in blocks)
    return "".join(lines).encode()


@hookimpl
def portfolio_engines(settings: Mapping[str, Setting]) -> list[QbfEngine]:
    commands = {
        name: setting.command
        for name, setting in settings.items()
        if setting.command and setting.format == "qdimacs"
    }
    if shutil.which("depqbf") and not settings.get("depqbf", Setting()).command:
        commands["depqbf"] = ["depqbf", "--qdo"]
    return [QbfProgram(name, command) for name, command in commands.items()]
