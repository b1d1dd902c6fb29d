"""Options common to all job commands."""

import argparse
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from portfolio.cli.connection import add_connection_options
from portfolio.cli.parser import make_integer_parser, parse_memory_size, parse_name_list, parse_positive_float
from portfolio.client import Options

_GRACE_SECONDS = 0.14


def add_expect_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--expect", choices=["sat", "unsat"], help="expected status: exit code 0 on a match, 2 on a mismatch"
    )


def add_certify_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--certify", action="store_true", help="accept only a pass whose proof has been checked"
    )


def add_job_options(parser: argparse.ArgumentParser) -> None:
    add_connection_options(parser)
    add = parser.add_argument
    add(
        "--timeout",
        type=parse_positive_float,
        metavar="SECONDS",
        help="wall-clock timeout, measured from command start",
    )
    add(
        "--run-timeout",
        type=parse_positive_float,
        metavar="SECONDS",
        help="run-time limit, excluding queue time",
    )
    add(
        "--memory",
        type=parse_memory_size,
        metavar="SIZE",
        help="total memory limit for the job's engines, such as 512M or 4G",
    )
    add("--cores", type=make_integer_parser(1, 65536), metavar="N", help="maximum number of cores")
    add("--engines", type=parse_name_list, metavar="A,B", help="run only these engines")
    add(
        "--seed", type=make_integer_parser(0), metavar="N", help="random seed (default: 0; random for sample)"
    )
    add(
        "--priority",
        type=make_integer_parser(-1000, 1000),
        default=0,
        metavar="N",
        help="scheduling priority, highest first (default: 0)",
    )
    add("--no-cache", action="store_true", help="neither read nor write the result cache")
    add("--detach", action="store_true", help="print the job id and exit without waiting")


def build_job_options(args: argparse.Namespace, elapsed_seconds: float) -> Options:
    return {
        "timeout": None if args.timeout is None else max(0.0, args.timeout - elapsed_seconds),
        "run_timeout": args.run_timeout,
        "cache": not args.no_cache,
        "detach": args.detach,
        "memory": args.memory,
        "cores": args.cores,
        "engines": args.engines,
        "seed": args.seed,
        "priority": args.priority,
    }


@contextmanager
def enforce_timeout(timeout: float | None) -> Iterator[None]:
    """Raise `TimeoutError` shortly after `timeout` seconds, in case reading the input blocks."""

    def raise_timeout(*_: object) -> NoReturn:
        raise TimeoutError

    signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, 0 if timeout is None else timeout + _GRACE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
