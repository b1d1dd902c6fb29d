"""A suite's outcomes as JUnit XML. A case that did not pass is a failure or an error, never skipped."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from portfolio.cli import exit_codes
from portfolio.cli.report import format_abstractions
from portfolio.cli.terminal import escape_text
from portfolio.client import Property, Result
from portfolio.client.cases import Case


class _TestCase(NamedTuple):
    name: str
    class_name: str
    code: int
    status: str
    message: str
    seconds: float
    details: list[str]


def write_junit(
    file: IO[bytes], suite_name: str, outcomes: Sequence[tuple[Case, Result, int]], seconds: float
) -> None:
    case_names = _make_names_unique(case.name for case, _, _ in outcomes)
    test_cases = [
        test_case
        for case_name, outcome in zip(case_names, outcomes, strict=True)
        for test_case in _generate_test_cases(suite_name, case_name, *outcome)
    ]
    totals = {
        "tests": str(len(test_cases)),
        "failures": str(sum(test_case.code == exit_codes.FAILED for test_case in test_cases)),
        "errors": str(
            sum(test_case.code not in (exit_codes.OK, exit_codes.FAILED) for test_case in test_cases)
        ),
        "time": f"{seconds:.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, name=escape_text(suite_name))
    for test_case in test_cases:
        element = SubElement(
            suite,
            "testcase",
            name=escape_text(test_case.name),
            classname=escape_text(test_case.class_name),
            time=f"{test_case.seconds:.3f}",
        )
        if test_case.code != exit_codes.OK:
            tag = "failure" if test_case.code == exit_codes.FAILED else "error"
            SubElement(element, tag, type=test_case.status, message=escape_text(test_case.message))
        SubElement(element, "system-out").text = "\n".join(map(escape_text, test_case.details))
    indent(root)
    ElementTree(root).write(file, encoding="utf-8", xml_declaration=True)


def _make_names_unique(names: Iterable[str]) -> list[str]:
    """Number repeated names in order. GitLab shows only one test case for each class name and name."""
    escaped_names = [*map(escape_text, names)]
    reserved_names, counters, unique_names = set(escaped_names), dict[str, Iterator[int]](), []
    for name in escaped_names:
        if name in counters:
            candidates = (f"{name} ({number})" for number in counters[name])
            unique_names.append(next(itertools.filterfalse(reserved_names.__contains__, candidates)))
        else:
            counters[name] = itertools.count(2)
            unique_names.append(name)
    return unique_names


def _generate_test_cases(
    suite_name: str, case_name: str, case: Case, result: Result, exit_code: int
) -> Iterator[_TestCase]:
    """A design expected to pass yields one test case per property."""

    def format_details(outcome: Result | Property, **extra_fields: Any) -> list[str]:
        fields = {
            "job": result.job,
            "status": outcome.status,
            "engine": outcome.engine,
            "checked": outcome.checked,
            "cached": outcome.cached,
        }
        fields |= {key: value for key, value in extra_fields.items() if value is not None}
        return [*(f"{key}: {value}" for key, value in fields.items()), *result.warnings]

    verdicts = (result.properties or []) if case.expect == "pass" else []
    codes = [exit_codes.get_status_code(verdict.status) for verdict in verdicts]
    names = _make_names_unique(verdict.name for verdict in verdicts)
    for name, verdict, code in zip(names, verdicts, codes, strict=True):
        # A property with no verdict has run for the whole job. A cached or trivial one has no time.
        seconds = verdict.seconds or (0.0 if code in (exit_codes.OK, exit_codes.FAILED) else result.seconds)
        details = format_details(verdict, cpu_seconds=verdict.cpu_seconds, safe_depth=verdict.safe_depth)
        details += filter(None, [format_abstractions(verdict)])
        class_name = f"{suite_name}.{case_name}"
        yield _TestCase(name, class_name, code, verdict.status, _format_message(verdict), seconds, details)
    # A job can fail although no property does, for example if two verdicts contradict each other.
    if exit_code not in codes:
        message = result.message or result.status
        if exit_code == exit_codes.FAILED:
            message = f"expected status {case.expect}, got {result.status}"
        details = format_details(result) + [
            f"{verdict.name}: {note}"
            for verdict in result.properties or ()
            if (note := format_abstractions(verdict))
        ]
        yield _TestCase(case_name, suite_name, exit_code, result.status, message, result.seconds, details)


def _format_message(verdict: Property) -> str:
    message = verdict.message or (
        verdict.status if verdict.depth is None else f"property fails in frame {verdict.depth}"
    )
    if note := format_abstractions(verdict):
        return f"{message}; {note}"
    if verdict.safe_depth is None:
        return message
    finding = "not reached" if verdict.kind == "cover" else "no failure"
    return f"{message}; {finding} up to frame {verdict.safe_depth}"
