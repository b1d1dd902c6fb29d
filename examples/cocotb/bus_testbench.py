"""Drives a design with legal transactions from the daemon. Run it with `python bus_testbench.py`."""

import sys
from collections import Counter
from pathlib import Path

import cocotb
from cocotb.triggers import Timer
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

from portfolio.client import Client

BUS_SOURCE = Path(__file__).resolve().parents[1] / "hardware/bus.v"
TRANSACTION_COUNT = 5000


@cocotb.test()
async def test_sampled_transactions_are_legal(bus):
    kind_counts = Counter()
    with Client() as client:
        # Deriving the seed from cocotb's makes the transactions reproducible.
        seed = cocotb.RANDOM_SEED % 2**31
        for batch in client.sample_batches(
            BUS_SOURCE, TRANSACTION_COUNT, seed=seed, guarantee="exact", timeout=120
        ):
            for transaction in batch.samples:
                for port, value in transaction.items():
                    bus[port].value = value
                await Timer(1, "ns")
                assert bus.ok.value == 1
                kind_counts[transaction["kind"]] += 1
    assert kind_counts.total() == TRANSACTION_COUNT
    assert kind_counts.keys() == {0, 1, 2}


if __name__ == "__main__":
    runner = get_runner("icarus")
    runner.build(sources=[BUS_SOURCE], hdl_toplevel="bus", timescale=("1ns", "1ps"))
    results = runner.test(hdl_toplevel="bus", test_module=Path(__file__).stem)
    test_count, failure_count = get_results(results)
    sys.exit(failure_count or not test_count)
