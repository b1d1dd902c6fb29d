"""The scheduler's entry point."""

import heapq
import math

from portfolio.scheduler import events
from portfolio.scheduler.model import WorkerState
from portfolio.scheduler.state import State
from portfolio.scheduler.transitions import executions, reports
from portfolio_protocol import commands
from portfolio_protocol.reports import Join, encode_identity

USAGE_PERIOD_SECONDS = 1.0
"""How often clients' usage is updated, and idle workers are assigned as secondaries."""

_MAX_STEPS = 200
"""The limit per tick, so that a backlog of task switches never delays incoming messages."""


class Scheduler:
    def __init__(self, max_worker_losses: int = 3) -> None:
        self.state = State(max_worker_losses)
        """Read-only outside this package. `portfolio.scheduler.snapshots` summarises it."""

    @property
    def next_wakeup(self) -> float:
        """When the next `Tick` is due, assuming that a `Tick` followed the last event."""
        state = self.state
        if state.unbalanced_workers:
            return -math.inf
        next_switch_at = state.wakeup_heap[0][0] if state.wakeup_heap else math.inf
        return min(next_switch_at, state.usage_updated_at + USAGE_PERIOD_SECONDS)

    def handle_event(self, event: events.Event, now: float) -> list[events.Command]:
        """Apply `event` and return the resulting commands. No other method modifies `state`."""
        state = self.state
        state.now, state.commands = now, []
        match event:
            case events.Reported():
                reports.apply_report(state, event)
            case events.Submitted(execution):
                executions.add_execution(state, execution)
            case events.Tick():
                self._run_due_steps()
            case events.Stopped(execution, reason):
                executions.close_execution(state, execution, reason)
            case events.Reprioritised(execution, priority_clients):
                executions.change_priority(state, execution, priority_clients)
            case events.SolverClosed(solver) if solver in state.solver_workers:
                state.send_command(state.solver_workers.pop(solver), commands.DropSolver(solver))
            case events.WorkerJoined(worker_id, offer):
                self._update_worker(worker_id, offer)
            case events.WorkerLost(worker_id):
                self._remove_worker(state.workers.pop(worker_id))
            case events.DrainStarted():
                state.draining = True
        return state.commands

    def _run_due_steps(self) -> None:
        state = self.state
        if state.now >= state.usage_updated_at + USAGE_PERIOD_SECONDS:
            self._update_usage()
        executions.start_quick_loads(state)
        for _ in range(_MAX_STEPS):
            executions.admit_executions(state)
            heap = state.wakeup_heap
            while heap and state.wakeups.get(heap[0][2]) != heap[0][0]:
                heapq.heappop(heap)
            if state.unbalanced_workers:
                executions.rebalance_worker(state, state.unbalanced_workers.popitem()[0])
            elif heap and heap[0][0] <= state.now:
                del state.wakeups[execution := heapq.heappop(heap)[2]]
                executions.schedule_execution(state, execution)
            else:
                return

    def _update_usage(self) -> None:
        state, workers = self.state, self.state.workers.values()
        client_cores = [
            (execution.client, allocation.cores)
            for worker in workers
            for execution, allocation in worker.allocations.items()
        ]
        state.usage.charge_usage(client_cores, state.now - state.usage_updated_at)
        state.usage_updated_at = state.now if state.placed else math.inf
        state.may_admit = state.may_preempt = True
        state.request_rebalance(*(worker for worker in workers if worker.free_cores < 0))
        executions.assign_idle_workers(state)

    def _update_worker(self, worker_id: bytes, offer: Join) -> None:
        worker = self.state.workers.setdefault(worker_id, WorkerState(worker_id, offer))
        worker.offer, self.state.may_admit = offer, True
        worker.identities = {
            engine.name: encode_identity(engine.name, engine.version, engine.options)
            for engine in offer.engines
            if engine.enabled
        }
        worker.engine_set = hash(frozenset(worker.identities.values()))
        executions.rebalance_worker(self.state, worker)
        for execution in worker.allocations:
            self.state.request_wakeup(execution, self.state.now)

    def _remove_worker(self, worker: WorkerState) -> None:
        state = self.state
        for execution in list(worker.secondaries):
            execution.lost_secondary_count += 1
            executions.remove_allocation(state, execution, worker)
        affected_executions = [*(task.execution for task in worker.quick_loads), *worker.primaries]
        for execution in sorted(affected_executions, key=lambda execution: -execution.id):
            executions.recover_execution(state, execution, worker)
        state.may_admit = True
        state.unbalanced_workers.pop(worker, None)
