import argparse
import time
from collections import Counter

from portfolio.cli import exit_codes
from portfolio.cli.connection import open_client
from portfolio.cli.daemon_options import convert_config_errors
from portfolio.cli.design_options import add_trust_option
from portfolio.cli.job_options import add_job_options, build_job_options, enforce_timeout
from portfolio.cli.junit import write_junit
from portfolio.cli.output_files import OutputFiles
from portfolio.cli.parser import UsageError
from portfolio.cli.report import print_json, print_table
from portfolio.client import Result
from portfolio.client.cases import Case, run_cases
from portfolio.suite import load_suite

_OUTCOME_LABELS = {
    exit_codes.OK: "passed",
    exit_codes.FAILED: "failed",
    exit_codes.UNKNOWN: "unknown",
    exit_codes.TIMEOUT: "timeout",
    exit_codes.ERROR: "error",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suite", metavar="SUITE.yaml")
    parser.add_argument("--junit", metavar="FILE", help="also write JUnit XML")
    add_trust_option(parser)
    add_job_options(parser)


def main(args: argparse.Namespace) -> int:
    start_time = time.monotonic()
    if args.detach and args.junit:
        raise UsageError(
            "--junit cannot be combined with --detach, which does not wait for results, "
            f"got --junit {args.junit!s:.80}"
        )
    cases: list[Case] = []
    try:
        with convert_config_errors():
            suite_name, cases = load_suite(args.suite)
    finally:
        # An invalid suite must not leave a stale report either.
        outputs = OutputFiles(args, args.suite, *(case.job_input for case in cases))
    results: dict[Case, Result] = {}
    fallback_result = Result.without_answer(None, "cancelled", "interrupted")
    try:
        with open_client(args) as client:
            options = build_job_options(args, time.monotonic() - start_time)
            with enforce_timeout(options["timeout"]):
                run_cases(client, cases, options, results)
    except TimeoutError:
        fallback_result = Result.without_answer(None, "timeout", "--timeout expired")
    except UsageError as error:
        fallback_result = Result.without_answer(None, "error", str(error))
    except KeyboardInterrupt:
        pass
    final_results = {case: results.get(case, fallback_result) for case in cases}
    outcomes = [
        (case, result, exit_codes.get_case_code(case.expect, result))
        for case, result in final_results.items()
    ]
    if args.junit:
        with outputs.open_file("junit", "wb") as file:
            write_junit(file, suite_name, outcomes, time.monotonic() - start_time)
    worst_code = exit_codes.select_worst_code(exit_code for _, _, exit_code in outcomes)
    _print_report(suite_name, outcomes, worst_code, args.json)
    return worst_code


def _print_report(
    suite_name: str, outcomes: list[tuple[Case, Result, int]], worst_code: int, as_json: bool
) -> None:
    labels = [
        "queued" if result.status == "queued" else _OUTCOME_LABELS[exit_code]
        for _, result, exit_code in outcomes
    ]
    if as_json:
        jobs = [
            {"name": case.name, "expect": case.expect, "outcome": label, **result.to_json(model=False)}
            for (case, result, _), label in zip(outcomes, labels, strict=True)
        ]
        statuses = _OUTCOME_LABELS | {
            exit_codes.OK: "queued" if "queued" in labels else "pass",
            exit_codes.FAILED: "fail",
        }
        print_json({"suite": suite_name, "status": statuses[worst_code], "jobs": jobs})
        return
    rows = [
        (label, case.name, case.expect or "-", result.status, f"{result.seconds:.2f}", _format_detail(result))
        for (case, result, _), label in zip(outcomes, labels, strict=True)
    ]
    print_table([("OUTCOME", "NAME", "EXPECTED", "STATUS", "SECONDS", "DETAIL"), *rows])
    print(", ".join(f"{case_count} {label}" for label, case_count in Counter(labels).most_common()))


def _format_detail(result: Result) -> str:
    if failing_verdicts := [
        verdict for verdict in result.properties or () if exit_codes.get_status_code(verdict.status)
    ]:
        return ", ".join(f"{verdict.name}: {verdict.status}" for verdict in failing_verdicts)
    if result.engine:
        return "; ".join([f"{result.engine}{' (cached)' if result.cached else ''}", *result.warnings])
    return result.message or result.job or ""
