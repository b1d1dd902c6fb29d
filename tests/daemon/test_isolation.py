"""One key learns nothing of another's inputs and jobs, and cannot evict or outrank them."""

import hashlib
import json
import os

import pytest

from portfolio.client import Client, PortfolioError
from portfolio.daemon.keyring import Rights
from portfolio_protocol import sockets
from portfolio_protocol.frames import encode_message
from portfolio_protocol.keys import read_key
from tests.compatibility.generate_store import build_counter
from tests.support.formulas import INTRACTABLE
from tests.support.processes import TIMEOUT_SECONDS, Daemon, run_cli, wait_until
from tests.support.simulated_daemon import make_submit_request

PADDING = b"c padding\n" * 30_000
"""Makes an input too large to be sent inline."""


class KeyedDaemon(Daemon):
    def run_keys(self, *options):
        return run_cli("keys", "--state-dir", self.state, "--out", self.directory, *options).returncode

    def connect_key(self, name):
        return Client(self.tcp_endpoint, key=self.directory / f"{name}.key", connect_timeout=TIMEOUT_SECONDS)

    def submit_hash(self, name, data, kind):
        """Return the first reply to a client that knows only the hash and the size of `data`."""
        request = {"type": "submit", "job": os.urandom(8).hex(), "kind": kind, "size": len(data)}
        with sockets.connect_socket(self.tcp_endpoint, read_key(self.directory / f"{name}.key")) as socket:
            sockets.send_parts(socket, encode_message(request | {"sha256": hashlib.sha256(data).hexdigest()}))
            while socket.poll(TIMEOUT_SECONDS * 1000):
                if (reply := json.loads(socket.recv_multipart()[0]))["type"] != "beat":
                    return reply
        return None


@pytest.fixture(scope="module")
def daemon():
    daemon = KeyedDaemon("--bind", "tcp://127.0.0.1:*", "--cores", "1")
    assert daemon.run_keys("--client", "a", "--client", "b", "--client", "reissued") == 0
    with daemon:
        daemon.tcp_endpoint = wait_until(lambda: daemon.read_log_events("listening"))[0]["endpoint"]
        yield daemon


@pytest.fixture
def clients(daemon):
    with daemon.connect_client() as local_client:
        local_client.clear_cache()
    with daemon.connect_key("a") as client_a, daemon.connect_key("b") as client_b:
        yield client_a, client_b


@pytest.mark.parametrize("kind", ["solve", "explain"])
@pytest.mark.parametrize("padding", [b"", PADDING], ids=["inline", "uploaded"])
def test_hash_alone_gets_no_cached_answer_of_another_key(daemon, clients, kind, padding):
    data = padding + b"p cnf 1 2\nc confidential\n1 0\n-1 0\n"
    assert clients[0].submit(data, kind, timeout=TIMEOUT_SECONDS).result().status == "unsat"
    assert daemon.submit_hash("b", data, kind)["type"] == "fetch"
    assert daemon.submit_hash("a", data, kind)["cached"]


def test_hash_alone_joins_no_execution_and_uses_no_upload_of_another_key(daemon, clients):
    job = clients[0].submit(data := PADDING + INTRACTABLE, detach=True)
    assert [daemon.submit_hash("b", data, kind)["type"] for kind in ("solve", "count")] == ["fetch"] * 2
    assert daemon.submit_hash("a", data, "solve")["type"] == "received"
    job.cancel()


def test_key_that_uploads_the_bytes_shares_the_cache(daemon, clients):
    data = PADDING + b"p cnf 2 2\n1 2 0\n-1 0\n"
    results = [client.solve(data, name=f"file-{index}") for index, client in enumerate(clients)]
    assert [result.cached for result in results] == [False, True]
    assert "file-0" not in json.dumps(results[1].to_json())
    assert daemon.submit_hash("b", data, "solve")["cached"]


