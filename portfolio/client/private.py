"""The daemon that a client starts when no endpoint is specified."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from portfolio.client.results import PortfolioError


class PrivateDaemon:
    """The daemon exits on EOF on its standard input, so it terminates even if this process is killed."""

    def __init__(self, config: str | os.PathLike[str] | None, cores: int | None, warm: bool) -> None:
        self._config = os.fspath(config) if config else os.environ.get("PORTFOLIO_CONFIG")
        # Read `config` in the client process, since it may be a pipe that the daemon cannot open.
        config_bytes = Path(self._config).read_bytes() if self._config else None
        self._directory = tempfile.mkdtemp(prefix="portfolio-")
        self._config_copy = Path(self._directory, "config.yaml")
        if config_bytes is not None:
            self._config_copy.write_bytes(config_bytes)
        # The directory's path may exceed the limit for a socket path.
        self._directory_descriptor = os.open(self._directory, os.O_PATH)
        self.endpoint = f"ipc:///proc/{os.getpid()}/fd/{self._directory_descriptor}/daemon.sock"
        config_path = None if config_bytes is None else str(self._config_copy)
        options = {
            "directory": self._directory,
            "bind": self.endpoint,
            "config": config_path,
            "cores": cores,
            "warm": warm,
        }
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "portfolio.daemon", json.dumps(options)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode

    def wait_until_listening(self) -> None:
        line = self._process.stdout.readline() if self._process.stdout else b""
        if error := json.loads(line).get("error") if line else "the private daemon failed to start":
            raise PortfolioError(error.replace(str(self._config_copy), str(self._config)))

    def close(self) -> None:
        if self._directory_descriptor < 0:
            return
        # Write a newline: a forked child may have inherited the pipe, which would prevent EOF.
        self._process.communicate(b"\n")
        os.close(self._directory_descriptor)
        self._directory_descriptor = -1
        shutil.rmtree(self._directory, ignore_errors=True)
