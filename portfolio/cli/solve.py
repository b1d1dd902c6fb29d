import argparse
from functools import partial

from portfolio.cli.file_job import add_file_job_options, make_job_runner, run_job
from portfolio.cli.job_options import add_expect_option
from portfolio.cli.output_files import OutputFiles
from portfolio.cli.parser import UsageError, resolve_input
from portfolio.client import Options, Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_expect_option(parser)
    parser.add_argument("--certify", action="store_true", help="accept unsat only with a checked proof")
    parser.add_argument("--proof", metavar="FILE", help="write the LRAT proof to FILE; implies --certify")
    add_file_job_options(parser, "DIMACS, iCNF, QDIMACS or QCIR")


def main(args: argparse.Namespace) -> int:
    if args.detach and args.expect:
        raise UsageError(
            "--expect cannot be combined with --detach: pass --expect to `portfolio result`, "
            f"got --expect {args.expect}"
        )
    if args.detach and args.proof:
        raise UsageError(f"--proof cannot be combined with --detach, got --proof {args.proof!s:.80}")
    formula = resolve_input(args.file)
    command_options: Options = {
        "ignore_header": args.ignore_header,
        "certify": args.certify,
        "proof": bool(args.proof),
    }
    return run_job(
        args,
        formula,
        command_options,
        make_job_runner("solve"),
        args.expect,
        write_outputs=partial(_write_proof, OutputFiles(args, formula)),
    )


def _write_proof(outputs: OutputFiles, result: Result) -> None:
    if "proof" in outputs and result.status == "unsat":
        from portfolio.formats.lrat import convert_lrat_to_text

        if result.proof is None:
            raise UsageError(f"cannot write --proof for the unsat result: {result.message}")
        with outputs.open_file("proof", "wb") as file:
            file.writelines(convert_lrat_to_text(result.proof))
