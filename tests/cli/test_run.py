import json
import os
from xml.etree import ElementTree

import pytest

from portfolio.client.cases import Case, run_cases
from tests.support.formulas import INTRACTABLE
from tests.support.processes import ROOT, run_cli, run_cli_json, wait_until

PASSING_JOB = {"solve": "sat.cnf", "expect": "sat"}
FAILING_JOB = {"solve": "sat.cnf", "expect": "unsat"}
TIMEOUT_JOB = {"solve": "intractable.cnf", "timeout": 0.2, "engines": ["sleep"]}
UNKNOWN_JOB = {"solve": "sat.cnf", "engines": ["wrong-model"]}
MISSING_FILE_JOB = {"solve": "missing.cnf"}


@pytest.fixture
def write_suite(tmp_path):
    for name, text in {
        "sat.cnf": b"1 0\n",
        "unsat.cnf": b"1 0 -1 0\n",
        "intractable.cnf": INTRACTABLE,
    }.items():
        (tmp_path / name).write_bytes(text)

    def write_suite_file(*jobs, **fields):
        (tmp_path / "suite.yaml").write_text(json.dumps({"jobs": jobs, **fields}))
        return tmp_path / "suite.yaml"

    return write_suite_file


@pytest.mark.parametrize(
    ("jobs", "code", "status"),
    [
        ([PASSING_JOB, {"solve": "unsat.cnf"}], 0, "pass"),
        ([PASSING_JOB, UNKNOWN_JOB], 4, "unknown"),
        ([UNKNOWN_JOB, TIMEOUT_JOB], 8, "timeout"),
        ([TIMEOUT_JOB, FAILING_JOB], 2, "fail"),
        ([FAILING_JOB, MISSING_FILE_JOB, PASSING_JOB], 16, "error"),
        ([], 16, "error"),
        ([{"solve": "*.nothing"}], 16, "error"),
        ([{"solve": "sat.cnf", "expcet": "unsat"}], 16, "error"),
        ([{"solve": "sat.cnf", "expect": None}], 16, "error"),
    ],
)
def test_suite_exit_code_is_worst_outcome(daemon, write_suite, jobs, code, status):
    exit_code, report = daemon.run_command("run", write_suite(*jobs))
    assert (exit_code, report["status"]) == (code, status)


def test_suite_expands_globs_and_applies_defaults(daemon, write_suite):
    _, report = daemon.run_command("run", write_suite({"solve": "*sat.cnf"}, defaults={"expect": "sat"}))
    assert [(job["name"], job["outcome"]) for job in report["jobs"]] == [
        ("sat.cnf", "passed"),
        ("unsat.cnf", "failed"),
    ]


def test_default_expectation_that_applies_to_no_job_is_error(daemon, write_suite):
    exit_code, report = daemon.run_command(
        "run", write_suite({"solve": "sat.cnf"}, defaults={"expect": "pass"})
    )
    assert exit_code == 16
    assert "applies to no job" in report["message"]


def test_junit_counts_outcomes_and_escapes_names(daemon, write_suite, tmp_path):
    job_with_markup = {**PASSING_JOB, "name": '</testcase>"&\x1b[2J\n\x00'}
    run = run_cli(
        "run",
        write_suite(job_with_markup, FAILING_JOB, TIMEOUT_JOB, MISSING_FILE_JOB),
        "--junit",
        tmp_path / "out/junit.xml",
        "--connect",
        daemon.endpoint,
    )
    (report,) = ElementTree.parse(tmp_path / "out/junit.xml").getroot()
    assert [report.get(attribute) for attribute in ("tests", "failures", "errors")] == ["4", "1", "2"]
    assert [[child_element.tag for child_element in case][:-1] for case in report] == [
        [],
        ["failure"],
        ["error"],
        ["error"],
    ]
    assert report[0].get("name") == r'</testcase>"&\x1b[2J\n\x00'
    assert b"\x1b" not in run.stdout
    assert run.stdout.splitlines()[-1] == b"1 passed, 1 failed, 1 timeout, 1 error"


def test_unreachable_daemon_overwrites_stale_junit_report(write_suite, tmp_path):
    (tmp_path / "junit.xml").write_text("<testsuites/>")
    run = run_cli(
        "run",
        write_suite(PASSING_JOB),
        "--junit",
        "junit.xml",
        "--connect",
        "ipc://absent",
        "--timeout",
        "0.2",
        cwd=tmp_path,
    )
    assert (run.returncode, ElementTree.parse(tmp_path / "junit.xml").getroot().get("errors")) == (16, "1")


def test_example_suite_passes():
    assert run_cli_json("run", ROOT / "examples/suite.yaml")[0] == 0


def test_suite_reports_dangling_symlink_as_error(daemon, write_suite, tmp_path):
    (tmp_path / "gone-sat.cnf").symlink_to("nowhere")
    assert daemon.run_command("run", write_suite({"solve": "*sat.cnf"}))[0] == 16


def test_suite_timeout_applies_while_input_blocks(daemon, write_suite, tmp_path):
    os.mkfifo(tmp_path / "stalled.cnf")
    blocking_job = {"solve": "stalled.cnf"}
    code, report = daemon.run_command(
        "run", write_suite(PASSING_JOB, blocking_job, blocking_job), "--timeout", "3"
    )
    assert (code, [job["outcome"] for job in report["jobs"]]) == (8, ["passed", "timeout", "timeout"])


def test_interrupted_suite_keeps_received_results(client):
    def generate_interrupt():
        wait_until(lambda: client.jobs(1)[0]["status"] == "unsat")
        # The result is sent before any later reply.
        client.health()
        raise KeyboardInterrupt
        yield

    finished_case, interrupted_case = (
        Case("", "solve", job_input, None, {}) for job_input in ([[1], [-1]], generate_interrupt())
    )
    results = {}
    with pytest.raises(KeyboardInterrupt):
        run_cases(client, [finished_case, interrupted_case], {}, results)
    assert {case: result.status for case, result in results.items()} == {finished_case: "unsat"}
