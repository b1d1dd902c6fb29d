"""SQLite's length limit is lowered from 1 GB, so that megabytes stand for gigabytes."""

import random
import sqlite3

import pytest

from portfolio.daemon import job_writer
from portfolio.scheduler.model import GoalState
from portfolio.scheduler.results import Result
from portfolio.storage import goal_store, records
from portfolio.storage.job import JobKey
from portfolio.storage.retention import REDELIVERY_SECONDS
from tests.support.simulated_daemon import make_submit_request

LENGTH_LIMIT = 2 << 20
LARGE_FRAME = random.Random(0).randbytes(2 * LENGTH_LIMIT + 1)


@pytest.fixture
def create_daemon(daemon_factory):
    def create_limited_daemon(**retention):
        daemon = daemon_factory(retention=retention, lease_seconds=1e9)
        daemon.database.sql.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LENGTH_LIMIT)
        daemon.join_worker(b"worker")
        return daemon

    return create_limited_daemon


def count_chunks(daemon):
    return daemon.database.fetch_rows("SELECT count(*) FROM chunks")[0][0]


def test_result_over_length_limit_is_stored_cached_and_removed(create_daemon):
    daemon = create_daemon()
    daemon.run_job("large", b"large", frame=LARGE_FRAME)
    daemon.run_job("small", b"small")
    assert daemon.core.faults == []
    daemon.restart_core()
    assert daemon.run_job("cached", b"large")
    assert [daemon.look_up_job(job)[1] == [LARGE_FRAME] for job in ("large", "cached")] == [True, True]
    daemon.send_request({"type": "clear-cache"})
    daemon.advance_time(8 * 86_400)
    assert count_chunks(daemon) == 0


def test_goal_over_length_limit_is_stored_and_replaced(create_daemon):
    daemon, key = create_daemon(), JobKey("job", "")
    result = Result({"status": "fail", "engine": "a"}, [b"first", LARGE_FRAME, b"", b"last"])
    for _ in range(2):
        goal_store.save_goals(daemon.database.sql, key, [GoalState(result=result)], 1)
    assert goal_store.load_goals(daemon.database.sql, key)[0].result == result
    goal_store.delete_goals(daemon.database.sql, key)
    assert count_chunks(daemon) == 0


def test_lost_chunk_is_detected(create_daemon):
    daemon = create_daemon()
    daemon.run_job("large", b"large", frame=LARGE_FRAME)
    daemon.database.sql.execute("DELETE FROM chunks WHERE number = 2")
    assert daemon.look_up_job("large")[0]["status"] == "error"
    assert not daemon.run_job("again", b"large")


def test_result_over_retention_limit_stays_until_fetched_and_evicts_nothing(create_daemon):
    daemon = create_daemon(result_bytes=LENGTH_LIMIT, cache_bytes=LENGTH_LIMIT)
    daemon.run_job("small", b"small")
    daemon.run_job("large", b"large", frame=LARGE_FRAME)
    daemon.restart_core()
    daemon.advance_time(86_400)
    assert daemon.list_job_ids() == ["large", "small"]
    for _ in range(2):
        assert daemon.look_up_job("large")[1] == [LARGE_FRAME]
        daemon.advance_time(0.6 * REDELIVERY_SECONDS)
    assert (daemon.list_job_ids(), count_chunks(daemon)) == (["small"], 0)
    assert daemon.run_job("cached", b"small")


@pytest.mark.parametrize("ending", ["continue", "stop", "crash"])
def test_large_result_is_written_in_steps(create_daemon, monkeypatch, ending):
    monkeypatch.setattr(job_writer, "LARGE_WRITE_BYTES", LENGTH_LIMIT)
    monkeypatch.setattr(records, "STAGED_BATCH_BYTES", 1)
    daemon = create_daemon(cache_bytes=LENGTH_LIMIT)
    daemon.send_request(make_submit_request("large"), b"large")
    daemon.answer_load(b"worker", daemon.pop_loads(b"worker")[0][0], "sat", LARGE_FRAME)
    daemon.advance_time()
    assert (count_chunks(daemon), daemon.look_up_job("large")[1] == [LARGE_FRAME]) == (1, True)
    while ending == "continue" and daemon.core.next_wakeup <= daemon.now:
        daemon.advance_time()
    if ending == "stop":
        daemon.core.service.save_backup()
    daemon.restart_core()
    header, frames = daemon.look_up_job("large")
    expected = ("queued", False, 0) if ending == "crash" else ("sat", True, 5)
    assert (header["status"], frames == [LARGE_FRAME], count_chunks(daemon)) == expected


def test_result_that_does_not_fit_on_disk_is_delivered_and_blocks_no_other_job(create_daemon, monkeypatch):
    monkeypatch.setattr(job_writer, "LARGE_WRITE_BYTES", LENGTH_LIMIT)
    daemon = create_daemon()
    daemon.database.sql.execute("PRAGMA max_page_count = 500")
    daemon.run_job("large", b"large", frame=LARGE_FRAME)
    assert daemon.look_up_job("large")[1] == [LARGE_FRAME]
    assert daemon.send_request(make_submit_request("small"), b"small")["type"] == "accepted"
    assert "cannot be written" in daemon.core.faults[0]
    daemon.database.sql.execute("PRAGMA max_page_count = 1000000")
    daemon.advance_time(job_writer.LARGE_RETRY_SECONDS)
    assert daemon.core.faults == []
    daemon.restart_core()
    assert daemon.look_up_job("large")[1] == [LARGE_FRAME]
