"""A real scheduler with simulated workers and a simulated clock. It validates the state after every event."""

import itertools

from portfolio.scheduler import events
from portfolio.scheduler.core import Scheduler
from portfolio.scheduler.model import Execution, Phase
from portfolio.scheduler.snapshots import build_result
from portfolio_protocol import commands
from portfolio_protocol.messages import Submit
from portfolio_protocol.reports import Ended
from tests.support.scheduler_invariants import validate_state
from tests.support.simulated_workers import SimulatedWorker, Workload, make_offer


class Cluster:
    def __init__(self, *core_counts, max_worker_losses=3, validates=True):
        self.scheduler, self.now, self.workers = Scheduler(max_worker_losses), 0.0, {}
        self.cached, self.forecast = {}, None
        """Passed along with every report."""
        self._workloads, self._ids, self._validates = {}, itertools.count(1), validates
        for cores in core_counts:
            self.add_worker(cores)

    def add_worker(self, cores, fork_seconds=0.0, **offer_fields):
        worker = SimulatedWorker(
            make_offer(cores, **offer_fields), lambda load: self._workloads[load.execution], fork_seconds
        )
        worker.id = b"%d" % next(self._ids)
        self.workers[worker.id] = worker
        self.update_offer(worker)
        return worker

    def update_offer(self, worker, **changes):
        for name, value in changes.items():
            setattr(worker.offer, name, value)
        self.dispatch_event(events.WorkerJoined(worker.id, worker.offer))

    def remove_worker(self, worker):
        del self.workers[worker.id]
        self.dispatch_event(events.WorkerLost(worker.id))

    def submit_job(self, workload=None, client="", priority=0, inline=False, **fields):
        request = Submit(job="j", kind="solve", sha256=None if inline else "0" * 64, **fields)
        execution = Execution(next(self._ids), request, client, priority, self.now)
        self._workloads[execution.id] = workload or Workload()
        self.dispatch_event(events.Submitted(execution))
        self.exchange_messages()
        return execution

    def dispatch_event(self, event):
        for command in self.scheduler.handle_event(event, self.now):
            if isinstance(command, events.Send) and command.worker_id in self.workers:
                self.workers[command.worker_id].execute_command(command.message)
        if self._validates:
            validate_state(self.scheduler.state)

    def send_reports(self, worker, *reports):
        worker.outbox += reports
        for report in reports:
            if isinstance(report, Ended):
                del worker.processes[report.task]
        self.exchange_messages()

    def exchange_messages(self):
        while True:
            for worker in list(self.workers.values()):
                while worker.outbox:
                    self.dispatch_event(
                        events.Reported(worker.id, worker.outbox.pop(0), self.cached, self.forecast)
                    )
            self.dispatch_event(events.Tick())
            for worker in self.workers.values():
                worker.advance_time(0)
                running_tasks = [
                    task for task in worker.running if not (isinstance(task, commands.Load) and task.quick)
                ]
                assert len(running_tasks) <= worker.offer.cores
            if self.scheduler.next_wakeup > self.now and not any(
                worker.outbox for worker in self.workers.values()
            ):
                return

    def run_for(self, seconds, until=None, step=0.05):
        """Stop early once the execution `until` has finished."""
        end = self.now + seconds
        self.exchange_messages()
        while self.now < end and not (until and until.phase is Phase.DONE):
            previous_time, self.now = self.now, min(end, self.now + step, self.scheduler.next_wakeup)
            for worker in self.workers.values():
                worker.advance_time(self.now - previous_time)
            self.exchange_messages()

    def finish_job(self, execution, timeout=400):
        self.run_for(timeout, until=execution)
        assert execution.phase is Phase.DONE
        return build_result(execution)

    def get_running_tasks(self, execution):
        return [
            task
            for worker in self.workers.values()
            for task in worker.running
            if task.execution == execution.id
        ]


def get_engine_seconds(execution):
    return {attempt.entry.name: attempt.seconds for attempt in execution.attempts}
