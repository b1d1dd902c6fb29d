"""Prints the verdicts of `check` and `equiv` as they arrive, and writes their traces."""

import argparse
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

from portfolio.cli.certificates import write_certificate
from portfolio.cli.file_job import run_job
from portfolio.cli.output_files import OutputFiles
from portfolio.cli.parser import UsageError, make_integer_parser
from portfolio.cli.report import print_property
from portfolio.cli.terminal import print_diagnostic
from portfolio.client import Client, Kind, Options, Property, Result

_TRACE_WRITERS: dict[str, tuple[Callable[[Property], object], Callable[[Property, Any], object]]] = {
    "vcd": (lambda verdict: verdict.depth is not None, Property.write_vcd),
    "induction_vcd": (lambda verdict: verdict.induction_depth is not None, Property.write_vcd),
    "witness": (attrgetter("witness"), lambda verdict, file: file.write(verdict.witness)),
    "testbench": (attrgetter("has_testbench"), Property.write_testbench),
}
"""For each option: whether a property's trace is available in that format, and how to write it."""


def add_trace_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    help_text = "if FILE is a directory or ends in /, write one file per property in that directory"
    add("--vcd", metavar="FILE", help=f"write the first failure's waveform; {help_text}")
    add("--witness", metavar="FILE", help="like --vcd, but write an AIGER or BTOR2 witness")
    add("--testbench", metavar="FILE", help="like --vcd, but write a SystemVerilog testbench")


def add_frame_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--depth",
        type=make_integer_parser(0),
        metavar="K",
        help="check only frames 0 to K (bounded model checking)",
    )
    add(
        "--reset",
        action="append",
        metavar="INPUT",
        help="an active-high reset input, or !INPUT for active-low",
    )
    add(
        "--reset-frames",
        type=make_integer_parser(1, 10_000),
        metavar="N",
        help="reset duration in frames (default: 1)",
    )
    add("--multiclock", action="store_true", help="treat clocks as free inputs")


def build_frame_options(args: argparse.Namespace) -> Options:
    return {"depth": args.depth, "reset": args.reset, "reset_frames": args.reset_frames}


def run_design_job(
    args: argparse.Namespace, design: Any, kind: Kind, command_options: Options, streamed: bool = True
) -> int:
    reject_detached_traces(args)
    outputs = OutputFiles(args, design)

    def submit_and_wait(client: Client, job_input: Any, options: Options) -> Result:
        options["on_property"] = print_property if streamed and not args.json else None
        return client.submit(job_input, kind, **options).result()

    return run_job(
        args,
        design,
        command_options,
        submit_and_wait,
        streamed=streamed,
        write_outputs=lambda result: write_traces(outputs, ("", result)),
    )


def reject_detached_traces(args: argparse.Namespace) -> None:
    if args.detach and (option := next(filter(vars(args).get, _TRACE_WRITERS), None)):
        raise UsageError(
            f"--detach cannot be combined with --{option.replace('_', '-')}: use `portfolio result`"
        )


def write_traces(outputs: OutputFiles, *results: tuple[str, Result]) -> None:
    """`results` are (task name, result) pairs. A task name may be empty."""
    tasks_and_verdicts = [(task, verdict) for task, result in results for verdict in result.properties or ()]
    names = [f"{task}.{verdict.name}" if task else verdict.name for task, verdict in tasks_and_verdicts]
    indexed_verdicts = enumerate(verdict for _, verdict in tasks_and_verdicts)
    # Failures precede reached covers.
    traces = dict(sorted(indexed_verdicts, key=lambda pair: pair[1].status != "fail"))
    has_trace = any(verdict.depth is not None for verdict in traces.values())
    if "testbench" in outputs and has_trace and not any(verdict.has_testbench for verdict in traces.values()):
        print_diagnostic("warning", "--testbench file not written: it requires a trace of a Verilog design")
    for option, (is_available, write_trace) in _TRACE_WRITERS.items():
        if option in outputs:
            writers = {
                index: partial(write_trace, verdict)
                for index, verdict in traces.items()
                if is_available(verdict)
            }
            outputs.write_property_files(option, names, writers)
    if "certificate" in outputs:
        write_certificate(outputs, results[0][1])
