import argparse

from portfolio.cli import exit_codes
from portfolio.cli.connection import add_connection_options, open_client
from portfolio.cli.parser import make_integer_parser
from portfolio.cli.progress import format_remaining_time
from portfolio.cli.report import print_json, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--limit",
        type=make_integer_parser(1, 1000),
        default=50,
        metavar="N",
        help="list the N most recent jobs (default: 50)",
    )
    add_connection_options(parser, private=False)


def main(args: argparse.Namespace) -> int:
    with open_client(args) as client:
        jobs = client.jobs(args.limit)
    if args.json:
        print_json({"jobs": jobs})
    else:
        rows = [
            (
                job["job"],
                job["status"],
                f"{job['seconds']:.2f}",
                format_remaining_time(job["remaining"]),
                job["engine"] or "-",
                job["owner"] or "-",
                job["name"],
            )
            for job in jobs
        ]
        print_table([("JOB", "STATUS", "SECONDS", "LEFT", "ENGINE", "OWNER", "NAME"), *rows])
    return exit_codes.OK
