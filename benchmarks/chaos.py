"""Kills the daemon or its worker at random times under load, and verifies every job and reported verdict."""

import argparse
import random
import subprocess
import tempfile
import threading
import time
from contextlib import closing, suppress
from typing import NamedTuple

import psutil
from pysat.solvers import Solver

from benchmarks.running import PORTFOLIO
from portfolio.client import Client, Job, Result
from portfolio.client.properties import Property
from portfolio.generators import generate_ksat
from portfolio.problems import Cnf

MAX_PENDING_JOBS = 20
MAX_PENDING_CHECKS = 2
TIMEOUT_SECONDS = 600
MAX_VERDICT_WAIT_SECONDS = 30
POLL_SECONDS = 0.005

ENABLE_INPUT_COUNT = 24
"""The counter increments only if all its inputs are 1, so random simulation does not reach a failure."""

SLOW_DEPTHS = range(300, 600)
UNREACHABLE_DEPTH = 2**60 - 1


class Summary(NamedTuple):
    job_count: int
    detached_count: int
    check_count: int
    rechecked_verdict_count: int
    """The number of reported verdicts that were looked up after a kill, while their job was unfinished."""


class Design(NamedTuple):
    aiger: bytes
    expected_statuses: dict[str, str]


class DaemonProcess:
    def __init__(self, state_directory: str) -> None:
        self._command = [PORTFOLIO, "serve", "--state-dir", state_directory]
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)

    def kill_and_restart(self, *options: str) -> None:
        self._process.kill()
        self._process.wait()
        self._process = subprocess.Popen([*self._command, *options], stderr=subprocess.DEVNULL)

    def kill_worker(self) -> bool:
        """Return False if the daemon has not started its worker yet."""
        with suppress(psutil.Error, IndexError):
            psutil.Process(self._process.pid).children()[0].kill()
            return True
        return False

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()


class KillerThread(threading.Thread):
    def __init__(self, daemon_process: DaemonProcess, max_kills: int, seed: int) -> None:
        super().__init__(daemon=True)
        self.kill_count = 0
        self.verdict_event = threading.Event()
        self._daemon_process, self._max_kills, self._rng = daemon_process, max_kills, random.Random(seed)

    def run(self) -> None:
        while self.kill_count < self._max_kills:
            if self.kill_count % 2:
                # On a slow host, kills at purely random times would all precede the first verdict.
                self.verdict_event.clear()
                self.verdict_event.wait(MAX_VERDICT_WAIT_SECONDS)
                time.sleep(self._rng.uniform(0.0, 0.2))
            else:
                time.sleep(self._rng.uniform(0.0, 2.0))
            if self._rng.random() < 0.5:
                self._daemon_process.kill_and_restart()
                self.kill_count += 1
            else:
                self.kill_count += self._daemon_process.kill_worker()

    def close(self) -> None:
        self._max_kills = 0
        self.verdict_event.set()
        self.join()


class CheckJob:
    """A `check` job, with the verdicts that `on_property` has reported for it."""

    def __init__(
        self, client: Client, design: Design, use_cache: bool, verdict_event: threading.Event | None = None
    ) -> None:
        self.reported_verdicts: dict[str, Property] = {}
        self._client, self._design, self._verdict_event = client, design, verdict_event
        self.job = client.submit(
            design.aiger, "check", cache=use_cache, timeout=TIMEOUT_SECONDS, on_property=self._record_verdict
        )

    def verify_snapshot(self) -> int:
        """Verify that `look` returns the reported verdicts. Return their count, or 0 for a finished job."""
        # Further verdicts may be reported while the reply is in transit.
        verdicts = list(self.reported_verdicts.values())
        if not verdicts:
            return 0
        snapshot = self._client.look(self.job.id)
        self._verify_verdicts(verdicts, snapshot)
        return len(verdicts) if snapshot.status in ("queued", "running") else 0

    def verify_result(self) -> None:
        result = self.job.result()
        statuses = {verdict.name: verdict.status for verdict in result.properties or ()}
        if statuses != self._design.expected_statuses:
            raise SystemExit(f"expected {self._design.expected_statuses}, got {result.to_json(model=False)}")
        self._verify_verdicts(list(self.reported_verdicts.values()), result)

    def _record_verdict(self, verdict: Property) -> None:
        self.reported_verdicts[verdict.name] = verdict
        if self._verdict_event:
            self._verdict_event.set()

    def _verify_verdicts(self, verdicts: list[Property], result: Result) -> None:
        """A verdict that was lost and recomputed is likely to differ in its engine or witness."""
        actual_verdicts = {verdict.name: summarise_verdict(verdict) for verdict in result.properties or ()}
        for verdict in verdicts:
            if (expected := summarise_verdict(verdict)) != (actual := actual_verdicts.get(verdict.name)):
                raise SystemExit(
                    f"job {self.job.id}, property {verdict.name}: on_property reported "
                    f"{expected!s:.200}, but a later result has {actual!s:.200}"
                )


