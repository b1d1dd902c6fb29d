import argparse

from portfolio.cli.design_options import add_design_options, build_design
from portfolio.cli.job_options import add_certify_option, add_job_options
from portfolio.cli.parser import UsageError, make_integer_parser, parse_name_list
from portfolio.cli.verdicts import add_frame_options, add_trace_options, build_frame_options, run_design_job
from portfolio.client import Options, Pair


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("first", metavar="A", help="AIGER or Verilog; --top specifies one shared module or one per circuit")
    add("second", metavar="B")
    add_certify_option(parser)
    add_frame_options(parser)
    add(
        "--ignore-frames",
        type=make_integer_parser(0, 10_000),
        metavar="N",
        help="compare outputs only from N frames after the reset on, when a pipeline has filled",
    )
    add_trace_options(parser)
    add_design_options(parser)
    add_job_options(parser)


def main(args: argparse.Namespace) -> int:
    top_modules = parse_name_list(",".join(args.top))
    if len(top_modules) > 2 or args.first == args.second == "-":
        raise UsageError(
            "expected at most two --top modules and at most one '-' (standard input),"
            f" got top={top_modules}, A={args.first}, B={args.second}"
        )
    pair = Pair(
        build_design(args, [args.first], top_modules[:1]), build_design(args, [args.second], top_modules[-1:])
    )
    options: Options = {"certify": args.certify, "ignore_frames": args.ignore_frames}
    return run_design_job(args, pair, "equiv", options | build_frame_options(args))
