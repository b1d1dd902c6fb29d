"""The `portfolio` command. Each subcommand is a module with `add_arguments(parser)` and `main(args)`."""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from portfolio.cli import exit_codes
from portfolio.cli.parser import Parser, UsageError
from portfolio.cli.terminal import print_diagnostic

COMMANDS = {
    "solve": "Decide the satisfiability of a formula, or the truth value of a QBF",
    "count": "Count the models of a formula, or a circuit's legal inputs",
    "sample": "Sample random models of a formula, or legal inputs of a circuit",
    "check": "Check the properties of a SystemVerilog or AIGER design, or of a SymbiYosys project",
    "equiv": "Decide whether two combinational circuits are equivalent",
    "explain": "Compute an unsatisfiable core or a backbone, or explain a design's verdicts",
    "backdoor": "Find a small backdoor set with respect to unit propagation",
    "analyze": "Analyze a formula's structure and run-time distribution",
    "run": "Run a suite of jobs with expected outcomes",
    "generate": "Generate a formula from a benchmark family",
    "engines": "List the engines, and the plugins that failed to load",
    "jobs": "List a daemon's most recent jobs",
    "result": "Show a job's result",
    "cancel": "Cancel a job",
    "cache": "Clear a daemon's cache",
    "health": "Check whether a daemon can run jobs",
    "keys": "Generate the keys for TCP connections",
    "serve": "Run the daemon with its local worker",
    "worker": "Run a worker that connects to a daemon",
}

_DESIGN_SUFFIXES = ".sby", ".sv", ".v", ".f"
"""An argument with one of these predicts that the command needs the front end."""


def main(arguments: list[str]) -> int:
    try:
        if not arguments or arguments[0] not in COMMANDS:
            _show_usage(arguments)
        command_name = arguments[0]
        if any(argument.endswith(_DESIGN_SUFFIXES) for argument in arguments):
            from portfolio.frontends.isolation import start_idle_child

            start_idle_child()
        command = _import_command(command_name)
        parser = Parser(prog=f"portfolio {command_name}", description=f"{COMMANDS[command_name]}.")
        parser.set_defaults(command=command_name)
        command.add_arguments(parser)
        return int(command.main(parser.parse_args(arguments[1:])))
    except BrokenPipeError:
        return exit_codes.ERROR
    except UsageError as error:
        return _report_error(str(error), arguments)
    except OSError as error:
        return _report_error(
            f"{error.filename}: {error.strerror}" if error.filename else str(error), arguments
        )
    except MemoryError:
        return _report_error("out of memory", arguments)
    except KeyboardInterrupt:
        return exit_codes.UNKNOWN


def start() -> NoReturn:
    run_and_exit(main, exit_codes.ERROR)


def run_and_exit(command: Callable[[list[str]], int], error_code: int) -> NoReturn:
    sys.set_int_max_str_digits(0)
    # A stream that the caller closed is None, and the next opened file would reuse its descriptor.
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.set_inheritable(null_descriptor := os.open(os.devnull, os.O_RDWR), True)
            setattr(sys, name, os.fdopen(null_descriptor, "w" if descriptor else "r"))
    # Input comments and names may contain characters that the locale cannot encode.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        exit_code = command(sys.argv[1:])
    except Exception:
        sys.excepthook(*sys.exc_info())
        exit_code = error_code
    try:
        sys.stdout.flush()
    except OSError:
        exit_code = error_code
    # Skip interpreter shutdown, which takes 10% of a short command's run time.
    os._exit(exit_code)


def _import_command(name: str) -> ModuleType:
    """Import only this command. Imports create no garbage, so collecting during them only takes time."""
    gc.disable()
    try:
        return import_module(f"{__name__}.{name}")
    finally:
        gc.freeze()
        gc.enable()


def _show_usage(arguments: list[str]) -> NoReturn:
    from importlib.metadata import version

    parser = Parser(
        prog="portfolio",
        description="Run reasoning engines in parallel, and return the first verified answer.",
    )
    parser.add_argument("--version", action="version", version=version("solver-portfolio"))
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(arguments)
    parser.error(f"COMMAND must be the first argument, got {arguments[0]!r}")


def _report_error(message: str, arguments: list[str]) -> int:
    print_diagnostic("error", message)
    if "--json" in arguments:
        from portfolio.cli.report import print_json
        from portfolio.client import Result

        with suppress(OSError):
            print_json(Result.without_answer(None, "error", message).to_json())
    return exit_codes.ERROR
