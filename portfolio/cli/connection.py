"""Connection options, and the client that a command opens from them."""

import argparse
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from portfolio.cli.parser import UsageError
from portfolio.client import Client, PortfolioError

CONNECT_TIMEOUT_SECONDS = 5.0


def add_connection_options(parser: argparse.ArgumentParser, private: bool = True) -> None:
    """`private` is false for a command that requires a persistent daemon."""
    endpoint = os.environ.get("PORTFOLIO_ENDPOINT", "")
    help_text = f"daemon endpoint (default: $PORTFOLIO_ENDPOINT{', or a private daemon' if private else ''})"
    add = parser.add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("--connect", metavar="ENDPOINT", default=endpoint, required=not (private or endpoint), help=help_text)
    add("--key", metavar="FILE", help="the key file for TCP (default: $PORTFOLIO_KEY)")
    if private:
        add(
            "--config", metavar="FILE", help="the private daemon's configuration (default: $PORTFOLIO_CONFIG)"
        )


@contextmanager
def open_client(args: argparse.Namespace, warm: bool = False) -> Iterator[Client]:
    config, cores, timeout = (getattr(args, name, None) for name in ("config", "cores", "timeout"))
    if args.connect and config:
        raise UsageError(f"--config applies only to a private daemon, but the endpoint is {args.connect}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    connect_timeout = (
        min(CONNECT_TIMEOUT_SECONDS, max(timeout, 0.15))
        if args.connect and timeout
        else CONNECT_TIMEOUT_SECONDS
    )
    try:
        with Client(
            args.connect, key=args.key, config=config, cores=cores, warm=warm, connect_timeout=connect_timeout
        ) as client:
            yield client
    except PortfolioError as error:
        raise UsageError(str(error)) from None
