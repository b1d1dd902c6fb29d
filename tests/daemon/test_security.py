import json
import stat
import subprocess
from contextlib import contextmanager

import pytest
import zmq

from portfolio.client import Client, PortfolioError
from portfolio_protocol import sockets
from portfolio_protocol.frames import encode_message
from portfolio_protocol.keys import read_key
from tests.support.formulas import INTRACTABLE, LARGE, encode_dimacs, is_model
from tests.support.processes import TIMEOUT_SECONDS, Daemon, run_cli, run_cli_json, wait_until


def generate_keys(daemon, *options):
    return run_cli("keys", "--state-dir", daemon.state, "--out", daemon.directory, *options)


@pytest.fixture(scope="module")
def tcp_daemon():
    daemon = Daemon("--bind", "tcp://127.0.0.1:*", "--cores", "0")
    assert (
        generate_keys(
            daemon, "--client", "client-a", "--client", "client-b", "--worker", "worker-a"
        ).returncode
        == 0
    )
    with daemon:
        daemon.tcp_endpoint = wait_until(lambda: daemon.read_log_events("listening"))[0]["endpoint"]
        worker = daemon.start_cli(
            "worker", "--connect", daemon.tcp_endpoint, "--key", daemon.directory / "worker-a.key"
        )
        yield daemon
        worker.terminate()
        worker.wait()


def connect_with_key(tcp_daemon, name, **settings):
    return Client(tcp_daemon.tcp_endpoint, key=tcp_daemon.directory / f"{name}.key", **settings)


@contextmanager
def open_raw_connection(socket):
    def send_request(header, timeout_seconds=TIMEOUT_SECONDS):
        sockets.send_parts(socket, encode_message(header))
        return json.loads(socket.recv_multipart()[0]) if socket.poll(timeout_seconds * 1000) else None

    with socket:
        yield send_request


def test_curve_connects_client_and_worker(tcp_daemon):
    exit_code, result = run_cli_json(
        "solve",
        "-",
        "--connect",
        tcp_daemon.tcp_endpoint,
        "--key",
        tcp_daemon.directory / "client-a.key",
        stdin=encode_dimacs(LARGE),
    )
    assert (exit_code, is_model(result["model"], LARGE)) == (10, True)


def test_tcp_without_keys_is_rejected_by_daemon_and_client(tcp_daemon, tmp_path):
    serve_run = run_cli("serve", "--state-dir", tmp_path, "--bind", "tcp://127.0.0.1:*", "--cores", "0")
    assert (serve_run.returncode, b"TCP needs keys" in serve_run.stderr) == (16, True)
    assert "needs a key" in run_cli_json("jobs", "--connect", tcp_daemon.tcp_endpoint)[1]["message"]


def test_unlisted_key_and_plain_tcp_get_no_reply(tcp_daemon):
    public_key, secret_key = (encoded_key.decode() for encoded_key in zmq.curve_keypair())
    unlisted_key = read_key(tcp_daemon.directory / "client-a.key")._replace(
        public=public_key, secret=secret_key
    )
    plain_socket = sockets.open_socket(zmq.Context.instance(), zmq.DEALER)
    plain_socket.connect(tcp_daemon.tcp_endpoint)
    for socket in (plain_socket, sockets.connect_socket(tcp_daemon.tcp_endpoint, unlisted_key)):
        with open_raw_connection(socket) as send_request:
            assert send_request({"type": "hello"}, 0.5) is None
    assert (
        wait_until(lambda: tcp_daemon.read_log_events("a key is not on the allow-list"))[0]["key"]
        == public_key
    )


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("client-a", {"type": "join", "cores": 1, "engines": [], "broken": []}),
        ("client-a", {"type": "fetch", "sha256": "0" * 64, "offset": 0}),
        ("worker-a", {"type": "jobs"}),
        ("worker-a", {"type": "submit", "job": "j", "kind": "solve"}),
    ],
)
def test_key_role_restricts_message_types(tcp_daemon, name, header):
    with open_raw_connection(
        sockets.connect_socket(tcp_daemon.tcp_endpoint, read_key(tcp_daemon.directory / f"{name}.key"))
    ) as send_request:
        assert "not allowed" in send_request(header)["message"]


