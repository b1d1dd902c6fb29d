"""End-to-end farm tests on a local Dask cluster, an external Dask cluster, and Slurm."""

import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import dask.config
import pytest
import zmq
from distributed import Security

from portfolio.config import Farm, load_config
from portfolio.farm.clusters import create_job_factory
from portfolio.settings import ConfigError
from tests.support.formulas import EASY, LARGE, encode_dimacs, is_model
from tests.support.processes import (
    FAULTY_ENGINES,
    ROOT,
    TIMEOUT_SECONDS,
    Daemon,
    ProcessTree,
    require_dependency,
    wait_until,
)

BIND = "tcp://127.0.0.1:*"


def install_loopback_guard(process_tree):
    shutil.copy(
        Path(__file__).with_name("only_loopback.py"), process_tree.directory / "site/sitecustomize.py"
    )


@contextmanager
def start_farm_daemon(env=None, **farm):
    config = {"bind": BIND, "cores": 0, "lease_seconds": 2, "farm": {"poll_seconds": 0.1, **farm}}
    daemon = Daemon(plugins={"faulty": FAULTY_ENGINES}, config=config)
    daemon.env |= env or {}
    install_loopback_guard(daemon)
    with daemon, daemon.connect_client() as client:
        yield daemon, client
        violation_log = daemon.directory / "tmp/non_loopback.log"
        assert not violation_log.exists(), violation_log.read_text()


def submit_gated_job(client, seed):
    return client.submit(
        encode_dimacs(EASY), engines=["gated"], seed=seed, cache=False, timeout=TIMEOUT_SECONDS
    )


def find_farm_process(daemon):
    return next(
        process for process in daemon.find_processes() if process.cmdline()[-1:] == ["portfolio.farm"]
    )


def contains_secret_key(text, daemon):
    """Return whether `text` contains the farm's 40-character CURVE secret key or a TLS private key."""
    public_key = (daemon.state / "keys/workers/+farm.pub").read_bytes().strip()
    candidates = set(re.findall(r"(?=([0-9a-zA-Z.:+=^!/*?&<>()\[\]{}@%$#-]{40}))", text))
    for candidate in candidates:
        try:
            if zmq.curve_public(candidate.encode()) == public_key:
                return True
        except zmq.ZMQError:
            continue
    return "PRIVATE KEY" in text


def test_local_farm_scales_without_job_loss_and_exits_with_daemon():
    with start_farm_daemon(scheduler="local", max_workers=2, idle_seconds=0) as (daemon, client):
        jobs = [submit_gated_job(client, seed) for seed in (1, 2, 3)]
        wait_until(lambda: daemon.count_runs(1) and daemon.count_runs(2))
        daemon.open_gate(1)
        wait_until(lambda: daemon.count_runs(3))
        daemon.open_gate(2)
        wait_until(lambda: len(daemon.find_processes("portfolio-work")) == 1)
        daemon.open_gate(3)
        submit_gated_job(client, 4)
        assert [job.result().status for job in jobs] == ["sat"] * 3
        assert [daemon.count_runs(seed) for seed in (1, 2, 3)] == [1, 1, 1]
        wait_until(lambda: daemon.count_runs(4))
        assert len(daemon.read_log_events("retiring worker")) >= 1
        daemon.kill_process()
        wait_until(lambda: not daemon.find_processes())
        assert not list((daemon.state / "keys/workers").iterdir())


def test_external_cluster_runs_workers_and_outlives_daemon():
    with ProcessTree({"faulty": FAULTY_ENGINES}) as cluster:
        install_loopback_guard(cluster)
        security, pem = Security.temporary(), str(cluster.directory / "dask.pem")
        Path(pem).write_text(security.tls_worker_cert + security.tls_worker_key)
        options = [
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--protocol",
            "tls",
        ]
        options += ["--tls-ca-file", pem, "--tls-cert", pem, "--tls-key", pem]
        options += ["--scheduler-file", scheduler_file := cluster.directory / "scheduler.json"]
        with (log := cluster.directory / "log").open("wb") as output:
            dask_processes = [
                cluster.spawn_process(
                    sys.executable,
                    "-m",
                    f"distributed.cli.dask_{role}",
                    *options,
                    *extra_options,
                    stderr=output,
                )
                for role, extra_options in [("scheduler", ["--port", "0"]), ("worker", ["--no-nanny"])]
            ]
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        farm = {
            "scheduler": json.loads(scheduler_file.read_text())["address"],
            "min_workers": 1,
            "max_workers": 1,
        }
        with start_farm_daemon(**farm, tls={"ca_file": pem, "cert": pem, "key": pem}) as (daemon, client):
            assert is_model(client.solve(encode_dimacs(LARGE), timeout=TIMEOUT_SECONDS).model, LARGE)
            # Dask logs the arguments of a failed task.
            cluster.find_processes("portfolio-work")[0].kill()
            assert "status -9" in wait_until(lambda: daemon.read_log_events("farm worker failed"))[0]["cause"]
            wait_until(lambda: "Compute Failed" in log.read_text())
            assert not contains_secret_key(log.read_text() + daemon.log.read_text(), daemon)

            find_farm_process(daemon).kill()
            submit_gated_job(client, 1)
            wait_until(lambda: cluster.count_runs(1))
            daemon.kill_process()
            wait_until(
                lambda: not daemon.find_processes() and len(cluster.find_processes()) == len(dask_processes)
            )
        for process in dask_processes:
            assert process.poll() is None
            process.kill()
            process.wait()


