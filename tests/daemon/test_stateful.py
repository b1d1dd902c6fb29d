"""Hypothesis drives the daemon through submissions, retries, cancellations, restarts and lost workers.

Jobs have one goal, several goals or subtasks, and workers may fork slowly. `SimulatedDaemon` validates the
scheduler's state after every event.
"""

import hashlib
import itertools
import shutil
import tempfile

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from portfolio.scheduler.snapshots import measure_load
from portfolio_protocol import commands
from portfolio_protocol.frames import INLINE_BYTES
from portfolio_protocol.structs import Parser
from tests.support.simulated_daemon import SimulatedDaemon
from tests.support.simulated_workers import SimulatedWorker, Workload, make_offer

GOAL_SECONDS = [0, 0.2, 0, 1, 4, 7]
SUBTASK_FRAMES = [b"%d" % index for index in range(5)]
WORKLOADS = {
    b"0": Workload(get_seconds=lambda engine, goal: 0, payload=b"0"),
    b"1": Workload(get_seconds=lambda engine, goal: 1 if engine == "b" else 99, payload=b"1"),
    b"2": Workload(
        get_seconds=lambda engine, goal: GOAL_SECONDS[goal],
        goal_count=len(GOAL_SECONDS),
        plan_fields={"groups": [[0, 1, 2], [3, 4, 5]]},
        status="fail",
        payload=b"2",
    ),
    b"3": Workload(
        get_seconds=lambda engine, goal: 0 if engine == "a" else 99,
        splits={"a": {"subtask_count": 5, "reducer": "concatenate"}},
        payload=b"3",
    ),
}
EXPECTED_FRAMES = {
    b"0": [b"0"],
    b"1": [b"1"],
    b"2": [b"2"] * len(GOAL_SECONDS),
    b"3": [b"3", *SUBTASK_FRAMES],
}
INPUTS = [*WORKLOADS, b"2" * (INLINE_BYTES + 1)]
INPUTS_BY_HASH = {hashlib.sha256(data).hexdigest(): data for data in INPUTS}
PARSER = Parser(commands.Command)

INDICES = st.integers(0, 10**6)


def select_item(items, index):
    return list(items)[index % len(items)]


