"""The current daemon on a copy of a state directory that commit 1a5695c wrote (store format 1).

`generate_store.py` describes how the fixture and the expected results were made.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from portfolio.scheduler.forecast import RaceRecord
from portfolio.storage.schema import FORMAT
from tests.support.processes import TIMEOUT_SECONDS, Daemon, run_cli, run_cli_json, wait_until

FIXTURE = Path(__file__).with_name("released_store")
RECORDS = json.loads(Path(__file__).with_name("released_results.json").read_text())
FINISHED_JOBS, QUEUED_JOBS, CACHE_QUERIES = RECORDS["finished"], RECORDS["queued"], RECORDS["cached"]

RETENTION_DAYS = 365_000
"""The default of 7 days would remove the fixture's finished jobs."""


def create_daemon(core_count):
    daemon = Daemon("--cores", core_count, config={"retention": {"days": RETENTION_DAYS}})
    shutil.copytree(FIXTURE, daemon.state)
    return daemon


def stop_daemon(daemon):
    daemon.process.terminate()
    assert daemon.process.wait(TIMEOUT_SECONDS) == 0


def run_request(client, record):
    job = client.submit(record["input"].encode(), record["kind"], **record["options"], timeout=60)
    return job.result().to_json()


def extract_answer(result):
    """Return the fields that do not depend on which engine answers first."""
    answer = {name: result.get(name) for name in ("status", "model", "count", "samples")}
    verdicts = [(entry["name"], entry["status"], entry["depth"]) for entry in result.get("properties", ())]
    return answer | {"properties": verdicts}


@pytest.fixture(scope="module")
def workerless_client():
    """Without a worker, no queued job starts and no input is parsed."""
    with create_daemon(0) as daemon, daemon.connect_client() as client:
        yield client


@pytest.fixture(scope="module")
def worker_client():
    with create_daemon(1) as daemon, daemon.connect_client() as client:
        yield client


def test_fixture_has_format_1():
    with closing(sqlite3.connect(f"{(FIXTURE / 'store.sqlite').as_uri()}?immutable=1", uri=True)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)


def test_all_jobs_are_listed(workerless_client):
    expected = {
        record["result"]["job"]: (name, record["kind"], "queued" if is_queued else record["result"]["status"])
        for is_queued, records in ((False, FINISHED_JOBS), (True, QUEUED_JOBS))
        for name, record in records.items()
    }
    listed = {job["job"]: (job["name"], job["kind"], job["status"]) for job in workerless_client.jobs()}
    assert {job_id: listed.get(job_id) for job_id in expected} == expected


@pytest.mark.parametrize("name", FINISHED_JOBS)
def test_finished_job_keeps_its_result(workerless_client, name):
    expected = FINISHED_JOBS[name]["result"]
    assert workerless_client.look(expected["job"]).to_json() == expected


@pytest.mark.parametrize("name", QUEUED_JOBS)
def test_queued_job_runs_to_released_answer(worker_client, name):
    expected = QUEUED_JOBS[name]["result"]
    assert extract_answer(worker_client.job(expected["job"]).result().to_json()) == extract_answer(expected)


def test_released_cache_is_dropped():
    """The released daemon cached answers to inputs that it misread, and answers of any named engine."""
    with create_daemon(0) as daemon, daemon.connect_client() as client:
        assert client.clear_cache() == 0


@pytest.mark.parametrize("name", CACHE_QUERIES)
def test_formerly_cached_request_gets_released_answer(worker_client, name):
    result, expected = run_request(worker_client, CACHE_QUERIES[name]), CACHE_QUERIES[name]["result"]
    assert extract_answer(result) | {"model": None} == extract_answer(expected) | {"model": None}


def test_job_belongs_to_key_that_has_its_owner_name_at_migration(tmp_path):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    job_ids = {name: FINISHED_JOBS[name]["result"]["job"] for name in ("sat", "unsat")}
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as database, database:
        database.executemany(
            "UPDATE jobs SET owner = ? WHERE id = ?", zip(["ci", "revoked"], job_ids.values(), strict=True)
        )
    daemon = Daemon(
        "--bind", "tcp://127.0.0.1:*", "--cores", "0", config={"retention": {"days": RETENTION_DAYS}}
    )
    shutil.copytree(tmp_path, daemon.state)

    def issue_key(name):
        assert (
            run_cli("keys", "--state-dir", daemon.state, "--out", tmp_path, "--client", name).returncode == 0
        )

    def list_jobs(name):
        endpoint = wait_until(lambda: daemon.read_log_events("listening"))[0]["endpoint"]
        reply = run_cli_json("jobs", "--connect", endpoint, "--key", tmp_path / f"{name}.key")[1]
        return [(job["job"], job["owner"]) for job in reply["jobs"]] if "jobs" in reply else None

    issue_key("ci")
    with daemon:
        assert list_jobs("ci") == [(job_ids["sat"], "ci")]
        issue_key("revoked")
        wait_until(lambda: list_jobs("revoked") == [])


def test_damaged_released_job_is_reported_and_other_jobs_are_migrated():
    daemon, job_id = create_daemon(0), FINISHED_JOBS["sat"]["result"]["job"]
    with closing(sqlite3.connect(daemon.state / "store.sqlite")) as database, database:
        database.execute("UPDATE jobs SET result = substr(result, 2) WHERE id = ?", [job_id])
    with daemon, daemon.connect_client() as client:
        assert "is damaged" in client.look(job_id).message
        assert len(client.jobs()) == len(FINISHED_JOBS) + len(QUEUED_JOBS)
        assert "damage.log" in " ".join(client.health()["faults"])
        assert len(list(daemon.state.glob("*.damaged-*"))) == 1


def test_history_records_are_valid():
    """The daemon skips an invalid line without a log message, so this calls its parser directly."""
    lines = (FIXTURE / "history.jsonl").read_text().strip().splitlines()
    assert lines
    for line in lines:
        assert json.loads(RaceRecord.model_validate_json(line).model_dump_json()) == json.loads(line)


def test_migrated_store_reopens():
    with create_daemon(1) as daemon:
        expected = {record["result"]["job"]: record["result"] for record in FINISHED_JOBS.values()}
        with daemon.connect_client() as client:
            for job_id in (record["result"]["job"] for record in QUEUED_JOBS.values()):
                expected[job_id] = client.job(job_id).result().to_json()
        stop_daemon(daemon)
        with closing(sqlite3.connect(daemon.state / "store.sqlite")) as database:
            assert database.execute("PRAGMA user_version").fetchone() == (FORMAT,)
            assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        daemon.start_process()
        with daemon.connect_client(connect_timeout=TIMEOUT_SECONDS) as client:
            client.engines()
            assert {job_id: client.look(job_id).to_json() for job_id in expected} == expected
            assert run_request(client, QUEUED_JOBS["sat"])["cached"]
            assert client.health()["faults"] == []