def decode_dask_config(value):
    """Dask passes its configuration to other processes as base64 in the environment."""
    try:
        return str(dask.config.deserialize(value))
    except ValueError:
        return ""


class Slurm(ProcessTree):
    def run_command(self, *command):
        return subprocess.check_output(command, env=self.env, text=True, timeout=TIMEOUT_SECONDS)

    def list_jobs(self, states):
        return self.run_command("squeue", "--noheader", "--format", "%i", "--states", states).split()

    def read_job_log(self, job_id):
        return (self.directory / f"portfolio-{job_id}.err").read_text()

    def start_farm(self, **farm):
        options = {"log_directory": str(self.directory), "worker_extra_args": ["--host", "127.0.0.1"]}
        return start_farm_daemon(
            {"SLURM_CONF": self.env["SLURM_CONF"]},
            scheduler="slurm",
            options=options,
            shared_dir=str(self.directory),
            **farm,
        )


@pytest.fixture(scope="module")
def slurm():
    require_dependency(os.geteuid() == 0 and shutil.which("slurmctld"), "root and Slurm")
    with Slurm() as slurm:
        directory = slurm.directory / "slurm"
        slurm.env["SLURM_CONF"] = str(directory / "slurm.conf")
        with slurm.spawn_process(
            ROOT / "deploy/slurm/one-node.sh", directory, stdout=subprocess.PIPE
        ) as script:
            assert b"ready" in script.stdout.readline()
            yield slurm
            script.terminate()


def test_slurm_job_survives_scancel_and_allocations_end_with_daemon(slurm):
    # The node fits one allocation, so the second stays pending in Slurm's queue.
    with slurm.start_farm(cores=2, min_workers=2, max_workers=2) as (daemon, client):
        job = submit_gated_job(client, 1)
        wait_until(lambda: daemon.count_runs(1))
        (batch_job_id,) = slurm.list_jobs("running")
        exposed_text = (
            slurm.run_command("scontrol", "write", "batch_script", batch_job_id, "-") + daemon.log.read_text()
        )
        exposed_text += slurm.run_command("scontrol", "show", "job", batch_job_id) + slurm.read_job_log(
            batch_job_id
        )
        exposed_text += " ".join(word for process in daemon.find_processes() for word in process.cmdline())
        assert not contains_secret_key(exposed_text, daemon)
        (key_file,) = slurm.directory.glob(".portfolio-farm-*.pem")
        assert key_file.stat().st_mode & 0o777 == 0o600
        assert_certificate_required(int(re.search(r"tls://127.0.0.1:(\d+)", exposed_text)[1]))

        allocations = [
            process
            for process in daemon.find_processes()
            if process.environ().get("SLURM_JOB_ID") == batch_job_id
        ]
        for value in (value for process in allocations for value in process.environ().values()):
            assert "PRIVATE KEY" not in value + decode_dask_config(value)
        slurm.run_command("scancel", batch_job_id)
        wait_until(lambda: not set(allocations) & set(daemon.find_processes()))
        daemon.open_gate(1)
        assert job.result().status == "sat"

        wait_until(lambda: slurm.list_jobs("pending"))
        daemon.kill_process()
        wait_until(lambda: not daemon.find_processes() and not slurm.list_jobs("pending,running,completing"))


