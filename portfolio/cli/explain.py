import argparse
from pathlib import Path

from portfolio.cli import check
from portfolio.cli.design_options import build_design
from portfolio.cli.file_job import add_header_option
from portfolio.cli.parser import UsageError
from portfolio.cli.verdicts import run_design_job
from portfolio.client import SbyTask, Verilog
from portfolio.client.designs import is_sby_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    check.add_checking_options(parser, "DIMACS, AIGER, SystemVerilog files, or a .sby project")
    add_header_option(parser)


def main(args: argparse.Namespace) -> int:
    if not (args.files or args.file_list):
        raise UsageError("expected a FILE argument or --file-list")
    job_input = build_design(args, args.files, args.top)
    if isinstance(job_input, Verilog) and any(".cnf" in Path(file.lower()).suffixes for file in args.files):
        raise UsageError(
            "a .cnf file cannot be combined with other files or with Verilog options, "
            f"got {args.files!r:.200}"
        )
    if args.task and not (is_sby_path(job_input) and len(args.task) == 1):
        raise UsageError(f"--task requires a .sby project and exactly one task name, got {args.task}")
    job_input = SbyTask(job_input, args.task[0]) if args.task else job_input
    command_options = check.build_check_options(args) | {"ignore_header": args.ignore_header}
    return run_design_job(args, job_input, "explain", command_options, streamed=False)
