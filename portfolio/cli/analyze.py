import argparse
from functools import partial

from portfolio.cli.file_job import STDIN_NAME, add_file_job_options, make_job_runner, run_job
from portfolio.cli.output_files import OutputFiles
from portfolio.cli.parser import UsageError, parse_positive_float, resolve_input
from portfolio.cli.terminal import print_diagnostic
from portfolio.client import Options, Result
from portfolio.client.options import ANALYSIS_SECONDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_page_option(parser)
    add_effort_option(parser)
    add_file_job_options(parser, "DIMACS")
    parser.set_defaults(timeout=ANALYSIS_SECONDS)


def main(args: argparse.Namespace) -> int:
    if args.detach and args.html:
        raise UsageError(
            "--html cannot be combined with --detach: pass --html to `portfolio result`, "
            f"got --html {args.html!s:.80}"
        )
    formula, name = resolve_input(args.file), STDIN_NAME if args.file == "-" else args.file
    command_options: Options = {"ignore_header": args.ignore_header, "effort": args.effort}
    return run_job(
        args,
        formula,
        command_options,
        make_job_runner("analyze"),
        write_outputs=partial(write_page, OutputFiles(args, formula), name),
    )


def add_page_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--html", metavar="FILE", help="write the analysis as an HTML page with plots")


def add_effort_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--effort",
        type=parse_positive_float,
        metavar="SECONDS",
        help="CPU time limit per search (default: 5)",
    )


def write_page(outputs: OutputFiles, title: str, result: Result) -> None:
    if "html" in outputs and not result.parts:
        print_diagnostic("warning", "--html file was not written: the result has no analysis")
    elif "html" in outputs:
        from portfolio.cli.page import render_page

        with outputs.open_file("html") as file:
            file.write(render_page(title, result))
