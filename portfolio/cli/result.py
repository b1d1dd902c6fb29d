import argparse

from portfolio.cli import exit_codes
from portfolio.cli.analyze import add_page_option, write_page
from portfolio.cli.connection import add_connection_options, open_client
from portfolio.cli.job_options import add_expect_option
from portfolio.cli.output_files import OutputFiles
from portfolio.cli.progress import display_progress
from portfolio.cli.report import print_result
from portfolio.cli.verdicts import add_trace_options, write_traces


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", metavar="ID")
    parser.add_argument("--wait", action="store_true", help="wait until the job finishes")
    add_expect_option(parser)
    add_trace_options(parser)
    add_page_option(parser)
    add_connection_options(parser, private=False)


def main(args: argparse.Namespace) -> int:
    outputs = OutputFiles(args)
    with open_client(args) as client, display_progress() as on_progress:
        result = client.job(args.job, on_progress).result() if args.wait else client.look(args.job)
    write_traces(outputs, ("", result))
    write_page(outputs, args.job, result)
    print_result(result, None, args.json)
    return exit_codes.get_result_code(result, args.expect)
