import argparse

from portfolio.cli import exit_codes
from portfolio.cli.connection import add_connection_options, open_client
from portfolio.cli.report import print_json, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_connection_options(parser, private=False)


def main(args: argparse.Namespace) -> int:
    with open_client(args) as client:
        health = client.health()
    if args.json:
        print_json(health)
    else:
        print_table(list({**health, "faults": "; ".join(health["faults"]) or "none"}.items()))
    return exit_codes.ERROR if health["faults"] else exit_codes.OK
