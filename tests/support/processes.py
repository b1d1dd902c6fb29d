"""Runs real CLI and daemon processes for tests, and finds all of their descendants."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from portfolio.client import Client

ROOT = Path(__file__).parents[2]
PORTFOLIO = str(Path(sys.executable).with_name("portfolio"))
FAULTY_ENGINES = Path(__file__).with_name("faulty_engines.py").read_text()
TIMEOUT_SECONDS = 120


def run_cli(*arguments, stdin=b"", env=None, cwd=None):
    command = [PORTFOLIO, *map(str, arguments)]
    return subprocess.run(
        command, input=stdin, capture_output=True, timeout=TIMEOUT_SECONDS, env=env, cwd=cwd, check=False
    )


def run_cli_json(*arguments, **options):
    run = run_cli(*arguments, "--json", **options)
    assert b"Traceback" not in run.stderr, run.stderr.decode()
    return run.returncode, json.loads(run.stdout)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition still false after {seconds} s"
        time.sleep(0.01)
    return value


def require_dependency(is_present, dependency):
    """Skip the test unless `is_present`. CI installs every optional dependency, so there it fails instead."""
    if not is_present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {dependency}")


def install_plugins(directory, plugins):
    """Write a distribution in pip's layout. `plugins` maps each entry point name to its source code."""
    metadata = Path(directory, "test_plugins-1.dist-info")
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: test-plugins\nVersion: 1\n")
    entries = "".join(f"{name} = plugin_{name}\n" for name in plugins)
    (metadata / "entry_points.txt").write_text(f"[solver_portfolio]\n{entries}")
    for name, source in plugins.items():
        Path(directory, f"plugin_{name}.py").write_text(source)


class ProcessTree:
    """Tracks processes by an environment variable that all descendants inherit, even if reparented."""

    def __init__(self, plugins=None):
        self.directory = Path(tempfile.mkdtemp(dir="/tmp"))
        self._tree_id = uuid.uuid4().hex
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("PORTFOLIO_")}
        self.env |= {"TEST_PROCESS_TREE": self._tree_id, "TMPDIR": str(self.directory / "tmp")}
        (self.directory / "tmp").mkdir()
        if plugins:
            install_plugins(self.directory / "site", plugins)
            self.env["PYTHONPATH"] = str(self.directory / "site")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.find_processes():
            with suppress(psutil.Error):
                process.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    def find_processes(self, name=None):
        processes = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TEST_PROCESS_TREE") == self._tree_id and name in (
                    None,
                    process.name(),
                ):
                    processes.append(process)
        return processes

    def count_runs(self, seed):
        """Return the number of times that the gated engine has started with `seed`."""
        run_log = self.directory / f"tmp/gate-{seed}.runs"
        return len(run_log.read_text()) if run_log.exists() else 0

    def open_gate(self, seed):
        (self.directory / f"tmp/gate-{seed}").touch()

    def start_cli(self, *arguments, **options):
        return self.spawn_process(PORTFOLIO, *arguments, **options)

    def spawn_process(self, *command, **options):
        return subprocess.Popen(list(map(str, command)), env=self.env, **options)


class Daemon(ProcessTree):
    def __init__(self, *options, plugins=None, config=None):
        super().__init__(plugins)
        self.state = self.directory / "state"
        self.endpoint = f"ipc://{self.state}/daemon.sock"
        self.log = self.directory / "log"
        self.launcher = []
        self._options = ["--state-dir", self.state, *options]
        if config:
            (self.directory / "config.yaml").write_text(json.dumps(config))
            self._options += ["--config", self.directory / "config.yaml"]

    def __enter__(self):
        self.start_process()
        try:
            with self.connect_client(connect_timeout=TIMEOUT_SECONDS) as client:
                client.engines()
        except BaseException:
            super().__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill_process()
        log = self.log.read_text()
        super().__exit__()
        assert "Traceback" not in log, log

    def start_process(self):
        with self.log.open("ab") as log:
            self.process = self.spawn_process(*self.launcher, PORTFOLIO, "serve", *self._options, stderr=log)

    def kill_process(self):
        self.process.kill()
        self.process.wait()

    def read_log_events(self, name):
        return [
            event for event in map(json.loads, self.log.read_text().splitlines()) if event["event"] == name
        ]

    def run_command(self, *arguments, **options):
        return run_cli_json(*arguments, "--connect", self.endpoint, **options)

    def connect_client(self, **options):
        return Client(self.endpoint, **options)
