import os
import shutil
import subprocess
import sys

import pytest

from tests.support.processes import FAULTY_ENGINES, ROOT, TIMEOUT_SECONDS, ProcessTree, run_cli, run_cli_json

TEMPLATE = (ROOT / "examples/engine_template.py").read_text()

BROKEN_PLUGINS = {
    "missing": ("import no_such_solver", "No module named 'no_such_solver'"),
    "exits": ("raise SystemExit(3)", "SystemExit"),
    "segfaults": ("import ctypes; ctypes.string_at(0)", "Segmentation fault"),
    "invalid_accepts": (TEMPLATE.replace("frozenset(),", '["xor"],'), "accepts must be a frozenset"),
    "returns_class": (TEMPLATE.replace("[MyEngine()]", "[MyEngine]"), "not an instance of Engine"),
}


def run_pytest(path, env):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(path)]
    return subprocess.run(
        command, env=env, cwd=path.parent, capture_output=True, text=True, timeout=600, check=False
    )


def test_broken_plugins_are_listed_and_other_engines_still_run():
    plugins = {name: source for name, (source, _) in BROKEN_PLUGINS.items()}
    plugins["duplicate"] = TEMPLATE.replace('name = "my-engine"', 'name = "cadical"')
    plugins["failing_warm_up"] = TEMPLATE.replace(
        "    def share(", "    def warm_up(self):\n        1 / 0\n\n    def share("
    )
    with ProcessTree(plugins) as process_tree:
        _, listing = run_cli_json("engines", env=process_tree.env)
        reasons = {entry["name"]: entry["reason"] for entry in listing["broken"]}
        for name, (_, reason) in BROKEN_PLUGINS.items():
            assert reason in reasons[f"plugin {name}"]
        assert "ZeroDivisionError" in reasons["my-engine"]
        assert "has an engine of that name" in reasons["duplicate:cadical"]
        assert b"broken: ModuleNotFoundError" in run_cli("engines", env=process_tree.env).stdout
        assert run_cli("solve", "-", stdin=b"1 0\n", env=process_tree.env).returncode == 10


def test_plugin_that_hangs_on_import_is_excluded(tmp_path):
    (tmp_path / "config.yaml").write_text("plugin_seconds: 3")
    with ProcessTree({"hanging": "import time; time.sleep(3600)"}) as process_tree:
        status, result = run_cli_json(
            "solve", "-", "--config", tmp_path / "config.yaml", stdin=b"1 0\n", env=process_tree.env
        )
    assert (status, result["model"]) == (10, [1])


def test_missing_executable_marks_only_that_engine_broken(tmp_path):
    (tmp_path / "config.yaml").write_text(
        "engines: {absent: {command: [/no/such]}, present: {command: [sh]}, kisat: {}}"
    )
    _, listing = run_cli_json("engines", "--config", tmp_path / "config.yaml")
    assert [entry["name"] for entry in listing["broken"]] == ["absent", "kisat"]
    assert "present" in [engine["name"] for engine in listing["engines"]]


def test_example_plugin_installs_and_passes_conformance(tmp_path):
    source = shutil.copytree(ROOT / "examples/dpll-plugin", tmp_path / "source")
    pip_arguments = [
        "install",
        "--no-index",
        "--no-build-isolation",
        "--no-deps",
        "--target",
        tmp_path / "site",
        source,
    ]
    subprocess.run(
        [sys.executable, "-m", "pip", *pip_arguments],
        check=True,
        capture_output=True,
        timeout=TIMEOUT_SECONDS,
    )
    completed = run_pytest(source / "test_dpll.py", {**os.environ, "PYTHONPATH": str(tmp_path / "site")})
    assert completed.returncode == 0, completed.stdout


@pytest.mark.parametrize(("engine", "conforms"), [("my-engine", True), ("wrong-model", False)])
def test_sat_conformance_accepts_template_and_rejects_unsound_engine(tmp_path, engine, conforms):
    (tmp_path / "test_engine.py").write_text(
        "from portfolio.engine.conformance import SatConformance\n"
        f"class TestEngine(SatConformance):\n    engine = {engine!r}\n    rounds = 15\n"
        "    hard_seconds = 0.25\n"
    )
    with ProcessTree({"template": TEMPLATE, "faulty": FAULTY_ENGINES}) as process_tree:
        completed = run_pytest(tmp_path / "test_engine.py", process_tree.env)
    assert completed.returncode == (0 if conforms else 1), completed.stdout
    assert (
        conforms or "FAILED test_engine.py::TestEngine::test_engine_matches_brute_force" in completed.stdout
    )


def test_plugin_hung_in_native_code_is_killed_on_cli_exit():
    with ProcessTree({"hanging": "import ctypes; ctypes.PyDLL(None).system(b'sleep 3600')"}) as process_tree:
        assert run_cli("solve", "-", "--timeout", "1", stdin=b"1 0", env=process_tree.env).returncode == 8
        assert process_tree.find_processes() == []


def test_slow_warm_up_does_not_block_other_engines():
    warm_up = "    def warm_up(self):\n        __import__('time').sleep(3600)\n\n"
    with ProcessTree(
        {"slow": TEMPLATE.replace("    def share(", f"{warm_up}    def share("), "faulty": FAULTY_ENGINES}
    ) as process_tree:
        options = ["--engines", "sleep,hang,delayed", "--timeout", "60"]
        assert run_cli("solve", "-", *options, stdin=b"1 0", env=process_tree.env).returncode == 10


@pytest.mark.parametrize("faulty_expression", ["__import__('os').abort()", "__import__('time').sleep(3600)"])
def test_engine_is_excluded_if_share_crashes_or_hangs(faulty_expression):
    with ProcessTree(
        {"bad": TEMPLATE.replace("return 1.0 if", f"return {faulty_expression} if")}
    ) as process_tree:
        _, result = run_cli_json(
            "solve", "-", "--engines", "my-engine,kissat", stdin=b"1 0", env=process_tree.env
        )
    assert (result["engine"], result["warnings"]) == (
        "kissat",
        ["my-engine was left out: its share() crashed or hung"],
    )


def test_configured_command_replaces_builtin_engine_of_same_name():
    config = b"engines: {cadical: {command: [sh]}, kissat: {command: [/no/such]}}"
    _, listing = run_cli_json("engines", "--config", "/dev/stdin", stdin=config)
    plugins = {engine["name"]: engine["plugin"] for engine in listing["engines"]}
    assert (plugins["cadical"], plugins["kissat-sat"], "kissat" in plugins) == ("external", "kissat", False)


def test_plugin_version_depends_on_its_code():
    def get_version(source):
        with ProcessTree({"template": source}) as process_tree:
            _, listing = run_cli_json("engines", env=process_tree.env)
        return next(engine["version"] for engine in listing["engines"] if engine["name"] == "my-engine")

    assert get_version(TEMPLATE) == get_version(TEMPLATE) != get_version(TEMPLATE + "\nLIMIT = 2\n")