def summarise_verdict(verdict: Property) -> tuple[object, ...]:
    return verdict.status, verdict.engine, verdict.cached, verdict.depth, verdict.witness


def generate_formula(rng: random.Random) -> Cnf:
    """Most formulas are solved during the quick load; some require a race or a chunked upload."""
    variable_count, ratio = rng.choices([(40, 4.3), (140, 4.3), (12_000, 2.0)], [10, 3, 1])[0]
    return generate_ksat(variable_count, round(ratio * variable_count), seed=rng.getrandbits(32))


def generate_design(rng: random.Random, slow_depth: int) -> Design:
    """Return a counter with five properties: two fail early, two pass, and one fails at `slow_depth`.

    The status expected for `UNREACHABLE_DEPTH` is `cancelled`, since no engine reaches that depth.
    """
    width = slow_depth.bit_length()
    first_latch = 2 * (ENABLE_INPUT_COUNT + 1)
    inputs, latches = range(2, first_latch, 2), range(first_latch, first_latch + 2 * (width + 2), 2)
    *counter_bits, previous_low_bit, wrap_flag = latches
    gate_lines: list[str] = []

    def add_conjunction(output: int, *literals: int) -> int:
        for literal in literals:
            gate = latches.stop + 2 * len(gate_lines)
            gate_lines.append(f"{gate} {output} {literal}")
            output = gate
        return output

    def add_comparator(value: int) -> int:
        return add_conjunction(*(bit ^ (~value >> index & 1) for index, bit in enumerate(counter_bits)))

    carry, next_states = add_conjunction(*inputs), []
    for bit in counter_bits:
        both_zero, carry = add_conjunction(bit ^ 1, carry ^ 1), add_conjunction(bit, carry)
        next_states.append(add_conjunction(both_zero ^ 1, carry ^ 1))
    next_states += [counter_bits[0], carry]
    # In the frame after a wraparound the counter is 0, and its low bit was 1.
    properties = {
        "early_a": (add_comparator(rng.randrange(1, 5)), "fail"),
        "early_b": (add_comparator(rng.randrange(5, 10)), "fail"),
        "zero_after_wrap": (add_conjunction(wrap_flag, rng.choice(counter_bits)), "pass"),
        "odd_before_wrap": (add_conjunction(wrap_flag, previous_low_bit ^ 1), "pass"),
        "slow": (add_comparator(slow_depth), "cancelled" if slow_depth == UNREACHABLE_DEPTH else "fail"),
    }
    max_variable = len(inputs) + len(latches) + len(gate_lines)
    lines = [
        f"aag {max_variable} {len(inputs)} {len(latches)} 0 {len(gate_lines)} {len(properties)}",
        *map(str, inputs),
        *(f"{latch} {next_state}" for latch, next_state in zip(latches, next_states, strict=True)),
        *(str(bad_literal) for bad_literal, _ in properties.values()),
        *gate_lines,
        *(f"b{index} {name}" for index, name in enumerate(properties)),
    ]
    expected_statuses = {name: status for name, (_, status) in properties.items()}
    return Design("\n".join([*lines, ""]).encode(), expected_statuses)


def verify_sat_result(formula: Cnf, result: Result) -> None:
    if result.model is not None:
        true_literals = set(result.model)
        is_correct = all(true_literals.intersection(clause) for clause in formula.clauses())
    else:
        with Solver(name="glucose3", bootstrap_with=formula.clauses()) as oracle:
            is_correct = result.status == "unsat" and not oracle.solve()
    if not is_correct:
        raise SystemExit(f"expected a correct sat or unsat result, got {result.to_json(model=False)}")


