"""Shared code of the drop-in commands. The caller fixes their arguments; `PORTFOLIO_OPTIONS` adds more."""

import argparse
import os
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from portfolio.cli import run_and_exit
from portfolio.cli.file_job import get_job_result
from portfolio.cli.job_options import add_job_options
from portfolio.cli.parser import Parser, UsageError, resolve_input
from portfolio.cli.terminal import print_diagnostic
from portfolio.client import Client, Options, Result

NO_ANSWER = 1


def create_parser(name: str, description: str) -> Parser:
    parser = Parser(prog=name, description=description)
    add_job_options(parser)
    return parser


def run_drop_in(
    parser: Parser,
    runner: Callable[[argparse.Namespace, Client, Any, Options], Result],
    report_result: Callable[[Result, argparse.Namespace], int | None],
) -> NoReturn:
    """`report_result` prints the result and returns the exit code, or None if it is inconclusive."""

    def main(arguments: list[str]) -> int:
        try:
            args = parser.parse_args([*os.environ.get("PORTFOLIO_OPTIONS", "").split(), *arguments])
            if args.detach or args.json:
                raise UsageError(
                    f"{parser.prog} does not support --detach or --json, "
                    f"got detach={args.detach}, json={args.json}"
                )
            result = get_job_result(
                args, resolve_input(args.file), {}, partial(runner, args), show_progress=False
            )
        except (UsageError, OSError) as error:
            result = Result.without_answer(None, "error", str(error))
        if result.status != "error" and (exit_code := report_result(result, args)) is not None:
            return exit_code
        print_diagnostic(result.status, result.message or "no answer")
        return NO_ANSWER

    run_and_exit(main, NO_ANSWER)
