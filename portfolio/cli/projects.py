"""`portfolio check FILE.sby`: one job for each task of a SymbiYosys project."""

import argparse
import math
import os
import time
from functools import partial

from portfolio.cli import exit_codes
from portfolio.cli.connection import open_client
from portfolio.cli.job_options import build_job_options, enforce_timeout
from portfolio.cli.json_output import build_property_json, encode_array, print_lazy_json
from portfolio.cli.output_files import OutputFiles
from portfolio.cli.parser import UsageError
from portfolio.cli.report import print_property
from portfolio.cli.terminal import escape_text, print_diagnostic
from portfolio.cli.verdicts import reject_detached_traces, write_traces
from portfolio.client import DesignError, Options, Result, SbyTask
from portfolio.client.cases import Case, run_cases
from portfolio.client.designs import LoadLimits, list_sby_tasks
from portfolio_protocol.answers import STATUSES_WORST_FIRST


def run_project(args: argparse.Namespace, file: str, command_options: Options) -> int:
    reject_detached_traces(args)
    start_time, cases, results = time.monotonic(), list[Case](), dict[Case, Result]()
    outputs = OutputFiles(args, file)
    fallback_result = Result.without_answer(None, "cancelled", "interrupted")
    try:
        # The front end's child is still importing, so connect first.
        with open_client(args) as client:
            tasks = list_sby_tasks(
                file, args.task, LoadLimits(start_time + (args.timeout or math.inf), args.memory)
            )
            if args.certificate and len(tasks) > 1:
                raise UsageError(f"--certificate requires one --task, got {len(tasks)} tasks")
            cases = [_create_case(task, command_options, args, len(tasks) > 1) for task in tasks]
            options = build_job_options(args, time.monotonic() - start_time)
            with enforce_timeout(options["timeout"]):
                run_cases(client, cases, options, results)
    except DesignError as error:
        raise UsageError(str(error)) from None
    except TimeoutError:
        fallback_result = Result.without_answer(None, "timeout", "--timeout expired")
    except MemoryError:
        fallback_result = Result.without_answer(None, "memout", "out of memory while reading the project")
    except KeyboardInterrupt:
        pass
    cases = cases or [Case("", "check", SbyTask(file), "pass", {})]
    outcomes = {case: results.get(case, fallback_result) for case in cases}
    named_results = [(case.name if len(cases) > 1 else "", result) for case, result in outcomes.items()]
    write_traces(outputs, *named_results)
    for name, result in named_results:
        for warning in result.warnings:
            print_diagnostic("warning", f"{name}: {warning}" if name else warning)
        if result.message:
            print_diagnostic(result.status, f"{name}: {result.message}" if name else result.message)
    if args.json:
        print_lazy_json(_combine_results(outcomes, time.monotonic() - start_time))
    else:
        for case, result in outcomes.items():
            expectation_text = "" if case.expect == "pass" else f", expected {case.expect or 'either'}"
            summary = result.job if result.status == "queued" else f"{result.status}{expectation_text}"
            print(escape_text(f"task {case.name or os.path.basename(file)}: {summary}"))
    return exit_codes.select_worst_code(
        exit_codes.get_case_code(case.expect, result) for case, result in outcomes.items()
    )


def _create_case(
    task: SbyTask, command_options: Options, args: argparse.Namespace, has_multiple_tasks: bool
) -> Case:
    options: Options = {**command_options, "run_timeout": args.run_timeout or task.timeout}
    if not args.json:
        options["on_property"] = partial(
            print_property, prefix=f"{task.name}: " if has_multiple_tasks else ""
        )
    task = task._replace(blackboxes=args.blackbox, cutpoints=args.cutpoint)
    return Case(task.name, "check", task, task.expect, options)


def _combine_results(outcomes: dict[Case, Result], seconds: float) -> dict[str, object]:
    """Return the worst task's JSON object, with all tasks' properties, and per-task fields in `tasks`."""
    tasks = [
        {
            "name": case.name,
            "mode": case.job_input.mode,
            "expect": case.expect,
            **result.to_json(exclude=["properties"]),
        }
        for case, result in outcomes.items()
    ]
    properties = encode_array(
        {"task": case.name, **build_property_json(verdict)}
        for case, result in outcomes.items()
        for verdict in result.properties or ()
    )
    ranks = {status: rank for rank, status in enumerate(STATUSES_WORST_FIRST)}
    worst_task = min(tasks, key=lambda task: ranks.get(task["status"], len(ranks)))
    return {
        **{key: value for key, value in worst_task.items() if key not in ("name", "mode", "expect")},
        "seconds": round(seconds, 6),
        "checked": all(task["checked"] for task in tasks),
        "cached": all(task["cached"] for task in tasks),
        "properties": properties,
        "tasks": tasks,
    }