def test_hint_is_used_only_by_its_owner(clients):
    def is_cached(client, **design_options):
        job = client.submit(build_counter(**design_options).encode(), "check", engines=["ic3"], timeout=60)
        return job.result().properties[0].cached

    assert not is_cached(clients[0])
    assert not is_cached(clients[1], active_low=True)
    clients[1].clear_cache()
    assert is_cached(clients[0], active_low=True)


def test_clearing_the_entries_of_other_keys_needs_a_grant(daemon, clients):
    client_a, client_b = clients
    client_a.solve([[1, 2]])
    client_b.solve([[1, 2]], engines=["kissat"])
    assert client_b.clear_cache() == 1
    assert client_a.solve([[1, 2]]).cached
    assert daemon.run_keys("--grant", "b=clear-cache") == 0
    wait_until(client_b.clear_cache)
    assert not client_a.solve([[1, 2]]).cached
    assert daemon.run_keys("--deny", "b=clear-cache") == 0
    wait_until(lambda: client_a.solve([[1, 2]]).status and client_b.clear_cache() == 0)


def test_priority_above_zero_needs_a_grant(daemon, clients):
    def run_job(priority):
        result = clients[0].solve([[1]], priority=priority)
        return clients[0].jobs()[0]["priority"], result.warnings

    assert run_job(-5) == (-5, [])
    assert run_job(5) == (0, ["priority 5 was lowered to 0: this key lacks the right `priority`"])
    assert daemon.run_keys("--grant", "a=priority") == 0
    wait_until(lambda: run_job(5) == (5, []))


@pytest.mark.parametrize("grant", ["nobody=priority", "a=everything", "a", "../workers/a=priority"])
def test_invalid_grant_is_rejected(daemon, grant):
    assert daemon.run_keys("--grant", grant) == 16


def test_new_key_inherits_nothing_from_revoked_key_of_same_name(daemon):
    assert daemon.run_keys("--grant", "reissued=priority") == 0
    with daemon.connect_key("reissued") as client:
        job_id = client.solve(data := b"p cnf 7 1\n7 0\n").job
    for path in (daemon.state / "keys/clients/reissued.pub", daemon.directory / "reissued.key"):
        path.unlink()
    assert daemon.run_keys("--client", "reissued") == 0
    public_key = read_key(daemon.directory / "reissued.key").public
    assert (daemon.state / "keys/clients/reissued.pub").read_text().split() == [public_key]
    key_options = ["--connect", daemon.tcp_endpoint, "--key", daemon.directory / "reissued.key"]
    wait_until(lambda: run_cli("jobs", *key_options).returncode == 0)
    with daemon.connect_key("reissued") as client:
        assert client.jobs() == []
        with pytest.raises(PortfolioError, match="there is no job"):
            client.look(job_id)
    assert daemon.submit_hash("reissued", data, "solve")["type"] == "fetch"


def test_each_key_has_its_own_job_ids_and_stream_ids(daemon_factory):
    daemon, keys = daemon_factory(), [Rights(f"key-{name}", True, False, name) for name in "ab"]
    for rights in keys:
        reply = daemon.send_request(make_submit_request("same"), rights.name.encode(), rights=rights)
        assert reply["type"] == "accepted"
    daemon.send_message(b"client", {"type": "cancel", "job": "same"}, rights=keys[1])
    daemon.advance_time()
    daemon.restart_core()
    look = {"type": "look", "job": "same"}
    assert [daemon.send_request(look, rights=rights)["status"] for rights in keys] == ["queued", "cancelled"]
    assert "ambiguous: the keys a, b" in daemon.send_request(look)["message"]

    daemon.join_worker(b"worker", 4)
    for rights in keys:
        request = make_submit_request("sample", kind="sample", detach=False, cache=False, stream="same")
        daemon.send_message(b"client", request, b"1 0", rights=rights)
    daemon.advance_time()
    jobs = [load["job"] for load, _ in daemon.pop_loads(b"worker") if load["job"]["kind"] == "sample"]
    assert len({job["artifact_scope"] for job in jobs}) == 2
