"""Verdicts and depths are visible while a job runs, and survive restarts, lost workers and timeouts."""

import signal

import psutil
import pytest

from benchmarks.properties import write_design
from tests.support.processes import Daemon, run_cli, wait_until

DESIGN = """module top(input clk, input step);
  reg [39:0] n = 0;
  always @(posedge clk) n <= n + step;
  always @* shallow: assert (n != 3);
  always @* deep: assert (n != 40'hfffffff000);
endmodule
"""


@pytest.fixture
def design(tmp_path):
    (tmp_path / "top.sv").write_text(DESIGN)
    return tmp_path / "top.sv"


def index_properties(result):
    return {verdict["name"].split(".")[-1]: verdict for verdict in result.get("properties", ())}


def test_verdict_and_depth_survive_worker_loss_and_restart_without_cache(design):
    def read_progress():
        properties = index_properties(daemon.run_command("result", job)[1])
        return (
            properties and properties["shallow"]["status"] == "fail" and properties["deep"].get("safe_depth")
        )

    with Daemon("--cores", "0") as daemon:
        worker = daemon.start_cli("worker", "--connect", daemon.endpoint, "--cores", "2")
        job = daemon.run_command("check", design, "--detach", "--no-cache")[1]["job"]
        wait_until(read_progress)
        worker.kill()
        worker.wait()
        wait_until(lambda: daemon.run_command("result", job)[1]["status"] == "queued")
        depth = read_progress()
        # A clean stop writes the latest depth. The verdict was written before it was reported.
        daemon.process.terminate()
        daemon.process.wait()
        daemon.start_process()
        assert read_progress() == depth
        result = daemon.run_command("cancel", job)[1]
        properties = index_properties(daemon.run_command("result", job)[1])
        assert (result["status"], properties["deep"]["status"]) == ("fail", "cancelled")
        assert properties["shallow"]["trace"][-1]["n"] == 3


def test_next_job_resumes_from_cached_verdict_and_depth(client, design):
    first_job = client.submit(design, "check", engines=["bmc"])
    wait_until(
        lambda: any((verdict.safe_depth or 0) > 20 for verdict in client.look(first_job.id).properties or ())
    )
    wait_until(lambda: any(verdict.status == "fail" for verdict in client.look(first_job.id).properties))
    first_job.cancel()
    depth = max(verdict.safe_depth or 0 for verdict in first_job.result().properties)
    second_job = client.submit(design, "check", engines=["bmc"])
    initial_properties = wait_until(lambda: client.look(second_job.id).properties)
    assert max(verdict.safe_depth or 0 for verdict in initial_properties) >= depth
    wait_until(
        lambda: any(
            verdict.cached and verdict.status == "fail" for verdict in client.look(second_job.id).properties
        )
    )


def test_client_timeout_keeps_reported_failure_when_daemon_is_unresponsive(design):
    with Daemon("--cores", "2") as daemon, daemon.connect_client() as client:
        result = client.check(
            design, timeout=8, on_property=lambda _: daemon.process.send_signal(signal.SIGSTOP)
        )
        assert [verdict.status for verdict in result.properties] == ["fail", "timeout"]
        assert result.status == "fail"


def test_process_count_is_bounded_with_many_hard_properties(tmp_path):
    with Daemon("--cores", "2") as daemon, daemon.connect_client() as client:
        job = client.submit(write_design(tmp_path / "top.sv", "hard", 40), "check", run_timeout=6)
        process_counts = []
        wait_until(
            lambda: (
                process_counts.append(len(psutil.Process(daemon.process.pid).children(True))) or job.done()
            ),
            120,
        )
        assert (job.result().status, client.health()["faults"]) == ("timeout", [])
        assert 10 < max(process_counts) < 30


def test_text_result_shows_failure_after_worker_loss_limit(design):
    with Daemon("--cores", "0", config={"worker_losses": 1}) as daemon:
        worker = daemon.start_cli("worker", "--connect", daemon.endpoint, "--cores", "2")
        job = daemon.run_command("check", design, "--detach")[1]["job"]
        wait_until(lambda: b"fails in frame 3" in run_cli("result", job, "--connect", daemon.endpoint).stdout)
        worker.kill()
        worker.wait()
        run = run_cli("result", job, "--wait", "--connect", daemon.endpoint)
        assert (run.returncode, b"fails in frame 3" in run.stdout) == (16, True)
