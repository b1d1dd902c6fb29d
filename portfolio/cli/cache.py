import argparse

from portfolio.cli import exit_codes
from portfolio.cli.connection import add_connection_options, open_client
from portfolio.cli.report import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["clear"])
    add_connection_options(parser, private=False)


def main(args: argparse.Namespace) -> int:
    with open_client(args) as client:
        removed_count = client.clear_cache()
    if args.json:
        print_json({"removed": removed_count})
    else:
        print(f"answers removed: {removed_count}")
    return exit_codes.OK
