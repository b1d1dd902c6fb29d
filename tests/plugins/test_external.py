import os
from importlib.metadata import version
from importlib.util import find_spec

import pytest

from portfolio.engine import Run
from portfolio.problems import Cnf, Unsat
from portfolio_plugins.circuit.abc import find_abc, get_abc_version
from portfolio_plugins.sat.external import Program
from tests.support.processes import require_dependency, wait_until

FORMULA = Cnf.of([[1, -2]])


def run_script(script, *arguments):
    return Program("script", ["sh", "-c", script, "sh", *arguments]).solve(FORMULA, Run(seed=7))


def test_program_substitutes_file_and_seed_placeholders():
    script = '[ "$1" = s7 ] && grep -qx "1 -2 0" "$2" && echo s UNSATISFIABLE'
    assert run_script(script, "s{seed}") == run_script(script, "s{seed}", "{file}") == Unsat()


@pytest.mark.parametrize(
    "script",
    [
        "exit 20",
        "echo s UNKNOWN",
        "echo s UNSATISFIABLE; echo s SATISFIABLE",
        "echo s UNSATISFIABLE; exit 10",
    ],
)
def test_program_returns_none_on_ambiguous_output(script):
    assert run_script(script) is None


def test_program_raises_on_crash_after_status_line():
    with pytest.raises(RuntimeError, match="status -11: oops"):
        run_script("echo s UNSATISFIABLE; echo oops >&2; kill -SEGV $$")


def test_program_version_depends_on_command():
    assert Program("a", ["sh", "-x"]).version != Program("a", ["sh"]).version


def test_program_returns_on_exit_while_child_holds_stdout_open(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    try:
        result = run_script('cat "$1" & printf "s SATISFIABLE\\nv 1 0"', str(tmp_path / "fifo"))
        assert list(result.model) == [True, False]
    finally:
        (tmp_path / "fifo").write_text("")


@pytest.mark.parametrize("padding_bytes", [0, 2 << 20])
@pytest.mark.parametrize("command", [["{}"], ["sh", "{}"], ["sh", "--script={}"]])
def test_program_version_depends_only_on_content(tmp_path, monkeypatch, command, padding_bytes):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def get_version(path):
        return Program("a", [argument.format(path) for argument in command]).version

    def install_program(directory, text, modification_time):
        path = tmp_path / directory / "solver"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text + " " * padding_bytes)
        path.chmod(0o755)
        os.utime(path, (modification_time, modification_time))
        return path

    original_version = get_version(original := install_program("first", "exit 10", 1))
    assert get_version(original) == get_version(install_program("second", "exit 10", 2)) == original_version
    old_ctime = original.stat().st_ctime_ns
    wait_until(lambda: install_program("first", "exit 20", 1).stat().st_ctime_ns != old_ctime)
    assert get_version(original) != original_version


def test_abc_version_depends_on_package_or_content(tmp_path):
    for directory, binary in (("first", "1"), ("second", "1"), ("third", "2")):
        for subdirectory, text in (("bin", "wrapper"), ("libexec", binary)):
            (tmp_path / directory / subdirectory).mkdir(parents=True)
            (tmp_path / directory / subdirectory / "yosys-abc").write_text(text)
    first, second, third = (get_abc_version(str(path)) for path in sorted(tmp_path.glob("*/bin/*")))
    assert first == second != third
    require_dependency(find_spec("pyosys"), "pyosys")
    assert get_abc_version(find_abc()) == f"pyosys {version('pyosys')}"


@pytest.mark.parametrize("is_replaced_during_run", [False, True])
def test_replaced_program_does_not_answer_under_old_version(tmp_path, is_replaced_during_run):
    script = tmp_path / "solver.sh"
    script.write_text("echo s UNSATISFIABLE\n" + 'echo >> "$0"\n' * is_replaced_during_run)
    program = Program("a", ["sh", str(script)])
    assert program.version
    if not is_replaced_during_run:
        assert program.solve(FORMULA, Run()) == Unsat()
        script.write_text("echo s UNSATISFIABLE; exit 20")
    with pytest.raises(RuntimeError, match=r"solver\.sh has changed .* restart the worker"):
        program.solve(FORMULA, Run())
