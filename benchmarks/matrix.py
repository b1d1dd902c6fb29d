"""Measure time and peak memory of every job kind and interface at three sizes, against a baseline.

Requires `kissat` and `depqbf` on PATH, and an idle machine: memory is the system-wide increase.
"""

import argparse
import asyncio
import inspect
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.matrix_cases import CASES, TIMEOUT_SECONDS, Command, Job
from benchmarks.running import PORTFOLIO, describe_machine, start_warm_daemon, time_command
from portfolio.client import AsyncClient, Client

_ANSWER_EXIT_CODES = (0, 2, 10, 20, 123)
_HEADING = "| Job | Size | Peer or floor | Its cost | Private | Local | TCP | Client: private | Local | TCP |"

ClientSettings = dict[str, str]
"""Keyword arguments of `Client`. An empty endpoint selects a private daemon."""


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int
    answered: bool

    def __str__(self) -> str:
        return (
            f"{self.seconds:.{2 + (self.seconds < 0.01)}f} / {self.peak_bytes >> 20}"
            if self.answered
            else "none"
        )


def read_memory_usage() -> int:
    return 1024 * sum(map(int, re.findall(r"(?:AnonPages|Shmem): +(\d+)", Path("/proc/meminfo").read_text())))


def wait_for_stable_memory() -> int:
    """Return the memory usage once it is stable, after the previous run's processes have exited."""
    previous_bytes, current_bytes = sys.maxsize, read_memory_usage()
    while abs(previous_bytes - current_bytes) > 1 << 20:
        time.sleep(0.04)
        previous_bytes, current_bytes = current_bytes, read_memory_usage()
    return current_bytes


def measure_cost(action: Callable[[], bool]) -> Cost:
    peak_bytes = baseline_bytes = wait_for_stable_memory()
    stop_event = threading.Event()

    def poll_memory() -> None:
        nonlocal peak_bytes
        while not stop_event.wait(0.02):
            peak_bytes = max(peak_bytes, read_memory_usage())

    (monitor := threading.Thread(target=poll_memory)).start()
    start = time.perf_counter()
    has_answer = action()
    seconds = time.perf_counter() - start
    stop_event.set()
    monitor.join()
    return Cost(seconds, peak_bytes - baseline_bytes, has_answer)


def measure_command(arguments: Command) -> Cost:
    return measure_cost(
        lambda: time_command([*map(str, arguments)], TIMEOUT_SECONDS).exit_code in _ANSWER_EXIT_CODES
    )


def measure_cli(arguments: Command, settings: ClientSettings, program: str = PORTFOLIO) -> Cost:
    options = [f"--{name.replace('endpoint', 'connect')}={value}" for name, value in settings.items()]
    return measure_command([program, *arguments, *options])


def measure_client(call: Callable[[Any], Any], settings: dict[str, Any]) -> Cost:
    def run_blocking_client() -> bool:
        with Client(**settings) as client:
            return call(client) is not None

    async def run_async_client() -> bool:
        async with AsyncClient(**settings) as client:
            return await call(client) is not None

    return (
        measure_cost(lambda: asyncio.run(run_async_client()))
        if inspect.iscoroutinefunction(call)
        else measure_cost(run_blocking_client)
    )


@cache
def measure_import(modules: str) -> Cost:
    return sorted(measure_command([sys.executable, "-c", f"import {modules}"]) for _ in range(5))[2]


def format_cell(cost: Cost, baseline: Cost, startup_seconds: float = 0.0) -> str:
    """Format `cost`, in bold if its time exceeds twice the sum of the baseline's and `startup_seconds`."""
    is_slower = baseline.answered and (
        not cost.answered or cost.seconds > 2 * (baseline.seconds + startup_seconds)
    )
    return f"**{cost}**" if is_slower else str(cost)


@contextmanager
def open_interfaces() -> Iterator[list[ClientSettings]]:
    """Yield settings for a private daemon, a warm daemon over IPC, and the same daemon over CURVE."""
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        tcp_endpoint = f"tcp://127.0.0.1:{probe_socket.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as directory:
        (config := Path(directory, "config.yaml")).write_text(
            f"{{bind: '{tcp_endpoint}', keys_dir: {directory}/keys, learn: false}}"
        )
        subprocess.run(
            [PORTFOLIO, "keys", "--config", config, "--client", "c", "--out", directory],
            check=True,
            capture_output=True,
        )
        with start_warm_daemon("--config", str(config)) as daemon:
            yield [
                {"endpoint": ""},
                {"endpoint": daemon.endpoint},
                {"endpoint": tcp_endpoint, "key": f"{directory}/c.key"},
            ]


def measure_job(job: Job, interfaces: Sequence[ClientSettings]) -> list[object]:
    peer_cost = measure_command(job.peer)
    private_startup, warm_startup = (
        measure_import("numpy, pydantic, zmq").seconds,
        measure_import("zmq").seconds,
    )
    cli_cells = [
        format_cell(
            measure_cli([*job.arguments, "--no-cache"], settings, job.program),
            peer_cost,
            warm_startup if settings["endpoint"] else private_startup,
        )
        for settings in interfaces
    ]
    client_cells = [
        format_cell(
            measure_client(job.call, settings), peer_cost, 0.0 if settings["endpoint"] else private_startup
        )
        for settings in interfaces
    ]
    return [peer_cost, *cli_cells, *client_cells]


