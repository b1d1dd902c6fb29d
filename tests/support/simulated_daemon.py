"""The daemon's core with a real store, but with lists in place of sockets, and a simulated clock."""

import json
from collections import defaultdict

from portfolio.config import Config
from portfolio.daemon.core import LOCAL_RIGHTS, Core
from portfolio.daemon.observer import Observer
from portfolio.storage.database import Database
from portfolio_protocol import reports
from portfolio_protocol.frames import ProtocolError, encode_message
from portfolio_protocol.structs import to_wire
from tests.support.scheduler_invariants import validate_state
from tests.support.simulated_workers import make_entry, make_offer


def make_submit_request(job, **fields):
    return {"type": "submit", "job": job, "kind": "solve", "detach": True, **fields}


class SimulatedDaemon:
    def __init__(self, state_directory, **settings):
        self.config = Config(state_dir=state_directory, cores=0, **settings)
        self.now = 0.0
        self.start_core()

    def start_core(self):
        self.inboxes, self.disconnected, self._disk_queue = defaultdict(list), set(), []
        self.database = Database(self.config.state / "store.sqlite")
        self.core = Core(
            self.config,
            self.database,
            self._run_in_background,
            self._transmit_message,
            Observer(),
            self.now,
            1e9,
        )
        scheduler = self.core.scheduler
        handle_event = scheduler.handle_event

        def handle_and_validate(event, now):
            commands = handle_event(event, now)
            validate_state(scheduler.state)
            return commands

        scheduler.handle_event = handle_and_validate

    def crash_core(self):
        self.database.sql.close()

    def restart_core(self):
        self.crash_core()
        self.start_core()

    def send_message(self, peer, header, *frames, rights=LOCAL_RIGHTS):
        """The daemon schedules and commits only in `advance_time`."""
        self.core.receive_message(peer, rights, encode_message(header, frames), self.now)

    def send_report(self, worker, report):
        header, frames = to_wire(report)
        self.send_message(worker, header, *frames)

    def advance_time(self, seconds=0.0):
        self.now += seconds
        self.core.advance_time(self.now)
        while self._disk_queue:
            function, callback = self._disk_queue.pop(0)
            try:
                value = function()
            except (OSError, ProtocolError) as error:
                value = error
            if callback:
                callback(value)
            self.core.advance_time(self.now)

    def take_messages(self, peer):
        return self.inboxes.pop(peer, [])

    def send_request(self, header, *frames, rights=LOCAL_RIGHTS):
        """Return the header of the last reply."""
        self.send_message(b"requester", header, *frames, rights=rights)
        self.advance_time()
        return self.take_messages(b"requester")[-1][0]

    def look_up_job(self, job):
        self.send_message(b"requester", {"type": "look", "job": job})
        return self.take_messages(b"requester")[-1]

    def list_job_ids(self):
        return [job["job"] for job in self.send_request({"type": "jobs"})["jobs"]]

    def pop_loads(self, worker):
        return [message for message in self.take_messages(worker) if message[0]["type"] == "load"]

    def run_job(self, job, data, status="sat", frame=b""):
        """Return whether the result is a cache hit. On a miss, `worker` answers with `status` and `frame`."""
        self.send_request(make_submit_request(job), data)
        for load, _ in self.pop_loads(b"worker"):
            self.answer_load(b"worker", load, status, frame)
        self.advance_time(0.3)
        return self.send_request({"type": "jobs", "limit": 1})["jobs"][0]["cached"]

    def join_worker(self, worker, cores=1, **engine_fields):
        """Its only engine is `a`."""
        offer = make_offer(cores, ["a"])
        for name, value in {"trusted": True, **engine_fields}.items():
            setattr(offer.engines[0], name, value)
        self.send_report(worker, offer)

    def answer_load(self, worker, load_header, status, *frames):
        """Report that the load itself found the answer."""
        task = load_header["task"]
        end_report = reports.Ended(task, "answered", answer={"status": status, "checked": status == "sat"})
        self.send_report(
            worker,
            reports.Planned(
                task, [reports.GoalSpec()], attempt=(make_entry("a"), end_report), frames=[*frames]
            ),
        )

    def _run_in_background(self, function, callback=None):
        self._disk_queue.append((function, callback))

    def _transmit_message(self, peer, header, frames):
        if peer not in self.disconnected and header["type"] != "beat":
            self.inboxes[peer].append((json.loads(json.dumps(header)), list(frames)))
        return peer not in self.disconnected
