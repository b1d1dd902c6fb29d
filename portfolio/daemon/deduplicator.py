"""Resolves each job from the cache, from an identical job's execution, or from a new execution."""

import itertools
from collections.abc import Callable, Hashable

from portfolio.scheduler import events, snapshots
from portfolio.scheduler.model import Execution, GoalState
from portfolio.scheduler.results import Result
from portfolio.storage import goal_cache
from portfolio.storage.cache import Cache, Entry
from portfolio.storage.job import LOCAL_OWNER, Job
from portfolio.storage.trust import satisfies_request
from portfolio_protocol.messages import Submit
from portfolio_protocol.reports import Planned
from portfolio_protocol.structs import ExecutionId


class JobDeduplicator:
    def __init__(
        self,
        dispatch_event: Callable[[events.Event], None],
        complete_job: Callable[[Job, Result], None],
        cache: Cache | None,
        secret: str,
    ) -> None:
        self.jobs_by_execution: dict[Execution, list[Job]] = {}
        self._dispatch_event, self._complete_job = dispatch_event, complete_job
        self._cache, self._secret = cache, secret
        self._shared_executions: dict[Hashable, Execution] = {}
        self._execution_ids = map(ExecutionId, itertools.count(1))

    def look_up_job(self, job: Job, has_input: bool, now: float) -> Result | None:
        """Until `has_input`, a key gets only its own entries, since a hash is no proof of possession."""

        def is_usable(entry: Entry) -> bool:
            is_permitted = has_input or job.owner in (entry.owner, LOCAL_OWNER)
            return is_permitted and satisfies_request(entry.engine, entry.trust, job.request)

        cache = self._get_cache(job.request)
        return next(cache.find_by_key(job.cache_key, is_usable, now), None) if cache else None

    def adopt_cached_result(self, job: Job, now: float) -> Result | None:
        """Look up a job after its upload. Its owner gets a copy of the entry, to skip the next upload."""
        if job.owner != LOCAL_OWNER and self._cache and (result := self.look_up_job(job, True, now)):
            self._cache.copy_entry(job.cache_key, job.owner, result, now)
            return result
        return None

    def look_up_goals(self, execution: Execution, plan: Planned, now: float) -> dict[int, events.CachedGoal]:
        if not (cache := self._get_cache(request := execution.request)):
            return {}
        owner = self.jobs_by_execution[execution][0].owner
        return {
            index: goal_cache.look_up_goal(cache, goal, request, owner, now)
            for index, goal in enumerate(plan.goals)
        }

    def cache_goals(self, execution: Execution, goals: list[GoalState], now: float) -> None:
        request, owner = execution.request, self.jobs_by_execution[execution][0].owner
        for goal in goals:
            if self._cache and (fingerprint := goal_cache.get_fingerprint(goal.spec, request)):
                goal_cache.evict_contradicted_entries(self._cache, fingerprint, goal, execution)
                if request.is_cacheable:
                    goal_cache.cache_goal(self._cache, fingerprint, goal, owner, now)

    def start_job(self, job: Job, now: float, stored_goals: list[GoalState]) -> Execution:
        request, key = job.request, self._get_sharing_key(job)
        execution = self._shared_executions.get(key)
        if execution and execution.stop_reason is None:
            priority_clients = {(execution.priority, execution.client), (request.priority, job.client)}
            event: events.Event = events.Reprioritised(execution, priority_clients)
        else:
            # A job that bypasses the cache still needs fingerprints, to evict the entries that it refutes.
            can_evict = self._cache and self._cache.may_have_unchecked and job.is_durable
            secret = self._secret if key or can_evict else None
            execution_id = next(self._execution_ids)
            goals = stored_goals or [GoalState()]
            execution = Execution(
                execution_id, request, job.client, request.priority, now, secret, job.solver, goals
            )
            event = events.Submitted(execution)
            if key:
                self._shared_executions[key] = execution
        job.execution = execution
        self.jobs_by_execution.setdefault(execution, []).append(job)
        self._dispatch_event(event)
        return execution

    def stop_job(self, job: Job, reason: Result) -> None:
        """The execution of `job` continues if other jobs share it."""
        if (execution := job.execution) is None:
            self._complete_job(job, reason)
        elif (
            len(jobs := self.jobs_by_execution[execution]) == 1
            or execution.stop_reason
            or not execution.open_count
        ):
            self._dispatch_event(events.Stopped(execution, reason))
        else:
            jobs.remove(job)
            priority_clients = {(sharing_job.request.priority, sharing_job.client) for sharing_job in jobs}
            self._dispatch_event(events.Reprioritised(execution, priority_clients))
            self._complete_job(job, snapshots.build_result(execution, reason))

    def finish_execution(self, execution: Execution, now: float) -> tuple[list[Job], Result]:
        """Return the execution's jobs, which the caller must complete or restart, and its result."""
        jobs, result = self.jobs_by_execution.pop(execution), snapshots.build_result(execution)
        if self._shared_executions.get(key := self._get_sharing_key(jobs[0])) is execution:
            del self._shared_executions[key]
        if self._cache and execution.secret and not execution.is_multi_goal:
            self._cache_result(self._cache, execution, jobs, result, now)
        for job in jobs:
            job.execution = None
        return jobs, result

    def _cache_result(
        self, cache: Cache, execution: Execution, jobs: list[Job], result: Result, now: float
    ) -> None:
        request, goal = execution.request, execution.goals[0]
        fingerprint = goal_cache.get_fingerprint(goal.spec, request) or jobs[0].byte_fingerprint
        goal_cache.evict_contradicted_entries(cache, fingerprint, goal, execution)
        if goal.result and result.is_answer and request.is_cacheable and not request.needs_fresh_answer:
            fields = {**result.fields, "wins_by_default": goal.result.fields.get("wins_by_default", False)}
            for owner in {job.owner for job in jobs}:
                cache.add_entry(jobs[0].cache_key, fingerprint, owner, Result(fields, result.frames), now)

    def _get_cache(self, request: Submit) -> Cache | None:
        return self._cache if request.is_cacheable else None

    def _get_sharing_key(self, job: Job) -> Hashable:
        """Equal for jobs that would have identical executions, and None for an uncacheable job."""
        request = job.request
        if not self._get_cache(request):
            return None
        options = (
            tuple(request.engines or ()),
            request.seed,
            request.memory,
            request.cores,
            request.run_timeout,
        )
        # An execution reads its input from where its first job stored it: inline, or uploaded.
        return job.cache_key, request.sha256, options
