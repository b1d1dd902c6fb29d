"""Damage to `store.sqlite` never stops the daemon or changes an answer, and no job is lost in silence."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from portfolio.scheduler.model import GoalState
from portfolio.storage import goal_store, records
from portfolio.storage.database import Database
from portfolio.storage.job import JobKey
from tests.support.processes import TIMEOUT_SECONDS, Daemon, wait_until
from tests.support.simulated_daemon import SimulatedDaemon, make_submit_request

PAGE_BYTES = 4096
FRAMES = {f"finished-{index}": random.Random(index).randbytes(index**2 * 20) for index in range(20)}
QUEUED_JOBS = [f"queued-{index}" for index in range(8)]


@pytest.fixture(scope="module")
def intact_state(tmp_path_factory):
    """Each job's input is its id."""
    daemon = SimulatedDaemon(tmp_path_factory.mktemp("intact"))
    daemon.join_worker(b"worker")
    for job, frame in FRAMES.items():
        daemon.run_job(job, job.encode(), frame=frame)
    for job in QUEUED_JOBS:
        daemon.send_request(make_submit_request(job), job.encode())
    daemon.crash_core()
    return daemon.config.state


@pytest.fixture
def store_path(intact_state, tmp_path):
    shutil.copytree(intact_state, tmp_path, dirs_exist_ok=True)
    return tmp_path / "store.sqlite"


def find_lost_jobs(daemon):
    """Run all jobs, and assert that each has the right answer or an error, and that new jobs work."""
    daemon.join_worker(b"worker", cores=8)
    for _ in range(3):
        daemon.advance_time(0.3)
        for load, (data,) in daemon.pop_loads(b"worker"):
            daemon.answer_load(b"worker", load, "sat", data)
    daemon.advance_time(0.3)
    lost_jobs = []
    for job, frame in (FRAMES | {job: job.encode() for job in QUEUED_JOBS}).items():
        header, frames = daemon.look_up_job(job)
        if "error" in (header["type"], header.get("status")):
            lost_jobs.append(job)
        else:
            assert (header["status"], frames) == ("sat", [frame])
    for job, frame in FRAMES.items():
        daemon.run_job(f"new-{job}", job.encode(), frame=frame)
        assert daemon.look_up_job(f"new-{job}")[1] == [frame]
    assert daemon.send_request({"type": "jobs"})["type"] == "jobs"
    assert all("damage.log" in fault for fault in daemon.core.faults)
    assert daemon.core.faults or not lost_jobs
    return lost_jobs


