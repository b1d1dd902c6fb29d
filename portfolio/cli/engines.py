import argparse
from typing import Any

from portfolio.cli import exit_codes
from portfolio.cli.connection import add_connection_options, open_client
from portfolio.cli.report import print_json, print_table
from portfolio.cli.terminal import print_diagnostic


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_connection_options(parser)


def main(args: argparse.Namespace) -> int:
    with open_client(args, warm=True) as client:
        workers = client.engines()
    engines, broken_plugins = (_collect_distinct_entries(workers, key) for key in ("engines", "broken"))
    if not workers:
        print_diagnostic("warning", "no engines to list: no worker is connected to the daemon")
    if args.json:
        print_json({"engines": engines, "broken": broken_plugins, "workers": len(workers)})
        return exit_codes.OK
    rows = [("ENGINE", "TASK", "VERSION", "NOTES")]
    rows += [(engine["name"], engine["task"], engine["version"], _format_notes(engine)) for engine in engines]
    rows += [(fault["name"], "-", "-", f"broken: {fault['reason']}") for fault in broken_plugins]
    print_table(rows)
    return exit_codes.OK


def _collect_distinct_entries(workers: list[dict[str, Any]], key: str) -> list[dict[str, Any]]:
    return list({repr(entry): entry for worker in workers for entry in worker[key]}.values())


def _format_notes(engine: dict[str, Any]) -> str:
    flags = {
        "disabled": not engine["enabled"],
        "cannot refute": not engine["complete"],
        "quick": engine["quick"],
        engine["guarantee"]: engine["guarantee"] != "exact",
    }
    accepts = [f"accepts {' '.join(engine['accepts'])}"] if engine["accepts"] else []
    return ", ".join([*(note for note, is_set in flags.items() if is_set), *accepts])
