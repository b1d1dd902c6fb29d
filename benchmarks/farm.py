"""Measures the slot utilisation and saturation of one real daemon with simulated workers, over CURVE."""

import argparse
import asyncio
import io
import itertools
import multiprocessing
import resource
import socket
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing, contextmanager
from pathlib import Path

import psutil

from benchmarks.farm_workers import Recording, Simulator, record_worker, start_workerless_daemon
from benchmarks.running import describe_machine
from portfolio.client import AsyncClient
from portfolio.daemon.keyring import Keyring
from portfolio.formats.dimacs import write_dimacs
from portfolio.generators import generate_ksat
from portfolio_protocol.keys import Key

VARIABLE_COUNT = 1000
CLIENT_COUNT = 8
BACKLOG_FACTOR = 1.25
"""The number of pending jobs per slot."""

TARGET_UTILISATION = 0.9
MIN_MEASUREMENT_SECONDS = 15


def generate_hard_formula() -> bytes:
    write_dimacs(generate_ksat(VARIABLE_COUNT, 4500), file := io.BytesIO())
    return file.getvalue()


def submit_jobs_forever(endpoint: str, pending_count: int) -> None:
    formula, job_numbers = generate_hard_formula(), itertools.count()

    async def submit_jobs_sequentially(client: AsyncClient) -> None:
        while (result := await client.solve(b"c %d\n%b" % (next(job_numbers), formula))).status == "sat":
            pass
        print(f"expected status sat, got {result.status}: {result.message}")

    async def submit_jobs_concurrently() -> None:
        async with AsyncExitStack() as stack:
            clients = [
                await stack.enter_async_context(AsyncClient(endpoint, patience=600))
                for _ in range(CLIENT_COUNT)
            ]
            await asyncio.gather(
                *(submit_jobs_sequentially(clients[index % CLIENT_COUNT]) for index in range(pending_count))
            )

    asyncio.run(submit_jobs_concurrently())


@contextmanager
def start_loaded_daemon(pending_count: int) -> Iterator[tuple[psutil.Process, str, Key]]:
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        endpoint = f"tcp://127.0.0.1:{probe_socket.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as state_directory:
        (keyring := Keyring(Path(state_directory, "keys"))).create_daemon_key()
        with (
            keyring.issue_farm_key() as key,
            start_workerless_daemon(state_directory, "--bind", endpoint, "--metrics-port", "0") as daemon,
        ):
            client_process = multiprocessing.get_context("spawn").Process(
                target=submit_jobs_forever, args=(daemon.endpoint, pending_count), daemon=True
            )
            client_process.start()
            try:
                yield psutil.Process(daemon.pid), endpoint, key
            finally:
                client_process.kill()


def measure_utilisation(recording: Recording, worker_count: int, slot_count: int, job_seconds: float) -> bool:
    """Print a table row, and return whether utilisation exceeds the target, after a warm-up period."""
    duration = max(job_seconds, MIN_MEASUREMENT_SECONDS)
    with (
        start_loaded_daemon(int(BACKLOG_FACTOR * worker_count * slot_count)) as (daemon, endpoint, key),
        closing(Simulator(recording, bytes(VARIABLE_COUNT // 8), job_seconds)) as simulator,
    ):
        for _ in range(worker_count):
            simulator.add_worker(endpoint, key, slot_count)
            simulator.run_for(duration / 4 / worker_count)
        simulator.run_for(duration * 3 / 4)
        simulator.message_count, simulator.release_latencies, utilisations = 0, [], []
        start, simulator_process = time.monotonic(), psutil.Process()
        daemon.cpu_percent(), simulator_process.cpu_percent()
        while (elapsed_seconds := time.monotonic() - start) < duration:
            simulator.run_for(0.1)
            utilisations.append(simulator.busy_slots / (worker_count * slot_count))
        latency = (
            f"{1000 * statistics.median(simulator.release_latencies):.0f} ms"
            if simulator.release_latencies
            else "no releases"
        )
        rates = (
            f"{event_count / elapsed_seconds:.0f}"
            for event_count in (len(simulator.release_latencies), simulator.message_count)
        )
        cpu_percentages = (f"{process.cpu_percent():.0f}%" for process in (daemon, simulator_process))
        row = (
            worker_count,
            f"{job_seconds:g} s",
            f"{statistics.mean(utilisations):.1%}",
            *rates,
            latency,
            simulator.rejoin_count,
        )
        print("|", " | ".join(map(str, (*row, *cpu_percentages))), "|", flush=True)
        return statistics.mean(utilisations) > TARGET_UTILISATION


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=200)
    parser.add_argument("--slots", type=int, default=16)
    parser.add_argument("--job-seconds", type=float, default=60)
    parser.add_argument(
        "--saturate",
        action="store_true",
        help="then halve --job-seconds, and double --workers, until utilisation is below the target",
    )
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    recording = record_worker(generate_hard_formula())
    print(f"{describe_machine()}; {args.slots} slots, {len(recording.plan.entries)} engines per race\n")
    print("| Workers | Job | Busy | Jobs/s | Messages/s | Answer to release | Rejoins | Daemon | Simulator |")
    print("|---" * 9 + "|")
    if not measure_utilisation(recording, args.workers, args.slots, args.job_seconds):
        raise SystemExit(
            f"slot utilisation is below the target of {TARGET_UTILISATION:.0%}"
            f" with --workers {args.workers}, --slots {args.slots}: see the table row"
        )
    if args.saturate:
        # Each series stops at the first load that saturates the daemon.
        all(
            measure_utilisation(recording, args.workers, args.slots, args.job_seconds / 2**exponent)
            for exponent in range(1, 8)
        )
        all(
            measure_utilisation(recording, args.workers * 2**exponent, args.slots, args.job_seconds)
            for exponent in range(1, 5)
        )


if __name__ == "__main__":
    main()
