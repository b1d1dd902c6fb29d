"""Runs the manual's examples. Those that need other machines, root or long runs are only validated."""

import doctest
import os
import re
import shlex
import ssl
import subprocess
import sys
import tomllib
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from shutil import which

import pytest
import yaml

from portfolio.cli import COMMANDS
from portfolio.cli.parser import Parser
from portfolio.config import load_config
from portfolio.engine.hooks import PROJECT
from portfolio.generators import generate_ksat
from portfolio.settings import load_settings
from portfolio.suite import Suite
from portfolio_protocol.frames import decode_message
from portfolio_protocol.routing import parse_request
from tests.support.formulas import encode_dimacs
from tests.support.processes import PORTFOLIO, ROOT, TIMEOUT_SECONDS, require_dependency, run_cli

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "protocol/README.md"]
JOB_COMMAND = re.compile(r"^portfolio ((?!serve|worker|keys|.*--connect)[a-z]+ .*)", re.M)
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)

# Example command -> (exit code, regex that standard output must contain).
# The model counts of f.cnf and bus.v were computed by exhaustive enumeration.
EXPECTED_RESULTS = {
    "analyze examples/random.cnf --html page.html": (0, r"\b250 variables"),
    "backdoor examples/car.cnf": (0, r"\As UNSATISFIABLE\n.*strong backdoor"),
    "check examples/hardware/arbiter.v": (0, r"\A(pass .*\n){4}\Z"),
    "check examples/hardware/arbiter.v --certificate proof.aig": (0, r"\A(pass .*\n){4}\Z"),
    "check examples/hardware/arbiter.v -D BUG --top arbiter": (2, r"^fail +a_wait:"),
    "check examples/hardware/arbiter.v -D BUG --vcd failure.vcd": (2, r"^fail +a_wait:"),
    "check examples/sby/counter.sby": (
        0,
        r"^task prove: pass\ntask bmc: (pass|bounded)\ntask prove_bug: fail.*\ntask bmc_bug: fail",
    ),
    "count examples/hardware/bus.v --per kind": (0, r"\A.* 448\n.* 5728\n.* 1792\n.* 0\n\Z"),
    "count f.cnf": (0, r"^c s exact arb int 71656$"),
    "count f.cnf --assume=-3,7": (0, r"^c s exact arb int 20592$"),
    "count f.cnf --epsilon 0.8 --delta 0.2": (0, r"^c s (exact arb int 71656|approx arb int \d{5,6})$"),
    "count f.cnf --marginals": (0, r"^c s exact arb int 71656\n(m \d+ [\d.]+\n){20}\Z"),
    "equiv examples/hardware/arith.v examples/hardware/arith.v --top add_ripple,add_ks": (0, r"\Apass "),
    "explain examples/car.cnf": (0, r"\As UNSATISFIABLE\n.*minimal core: 4 clauses"),
    "explain examples/hardware/counter.v -DNOASSUME": (2, r"\Afail +a_max:"),
    "generate pigeonhole --holes 6 --shuffle -o holes.cnf": (0, r"\A\Z"),
    "generate qwh -n 30 --holes 300 --shuffle -o square.cnf": (0, r"\A\Z"),
    "generate sr -n 50 -o sr.cnf": (0, r"\A\Z"),
    "run examples/suite.yaml --junit junit.xml": (0, r"^2 passed$"),
    "sample examples/hardware/bus.v -n 1000 --pin kind=2 --format memh": (
        0,
        r"\A//.*\n([0-9a-f]{3}[26a]\n){1000}\Z",
    ),
    "sample f.cnf -n 1000": (0, r"\A((-?\d+ ){20}0\n){1000}\Z"),
    "sample f.cnf -n 1000 --guarantee exact --assume=-3,7": (0, r"\A(.* -3 .* 7 .* 0\n){1000}\Z"),
    "sample f.cnf -n 1000 --seed 7 --format csv": (0, r"\A1,2,.*,20\n(([01],){19}[01]\n){1000}\Z"),
    "solve examples/pigeons.cnf --timeout 60 --json": (20, r'"status": "unsat"'),
    "solve holes.cnf --expect unsat": (0, r"\As UNSATISFIABLE$"),
    "solve square.cnf --engines quasigroup": (10, r"\As SATISFIABLE$"),
    "solve sr.cnf --engines neural": (10, r"\As SATISFIABLE$"),
}


def parametrize_blocks(languages, pattern=""):
    """Parametrize `block` with each fenced block that matches the regexes `languages` and `pattern`."""
    blocks = [
        pytest.param(block, id=f"{page.relative_to(ROOT)}-{block_number}")
        for page in PAGES
        for block_number, (language, block) in enumerate(BLOCK.findall(page.read_text()), 1)
        if re.fullmatch(languages, language) and re.search(pattern, block, re.M)
    ]
    assert blocks, f"no block matches languages={languages!r} and pattern={pattern!r}"
    return pytest.mark.parametrize("block", blocks)


def run_in_directory(directory, *command, **extra_env):
    env = os.environ | {"PATH": f"{Path(PORTFOLIO).parent}:{os.environ['PATH']}"} | extra_env
    return subprocess.run(
        command, cwd=directory, env=env, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False
    )


