import os
import random
import resource
import shutil
import signal
import subprocess

import pytest

from benchmarks.chaos import run_kill_test
from portfolio.storage.database import Database
from tests.compatibility.test_released_store import FIXTURE as RELEASED_STORE
from tests.support.formulas import EASY, INTRACTABLE, LARGE, encode_dimacs, is_model
from tests.support.processes import FAULTY_ENGINES, TIMEOUT_SECONDS, Daemon, run_cli, wait_until

GATED_OPTIONS = {"engines": ["gated"], "timeout": TIMEOUT_SECONDS}


@pytest.fixture
def daemon():
    with Daemon("--cores", "2", plugins={"faulty": FAULTY_ENGINES}) as dedicated_daemon:
        yield dedicated_daemon


def test_detached_job_survives_sigkill_and_waiting_cli_reconnects(daemon, tmp_path):
    (tmp_path / "f.cnf").write_bytes(encode_dimacs(LARGE))
    exit_code, queued_result = daemon.run_command(
        "solve", tmp_path / "f.cnf", "--detach", "--engines", "gated", "--seed", "1"
    )
    assert (exit_code, queued_result["status"]) == (0, "queued")
    waiting_cli = daemon.start_cli(
        "solve",
        tmp_path / "f.cnf",
        "--connect",
        daemon.endpoint,
        "--engines",
        "gated",
        stdout=subprocess.DEVNULL,
    )
    wait_until(lambda: daemon.count_runs(0) and daemon.count_runs(1))
    exit_code, running_result = daemon.run_command("result", queued_result["job"])
    assert (exit_code, running_result["status"]) == (4, "running")
    daemon.kill_process()
    (tmp_path / "f.cnf").rename(tmp_path / "renamed.cnf")
    daemon.start_process()
    wait_until(lambda: daemon.count_runs(0) == daemon.count_runs(1) == 2)
    daemon.open_gate(0)
    daemon.open_gate(1)
    assert waiting_cli.wait(TIMEOUT_SECONDS) == 10
    exit_code, result = daemon.run_command("result", queued_result["job"], "--wait")
    assert (exit_code, is_model(result["model"], LARGE)) == (10, True)
    assert [job["status"] for job in daemon.run_command("jobs")[1]["jobs"]] == ["sat", "sat"]
    wait_until(lambda: not list((daemon.state / "inputs").iterdir()))


def test_cli_lists_queries_and_cancels_jobs(daemon):
    job = (
        run_cli("solve", "-", "--detach", "--connect", daemon.endpoint, stdin=INTRACTABLE)
        .stdout.decode()
        .strip()
    )
    assert job.encode() in run_cli("jobs", "--connect", daemon.endpoint).stdout
    exit_code, cancelled_result = daemon.run_command("cancel", job)
    assert (exit_code, cancelled_result["status"]) == (0, "cancelled")
    assert daemon.run_command("result", job, "--expect", "unsat")[0] == 4
    for command in ("result", "cancel"):
        exit_code, error = daemon.run_command(command, "unknown-id")
        assert (exit_code, error["message"]) == (16, "there is no job unknown-id")


def test_private_daemon_rejects_detached_job():
    run = run_cli("solve", "-", "--detach", stdin=b"1 0")
    assert (run.returncode, run.stdout, b"private daemon" in run.stderr) == (16, b"", True)


def test_sigterm_finishes_running_jobs_and_persists_queued_jobs(daemon):
    with daemon.connect_client() as client:
        running_jobs = [
            client.submit(EASY.literals, seed=seed, cache=False, **GATED_OPTIONS) for seed in (1, 2)
        ]
        queued_job = client.submit(EASY.literals, seed=3, detach=True, cache=False, **GATED_OPTIONS)
        wait_until(lambda: daemon.count_runs(1) and daemon.count_runs(2))
        daemon.process.terminate()
        wait_until(lambda: "the daemon is shutting down" in client.health()["faults"])
        assert "shutting down" in client.solve([[1]]).message
        for seed in (1, 2, 3):
            daemon.open_gate(seed)
        assert [job.result().status for job in running_jobs] == ["sat", "sat"]
        assert (daemon.process.wait(TIMEOUT_SECONDS), daemon.find_processes(), daemon.count_runs(3)) == (
            0,
            [],
            0,
        )
        daemon.start_process()
        assert client.job(queued_job.id).result().status == "sat"