def test_job_is_accessible_only_to_submitter_and_local_owner(tcp_daemon):
    with (
        connect_with_key(tcp_daemon, "client-a") as client_a,
        connect_with_key(tcp_daemon, "client-b") as client_b,
        tcp_daemon.connect_client() as local_client,
    ):
        job = client_a.submit(INTRACTABLE, detach=True)
        assert client_b.jobs() == []
        with pytest.raises(PortfolioError, match="there is no job"):
            client_b.look(job.id)
        foreign_job = client_b.job(job.id)
        foreign_job.cancel()
        assert foreign_job.result().status == "error"
        assert client_a.look(job.id).status in ("queued", "running")
        assert local_client.jobs()[0]["owner"] == "client-a"
        local_client.job(job.id).cancel()
        assert client_a.job(job.id).result().status == "cancelled"


def test_request_cannot_reference_path_or_executable(tcp_daemon, tmp_path):
    (tmp_path / "secret.cnf").write_text("1 0\n")
    with connect_with_key(tcp_daemon, "client-a") as client_a:
        assert "no header" in client_a.solve(b"", name=str(tmp_path / "secret.cnf")).message
        assert "there is no engine" in client_a.solve([[5]], engines=["/bin/true"]).message


def test_keys_are_added_and_revoked_without_restart(tcp_daemon):
    generate_keys(tcp_daemon, "--client", "client-c")
    wait_until(
        lambda: (
            run_cli(
                "jobs", "--connect", tcp_daemon.tcp_endpoint, "--key", tcp_daemon.directory / "client-c.key"
            ).returncode
            == 0
        )
    )
    with connect_with_key(tcp_daemon, "client-c") as client_c, tcp_daemon.connect_client() as local_client:
        job = client_c.submit(INTRACTABLE)
        wait_until(lambda: job.id in [summary["job"] for summary in local_client.jobs()])
        (tcp_daemon.state / "keys/clients/client-c.pub").unlink()
        wait_until(lambda: local_client.look(job.id).status == "cancelled")


def test_secret_keys_are_private_and_never_overwritten_or_logged(tcp_daemon):
    original_key = (tcp_daemon.directory / "client-a.key").read_text()
    for options in (["--client", "client-a"], ["--worker", "client-a"], ["--client", "../client-a"]):
        assert generate_keys(tcp_daemon, *options).returncode == 16
    assert (tcp_daemon.directory / "client-a.key").read_text() == original_key
    for path in (tcp_daemon.directory / "client-a.key", tcp_daemon.state / "keys/daemon.key"):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert read_key(path).secret not in tcp_daemon.log.read_text()
    assert stat.S_IMODE((tcp_daemon.state / "store.sqlite").stat().st_mode) == 0o600


def test_unlisted_key_is_reported_and_worker_retries(tcp_daemon):
    generate_keys(tcp_daemon, "--worker", "worker-b")
    public_key_path = tcp_daemon.state / "keys/workers/worker-b.pub"
    disabled_key_path = public_key_path.rename(public_key_path.with_suffix(".off"))
    (tcp_daemon.directory / "short-lease.yaml").write_text("lease_seconds: 2")
    key_options = ["--connect", tcp_daemon.tcp_endpoint, "--key", tcp_daemon.directory / "worker-b.key"]
    wait_until(lambda: "does not accept this key" in run_cli_json("jobs", *key_options)[1]["message"])
    with tcp_daemon.connect_client() as local_client:
        initial_cores = local_client.health()["cores"]
        worker = tcp_daemon.start_cli(
            "worker",
            *key_options,
            "--cores",
            "7",
            "--config",
            tcp_daemon.directory / "short-lease.yaml",
            stderr=subprocess.PIPE,
        )
        assert b"reconnecting" in worker.stderr.readline()
        disabled_key_path.rename(public_key_path)
        wait_until(lambda: local_client.health()["cores"] >= initial_cores + 7)
    worker.terminate()
    assert b"Traceback" not in worker.communicate()[1]