def test_slurm_worker_drains_and_is_replaced_before_walltime(slurm):
    settings = {"min_workers": 1, "max_workers": 1, "allocation_seconds": 600, "notice_seconds": 599}
    with slurm.start_farm(**settings) as (daemon, _):
        wait_until(lambda: len(daemon.read_log_events("worker requested")) > 1)
        batch_job_id = daemon.read_log_events("worker requested")[0]["batch_job"]
        assert "TimeLimit=00:10:00" in slurm.run_command("scontrol", "show", "job", batch_job_id)
        assert '"event": "draining"' in slurm.read_job_log(batch_job_id)
        assert not daemon.read_log_events("farm worker failed")
        daemon.process.terminate()
        assert daemon.process.wait(TIMEOUT_SECONDS) == 0
        wait_until(lambda: not daemon.find_processes() and not slurm.list_jobs("pending,running,completing"))
        assert not list(slurm.directory.glob(".portfolio-farm-*.pem"))


def assert_certificate_required(port):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    connection = context.wrap_socket(socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS))
    with connection, pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"):
        connection.recv(1)


@pytest.mark.parametrize(
    ("scheduler", "program", "walltime"),
    [
        ("slurm", "sbatch", "-t 04:00:00"),
        ("lsf", "bsub", "-W 04:00\n"),
        ("sge", "qsub", "h_rt=04:00:00"),
        ("pbs", "qsub", "walltime=04:00:00"),
        ("moab", "msub", "walltime=04:00:00"),
        ("oar", "oarsub", "walltime=04:00:00"),
        ("htcondor", "condor_submit", ""),
    ],
)
def test_batch_script_has_key_paths_and_no_key_material(scheduler, program, walltime, tmp_path, monkeypatch):
    security, pem = Security.temporary(), tmp_path / "dask.pem"
    pem.write_text(security.tls_worker_cert + security.tls_worker_key)
    options = {
        "lsf": {"use_stdin": True, "lsf_units": "mb"},
        "oar": {"memory_per_core_property_name": "memcore"},
        "htcondor": {"disk": "1GB"},
    }.get(scheduler, {})
    farm = Farm(scheduler=scheduler, options=options, tls=dict.fromkeys(["ca_file", "cert", "key"], str(pem)))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigError, match=f"needs {program}"):
        create_job_factory(farm, "tls://127.0.0.1:1")
    (tmp_path / program).touch(0o700)
    script = create_job_factory(farm, "tls://127.0.0.1:1")(name="one").job_script()
    assert (walltime in script, f"--tls-key {pem}" in script, "PRIVATE" in script) == (True, True, False)


@pytest.mark.parametrize(
    ("farm", "message_pattern"),
    [
        ({"scheduler": "slrum"}, "farm.scheduler: String should match"),
        ({"scheduler": "tcp://127.0.0.1:8786"}, "use tls://, or set trust_network"),
        ({"scheduler": "tls://127.0.0.1:8786"}, "8786 needs tls"),
        ({"min_workers": 5}, "must not exceed max_workers"),
        ({"allocation_seconds": 600}, "must be less than allocation_seconds"),
    ],
)
def test_invalid_farm_setting_is_rejected(farm, message_pattern):
    with pytest.raises(ConfigError, match=message_pattern):
        load_config(None, farm=farm)


@pytest.mark.parametrize(
    ("settings", "prelude", "message_pattern"),
    [
        ({"bind": BIND}, "sys.modules['dask_jobqueue'] = None", r"pip install .*\[farm\]"),
        ({}, "", "set bind to tcp://"),
        ({"bind": BIND}, "", "farm: options: .* 'qeueu'"),
    ],
)
def test_daemon_exits_on_unusable_farm_config(settings, prelude, message_pattern, tmp_path):
    farm = {"scheduler": "slurm", "options": {"qeueu": "short"}}
    (config := tmp_path / "config.yaml").write_text(json.dumps({"farm": farm, "cores": 0, **settings}))
    program = f"import sys\n{prelude}\nfrom portfolio.cli import start\nstart()"
    command = [sys.executable, "-c", program, "serve", "--config", config, "--state-dir", tmp_path]
    serve = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False)
    assert serve.returncode == 16
    assert re.search(message_pattern, serve.stderr.splitlines()[-1])


@pytest.mark.parametrize("name", Farm.model_fields)
def test_default_config_documents_farm_setting(name):
    assert re.search(rf"# .*\n  {name}:", (ROOT / "config.yaml").read_text())


def test_daemon_and_worker_do_not_import_dask():
    program = "import sys, portfolio.cli.serve, portfolio.cli.worker; sys.exit('dask' in sys.modules)"
    assert (
        subprocess.run([sys.executable, "-c", program], timeout=TIMEOUT_SECONDS, check=False).returncode == 0
    )
