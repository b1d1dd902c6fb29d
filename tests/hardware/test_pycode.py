"""The confinement of a `.sby` project's `pycode` blocks."""

import re

import pytest

from portfolio.client import DesignError, list_sby_tasks


@pytest.fixture
def write_project(write_source):
    def write_file(code):
        return write_source(
            f"[tasks]\n--pycode-begin--\n{code}\n--pycode-end--\n[options]\nmode prove\n"
            "[script]\nread -formal a.v\n[file a.v]\nmodule m(input a); always @* assert (a | !a); endmodule",
            "a.sby",
        )

    return write_file


@pytest.mark.parametrize(
    "code",
    [
        "for index in range(2): output('t%d' % index)",
        "for name, value in sorted({'t': 0}.items()): output(f'{name}{value:d}\\n{name}1')",
        "def get_name(index): return 't{:.0f}'.format(index)\noutput('\\n'.join(map(get_name, [0, 1])))",
        "names = []\nfor _ in 'ab': names.append('t' + str(len(names)))\n[output(name) for name in names]",
    ],
)
def test_string_building_is_allowed(write_project, code):
    assert [task.name for task in list_sby_tasks(write_project(code))] == ["t0", "t1"]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import os", "`import os`"),
        ("from os import getcwd", "`from os import getcwd`"),
        ("class Options: pass", "`class Options:`"),
        ("open('a.sby')", "the name open"),
        ("getattr(tags, 'add')", "the name getattr"),
        ("output(os)", "the name os"),
        ("__builtins__ = {}", "the name __builtins__"),
        ("def __builtins__(): pass", "the name __builtins__"),
        ("output.__self__", "the attribute __self__"),
        ("(tag for tag in tags).gi_frame", "the attribute gi_frame"),
        ("output.count = 1", "the attribute count"),
        ("str.format('{}', 1)", "the attribute format"),
        ("'{0:{1.real}}'.format(1, 2)", "a format field with an attribute or index"),
    ],
)
def test_other_code_is_refused_with_line_and_cause(write_project, code, cause):
    with pytest.raises(DesignError, match=f"a.sby:4: {re.escape(cause)} is not allowed.*--trust-pycode"):
        list_sby_tasks(write_project(f"output('t0')\n{code}"))


def test_assigning_a_name_does_not_expose_its_builtin(write_project):
    with pytest.raises(DesignError, match="NameError"):
        list_sby_tasks(write_project("open = open"))


@pytest.mark.parametrize("command", ["check", "run"])
def test_trust_option_runs_arbitrary_code(daemon, write_project, write_source, tmp_path, command):
    project = write_project("open('marker', 'w').close()\noutput('t0')")
    file = project if command == "check" else write_source("jobs: [{check: a.sby}]", "suite.yaml")
    for options, expected in (([], (16, False)), (["--trust-pycode"], (0, True))):
        exit_code, _ = daemon.run_command(command, file, *options)
        assert (exit_code, (tmp_path / "marker").exists()) == expected
