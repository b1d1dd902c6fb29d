import argparse
from contextlib import ExitStack, closing
from importlib.util import find_spec

from portfolio.cli import exit_codes
from portfolio.cli.daemon_options import add_config_option, add_state_option, convert_config_errors
from portfolio.cli.parser import UsageError, make_integer_parser
from portfolio.config import Config, load_config
from portfolio.daemon.keyring import Keyring
from portfolio.daemon.server import Server
from portfolio.logs import start_logging
from portfolio.managed_process import WORKER_MODULE, ManagedProcess


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    add_state_option(parser)
    add = parser.add_argument
    add(
        "--bind",
        metavar="ENDPOINT",
        help="endpoint to listen on (default: daemon.sock in the state directory)",
    )
    add(
        "--metrics-port",
        type=make_integer_parser(0, 65535),
        metavar="N",
        help="HTTP port for /metrics and /healthz (default: none)",
    )
    add(
        "--cores",
        type=make_integer_parser(0),
        metavar="N",
        help="core count of the local worker; 0 disables it (default: all)",
    )


def main(args: argparse.Namespace) -> int:
    with convert_config_errors(), ExitStack() as stack:
        config = load_config(
            args.config,
            bind=args.bind,
            state_dir=args.state_dir,
            metrics_port=args.metrics_port,
            cores=args.cores,
        )
        stack.enter_context(start_logging(config.log_level))
        farm = stack.enter_context(closing(_start_farm(config))) if config.farm.scheduler else None
        worker = stack.enter_context(closing(ManagedProcess(WORKER_MODULE))) if config.cores else None
        Server(config, worker, farm=farm).serve_forever()
    return exit_codes.OK


def _start_farm(config: Config) -> ManagedProcess:
    if not all(map(find_spec, ("distributed", "dask_jobqueue", "cryptography"))):
        raise UsageError("farm.scheduler requires Dask: run pip install '.[farm]' in the source directory")
    if not (config.bind or "").startswith("tcp://"):
        raise UsageError(
            f"farm.scheduler requires a TCP endpoint, got bind={config.bind!r}:"
            " set bind to tcp://address:port"
        )
    Keyring(config.keys).create_daemon_key()
    return ManagedProcess("portfolio.farm")