def test_drain_stops_after_drain_seconds():
    with Daemon(config={"drain_seconds": 0.1}) as daemon, daemon.connect_client() as client:
        job = client.submit(INTRACTABLE, detach=True)
        wait_until(lambda: client.look(job.id).status == "running")
        daemon.process.send_signal(signal.SIGTERM)
        assert daemon.process.wait(TIMEOUT_SECONDS) == 0
        assert daemon.read_log_events("stopped")[0]["unfinished"] == 1


def test_full_disk_rejects_jobs_and_persists_all_acknowledged_jobs():
    """RLIMIT_FSIZE makes writes fail as they would on a full disk."""
    rng = random.Random(0)
    with Daemon("--cores", "0") as daemon, daemon.connect_client() as client:
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))
        input_sizes = [2 << 20, *[100_000] * 20]
        results = [client.solve(rng.randbytes(size), detach=True) for size in input_sizes]
        accepted_ids = {result.job for result in results if result.status == "queued"}
        assert 0 < len(accepted_ids) < 20
        assert "upload failed" in results[0].message
        assert "cannot store the job" in results[-1].message
        assert any("cannot be written" in fault for fault in client.health()["faults"])
        assert os.listdir(daemon.state / "inputs") == []
        daemon.kill_process()
        daemon.start_process()
        assert {job["job"] for job in client.jobs() if job["status"] != "error"} == accepted_ids


@pytest.mark.parametrize("store_format", ["none", "released", "current"])
def test_daemon_starts_on_full_disk_and_recovers_when_there_is_room(store_format):
    daemon = Daemon("--cores", "0", config={"retention": {"days": 365_000}})
    if store_format != "none":
        shutil.copytree(RELEASED_STORE, daemon.state)
    if store_format == "current":
        Database(daemon.state / "store.sqlite").sql.close()
    # The limit leaves room for the log, but not for a page of the store and its header.
    daemon.launcher = ["prlimit", "--fsize=4000:unlimited"]
    with daemon, daemon.connect_client() as client:
        job_ids = [job["job"] for job in client.jobs()]
        assert bool(job_ids) == (store_format != "none")
        assert "cannot be written" in " ".join(client.health()["faults"])
        assert "cannot store the job" in client.solve([[1]], detach=True).message
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        wait_until(lambda: client.health()["faults"] == ["no worker is connected"])
        job_ids.insert(0, client.solve([[1]], detach=True).job)
        daemon.kill_process()
        daemon.start_process()
        assert [job["job"] for job in client.jobs()] == job_ids


def test_store_file_alone_is_full_backup_after_clean_stop():
    inputs = [encode_dimacs(EASY), b"c padding\n" * 300_000 + encode_dimacs(EASY)]
    with Daemon("--cores", "0") as daemon, daemon.connect_client() as client:
        job_ids = [client.submit(data, detach=True).id for data in inputs]
        daemon.process.terminate()
        assert daemon.process.wait(TIMEOUT_SECONDS) == 0
        assert [path.name for path in daemon.state.glob("store*")] == ["store.sqlite"]
        restored_daemon = Daemon("--cores", "1")
        restored_daemon.state.mkdir()
        shutil.copy(daemon.state / "store.sqlite", restored_daemon.state)
    with restored_daemon, restored_daemon.connect_client() as client:
        assert all(is_model(client.job(job_id).result().model, EASY) for job_id in job_ids)
        assert client.health()["faults"] == []


def test_random_kills_lose_no_job_or_verdict():
    summary = run_kill_test(kill_count=8, seed=1)
    assert min(summary.job_count, summary.check_count, summary.rechecked_verdict_count) > 0