class DaemonMachine(RuleBasedStateMachine):
    """A job's answer contains its input's first byte, so an answer to the wrong job is detected."""

    def __init__(self):
        super().__init__()
        self.directory = tempfile.mkdtemp()
        self.daemon = SimulatedDaemon(self.directory, worker_losses=1000, lease_seconds=1e6)
        self.serial_numbers = itertools.count()
        self.requests, self.results, self.workers, self.reported_goals = {}, {}, {}, {}
        self.acknowledged, self.cancelled = set(), set()
        self.client = b"client"

    def send_job(self, job):
        request, data = self.requests[job]
        self.daemon.send_message(self.client, request, *([] if "sha256" in request else [data]))

    def get_workload(self, load):
        # An uploaded input is missing only if a release follows. Otherwise the empty payload fails the test.
        path = self.daemon.config.state / "inputs" / str(load.job.sha256)
        data = load.frames[0] if load.frames else path.read_bytes() if path.exists() else b""
        return WORKLOADS.get(data[:1], Workload(get_seconds=lambda engine, goal: 0, payload=b""))

    def exchange_messages(self, seconds=0.0):
        for name, worker in self.workers.items():
            worker.advance_time(seconds)
            while worker.outbox:
                self.daemon.send_report(name, worker.outbox.pop(0))
        self.daemon.advance_time(seconds)
        for header, frames in self.daemon.take_messages(self.client):
            if header["type"] == "accepted":
                self.acknowledged.add(header["job"])
            elif header["type"] == "fetch":
                self.daemon.send_message(
                    self.client, {**header, "type": "chunk"}, INPUTS_BY_HASH[header["sha256"]]
                )
            elif header["type"] == "settled":
                self.reported_goals.setdefault(header["job"], set()).add(header["goal"])
            elif header["type"] == "result":
                self.record_result(header, frames)
        for name, worker in self.workers.items():
            for header, frames in self.daemon.take_messages(name):
                worker.execute_command(PARSER.parse_message(header, frames))

    def record_result(self, result, frames):
        job, status = result["job"], result["status"]
        request, data = self.requests[job]
        for index in self.reported_goals.get(job, ()):
            assert result["goals"][index]["status"] == "fail"
        if result.get("abandoned"):
            assert not (request["detach"] and job in self.acknowledged)
            self.reported_goals.pop(job, None)
            return
        statuses = {goal["status"] for goal in result.get("goals", [result])}
        assert "cancelled" not in statuses or job in self.cancelled
        assert "timeout" not in statuses or request["timeout"] is not None
        assert statuses & {"cancelled", "timeout"} or frames == EXPECTED_FRAMES[data[:1]], result
        summary = status, result["seconds"], result["attempts"]
        assert self.results.setdefault(job, summary) == summary, "the job finished twice"

    @initialize(cores=st.integers(1, 2))
    def start_first_worker(self, cores):
        self.join_worker(cores, 0)

    @rule(
        data=st.sampled_from(INPUTS),
        by_hash=st.booleans(),
        detach=st.booleans(),
        cache=st.booleans(),
        priority=st.integers(0, 1),
        timeout=st.sampled_from([None, None, 5.0]),
    )
    def submit_job(self, data, by_hash, **fields):
        job = f"job{next(self.serial_numbers)}"
        upload = {"sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}
        fields |= upload if by_hash or len(data) > INLINE_BYTES else {}
        self.requests[job] = (
            {"type": "submit", "job": job, "kind": "solve", "client": job[-1], **fields},
            data,
        )
        self.send_job(job)

    @precondition(lambda self: self.requests)
    @rule(index=INDICES)
    def retry_job(self, index):
        self.send_job(select_item(self.requests, index))

    @precondition(lambda self: self.requests)
    @rule(index=INDICES)
    def cancel_job(self, index):
        self.cancelled.add(job := select_item(self.requests, index))
        self.daemon.send_message(self.client, {"type": "cancel", "job": job})

    @rule(seconds=st.sampled_from([0, 0.03, 0.3, 0.3, 3, 40]), step_count=st.sampled_from([1, 3, 8]))
    def advance_time(self, seconds, step_count):
        for _ in range(step_count):
            self.exchange_messages(seconds)

    @rule(cores=st.integers(1, 2), fork_seconds=st.sampled_from([0, 0, 2]))
    def join_worker(self, cores, fork_seconds):
        name = b"worker%d" % next(self.serial_numbers)
        self.workers[name] = SimulatedWorker(make_offer(cores), self.get_workload, fork_seconds)
        self.daemon.send_report(name, self.workers[name].offer)
        self.advance_time(0, 4)

    @precondition(lambda self: self.workers)
    @rule(index=INDICES)
    def disconnect_worker(self, index):
        del self.workers[name := select_item(self.workers, index)]
        self.daemon.disconnected.add(name)

    @rule()
    def lose_connection(self):
        self.daemon.disconnected.add(self.client)
        self.client = b"client%d" % next(self.serial_numbers)

    @rule()
    def restart_daemon(self):
        self.daemon.crash_core()
        self.daemon.start_core()
        self.workers.clear()
        self.lose_connection()

    @invariant()
    def check_acknowledged_jobs_are_stored(self):
        finished_by_job_id = dict(self.daemon.database.sql.execute("SELECT id, finished NOT NULL FROM jobs"))
        assert self.acknowledged <= finished_by_job_id.keys()
        assert all(finished_by_job_id[job] for job in self.results)

    @invariant()
    def check_reported_verdicts_are_kept(self):
        for job, indices in list(self.reported_goals.items()):
            fields = self.daemon.core.service.find_job(job, "").take_snapshot(self.daemon.now).fields
            assert all(fields["goals"][index]["status"] == "fail" for index in indices)
            if fields.get("abandoned"):
                # Resubmitting it starts a new job.
                del self.reported_goals[job]

    @invariant()
    def check_each_job_has_one_execution(self):
        executions = self.daemon.core.service.deduplicator.jobs_by_execution
        running_job_ids = [job.id for jobs in executions.values() for job in jobs]
        assert len(running_job_ids) == len(set(running_job_ids))
        assert not self.results.keys() & set(running_job_ids)
        assert set(executions) == set(self.daemon.core.scheduler.state.executions.values())

    def teardown(self):
        try:
            self.finish_all_jobs()
        finally:
            self.daemon.crash_core()
            shutil.rmtree(self.directory)

    def finish_all_jobs(self):
        self.join_worker(2, 0)
        service = self.daemon.core.service
        for _ in range(100 * len(self.requests)):
            if not (unfinished := self.requests.keys() - self.results.keys()):
                break
            # As a real client does, it resends what the daemon has not acknowledged, and waits for the rest.
            for job in unfinished:
                if job in self.acknowledged:
                    self.daemon.send_message(self.client, {"type": "watch", "job": job})
                elif (job, "") not in service.jobs or self.client not in service.jobs[job, ""].peers:
                    self.send_job(job)
            self.advance_time(1, 2)
        self.advance_time(1, 2)
        assert self.results.keys() == self.requests.keys(), "a job never finished"
        assert (service.jobs, service.attached, service.deduplicator.jobs_by_execution) == ({}, {}, {})
        assert measure_load(self.daemon.core.scheduler.state)[:3] == (0, 0, 0)
        assert not any(worker.processes or worker.workloads for worker in self.workers.values())
        for table in ("inputs", "goals"):
            assert self.daemon.database.sql.execute(f"SELECT count(*) FROM {table}").fetchone() == (0,)
        assert list((self.daemon.config.state / "inputs").iterdir()) == []


TestDaemon = DaemonMachine.TestCase
# Shrinking a failure takes minutes.
TestDaemon.settings = settings(max_examples=150, stateful_step_count=60, phases=[Phase.generate])
