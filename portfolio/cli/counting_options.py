"""The options that `count` and `sample` share."""

import argparse
from typing import Any

from portfolio.cli.design_options import add_design_options, build_design, parse_assignment
from portfolio.cli.file_job import add_file_job_options
from portfolio.cli.parser import parse_literals
from portfolio.client import Options


def add_counting_options(
    parser: argparse.ArgumentParser, guarantees: list[str], default_guarantee: str
) -> None:
    add = parser.add_argument
    add(
        "--guarantee",
        choices=guarantees,
        help=f"the weakest acceptable guarantee (default: {default_guarantee})",
    )
    add(
        "--assume",
        type=parse_literals,
        action="extend",
        metavar="A,B",
        help="assumption literals, such as --assume=-3,7",
    )
    add("--output", metavar="NAME", help="the circuit output that is 1 for legal inputs")
    add(
        "--pin",
        type=_parse_pin,
        action="append",
        default=[],
        metavar="INPUT=VALUE",
        help="assign a constant to a circuit input",
    )
    add_file_job_options(parser, "DIMACS, AIGER or Verilog")
    add_design_options(parser)


def build_counting_job(args: argparse.Namespace) -> tuple[Any, Options]:
    options: Options = {"guarantee": args.guarantee, "assume": args.assume, "output": args.output}
    options |= {"pins": dict(args.pin), "ignore_header": args.ignore_header}
    return build_design(args, [args.file], args.top), options


def _parse_pin(text: str) -> tuple[str, int]:
    name, value = parse_assignment(text)
    try:
        return name, int(value, 10 if value.isdigit() else 0)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected an integer such as 12, 0xc or 0b1100, got {value!r}"
        ) from None
