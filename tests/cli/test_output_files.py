"""An output never replaces an input or another output, and is never left over from an earlier run."""

import argparse
import os
import stat
import subprocess

import pytest

from portfolio.cli.output_files import OutputFiles
from tests.support.processes import PORTFOLIO, TIMEOUT_SECONDS, run_cli

DESIGN = """module top(input a);
`include "limit.vh"
always @* low: assert (a <= `LIMIT);
endmodule
"""
FILES = {
    "sat.cnf": "1 0\n",
    "unsat.cnf": "1 2 0 -1 2 0 1 -2 0 -1 -2 0\n",
    "top.sv": DESIGN,
    "limit.vh": "`define LIMIT 0\n",
    "replay.sv": "// Replays a trace. An earlier output that is now an input.\n",
    "list.f": "top.sv\nreplay.sv\n",
    "top.sby": "[options]\nmode prove\n[script]\nread -formal top.sv\nprep -top top\n"
    "[files]\ntop.sv\nlimit.vh\nreplay.sv\n",
    "formula.xml": "1 0\n",
    "suite.yaml": "jobs: [{solve: formula.xml}, {check: top.sv}]\n",
    "invalid.yaml": "jobs: [{solve: sat.cnf, unknown_key: 1}]\n",
    "client.key": "{}\n",
}
TRACE_OPTIONS = "--vcd out.vcd --witness out.aiw --testbench out.sv"


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch, daemon):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PORTFOLIO_ENDPOINT", daemon.endpoint)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)


def run_command(command):
    return run_cli(*command.split(), "--timeout", 60).returncode


def list_new_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name not in FILES)
    return sorted(str(path.relative_to(directory)) for path in paths)


@pytest.mark.parametrize(
    "command",
    [
        "run --junit suite.yaml suite.yaml",
        "run --junit formula.xml suite.yaml",
        "run --junit limit.vh suite.yaml",
        "run --junit sat.cnf invalid.yaml",
        "solve unsat.cnf --proof ./unsat.cnf",
        "solve unsat.cnf --proof symlink",
        "solve --proof sat.cnf unsat.cnf",
        "solve unsat.cnf --proof hard-link",
        "solve unsat.cnf --proof client.key --key client.key",
        "analyze unsat.cnf --html symlink",
        "check top.sv --testbench top.sv",
        "check top.sv --vcd limit.vh",
        "check top.sv --vcd include-symlink.vcd",
        "check top.sv --vcd include-hard-link.vcd",
        "check list.f --testbench replay.sv",
        "check -f list.f --testbench replay.sv",
        "check top.sby --testbench replay.sv",
        "explain top.sby --testbench replay.sv",
        "equiv top.sv list.f --testbench replay.sv",
        "check top.sv --vcd out --witness ./out",
    ],
)
def test_conflicting_output_is_rejected(tmp_path, command):
    for prefix, suffix, target in (("", "", "unsat.cnf"), ("include-", ".vcd", "limit.vh")):
        os.symlink(target, f"{prefix}symlink{suffix}")
        os.link(target, f"{prefix}hard-link{suffix}")
    run = run_cli(*command.split(), "--timeout", 60)
    assert (run.returncode, b"cannot write --" in run.stderr) == (16, True)
    assert {name: (tmp_path / name).read_text() for name in FILES} == FILES


def test_standard_input_is_not_overwritten(tmp_path):
    with open("unsat.cnf") as file:
        command = [PORTFOLIO, "solve", "-", "--proof", "unsat.cnf"]
        assert subprocess.run(command, stdin=file, timeout=TIMEOUT_SECONDS, check=False).returncode == 16
    assert (tmp_path / "unsat.cnf").read_text() == FILES["unsat.cnf"]


@pytest.mark.parametrize(
    ("first_command", "second_command"),
    [
        ("solve unsat.cnf --proof out", "solve sat.cnf --proof out"),
        ("solve unsat.cnf --proof out", "solve missing.cnf --proof out"),
        ("analyze sat.cnf --effort 0.05 --html out", "analyze missing.cnf --html out"),
        ("run suite.yaml --junit out", "run invalid.yaml --junit out"),
        (
            "check top.sv --vcd a --witness b --testbench c",
            "check missing.sv --vcd a --witness b --testbench c",
        ),
    ],
)
def test_stale_output_is_removed(tmp_path, first_command, second_command):
    run_command(first_command)
    assert list_new_files(tmp_path)
    run_command(second_command)
    assert not list_new_files(tmp_path)


@pytest.mark.parametrize("design", ["top.sv", "top.sby"])
@pytest.mark.parametrize("options", [TRACE_OPTIONS, "--vcd out/ --witness out/ --testbench out/"])
@pytest.mark.parametrize(("include_text", "exit_code"), [("`define LIMIT 1\n", 0), ("syntax error", 16)])
def test_stale_traces_are_removed(tmp_path, design, options, include_text, exit_code):
    assert run_command(f"check {design} {options}") == 2
    paths = list_new_files(tmp_path)
    assert len(paths) == 3
    if exit_code and "/" in options and not os.listxattr(paths[0]):
        pytest.skip("needs extended attributes")
    (tmp_path / "limit.vh").write_text(include_text)
    assert run_command(f"check {design} {options}") == exit_code
    assert not list_new_files(tmp_path)


def test_trace_directory_keeps_other_files(tmp_path):
    (tmp_path / "low.sv").write_text(DESIGN.replace("low:", "other:"))
    (tmp_path / "simulation.vcd").write_text("$date today $end\n")
    for design in ("low.sv", "top.sv", "top.sv"):
        assert run_command(f"check {design} --vcd . --testbench .") == 2
    expected_files = ["low-0.sv", "low.sv", "low.vcd", "other.sv", "other.vcd", "simulation.vcd"]
    assert list_new_files(tmp_path) == expected_files
    assert (tmp_path / "low.sv").read_text().startswith("module")


def test_special_files_are_written_and_kept(tmp_path):
    os.mkfifo("pipe")
    assert run_command("solve sat.cnf --proof pipe") == 10
    assert (tmp_path / "pipe").is_fifo()
    with open("log", "w") as log:
        print("first line", file=log, flush=True)
        command = [PORTFOLIO, "solve", "unsat.cnf", "--proof", "log"]
        subprocess.run(command, stdout=log, timeout=TIMEOUT_SECONDS, check=False)
    first_line, *proof, last_line = (tmp_path / "log").read_text().splitlines()
    assert (first_line, proof[-1][-2:], last_line) == ("first line", " 0", "s UNSATISFIABLE")


def test_replaced_file_keeps_permissions_and_symlink(tmp_path):
    (tmp_path / "private").write_text("old")
    os.chmod("private", 0o600)
    os.symlink("private", "out")
    assert run_command("solve unsat.cnf --proof out") == 20
    assert (os.path.islink("out"), stat.S_IMODE(os.stat("private").st_mode)) == (True, 0o600)


def test_partial_output_is_removed(tmp_path):
    def write_partial_proof():
        with OutputFiles(argparse.Namespace(proof="out")).open_file("proof") as file:
            file.write("partial")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_partial_proof()
    assert not list_new_files(tmp_path)
