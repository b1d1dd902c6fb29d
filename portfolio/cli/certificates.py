"""Writes the passes of a `check` job as a witness circuit, with the model that it certifies."""

import argparse
import os

from portfolio.cli.output_files import OutputFiles
from portfolio.cli.parser import UsageError
from portfolio.cli.terminal import print_diagnostic
from portfolio.client import Options, Result

_MAX_LISTED_NAMES = 5


def add_certificate_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--certificate", metavar="FILE", help="write the proofs as a witness circuit for Certifaiger")
    add(
        "--certificate-model",
        metavar="FILE",
        help="where to write the model that it certifies (default for X.aig: X.model.aig)",
    )


def build_certificate_options(args: argparse.Namespace) -> Options:
    """Also sets the default of `args.certificate_model`, which `OutputFiles` reads."""
    if not args.certificate:
        if args.certificate_model:
            raise UsageError(f"--certificate-model {args.certificate_model} requires --certificate")
        return {}
    if args.detach or args.depth is not None:
        raise UsageError(f"--certificate cannot be combined with {'--detach' if args.detach else '--depth'}")
    args.certificate_model = args.certificate_model or f"{os.path.splitext(args.certificate)[0]}.model.aig"
    return {"proof": True}


def write_certificate(outputs: OutputFiles, result: Result) -> None:
    from portfolio.formats.certificates import combine_certificates

    verdicts = [verdict for verdict in result.properties or () if verdict.kind in ("assert", "live")]
    passes = [verdict for verdict in verdicts if verdict.kind == "assert" and verdict.status == "pass"]
    if not passes:
        print_diagnostic("warning", "--certificate file not written: no safety assertion has passed")
        return
    frames = [verdict.certificate for verdict in passes if verdict.certificate]
    if len(frames) < len(passes):
        # The other proofs may assume the missing one.
        raise UsageError(f"cannot write --certificate: {len(passes) - len(frames)} passes have no proof")
    contents = combine_certificates(frames[0][0], [invariant for _, invariant in frames])
    for option, data in zip(("certificate_model", "certificate"), contents, strict=True):
        with outputs.open_file(option, "wb") as file:
            file.write(data)
    if omitted_names := [verdict.name for verdict in verdicts if not verdict.certificate]:
        names = ", ".join(omitted_names[:_MAX_LISTED_NAMES])
        print_diagnostic("warning", f"the certificate omits {len(omitted_names)} of the assertions: {names}")
