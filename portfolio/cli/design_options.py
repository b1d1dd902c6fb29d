"""The options for loading Verilog."""

import argparse
import os
from typing import Any

from portfolio.cli.parser import UsageError, resolve_input
from portfolio.client import Verilog
from portfolio.client.designs import is_sby_path


def parse_assignment(text: str) -> tuple[str, str]:
    name, separator, value = text.partition("=")
    if not (name and separator):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    return name, value


class _TrustPycodeAction(argparse.Action):
    """Sets the environment variable, which reaches the front end from every command and the client."""

    def __call__(self, *_arguments: Any, **_options: Any) -> None:
        from portfolio.frontends.sby.pycode import TRUST_VARIABLE

        os.environ[TRUST_VARIABLE] = "1"


def add_trust_option(parser: argparse.ArgumentParser) -> None:
    help_text = "run the pycode blocks of .sby projects as arbitrary Python, with your rights"
    parser.add_argument("--trust-pycode", action=_TrustPycodeAction, nargs=0, help=help_text)


def add_design_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("Verilog").add_argument
    repeatable: dict[str, Any] = {"action": "append", "default": []}
    add("--top", **repeatable, metavar="MODULE", help="the top module; required if it is ambiguous")
    add("-D", "--define", **repeatable, metavar="NAME[=VALUE]", help="define a macro")
    add("-I", "--include", **repeatable, metavar="DIR", help="add a directory to the include path")
    add(
        "-P",
        "--param",
        **repeatable,
        type=parse_assignment,
        metavar="NAME=VALUE",
        help="a parameter of the top module",
    )
    add("-f", "--file-list", **repeatable, metavar="FILE", help="a list of sources, +incdir+ and +define+")
    add(
        "--blackbox",
        **repeatable,
        metavar="MODULE",
        help="check: free the outputs of a module or an instance",
    )
    add("--cutpoint", **repeatable, metavar="SIGNAL", help="check: free a signal in each frame")


def build_design(args: argparse.Namespace, files: list[str], top_modules: list[str]) -> Any:
    """A single file with no Verilog options is returned as is, for detection by content or file name."""
    sources = [resolve_input(file) for file in files]
    multiclock = getattr(args, "multiclock", False)
    if len(top_modules) > 1:
        raise UsageError(f"expected at most one --top module, got {len(top_modules)}: {top_modules!r:.80}")
    has_options = any((top_modules, args.define, args.include, args.param, args.file_list, multiclock))
    has_abstractions = bool(args.blackbox or args.cutpoint)
    if has_abstractions and args.command != "check":
        raise UsageError(f"--blackbox and --cutpoint require the command check, got {args.command}")
    if len(sources) == 1 and not has_options and (not has_abstractions or is_sby_path(sources[0])):
        return sources[0]
    if not (sources or args.file_list):
        raise UsageError("expected a FILE argument or --file-list")
    if any(map(is_sby_path, files)):
        raise UsageError(
            f"a .sby FILE cannot be combined with other files or with Verilog options, got {files!r:.200}"
        )
    from portfolio.frontends.systemverilog.file_lists import split_definition

    defines = dict(map(split_definition, args.define))
    top = top_modules[0] if top_modules else None
    return Verilog(
        sources,
        top,
        defines,
        args.include,
        dict(args.param),
        args.file_list,
        multiclock,
        args.blackbox,
        args.cutpoint,
    )