def run_random_load(client: Client, killer: KillerThread, rng: random.Random) -> Summary:
    """Submit jobs until `killer` exits, and verify them."""
    pending_jobs: dict[Job, Cnf] = {}
    detached_jobs: dict[str, Cnf] = {}
    job_ids: list[str] = []
    checks: list[CheckJob] = []
    pending_checks: list[CheckJob] = []
    verified_kill_count = rechecked_count = 0
    while (is_killing := killer.is_alive()) or pending_jobs or pending_checks:
        if verified_kill_count != killer.kill_count:
            verified_kill_count = killer.kill_count
            rechecked_count += sum(check.verify_snapshot() for check in pending_checks)
        for job in [job for job in pending_jobs if job.done()]:
            verify_sat_result(pending_jobs.pop(job), job.result())
        pending_checks = [check for check in pending_checks if not check.job.done()]
        if is_killing and len(pending_checks) < MAX_PENDING_CHECKS:
            design = generate_design(rng, rng.choice(SLOW_DEPTHS))
            use_cache = len(checks) % 2 == 0
            checks.append(CheckJob(client, design, use_cache, killer.verdict_event))
            pending_checks.append(checks[-1])
        elif is_killing and len(pending_jobs) < MAX_PENDING_JOBS:
            formula, detach = generate_formula(rng), rng.random() < 0.3
            job = client.submit(formula.literals, detach=detach, timeout=TIMEOUT_SECONDS)
            job_ids.append(job.id)
            if detach:
                detached_jobs[job.id] = formula
            else:
                pending_jobs[job] = formula
        else:
            time.sleep(POLL_SECONDS)
    for job_id, formula in detached_jobs.items():
        verify_sat_result(formula, client.job(job_id).result())
    if unanswered_ids := [job_id for job_id in job_ids if client.look(job_id).engine is None]:
        raise SystemExit(
            f"stored result missing for {len(unanswered_ids)} jobs, including {unanswered_ids[0]}"
        )
    for check in checks:
        check.verify_result()
        check.verify_snapshot()
    return Summary(len(job_ids) + len(checks), len(detached_jobs), len(checks), rechecked_count)


def verify_stored_verdicts(client: Client, daemon: DaemonProcess, rng: random.Random, use_cache: bool) -> int:
    """Restart the daemon without a worker, so that no verdict can be recomputed. Return the verdict count."""
    design = generate_design(rng, UNREACHABLE_DEPTH)
    check = CheckJob(client, design, use_cache)
    while not check.job.done() and len(check.reported_verdicts) < len(design.expected_statuses) - 1:
        time.sleep(POLL_SECONDS)
    daemon.kill_and_restart("--cores", "0")
    verdict_count = check.verify_snapshot()
    daemon.kill_and_restart()
    while client.look(check.job.id).status == "queued":
        time.sleep(POLL_SECONDS)
    check.job.cancel()
    check.verify_result()
    return verdict_count


def run_kill_test(kill_count: int, seed: int) -> Summary:
    rng = random.Random(seed)
    with (
        tempfile.TemporaryDirectory() as state_directory,
        closing(DaemonProcess(state_directory)) as daemon,
        Client(f"ipc://{state_directory}/daemon.sock", connect_timeout=120, patience=120) as client,
    ):
        killer = KillerThread(daemon, kill_count, seed)
        killer.start()
        with closing(killer):
            summary = run_random_load(client, killer, rng)
        stored_count = sum(
            verify_stored_verdicts(client, daemon, rng, use_cache) for use_cache in (True, False)
        )
    return summary._replace(rechecked_verdict_count=summary.rechecked_verdict_count + stored_count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    summary = run_kill_test(args.kills, args.seed)
    print(
        f"{args.kills} kills: all {summary.job_count} jobs ({summary.detached_count} detached, "
        f"{summary.check_count} checks) have correct results; {summary.rechecked_verdict_count} "
        "lookups of an unfinished job's verdict after a kill all matched"
    )


if __name__ == "__main__":
    main()
