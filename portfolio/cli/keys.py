import argparse
from pathlib import Path

from portfolio.cli import exit_codes
from portfolio.cli.daemon_options import add_config_option, add_state_option, convert_config_errors
from portfolio.cli.parser import UsageError
from portfolio.cli.terminal import escape_text
from portfolio.config import load_config
from portfolio.daemon.keyring import GRANTS, Grant, Keyring


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--client", action="append", default=[], metavar="NAME", help="authorize a new client; repeatable")
    add("--worker", action="append", default=[], metavar="NAME", help="authorize a new worker; repeatable")
    for option, action in (("--grant", "give a client a right"), ("--deny", "take a right from a client")):
        add(
            option,
            action="append",
            default=[],
            type=_parse_grant,
            metavar="NAME=RIGHT",
            help=f"{action}: {' or '.join(sorted(GRANTS))}; repeatable",
        )
    add(
        "--out",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="output directory for NAME.key files (default: current directory)",
    )
    add_config_option(parser)
    add_state_option(parser)


def main(args: argparse.Namespace) -> int:
    with convert_config_errors():
        keyring = Keyring(load_config(args.config, state_dir=args.state_dir).keys)
        keyring.create_daemon_key()
        key_specs = [
            (role, name, args.out / f"{name}.key")
            for role in ("client", "worker")
            for name in getattr(args, role)
        ]
        if len({name for _, name, _ in key_specs}) < len(key_specs):
            raise UsageError(f"--client and --worker names must be unique, got {args.client + args.worker}")
        for key_spec in key_specs:
            keyring.validate_new_key(*key_spec)
        client_names = {*keyring.load_client_keys(), *args.client}
        if unknown_names := {name for name, _ in args.grant + args.deny} - client_names:
            raise UsageError(f"--grant and --deny expect a client's name, got {sorted(unknown_names)}")
        for role, name, path in key_specs:
            keyring.issue_key(role, name, path)
            print(f"{escape_text(str(path))}: the secret key of the {role} {name}")
        for grants, is_granted in ((args.grant, True), (args.deny, False)):
            for name, grant in grants:
                keyring.change_grant(name, grant, is_granted)
                print(f"the client {name} {'has' if is_granted else 'does not have'} the right {grant}")
    return exit_codes.OK


def _parse_grant(text: str) -> tuple[str, Grant]:
    name, _, right = text.partition("=")
    for grant in GRANTS:
        if grant == right:
            return name, grant
    raise argparse.ArgumentTypeError(f"expected NAME={' or NAME='.join(sorted(GRANTS))}, got {text}")
