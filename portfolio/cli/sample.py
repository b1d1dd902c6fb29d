import argparse
import signal
import time
from contextlib import closing
from functools import partial

from portfolio.cli.counting_options import add_counting_options, build_counting_job
from portfolio.cli.file_job import make_job_runner, run_job
from portfolio.cli.parser import UsageError, make_integer_parser
from portfolio.cli.sample_report import SAMPLE_FORMATS, print_samples
from portfolio.client import Client, Options, Result, SamplingError
from portfolio.client.inputs import Formula


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-n",
        "--samples",
        type=make_integer_parser(1, 2**62),
        default=1,
        metavar="N",
        help="number of samples (default: 1)",
    )
    add(
        "--format",
        choices=SAMPLE_FORMATS,
        help="output format, one line per sample (default: dimacs, or jsonl for a circuit)",
    )
    add_counting_options(parser, ["exact", "almost-uniform", "heuristic"], "almost-uniform")


def main(args: argparse.Namespace) -> int:
    job_input, command_options = build_counting_job(args)
    if not (args.json or args.detach):
        return run_job(
            args,
            job_input,
            command_options,
            partial(_stream_samples, args.samples, args.format),
            streamed=True,
        )
    if args.format:
        raise UsageError(f"--format cannot be combined with --json or --detach, got --format {args.format}")
    return run_job(args, job_input, command_options | {"samples": args.samples}, make_job_runner("sample"))


def _stream_samples(
    sample_count: int, output_format: str | None, client: Client, formula: Formula, options: Options
) -> Result:
    """Print each batch as it arrives. Return a result that summarizes all batches."""
    start_time, printed_count = time.monotonic(), 0
    summary: Result | None = None
    try:
        with closing(client.sample_batches(formula, sample_count, **options)) as batches:
            for batch in batches:
                # The input has been read. Disarm the timer, since SIGALRM could truncate an output line.
                signal.setitimer(signal.ITIMER_REAL, 0)
                printed_count += print_samples(batch, output_format, include_header=summary is None)
                summary = batch if summary is None else summary
                summary.checked &= batch.checked
    except SamplingError as error:
        printed_count += print_samples(error.result, output_format, include_header=summary is None)
        if printed_count:
            error.result.message = (
                f"{error.result.message}; {printed_count:,} of {sample_count:,} samples were printed"
            )
        summary = error.result
    assert summary is not None
    summary.seconds = time.monotonic() - start_time
    return summary
