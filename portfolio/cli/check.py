import argparse

from portfolio.cli.certificates import add_certificate_options, build_certificate_options
from portfolio.cli.design_options import add_design_options, add_trust_option, build_design
from portfolio.cli.job_options import add_certify_option, add_job_options
from portfolio.cli.parser import UsageError
from portfolio.cli.verdicts import add_frame_options, add_trace_options, build_frame_options, run_design_job
from portfolio.client import Options
from portfolio.client.designs import is_sby_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checking_options(parser, "AIGER, BTOR2, SystemVerilog files, or a .sby project")
    add = parser.add_argument
    add("--induction-vcd", metavar="FILE", help="like --vcd, but for a counterexample to induction")
    add_certificate_options(parser)
    add("--fail-fast", action="store_const", const=True, help="end soon after the first failure")
    add(
        "--keep-going",
        dest="fail_fast",
        action="store_const",
        const=False,
        help="do not, even for a .sby project",
    )


def add_checking_options(parser: argparse.ArgumentParser, formats: str) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help=f"{formats}; - is standard input")
    add_frame_options(parser)
    add("--shortest", action="store_true", help="accept only a shortest trace")
    add_certify_option(parser)
    add("--property", action="append", metavar="GLOB", help="check only the properties with such a name")
    add(
        "--kind",
        action="append",
        choices=["assert", "cover", "live"],
        help="check only properties of this kind",
    )
    add("--task", action="append", default=[], metavar="NAME", help="the .sby task to run (default: all)")
    add_trust_option(parser)
    add_trace_options(parser)
    add_design_options(parser)
    add_job_options(parser)


def main(args: argparse.Namespace) -> int:
    design = build_design(args, args.files, args.top)
    command_options = build_check_options(args)
    command_options |= {"induction_traces": bool(args.induction_vcd), "fail_fast": args.fail_fast}
    command_options |= build_certificate_options(args)
    if is_sby_path(design):
        from portfolio.cli.projects import run_project

        return run_project(args, design, command_options)
    if args.task:
        raise UsageError(f"--task requires a .sby project, got --task {args.task[0]} without one")
    return run_design_job(args, design, "check", command_options)


def build_check_options(args: argparse.Namespace) -> Options:
    command_options: Options = {
        "shortest": args.shortest,
        "certify": args.certify,
        **build_frame_options(args),
    }
    command_options |= {"properties": args.property, "property_kinds": args.kind}
    return command_options
