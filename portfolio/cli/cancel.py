import argparse

from portfolio.cli import exit_codes
from portfolio.cli.connection import add_connection_options, open_client
from portfolio.cli.parser import UsageError
from portfolio.cli.report import print_json
from portfolio.cli.terminal import print_diagnostic


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", metavar="ID")
    add_connection_options(parser, private=False)


def main(args: argparse.Namespace) -> int:
    with open_client(args) as client:
        was_unfinished = client.look(args.job).status in ("queued", "running")
        job = client.job(args.job)
        job.cancel()
        result = job.result()
    if was_unfinished and result.status == "error":
        raise UsageError(result.message)
    # A design that has a failed property keeps the status `fail` when it is cancelled.
    if "cancelled" not in (result.status, *(verdict.status for verdict in result.properties or ())):
        print_diagnostic("warning", f"the job had already finished with status {result.status}")
    if args.json:
        print_json(result.to_json())
    return exit_codes.OK