def generate_history_rows(interfaces: Sequence[ClientSettings]) -> Iterator[list[object]]:
    """Measure requests to a persistent daemon as its job history grows."""
    baseline, submitted_count = measure_import("zmq"), 0
    with Client(interfaces[-1]["endpoint"], key=interfaces[-1]["key"]) as client:
        for job_count in (10, 3000, 30_000):
            jobs = [client.submit([[index + 1]]) for index in range(job_count - submitted_count)]
            last_job_id, submitted_count = [job.result() for job in jobs][-1].job or "", job_count
            calls: dict[str, Callable[[Client], object]] = {
                "jobs": Client.jobs,
                f"result {last_job_id}": partial(Client.look, job_id=last_job_id),
            }
            if job_count == 30_000:
                calls[f"cancel {last_job_id}"] = partial(_cancel_job, job_id=last_job_id)
                calls |= {
                    "health": Client.health,
                    "engines": Client.engines,
                    "cache clear": Client.clear_cache,
                }
            for subcommand, call in calls.items():
                cli_cells = [
                    format_cell(measure_cli(subcommand.split(), settings), baseline)
                    for settings in interfaces
                ]
                client_cells = [
                    format_cell(measure_client(call, settings), baseline) for settings in interfaces
                ]
                yield [
                    subcommand.removesuffix(f" {last_job_id}"),
                    job_count,
                    "`import zmq`",
                    baseline,
                    "",
                    *cli_cells,
                    "",
                    *client_cells,
                ]


def _cancel_job(client: Client, job_id: str) -> object:
    (job := client.job(job_id)).cancel()
    return job.result()


def generate_local_rows() -> Iterator[list[object]]:
    """Measure commands that run without a daemon, and first runs with an empty Numba cache."""
    for size in (100, 10**5, 10**6):
        code = f"import numpy, sys; numpy.random.randint({size}, size={size} * 17).tofile(sys.stdout, ' ')"
        baseline, cost = (
            measure_command([sys.executable, "-c", code]),
            measure_command([PORTFOLIO, "generate", "ksat", "-n", size]),
        )
        yield ["generate", size, "NumPy, printing numbers", baseline, format_cell(cost, baseline)]
    with tempfile.TemporaryDirectory() as directory:
        baseline = measure_import("numpy, pydantic, zmq")
        keys_command = [PORTFOLIO, "keys", "--state-dir", directory, "--client", "c", "--out", directory]
        yield [
            "keys",
            1,
            "A private daemon's imports",
            baseline,
            format_cell(measure_command(keys_command), baseline),
        ]
    for name, size_index in (
        ("solve", 0),
        ("solve", 1),
        ("count", 0),
        ("sample CSV", 0),
        ("check", 0),
        ("check", 1),
        ("explain core", 0),
    ):
        with tempfile.TemporaryDirectory() as directory:
            size = CASES[name].sizes[size_index]
            arguments = [PORTFOLIO, *CASES[name].create_job(Path(directory), size).arguments]
            warm_cost, cold_cost = (
                measure_command(arguments),
                measure_command(["env", f"NUMBA_CACHE_DIR={directory}", *arguments]),
            )
            yield [f"first {name}", size, "A later run", warm_cost, format_cell(cold_cost, warm_cost)]
    with tempfile.TemporaryDirectory() as directory:
        warm_cost, cold_cost = (
            measure_cost(partial(_start_and_solve, prefix))
            for prefix in ([], [f"NUMBA_CACHE_DIR={directory}"])
        )
        yield [
            "first serve, until it answers",
            1,
            "A later run",
            warm_cost,
            format_cell(cold_cost, warm_cost),
        ]


def _start_and_solve(environment: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as state_directory:
        arguments = ["env", *environment, PORTFOLIO, "serve", "--state-dir", state_directory]
        with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as daemon:
            try:
                with Client(f"ipc://{state_directory}/daemon.sock") as client:
                    return client.solve([[1, 2], [-1, -2]], timeout=TIMEOUT_SECONDS).status == "sat"
            finally:
                daemon.terminate()


def generate_rows(names: list[str]) -> Iterator[list[object]]:
    with open_interfaces() as interfaces:
        for name in (name for name in names if name in CASES):
            for size in CASES[name].sizes:
                with tempfile.TemporaryDirectory() as directory:
                    yield [
                        name,
                        size,
                        CASES[name].peer,
                        *measure_job(CASES[name].create_job(Path(directory), size), interfaces),
                    ]
        if "history" in names:
            yield from generate_history_rows(interfaces[1:])
    if "local" in names:
        yield from generate_local_rows()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*CASES, "history", "local"], metavar="JOB")
    names = parser.parse_args().names
    print(describe_machine())
    for modules in ("zmq", "numpy, pydantic, zmq"):
        print(f"import {modules}: {measure_import(modules)}")
    print("", _HEADING, "|---" * (_HEADING.count("|") - 1) + "|", sep="\n")
    for cells in generate_rows(names):
        cell_texts = (f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells)
        print("|", " | ".join(cell_texts), "|", flush=True)


if __name__ == "__main__":
    main()
