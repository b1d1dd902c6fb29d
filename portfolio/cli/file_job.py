"""Shared code of the commands that run a single job."""

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any

from portfolio.cli import exit_codes
from portfolio.cli.connection import open_client
from portfolio.cli.job_options import add_job_options, build_job_options, enforce_timeout
from portfolio.cli.progress import display_progress
from portfolio.cli.report import print_result
from portfolio.client import Client, Kind, Options, Result

JobRunner = Callable[[Client, Any, Options], Result]

STDIN_NAME = "<stdin>"


def add_file_job_options(parser: argparse.ArgumentParser, formats: str) -> None:
    parser.add_argument("file", metavar="FILE", help=f"{formats}, plain or compressed; - is standard input")
    add_header_option(parser)
    add_job_options(parser)


def add_header_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ignore-header",
        action="store_true",
        help="accept a file with fewer clauses than its header declares",
    )


def make_job_runner(kind: Kind) -> JobRunner:
    return lambda client, job_input, options: client.submit(job_input, kind, **options).result()


def run_job(
    args: argparse.Namespace,
    job_input: Any,
    command_options: Options,
    runner: JobRunner,
    expected: str | None = None,
    streamed: bool = False,
    write_outputs: Callable[[Result], None] = lambda result: None,
) -> int:
    """If `streamed`, `runner` prints the answer. `write_outputs` is not subject to the timeout."""
    result = get_job_result(args, job_input, command_options, runner)
    write_outputs(result)
    if result.status == "queued" and not args.json:
        print(result.job)
    else:
        print_result(result, _get_input_name(job_input), args.json, include_answer=not streamed)
    return exit_codes.OK if result.status == "queued" else exit_codes.get_result_code(result, expected)


def get_job_result(
    args: argparse.Namespace,
    job_input: Any,
    command_options: Options,
    runner: JobRunner,
    show_progress: bool = True,
) -> Result:
    start_time = time.monotonic()
    with open_client(args) as client:
        options = build_job_options(args, time.monotonic() - start_time) | command_options
        if job_input is sys.stdin.buffer:
            options["name"] = STDIN_NAME
        try:
            with display_progress() as on_progress, enforce_timeout(options["timeout"]):
                return runner(
                    client, job_input, options | {"on_progress": on_progress if show_progress else None}
                )
        except KeyboardInterrupt:
            return Result.without_answer(None, "cancelled", "interrupted", time.monotonic() - start_time)
        except TimeoutError:
            return Result.without_answer(None, "timeout", "--timeout expired", time.monotonic() - start_time)


def _get_input_name(job_input: object) -> str | None:
    if job_input is sys.stdin.buffer:
        return STDIN_NAME
    return job_input if isinstance(job_input, str) else None
