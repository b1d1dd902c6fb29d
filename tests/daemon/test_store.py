import sqlite3
from contextlib import closing

import pytest

from tests.support.processes import run_cli
from tests.support.simulated_daemon import make_submit_request


def test_store_rejects_newer_format_without_modifying_file(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as database:
        database.executescript("CREATE TABLE future (x); PRAGMA user_version = 99")
    original_bytes = (tmp_path / "store.sqlite").read_bytes()
    run = run_cli("serve", "--state-dir", tmp_path, "--cores", "0")
    assert (run.returncode, b"has format 99" in run.stderr) == (16, True)
    assert (tmp_path / "store.sqlite").read_bytes() == original_bytes


@pytest.mark.parametrize(
    ("retention", "elapsed_days", "expected_jobs"),
    [({"jobs": 2}, 0, ["e", "d"]), ({"result_bytes": 45_000}, 0, [*"edcb"]), ({"days": 1}, 2, [])],
)
def test_retention_removes_oldest_results_and_keeps_unfinished_jobs(
    daemon_factory, retention, elapsed_days, expected_jobs
):
    daemon = daemon_factory(retention=retention, lease_seconds=1e9)
    daemon.join_worker(b"worker")
    daemon.send_request(make_submit_request("unfinished"), b"?")
    daemon.pop_loads(b"worker")
    for job in "abcde":
        daemon.run_job(job, job.encode(), frame=bytes(10_000))
    daemon.advance_time(elapsed_days * 86_400 + 1)
    assert daemon.list_job_ids() == [*expected_jobs, "unfinished"]


def test_cache_evicts_least_recently_used_entry(daemon_factory):
    daemon = daemon_factory(retention={"cache_bytes": 25_000})
    daemon.join_worker(b"worker")
    cache_hits = [
        daemon.run_job(f"job{index}", data.encode(), frame=bytes(10_000))
        for index, data in enumerate("abacab")
    ]
    assert cache_hits == [False, False, True, False, True, False]


@pytest.mark.parametrize(
    "engine_fields",
    [{"version": "2"}, {"options": {"x": 1}}, {"enabled": False}, {"name": "other"}, {"trusted": False}],
)
def test_engine_change_invalidates_only_unchecked_cache_entries(daemon_factory, engine_fields):
    daemon = daemon_factory()
    daemon.join_worker(b"worker")
    daemon.run_job("a", b"model", "sat")
    daemon.run_job("b", b"refuted", "unsat")
    daemon.restart_core()
    assert daemon.run_job("c", b"refuted")
    daemon.join_worker(b"worker", **engine_fields)
    assert (daemon.run_job("d", b"model"), daemon.run_job("e", b"refuted")) == (True, False)


def test_share_of_zero_invalidates_unchecked_cache_entries(daemon_factory):
    daemon = daemon_factory()
    daemon.join_worker(b"worker")
    daemon.run_job("a", b"refuted", "unsat")
    daemon.crash_core()
    assert not daemon_factory(engines={"a": {"share": 0}}).run_job("b", b"refuted")


def test_full_queue_rejects_new_jobs_and_accepts_retries(daemon_factory):
    daemon = daemon_factory(queue_jobs=2)
    replies = [daemon.send_request(make_submit_request(job), b"1 0") for job in "abca"]
    assert [reply["type"] for reply in replies] == ["accepted", "accepted", "error", "accepted"]
    assert "the queue is full" in replies[2]["message"]


def test_job_id_reuse_with_different_input_is_rejected(daemon_factory):
    daemon = daemon_factory()
    daemon.send_request(make_submit_request("a"), b"1 0")
    assert "belongs to another job" in daemon.send_request(make_submit_request("a"), b"2 0")["message"]


def test_deadline_persists_across_restart(daemon_factory):
    daemon = daemon_factory()
    daemon.send_request(make_submit_request("a", timeout=10), b"1 0")
    daemon.crash_core()
    daemon.now += 9
    daemon.start_core()
    assert daemon.send_request({"type": "look", "job": "a"})["status"] == "queued"
    daemon.advance_time(1.1)
    assert daemon.send_request({"type": "look", "job": "a"})["status"] == "timeout"


def test_read_only_store_rejects_changes_and_saves_results_after_recovery(daemon_factory):
    daemon = daemon_factory()
    for job in ("answered", "cancelled"):
        daemon.send_request(make_submit_request(job), job.encode())
    daemon.database.sql.execute("PRAGMA query_only = ON")
    assert "cannot store the job" in daemon.send_request(make_submit_request("new"), b"1 0")["message"]
    daemon.send_message(b"requester", {"type": "watch", "job": "cancelled"})
    assert "would run again" in daemon.send_request({"type": "cancel", "job": "cancelled"})["message"]
    assert "cannot be written" in " ".join(daemon.core.faults)
    daemon.join_worker(b"worker")
    daemon.advance_time()
    ((load, _),) = daemon.pop_loads(b"worker")
    daemon.answer_load(b"worker", load, "sat")
    daemon.advance_time()
    assert daemon.send_request({"type": "look", "job": "answered"})["status"] == "sat"
    daemon.database.sql.execute("PRAGMA query_only = OFF")
    daemon.advance_time(2)
    assert daemon.core.faults == []
    daemon.restart_core()
    assert (daemon.list_job_ids(), daemon.core.service.jobs) == (["cancelled", "answered"], {})


def test_store_fault_clears_without_new_writes(daemon_factory):
    daemon = daemon_factory()
    daemon.database.sql.execute("PRAGMA query_only = ON")
    daemon.send_request(make_submit_request("refused"), b"1 0")
    daemon.advance_time(2)
    assert daemon.core.service.writer.fault
    daemon.database.sql.execute("PRAGMA query_only = OFF")
    daemon.advance_time(2)
    assert daemon.core.service.writer.fault is None


def test_shared_execution_is_scheduled_for_client_without_backlog(daemon_factory):
    daemon = daemon_factory()
    for index in range(100):
        daemon.send_request(make_submit_request(f"a{index}", client="a"), b"%d 0" % index)
    daemon.send_request(make_submit_request("b", client="b"), b"99 0")
    daemon.join_worker(b"worker")
    daemon.advance_time()
    assert daemon.pop_loads(b"worker")[1][1] == [b"99 0"]
