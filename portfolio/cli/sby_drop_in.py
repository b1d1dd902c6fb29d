"""`portfolio-sby`: a drop-in replacement for SymbiYosys's engine `aiger rIC3`.

SymbiYosys ignores the exit code, reads both output streams as the answer, and in bmc mode treats the status 2
as a pass. So an inconclusive result prints no status, which it reports as an error.
"""

import argparse
from typing import Any, NoReturn

from portfolio.cli import drop_in
from portfolio.cli.job_options import add_certify_option
from portfolio.cli.parser import UsageError, make_integer_parser
from portfolio.client import Client, Options, Property, Result


class _FailureError(Exception):
    """Aborts the job at the first failed property, since SymbiYosys reads only one witness."""

    def __init__(self, failure: Property) -> None:
        self.witness = failure.witness


def start() -> NoReturn:
    parser = drop_in.create_parser("portfolio-sby", "Check an AIGER file for SymbiYosys.")
    add = parser.add_argument
    add("file", metavar="FILE")
    add("-e", "--engine", choices=["bmc"], help="run bounded model checking up to --end")
    add(
        "--end",
        "--bmc-max-k",
        type=make_integer_parser(0),
        metavar="K",
        help="index of the last frame to check",
    )
    add("--shortest", action="store_true", help="accept only a shortest trace")
    add_certify_option(parser)
    add("--witness", action="store_true", help="ignored: a witness is always printed")
    add("-v", metavar="LEVEL", help="ignored; accepted for compatibility")
    drop_in.run_drop_in(parser, _check_design, _report_result)


def _check_design(args: argparse.Namespace, client: Client, design: Any, options: Options) -> Result:
    if (args.engine is None) != (args.end is None):
        raise UsageError(f"-e bmc and --end must be used together, got engine={args.engine}, end={args.end}")
    options |= {
        "depth": args.end,
        "shortest": args.shortest,
        "certify": args.certify,
        "on_property": _stop_at_failure,
    }
    try:
        return client.check(design, **options)
    except _FailureError as failure:
        print(failure.witness, end="")
        return Result.without_answer(None, "fail", None)


def _stop_at_failure(verdict: Property) -> None:
    if verdict.status == "fail":
        raise _FailureError(verdict)


def _report_result(result: Result, args: argparse.Namespace) -> int | None:
    if result.status == ("pass" if args.end is None else "bounded"):
        print(0 if args.end is None else 2)
        return 0
    return 0 if result.status == "fail" else None
