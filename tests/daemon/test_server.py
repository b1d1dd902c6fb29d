import os
import stat

import pytest

from portfolio.client import PortfolioError
from tests.support.formulas import EASY, LARGE, encode_dimacs, is_model
from tests.support.processes import TIMEOUT_SECONDS, Daemon, run_cli, wait_until


def test_socket_mode_is_owner_only(daemon):
    assert stat.S_IMODE(os.stat(daemon.state / "daemon.sock").st_mode) == 0o600


def test_second_daemon_cannot_use_same_socket_or_state_directory(daemon, client, tmp_path):
    for options in (["--state-dir", daemon.state], ["--state-dir", tmp_path, "--bind", daemon.endpoint]):
        run = run_cli("serve", *options)
        assert (run.returncode, b"another daemon" in run.stderr) == (16, True)
    assert client.solve([[1]]).status == "sat"


def test_bind_does_not_replace_regular_file(tmp_path):
    (tmp_path / "regular-file").write_text("original content")
    assert (
        run_cli("serve", "--state-dir", "state", "--bind", "ipc://regular-file", cwd=tmp_path).returncode
        == 16
    )
    assert (tmp_path / "regular-file").read_text() == "original content"


def test_remote_worker_fetches_input_and_survives_daemon_restart():
    with Daemon("--cores", "0") as daemon:
        with daemon.connect_client() as client:
            assert client.solve(EASY.literals, timeout=0.2).status == "timeout"
        worker = daemon.start_cli("worker", "--connect", daemon.endpoint, "--cores", "1")
        for _ in range(2):
            with daemon.connect_client(connect_timeout=TIMEOUT_SECONDS) as client:
                assert is_model(
                    client.solve(encode_dimacs(LARGE), timeout=TIMEOUT_SECONDS, cache=False).model, LARGE
                )
            daemon.kill_process()
            daemon.start_process()
        worker.terminate()
        assert worker.wait(TIMEOUT_SECONDS) == 0
        wait_until(lambda: len(daemon.find_processes()) == 1)
        assert list((daemon.directory / "tmp").iterdir()) == []


def test_input_over_limits_is_rejected():
    limits = {"input_bytes": 1000, "variables": 10}
    with Daemon(config={"limits": limits}) as daemon, daemon.connect_client() as client:
        with pytest.raises(PortfolioError, match="past the limit of 1,000 bytes"):
            client.solve(b" " * 1001)
        for formula in ([[11]], b"11 0\n"):
            assert "the limit of 10" in client.solve(formula).message