def list_example_commands(page):
    """Return the job commands on `page`, without the program name and trailing comments."""
    return [shlex.join(shlex.split(line, comments=True)) for line in JOB_COMMAND.findall(page.read_text())]


@pytest.fixture
def example_directory(tmp_path):
    """A working directory with the input files that the examples use."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "f.cnf").write_bytes(encode_dimacs(generate_ksat(20, 20)))
    return tmp_path


def test_expected_results_match_documented_commands():
    assert {command for page in PAGES for command in list_example_commands(page)} == set(EXPECTED_RESULTS)


@pytest.mark.parametrize("page", list(filter(list_example_commands, PAGES)), ids=lambda page: page.name)
def test_example_commands_give_expected_results(page, daemon, example_directory):
    for command in list_example_commands(page):
        assert command in EXPECTED_RESULTS, f"EXPECTED_RESULTS has no entry for {command!r}"
        exit_code, output_pattern = EXPECTED_RESULTS[command]
        arguments = shlex.split(command)
        arguments += ["--effort", "0.2"] * (arguments[0] in ("backdoor", "analyze"))
        arguments += ["--connect", daemon.endpoint] * (arguments[0] != "generate")
        run = run_cli(*arguments, cwd=example_directory)
        assert run.returncode == exit_code, (command, run.stderr)
        assert re.search(output_pattern, run.stdout.decode(), re.M), (command, run.stdout[:1000])


@parametrize_blocks("console|", r"\A\$ ")
def test_console_session_output_matches(block, daemon, example_directory):
    script = "\n".join(re.findall(r"^\$ (.*)", block, re.M))
    expected = re.sub(r"^\$ .*\n", "", block, flags=re.M)
    run = run_in_directory(example_directory, "bash", "-c", script, PORTFOLIO_ENDPOINT=daemon.endpoint)
    assert doctest.OutputChecker().check_output(expected, run.stdout, doctest.ELLIPSIS), run


@parametrize_blocks("sh")
def test_shell_example_parses(block, tmp_path):
    assert run_in_directory(tmp_path, "bash", "-n", "-c", block).returncode == 0
    for line in re.findall(r"^portfolio (.*?)(?: &)?$", block, re.M):
        name, *arguments = shlex.split(line, comments=True)
        import_module(f"portfolio.cli.{name}").add_arguments(parser := Parser())
        parser.parse_args(arguments)


@parametrize_blocks("sh", "^kubectl create")
def test_keys_command_writes_kubectl_input_files(block, tmp_path):
    (keys_command,) = re.findall(r"^portfolio (keys --state-dir \w.*)", block, re.M)
    assert run_cli(*shlex.split(keys_command), cwd=tmp_path).returncode == 0
    for name in re.findall(r"--from-file (\S+)", block):
        assert (tmp_path / name).exists(), name


@parametrize_blocks("sh", "^openssl ")
def test_openssl_example_writes_combined_ca_cert_and_key(block, tmp_path):
    require_dependency(which("openssl"), "openssl")
    assert run_in_directory(tmp_path, "bash", "-ec", block).returncode == 0
    (pem,) = tmp_path.glob("*.pem")
    ssl.create_default_context(cafile=pem).load_cert_chain(pem)


@parametrize_blocks("python", r"\A(?!>>>)")
def test_python_example_output_matches_comments(block, daemon, example_directory):
    run = run_in_directory(example_directory, sys.executable, "-c", block, PORTFOLIO_ENDPOINT=daemon.endpoint)
    assert run.returncode == 0, run.stderr
    if expected := re.findall(r"print\(.*\)  # (.*)", block):
        assert run.stdout.splitlines() == expected


def test_pages_with_python_sessions_are_doctested(pytestconfig):
    pages = {page.name for page in PAGES if re.search("^>>> ", page.read_text(), re.M)}
    assert pages <= set(pytestconfig.getoption("doctestglob"))


@parametrize_blocks("yaml")
def test_yaml_example_is_valid(block, daemon, tmp_path):
    (path := tmp_path / "example.yaml").write_text(block)
    if "jobs" in yaml.safe_load(block):
        load_settings(Suite, str(path), {})
        return
    with daemon.connect_client() as client:
        engine_names = {engine["name"] for worker in client.engines() for engine in worker["engines"]}
    for name, setting in load_config(str(path)).engines.items():
        assert setting.command or {name, setting.options.get("then", name)} <= engine_names, name


@parametrize_blocks("json", '"type": "submit"')
def test_request_example_is_valid(block):
    parse_request(decode_message([block.encode()])[0])


@parametrize_blocks("toml", "entry-points")
def test_entry_point_example_uses_plugin_group(block):
    assert list(tomllib.loads(block)["project"]["entry-points"]) == [PROJECT]


def test_documented_modules_exist():
    text = "\n".join(page.read_text() for page in PAGES)
    for module in set(re.findall(r"python -m ((?:benchmarks|portfolio_plugins)[\w.]*\w)", text)):
        assert find_spec(module), module


def test_every_command_is_documented():
    assert set(COMMANDS) <= set(re.findall(r"^\| `(\w+)", (ROOT / "docs/commands.md").read_text(), re.M))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ], (
                path,
                anchor,
            )
