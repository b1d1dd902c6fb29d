"""Each worker has one core, so a job needs several workers to run attempts concurrently."""

from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from portfolio.generators import generate_ksat
from tests.farm.stalling_engines import UNGATED_SUBTASKS
from tests.support.formulas import EASY, INTRACTABLE, encode_dimacs
from tests.support.processes import TIMEOUT_SECONDS, wait_until

FIFO = Path(__file__).parents[2] / "examples/hardware/fifo.v"


def is_running_on_all_hosts(network, *engines):
    names_by_host = ({psutil.Process(int(pid)).name() for pid in host.pids} for host in network.hosts)
    with suppress(psutil.Error):
        return all(process_names.intersection(engines) for process_names in names_by_host)


def test_engines_of_one_job_run_on_both_workers(network):
    job = network.client.submit(INTRACTABLE, engines=["kissat", "cadical"], timeout=TIMEOUT_SECONDS)
    wait_until(lambda: is_running_on_all_hosts(network, "kissat", "cadical"))
    job.cancel()
    assert job.result().status == "cancelled"
    wait_until(lambda: not network.list_busy_hosts())


def test_distributed_samples_match_single_worker(network, client):
    options = {"samples": 30_000, "guarantee": "heuristic", "seed": 11, "cache": False}
    job = network.client.submit(encode_dimacs(EASY), "sample", engines=["stalling-samplesat"], **options)
    wait_until(lambda: network.daemon.count_runs(11) == UNGATED_SUBTASKS + 2)
    network.daemon.open_gate(11)
    expected = client.submit(encode_dimacs(EASY), "sample", engines=["samplesat"], **options).result()
    assert job.result().samples == expected.samples


@pytest.mark.parametrize("ratio", [4.2, 5])
def test_distributed_cubes_match_kissat(network, client, ratio):
    formula, seed = encode_dimacs(generate_ksat(150, round(150 * ratio), seed=4)), round(10 * ratio)
    job = network.client.submit(formula, engines=["cubes"], seed=seed, timeout=TIMEOUT_SECONDS)
    wait_until(lambda: job.done() or network.daemon.count_runs(seed) == UNGATED_SUBTASKS + 2)
    network.daemon.open_gate(seed)
    assert job.result().status == client.solve(formula, engines=["kissat"]).status


def test_distributed_count_rounds_match_single_process(network):
    options = {"engines": ["slow-rounds"], "epsilon": 0.8, "seed": 12, "timeout": TIMEOUT_SECONDS}
    job = network.client.submit(encode_dimacs(EASY), "count", **options)
    wait_until(lambda: network.daemon.count_runs(12) == UNGATED_SUBTASKS + 2)
    network.daemon.open_gate(12)
    expected = network.client.count(encode_dimacs(EASY), **options | {"engines": ["approxmc"]})
    assert (job.result().count, job.result().interval) == (expected.count, expected.interval)


def test_properties_are_checked_on_both_workers(network):
    job = network.client.submit(FIFO, "check", engines=["bmc"], timeout=TIMEOUT_SECONDS)
    wait_until(lambda: is_running_on_all_hosts(network, "bmc"))
    job.cancel()
    assert [verdict.status for verdict in job.result().properties] == ["cancelled"] * 3
