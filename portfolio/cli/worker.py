import argparse
import os
from contextlib import suppress
from pathlib import Path

from portfolio.cli import exit_codes
from portfolio.cli.daemon_options import add_config_option, convert_config_errors
from portfolio.cli.parser import UsageError, make_integer_parser
from portfolio.config import load_config
from portfolio.logs import start_logging
from portfolio.worker.launcher import launch_fork_server
from portfolio.worker.pool import WorkerError
from portfolio.worker.service import Worker
from portfolio_protocol.frames import ProtocolError
from portfolio_protocol.keys import read_key


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    endpoint = os.environ.get("PORTFOLIO_ENDPOINT")
    add(
        "--connect",
        metavar="ENDPOINT",
        default=endpoint,
        required=not endpoint,
        help="daemon endpoint (default: $PORTFOLIO_ENDPOINT)",
    )
    add(
        "--key",
        metavar="FILE",
        default=os.environ.get("PORTFOLIO_KEY"),
        help="key file for TCP (default: $PORTFOLIO_KEY)",
    )
    add("--cores", type=make_integer_parser(1), metavar="N", help="number of cores to use (default: all)")
    add("--name", help="worker name (default: hostname and process id)")
    add(
        "--lifetime",
        type=make_integer_parser(0),
        metavar="SECONDS",
        help="drain and exit after this duration (default: unlimited)",
    )
    add(
        "--pulse",
        type=Path,
        metavar="FILE",
        help="liveness file, touched every second while the daemon responds",
    )
    add_config_option(parser)


def main(args: argparse.Namespace) -> int:
    with convert_config_errors():
        config = load_config(args.config, cores=args.cores)
    if config.cores == 0:
        raise UsageError(f"--cores must be at least 1 for a worker, got cores={config.cores}")
    try:
        key = read_key(args.key) if args.key else None
        with start_logging(config.log_level), suppress(KeyboardInterrupt):
            Worker(
                launch_fork_server(),
                **config.to_worker_settings(args.connect, warm=True),
                key=key,
                name=args.name,
                lifetime=args.lifetime,
                pulse=args.pulse,
                absent_seconds=config.absent_seconds,
            ).serve_forever()
    except (ProtocolError, WorkerError) as error:
        raise UsageError(str(error)) from None
    return exit_codes.OK