def damage_file(path, rng):
    with path.open("r+b") as file:
        file.seek(PAGE_BYTES * rng.randrange(path.stat().st_size // PAGE_BYTES))
        match rng.choice(["page header", "cells", "zero", "random", "truncate"]):
            case "page header":
                file.seek(rng.randrange(16), 1)
                file.write(rng.randbytes(1))
            case "cells":
                file.seek(PAGE_BYTES - 1 - rng.randrange(300), 1)
                file.write(rng.randbytes(1))
            case "zero":
                file.write(bytes(PAGE_BYTES))
            case "random":
                file.write(rng.randbytes(PAGE_BYTES))
            case "truncate":
                file.truncate()


@pytest.mark.parametrize("is_running", [False, True], ids=["stopped", "running"])
def test_random_damage_gives_right_answers_or_reported_errors(intact_state, tmp_path, is_running):
    loss_counts = []
    for seed in range(20):
        directory = shutil.copytree(intact_state, tmp_path / str(seed))
        if not is_running:
            damage_file(directory / "store.sqlite", random.Random(seed))
        daemon = SimulatedDaemon(directory)
        try:
            if is_running:
                daemon.database.truncate_log()
                daemon.database.sql.execute("PRAGMA shrink_memory")
                damage_file(directory / "store.sqlite", random.Random(seed))
            loss_counts.append(len(find_lost_jobs(daemon)))
        finally:
            daemon.crash_core()
    assert 0 in loss_counts
    assert any(0 < loss_count < 5 for loss_count in loss_counts)


def zero_root_page(store_path, name):
    with closing(sqlite3.connect(store_path)) as database:
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [name]).fetchone()
    with store_path.open("r+b") as file:
        file.seek((page - 1) * PAGE_BYTES)
        file.write(bytes(PAGE_BYTES))


@pytest.mark.parametrize("name", ["cache", "cache_by_fingerprint", "jobs_by_id", "jobs_by_end"])
def test_damaged_cache_or_index_loses_no_job(store_path, daemon_factory, name):
    zero_root_page(store_path, name)
    damaged_bytes = store_path.read_bytes()
    daemon = daemon_factory()
    assert (find_lost_jobs(daemon), daemon.core.faults) == ([], [])
    assert [path.read_bytes() for path in store_path.parent.glob("*.damaged-*")] == [damaged_bytes]


@pytest.mark.parametrize("offset", [18, 61], ids=["write-version", "format-number"])
def test_damaged_header_field_loses_no_job(store_path, daemon_factory, offset):
    with store_path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\x7f")
    assert find_lost_jobs(daemon_factory()) == []


def test_job_that_only_the_index_names_ends_with_error(store_path, daemon_factory):
    zero_root_page(store_path, "jobs")
    result = daemon_factory().look_up_job("queued-0")[0]
    assert (result["status"], "is damaged in the daemon's store" in result["message"]) == ("error", True)


def test_changed_result_is_error_and_changed_cache_entry_is_miss(store_path, daemon_factory):
    frame = FRAMES["finished-2"]
    store_path.write_bytes(store_path.read_bytes().replace(frame, frame[::-1]))
    daemon = daemon_factory()
    daemon.join_worker(b"worker", cores=8)
    assert "checksum" in daemon.look_up_job("finished-2")[0]["message"]
    assert not daemon.run_job("finished-2", b"finished-2", frame=frame)
    assert daemon.look_up_job("finished-2")[1] == [frame]


def test_lost_log_is_reported(daemon_factory, tmp_path):
    daemon = daemon_factory()
    old_bytes = (tmp_path / "store.sqlite").read_bytes()
    daemon.send_request(make_submit_request("a"), b"1 0")
    daemon.crash_core()
    (tmp_path / "store.sqlite").write_bytes(old_bytes)
    daemon.start_core()
    assert "there is no job a; stored jobs were damaged or lost" in daemon.look_up_job("a")[0]["message"]
    (tmp_path / "damage.log").unlink()
    daemon.restart_core()
    assert daemon.core.faults == ["no worker is connected"]


@pytest.mark.parametrize("lost_index", [0, 1, 2])
def test_goals_with_a_missing_row_are_rejected(lost_index):
    key = JobKey("job", "")
    with closing(Database(None).sql) as sql:
        goal_store.save_goals(sql, key, map(GoalState, range(3)), 3)
        assert len(goal_store.load_goals(sql, key)) == 3
        sql.execute("DELETE FROM goals WHERE number = ?", [lost_index])
        with pytest.raises(records.ChecksumError):
            goal_store.load_goals(sql, key)


@pytest.mark.parametrize("content", [b"", b"not a database" * 100], ids=["empty", "overwritten"])
def test_unreadable_store_is_kept_and_reported(content):
    daemon = Daemon("--cores", "0")
    daemon.state.mkdir()
    (daemon.state / "store.sqlite").write_bytes(content)
    with daemon:
        assert "are lost" in wait_until(lambda: daemon.read_log_events("stored jobs are damaged"))[0]["cause"]
        assert [path.read_bytes() for path in daemon.state.glob("*.damaged-*")] == [content]
        daemon.kill_process()
        daemon.start_process()
        with daemon.connect_client(connect_timeout=TIMEOUT_SECONDS) as client:
            assert client.solve([[1]], detach=True).status == "queued"
            assert "damage.log" in " ".join(client.health()["faults"])
