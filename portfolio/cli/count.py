import argparse

from portfolio.cli.counting_options import add_counting_options, build_counting_job
from portfolio.cli.file_job import make_job_runner, run_job
from portfolio.cli.parser import parse_positive_float


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--epsilon",
        type=parse_positive_float,
        metavar="E",
        help="accept an estimate within a factor 1 + E (default: 0.8)",
    )
    add(
        "--delta",
        type=parse_positive_float,
        metavar="D",
        help="the estimate's maximum error probability (default: 0.2)",
    )
    add("--marginals", action="store_true", help="also compute each variable's probability of being true")
    add("--per", metavar="INPUT", help="count for each value of a circuit's input")
    add_counting_options(parser, ["exact", "pac", "heuristic"], "exact, or pac with --epsilon or --delta")


def main(args: argparse.Namespace) -> int:
    job_input, command_options = build_counting_job(args)
    command_options |= {
        "epsilon": args.epsilon,
        "delta": args.delta,
        "marginals": args.marginals,
        "per": args.per,
    }
    return run_job(args, job_input, command_options, make_job_runner("count"))
