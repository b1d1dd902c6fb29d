import argparse

from portfolio.cli.analyze import add_effort_option
from portfolio.cli.file_job import add_file_job_options, make_job_runner, run_job
from portfolio.cli.parser import resolve_input
from portfolio.client import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--strong", action="store_true", help="require a strong backdoor, even for a satisfiable formula"
    )
    add_effort_option(parser)
    add_file_job_options(parser, "DIMACS")


def main(args: argparse.Namespace) -> int:
    command_options: Options = {
        "ignore_header": args.ignore_header,
        "strong": args.strong,
        "effort": args.effort,
    }
    return run_job(args, resolve_input(args.file), command_options, make_job_runner("backdoor"))
