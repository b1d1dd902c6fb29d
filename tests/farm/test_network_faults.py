import pytest

from portfolio.generators import generate_ksat
from tests.farm.network import CUBE_DEPTH, Host
from tests.farm.stalling_engines import UNGATED_SUBTASKS
from tests.support.formulas import EASY, LARGE, encode_dimacs, is_model
from tests.support.processes import TIMEOUT_SECONDS, wait_until


def start_gated_job(network, seed, formula=EASY):
    job = network.client.submit(encode_dimacs(formula), engines=["gated"], seed=seed, timeout=TIMEOUT_SECONDS)
    wait_until(lambda: network.daemon.count_runs(seed))
    return job


def disconnect_until_unregistered(network, host):
    host.disconnect_link()
    wait_until(lambda: host.name not in network.get_workers())


def test_job_fails_over_and_back_without_second_input_transfer(network):
    initial_bytes = {host: host.received_bytes for host in network.hosts}
    job = start_gated_job(network, 1, LARGE)
    (first_host,) = network.list_busy_hosts()
    disconnect_until_unregistered(network, first_host)
    wait_until(lambda: network.daemon.count_runs(1) == 2)
    (second_host,) = network.list_busy_hosts()
    first_host.reconnect_link()
    wait_until(lambda: first_host.name in network.get_workers())
    second_host.kill_worker()
    wait_until(lambda: network.daemon.count_runs(1) == 3)
    network.daemon.open_gate(1)
    assert is_model(job.result().model, LARGE)
    assert network.client.solve(encode_dimacs(LARGE), engines=["kissat"], cache=False).status == "sat"
    assert 1 < (first_host.received_bytes - initial_bytes[first_host]) / len(encode_dimacs(LARGE)) < 1.5
    wait_until(lambda: not second_host.pids)


def test_result_is_delivered_after_short_partition(network):
    job = start_gated_job(network, 2)
    (host,) = network.list_busy_hosts()
    host.disconnect_link()
    network.daemon.open_gate(2)
    wait_until(lambda: not network.daemon.find_processes("gated"))
    host.reconnect_link()
    assert is_model(job.result().model, EASY)


def inject_fault(network, seed, fault):
    """Inject `fault` on a busy host after a stalling engine has run `UNGATED_SUBTASKS` subtasks."""
    wait_until(lambda: network.daemon.count_runs(seed) > UNGATED_SUBTASKS)
    host = network.list_busy_hosts()[0]
    fault(host)
    wait_until(lambda: host.name not in network.get_workers())
    network.daemon.open_gate(seed)
    host.reconnect_link()


def test_samples_after_partition_match_single_worker(network, client):
    options = {"samples": 20_000, "guarantee": "heuristic", "seed": 3, "cache": False}
    job = network.client.submit(encode_dimacs(EASY), "sample", engines=["stalling-samplesat"], **options)
    inject_fault(network, 3, Host.disconnect_link)
    expected = client.submit(encode_dimacs(EASY), "sample", engines=["samplesat"], **options).result()
    assert (expected.status, len(expected.samples)) == ("sampled", 20_000)
    assert job.result().samples == expected.samples


@pytest.mark.parametrize(("fault", "seed"), [(Host.disconnect_link, 4), (Host.kill_worker, 5)])
def test_cubes_prove_unsat_despite_host_failure(network, fault, seed):
    job = network.client.submit(encode_dimacs(generate_ksat(150, 750)), engines=["cubes"], seed=seed)
    inject_fault(network, seed, fault)
    assert (job.result().status, job.result().engine) == ("unsat", "cubes")
    # The failed host's cube was solved a second time.
    assert network.daemon.count_runs(seed) > 2**CUBE_DEPTH
