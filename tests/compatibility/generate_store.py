"""Writes `released_store/` and `released_results.json` with the daemon and the client of commit 1a5695c.

Run it with the Python of an environment in which that commit is installed:

    /path/to/1a5695c/.venv/bin/python tests/compatibility/generate_store.py

1. A daemon with a worker runs `FINISHED_JOBS`.
2. It restarts with no worker and accepts `QUEUED_JOBS`. Its state directory is the fixture.
3. A daemon on a copy of the fixture runs the queued jobs and answers `CACHE_QUERIES`.

The JSON file has each request and the released daemon's result. Do not regenerate either to make a test pass.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from itertools import combinations
from pathlib import Path
from unittest.mock import patch

from portfolio.client import Client

OUTPUT_DIRECTORY = Path(__file__).parent


def format_dimacs(clauses):
    variable_count = max(abs(literal) for clause in clauses for literal in clause)
    lines = [" ".join(map(str, [*clause, 0])) for clause in clauses]
    return "\n".join([f"p cnf {variable_count} {len(clauses)}", *lines, ""])


def build_pigeonhole(pigeon_count, hole_count):
    rows = [[pigeon * hole_count + hole + 1 for hole in range(hole_count)] for pigeon in range(pigeon_count)]
    columns = zip(*rows, strict=True)
    return rows + [[-first, -second] for column in columns for first, second in combinations(column, 2)]


def reverse_clauses(clauses):
    return [clause[::-1] for clause in reversed(clauses)]


def build_counter(input_name="enable", active_low=False, extra_latch=False):
    """Return an AIGER counter from 0 to 5. `never_seven` passes, and `never_three` fails in frame 3.

    `active_low` changes the cone of both properties. `extra_latch` adds a latch outside both cones.
    """
    latch_count = 3 + extra_latch
    gates = []

    def add_and(left, right):
        gates.append((2 * (2 + latch_count + len(gates)), left, right))
        return gates[-1][0]

    def add_xor(left, right):
        return add_and(add_and(left, right) ^ 1, add_and(left ^ 1, right ^ 1) ^ 1)

    carry, bits = 2 ^ active_low, [4, 6, 8]
    wraps = add_and(carry, add_and(add_and(4, 6 ^ 1), 8))
    latches = []
    for bit in bits:
        latches.append((bit, add_and(add_xor(bit, carry), wraps ^ 1)))
        carry = add_and(bit, carry)
    latches += [(10, 11)] * extra_latch
    low_bits_set = add_and(4, 6)
    bad_wires = [(add_and(low_bits_set, 8),), (add_and(low_bits_set, 8 ^ 1),)]
    rows = [
        ("aag", 1 + latch_count + len(gates), 1, latch_count, 0, len(gates), 2),
        (2,),
        *latches,
        *bad_wires,
        *gates,
        ("i0", input_name),
        *((f"l{index}", f"bit{index}") for index in range(latch_count)),
        ("b0", "never_seven"),
        ("b1", "never_three"),
    ]
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def make_request(kind, text, **options):
    return {"kind": kind, "input": text, "options": options}


SAT, UNSAT, COUNTED = build_pigeonhole(3, 3), build_pigeonhole(4, 3), build_pigeonhole(3, 4)
UNIQUE_MODEL = [[1, 2], [1, -2], [-1, -2], [2, 3], [-3, -4]]

FINISHED_JOBS = {
    "sat": make_request("solve", format_dimacs(SAT)),
    "unsat": make_request("solve", format_dimacs(UNSAT), engines=["satz"]),
    "certified": make_request("solve", format_dimacs(build_pigeonhole(3, 2)), certify=True),
    "count": make_request("count", format_dimacs(COUNTED), engines=["enumeration"]),
    "sample": make_request("sample", format_dimacs(COUNTED), samples=5, seed=7),
    "check": make_request("check", build_counter(), engines=["ic3"]),
    "explain": make_request("explain", format_dimacs([[1, 2], [-1], [3, 4], [-2]])),
    "error": make_request("solve", "p cnf 2 1\n1 two 0\n"),
}
QUEUED_JOBS = {
    "sat": make_request("solve", format_dimacs(UNIQUE_MODEL), priority=3),
    "uploaded": make_request("solve", format_dimacs(build_pigeonhole(5, 4))),
    "count": make_request("count", format_dimacs(SAT), projection=[1, 2, 3, 4], weights={1: "1/4", -1: "3"}),
    "sample": make_request("sample", format_dimacs(SAT), samples=5, seed=11),
    "check": make_request("check", build_counter("step"), shortest=True),
}
CACHE_QUERIES = {
    **{f"{name}_by_bytes": request for name, request in FINISHED_JOBS.items() if name != "error"},
    "sat_by_fingerprint": make_request("solve", format_dimacs(reverse_clauses(SAT))),
    "unsat_by_fingerprint": make_request("solve", format_dimacs(reverse_clauses(UNSAT))),
    "count_by_fingerprint": make_request("count", format_dimacs(reverse_clauses(COUNTED))),
    "verdict_and_memo": make_request("check", build_counter(extra_latch=True)),
    "hint": make_request("check", build_counter(active_low=True)),
}


@contextmanager
def run_daemon(state_directory, core_count):
    executable = Path(sys.executable).with_name("portfolio")
    command = [executable, "serve", "--state-dir", state_directory, "--cores", str(core_count)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            with Client(f"ipc://{state_directory}/daemon.sock", connect_timeout=120) as client:
                yield client
        finally:
            process.terminate()


def submit_request(client, request, **options):
    return client.submit(request["input"].encode(), request["kind"], **request["options"], **options)


def record_result(request, job):
    return request | {"result": job.result().to_json()}


def main():
    fixture = OUTPUT_DIRECTORY / "released_store"
    with tempfile.TemporaryDirectory() as directory:
        state, state_copy = Path(directory, "state"), Path(directory, "copy")
        with run_daemon(state, 1) as client:
            finished = {
                name: record_result(request, submit_request(client, request, name=name))
                for name, request in FINISHED_JOBS.items()
            }
        with run_daemon(state, 0) as client:
            job_ids = {}
            for name, request in QUEUED_JOBS.items():
                # The client uploads an input by hash if it exceeds INLINE_BYTES.
                with patch("portfolio.client.inputs.INLINE_BYTES", 0 if name == "uploaded" else 1 << 18):
                    job_ids[name] = submit_request(client, request, name=name, detach=True).id
        with closing(sqlite3.connect(state / "store.sqlite")) as database:
            assert database.execute("PRAGMA user_version").fetchone() == (1,), "expected store format 1"
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        shutil.rmtree(fixture, ignore_errors=True)
        shutil.copytree(state, fixture, ignore=shutil.ignore_patterns("*.sock", "*lock"))
        shutil.copytree(fixture, state_copy)
        with run_daemon(state_copy, 1) as client:
            queued = {name: record_result(QUEUED_JOBS[name], client.job(job_ids[name])) for name in job_ids}
            cached = {
                name: record_result(request, submit_request(client, request))
                for name, request in CACHE_QUERIES.items()
            }
    records = {"finished": finished, "queued": queued, "cached": cached}
    (OUTPUT_DIRECTORY / "released_results.json").write_text(json.dumps(records, indent=1) + "\n")


if __name__ == "__main__":
    main()
