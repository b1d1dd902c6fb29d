"""A daemon and its workers on separate simulated hosts: network namespaces joined by a bridge."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.processes import FAULTY_ENGINES, PORTFOLIO, Daemon, require_dependency, run_cli, wait_until

ENDPOINT = "tcp://10.77.0.1:5555"
STALLING_ENGINES = Path(__file__).with_name("stalling_engines.py").read_text()
CUBE_DEPTH = 3


def run_ip(command):
    return subprocess.run(["ip", *command.split()], check=True, capture_output=True, timeout=30).stdout


@contextmanager
def create_namespace(name):
    run_ip(f"netns add {name}")
    try:
        yield name
    finally:
        for pid in run_ip(f"netns pids {name}").split():
            with suppress(psutil.Error):
                psutil.Process(int(pid)).kill()
        run_ip(f"netns delete {name}")


class Host:
    """Runs one worker called `name`, with the daemon's state directory hidden by a tmpfs mount."""

    def __init__(self, daemon, bridge_namespace, name, namespace, address):
        self.name, self.process = name, None
        self._daemon, self._bridge_namespace, self._namespace = daemon, bridge_namespace, namespace
        run_ip(
            f"-n {bridge_namespace} link add {name} up master switch"
            f" type veth peer name eth0 netns {namespace}"
        )
        run_ip(f"-n {namespace} address add {address}/24 dev eth0")
        run_ip(f"-n {namespace} link set eth0 up")

    def start_worker(self, *options):
        directory = self._daemon.directory
        hide_state = ["sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', self._daemon.state]
        arguments = ["worker", "--connect", ENDPOINT, "--key", directory / "hosts.key", "--name", self.name]
        arguments += ["--config", directory / "config.yaml", "--cores", "1", *options]
        with self._daemon.log.open("ab") as log:
            self.process = self._daemon.spawn_process(
                "ip", "netns", "exec", self._namespace, *hide_state, PORTFOLIO, *arguments, stderr=log
            )

    def kill_worker(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def disconnect_link(self):
        """Drop all packets without notifying either endpoint."""
        run_ip(f"-n {self._bridge_namespace} link set {self.name} nomaster")

    def reconnect_link(self):
        run_ip(f"-n {self._bridge_namespace} link set {self.name} master switch")
        # Without the flush, the next ARP request for the daemon's address takes up to 1 s.
        run_ip(f"-n {self._namespace} neighbour flush all")

    @property
    def pids(self):
        return run_ip(f"netns pids {self._namespace}").split()

    @property
    def received_bytes(self):
        links = json.loads(run_ip(f"-n {self._namespace} -json -stats link show eth0"))
        return links[0]["stats64"]["rx"]["bytes"]


class Network:
    def __init__(self, daemon, client, hosts):
        self.daemon, self.client, self.hosts = daemon, client, hosts

    def get_workers(self):
        """Return the workers registered with the daemon, by name."""
        return {worker["name"]: worker for worker in self.client.engines()}

    def list_busy_hosts(self):
        workers = self.get_workers()
        return [host for host in self.hosts if workers.get(host.name, {}).get("jobs")]

    def reset_hosts(self):
        """Reconnect every host, restart exited workers, and wait until all workers are idle."""
        for host in self.hosts:
            host.reconnect_link()
            if host.process is None or host.process.poll() is not None:
                wait_until(lambda host=host: host.name not in self.get_workers())
                host.start_worker()
        wait_until(lambda: len(self.get_workers()) == len(self.hosts) and not self.list_busy_hosts())


@contextmanager
def create_network(host_count, **settings):
    require_dependency(os.geteuid() == 0 and shutil.which("ip"), "root and iproute2")
    cubes_config = {"options": {"then": "stalling", "depth": CUBE_DEPTH}}
    config = {
        "bind": ENDPOINT,
        "cores": 0,
        "lease_seconds": 2,
        "engines": {"cubes": cubes_config},
        **settings,
    }
    daemon = Daemon(plugins={"faulty": FAULTY_ENGINES, "stalling": STALLING_ENGINES}, config=config)
    run_cli("keys", "--state-dir", daemon.state, "--out", daemon.directory, "--worker", "hosts")
    with ExitStack() as stack:
        bridge_namespace = stack.enter_context(create_namespace(f"portfolio-{daemon.directory.name}"))
        run_ip(f"-n {bridge_namespace} link add switch address 02:00:00:00:00:01 up type bridge")
        run_ip(f"-n {bridge_namespace} address add 10.77.0.1/24 dev switch")
        daemon.launcher = ["ip", "netns", "exec", bridge_namespace]
        stack.enter_context(daemon)
        network = Network(daemon, stack.enter_context(daemon.connect_client()), [])
        for host_number in range(2, 2 + host_count):
            namespace = stack.enter_context(create_namespace(f"{bridge_namespace}-{host_number}"))
            network.hosts.append(
                Host(daemon, bridge_namespace, f"host{host_number}", namespace, f"10.77.0.{host_number}")
            )
            stack.callback(network.hosts[-1].kill_worker)
        yield network
