import io
from xml.etree import ElementTree

from portfolio.cli import exit_codes
from portfolio.cli.junit import write_junit
from portfolio.client import Result
from portfolio.client.cases import Case


def create_result(status, *properties):
    header = Result.without_answer("job", status, None, 9.0).to_json()
    defaults = {"kind": "assert", "engine": None, "checked": False, "cached": False, "frames": []}
    return Result(header | {"goals": [defaults | fields for fields in properties]}, [])


def render_test_cases(*named_results):
    outcomes = [
        (Case(name, "check", None, "pass", {}), result, exit_codes.get_case_code("pass", result))
        for name, result in named_results
    ]
    write_junit(file := io.BytesIO(), "suite", outcomes, 9.0)
    return list(ElementTree.fromstring(file.getvalue()).iter("testcase"))


def test_repeated_names_are_numbered_regardless_of_outcome():
    design = create_result("fail", {"name": "p", "status": "pass"}, {"name": "p", "status": "fail"})
    error = create_result("error")
    test_cases = render_test_cases(
        ("a", error), ("a", design), ("a (2)", error), ("a", error), ("\n", error), ("\\n", error)
    )
    assert [(case.get("classname"), case.get("name")) for case in test_cases] == [
        ("suite", "a"),
        ("suite.a (3)", "p"),
        ("suite.a (3)", "p (2)"),
        ("suite", "a (2)"),
        ("suite", "a (4)"),
        ("suite", "\\n"),
        ("suite", "\\n (2)"),
    ]


def test_each_property_has_its_own_time_and_safe_depth():
    result = create_result(
        "timeout",
        {"name": "proved", "status": "pass", "seconds": 1.5, "cpu_seconds": 0.25},
        {"name": "cached", "status": "pass", "cached": True},
        {"name": "open", "status": "timeout", "safe_depth": 17},
    )
    proved, cached, unsettled = render_test_cases(("a", result))
    assert [float(case.get("time")) for case in (proved, cached, unsettled)] == [
        result.properties[0].to_json().get("seconds", 0),
        0,
        9,
    ]
    assert unsettled.find("error").get("message") == "timeout; no failure up to frame 17"


def test_job_error_is_reported_although_all_properties_pass():
    _, job_case = render_test_cases(("a", create_result("error", {"name": "p", "status": "pass"})))
    assert job_case.find("error") is not None
