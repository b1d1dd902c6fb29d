"""No engine sees an input that differs from what its client sent."""

import hashlib
import os
import select
import sqlite3
from contextlib import closing, contextmanager

import pytest

from portfolio.worker.inputs import Inputs
from portfolio_protocol.frames import CHUNK_BYTES
from tests.support.processes import TIMEOUT_SECONDS, Daemon, wait_until

SATISFIABLE, UNSATISFIABLE = b"p cnf 2 2\n1 0\n-2 0\n", b"p cnf 2 2\n1 0\n-1 0\n"
PADDING = b"c padding\n" * 150_000
"""More than one chunk, so that a worker verifies the input on a thread."""


@pytest.fixture
def daemon():
    with Daemon("--cores", "0") as workerless_daemon:
        yield workerless_daemon


def restart_with_local_worker(daemon):
    daemon.launcher = ["sh", "-c", 'exec "$@" --cores 1', "sh"]
    daemon.start_process()


def damage_upload(daemon, data):
    path = daemon.state / "inputs" / hashlib.sha256(data).hexdigest()
    wait_until(path.exists)
    path.write_bytes(data.replace(SATISFIABLE, UNSATISFIABLE))


@contextmanager
def run_worker(daemon, is_local):
    if is_local:
        daemon.kill_process()
        restart_with_local_worker(daemon)
        yield
    else:
        with daemon.start_cli("worker", "--connect", daemon.endpoint, "--cores", "1") as worker:
            try:
                yield
            finally:
                worker.kill()


def assert_damage_is_reported(daemon, client, job_id):
    assert "damage.log" in " ".join(client.health()["faults"])
    assert job_id in (daemon.state / "damage.log").read_text()
    assert job_id in wait_until(lambda: daemon.read_log_events("stored jobs are damaged"))[0]["cause"]


@pytest.mark.parametrize("is_local", [True, False], ids=["local-worker", "remote-worker"])
def test_damaged_upload_is_fetched_from_waiting_client_and_fails_detached_job(daemon, is_local):
    inputs = [b"c %d\n" % index + PADDING + SATISFIABLE for index in range(2)]
    with daemon.connect_client(connect_timeout=TIMEOUT_SECONDS) as client:
        waiting_job = client.submit(inputs[0], timeout=TIMEOUT_SECONDS)
        detached_job_id = client.submit(inputs[1], detach=True).id
        for data in inputs:
            damage_upload(daemon, data)
        with run_worker(daemon, is_local):
            assert waiting_job.result().status == "sat"
            result = client.job(detached_job_id).result()
            assert (result.status, "does not match its SHA-256" in result.message) == ("error", True)
            assert detached_job_id in (daemon.state / "damage.log").read_text()
            assert client.solve(inputs[1]).status == "sat"


def test_missing_upload_is_fetched_from_client_that_reconnects(daemon):
    with daemon.connect_client(connect_timeout=TIMEOUT_SECONDS) as client:
        job = client.submit(PADDING + SATISFIABLE, timeout=TIMEOUT_SECONDS)
        # The acknowledgement of a later job shows that the first one is stored.
        client.submit(PADDING + UNSATISFIABLE, detach=True)
        daemon.kill_process()
        (daemon.state / "inputs" / hashlib.sha256(PADDING + SATISFIABLE).hexdigest()).unlink()
        restart_with_local_worker(daemon)
        assert job.result().status == "sat"
        assert_damage_is_reported(daemon, client, job.id)


def test_damaged_inline_input_fails_its_job_and_is_not_cached(daemon):
    with daemon.connect_client(connect_timeout=TIMEOUT_SECONDS) as client:
        job_id = client.submit(SATISFIABLE, detach=True).id
        daemon.kill_process()
        with closing(sqlite3.connect(daemon.state / "store.sqlite")) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        path = daemon.state / "store.sqlite"
        path.write_bytes(path.read_bytes().replace(SATISFIABLE, UNSATISFIABLE))
        restart_with_local_worker(daemon)
        result = client.job(job_id).result()
        assert (result.status, "does not match its SHA-256" in result.message) == ("error", True)
        assert client.solve(SATISFIABLE).status == "sat"
        assert_damage_is_reported(daemon, client, job_id)
        (daemon.state / "damage.log").unlink()
        assert client.health()["faults"] == []


@pytest.mark.parametrize("data", [SATISFIABLE, PADDING], ids=["small", "large"])
def test_worker_downloads_damaged_cached_file_again(data):
    def request_file():
        files = []
        inputs.request_input(hashlib.sha256(data).hexdigest(), len(data), files.append)
        while not files:
            if fetches:
                fetch = fetches.pop(0)
                inputs.receive_chunk(fetch.sha256, fetch.offset, data[fetch.offset :][:CHUNK_BYTES])
            else:
                assert select.select([inputs.event_descriptor], [], [], TIMEOUT_SECONDS)[0]
                inputs.deliver_verified_files()
        assert os.pread(files[0].descriptor, len(data), 0) == data
        return files[0]

    fetches = []
    with closing(Inputs(None, max_cached_bytes=1 << 30, send_report=fetches.append)) as inputs:
        file = request_file()
        assert request_file() is file
        with open(f"/proc/self/fd/{file.descriptor}", "r+b") as writer:
            writer.write(b"x")
        assert request_file() is not file
