"""`portfolio-sat`: a drop-in replacement for a DIMACS solver.

Some callers interpret `s UNKNOWN` with exit code 0 as unsatisfiable. So with no answer it prints no `s` line,
and exits with 1.
"""

import argparse
from typing import Any, NoReturn

from portfolio.cli import drop_in
from portfolio.cli.report import print_answer
from portfolio.client import Client, Options, Result

_EXIT_CODES = {"sat": 10, "unsat": 20}


def start() -> NoReturn:
    parser = drop_in.create_parser("portfolio-sat", "Solve a DIMACS formula, with SAT competition output.")
    parser.add_argument("file", nargs="?", default="-", metavar="FILE")
    parser.add_argument("-q", "--quiet", action="store_true", help="ignored; accepted for compatibility")
    drop_in.run_drop_in(parser, _solve_formula, _report_result)


def _solve_formula(_: argparse.Namespace, client: Client, formula: Any, options: Options) -> Result:
    return client.solve(formula, **options)


def _report_result(result: Result, _: argparse.Namespace) -> int | None:
    if result.status in _EXIT_CODES:
        print_answer(result)
    return _EXIT_CODES.get(result.status)
