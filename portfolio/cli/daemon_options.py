"""Options and error handling for the commands that load `config.yaml`."""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager

from portfolio.cli.parser import UsageError
from portfolio.settings import ConfigError


def add_config_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        metavar="FILE",
        default=os.environ.get("PORTFOLIO_CONFIG"),
        help="configuration file (default: $PORTFOLIO_CONFIG)",
    )


def add_state_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--state-dir", metavar="DIR", help="state directory (default: ~/.local/state/solver-portfolio)"
    )


@contextmanager
def convert_config_errors() -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise UsageError(str(error)) from None
