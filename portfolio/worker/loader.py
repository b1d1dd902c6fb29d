"""A child's load task: parse the input, and then answer it immediately or plan its races."""

import io
import os
import signal
from typing import BinaryIO, Literal

from portfolio import kinds
from portfolio.engine.registry import NoEngineError, Registry
from portfolio.formats import InputError, Limits, TooLargeError
from portfolio.kernel import INTERPRETED_ITEMS
from portfolio.kinds.incremental import QuerySession
from portfolio.problems.features import compute_features
from portfolio.worker import engine_selector, linux, shared_memory
from portfolio.worker.attempts import run_attempt
from portfolio_protocol.answers import NORMALISER
from portfolio_protocol.children import Assignment, Configure, Finished
from portfolio_protocol.commands import JobSpec, Load
from portfolio_protocol.frames import INLINE_BYTES, MAX_GOALS
from portfolio_protocol.reports import Ended, Entry, GoalSpec, Planned, Refused

_LOADING_BYTES_PER_SECOND = 25e6
"""The rate at which a CDCL solver loads literals when they do not fit the CPU's caches."""

_QUICK_ATTEMPT_SECONDS = 0.5
"""On this timeout SIGALRM terminates the process, and the daemon queues a regular load."""

_NORMALISER_ENTRY = Entry(NORMALISER, "1", {}, complete=True, share=1.0)


class InputLoader:
    def __init__(self, registry: Registry, settings: Configure) -> None:
        self._registry, self._settings = registry, settings
        self._limits = limits = Limits(**settings.limits)
        self._quick_limits = limits._replace(
            decompressed_bytes=min(limits.decompressed_bytes, INLINE_BYTES),
            variables=min(limits.variables, INLINE_BYTES),
        )
        self._session = QuerySession(registry, settings.incremental_engine)

    def run_load(
        self, assignment: Assignment, load: Load, descriptors: list[int]
    ) -> tuple[Finished, list[int]]:
        report: Refused | Ended
        try:
            # Opening the path gives this process its own file offset.
            with (
                open(f"/proc/self/fd/{descriptors[0]}", "rb")
                if descriptors
                else io.BytesIO(load.frames[0]) as file
            ):
                return (
                    (self._answer_query(load, file), [])
                    if load.job.solver
                    else self._plan_job(assignment, load, file)
                )
        except InputError as error:
            report = Refused(load.task, "error", str(error), error.line or 0, error.file)
            report = (
                Ended(load.task, "gave-up") if load.quick and isinstance(error, TooLargeError) else report
            )
        except NoEngineError as error:
            report = Refused(load.task, "error", str(error), unable=True)
        except MemoryError:
            report = Refused(load.task, "memout", "out of memory while reading the input")
        except Exception as error:
            report = Refused(load.task, "error", f"reading the input failed: {type(error).__name__}: {error}")
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        return Finished(report), []

    def _plan_job(self, assignment: Assignment, load: Load, file: BinaryIO) -> tuple[Finished, list[int]]:
        job, registry = load.job, self._registry
        limits = self._quick_limits if load.quick else self._limits
        loaded_input, warnings = kinds.LOADERS[job.kind](file, job.format, job.params, limits)
        plan = Planned(load.task, [], warnings)
        if isinstance(loaded_input, kinds.MultiGoalInput):
            self._plan_goals(assignment, loaded_input, plan)
        elif isinstance(loaded_input, kinds.Goal):
            plan.goals = [
                GoalSpec(None, job.secret and loaded_input.compute_fingerprint(bytes.fromhex(job.secret)))
            ]
            self._try_inline_attempt(load, loaded_input, plan)
            if plan.attempt and plan.attempt[1].answer:
                return Finished(plan), []
        if not (isinstance(loaded_input, kinds.MultiGoalInput) and loaded_input.has_mixed_tasks):
            plan.entries = engine_selector.select_entries(
                registry, assignment, loaded_input, job.engines, warnings
            )
            plan.group_entries = engine_selector.select_group_entries(
                registry, plan.entries if plan.groups else []
            )
            # Samples must be deterministic, so skip the features, which select engines by timing history.
            if not isinstance(loaded_input, kinds.SplittableGoal):
                plan.features = compute_features(loaded_input.get_problem(loaded_input.task))
        reply = Finished(plan)
        if isinstance(loaded_input, kinds.SplittableGoal):
            names = [entry.name for entry in plan.entries if loaded_input.ordered]
            plan.preference = sorted(names, key=lambda name: (registry.engines[name].preference, name))
            reply.artifact_key = (
                job.artifact_scope and f"{loaded_input.compute_artifact_key()} {job.artifact_scope}"
            )
        descriptor, reply.layout = shared_memory.publish_value(loaded_input)
        size_bytes = os.fstat(descriptor).st_size
        plan.loading_seconds = (
            size_bytes / _LOADING_BYTES_PER_SECOND if size_bytes > _LOADING_BYTES_PER_SECOND else 0.0
        )
        reply.is_large = size_bytes > 4 * INTERPRETED_ITEMS
        return reply, [descriptor]

    def _try_inline_attempt(self, load: Load, goal: kinds.Goal, plan: Planned) -> None:
        job, registry = load.job, self._registry
        # A job that no engine accepts is refused even if its answer is trivial.
        engine_selector.find_engines(registry, goal, job.engines)
        if answer := goal.solve_trivially():
            _attach_attempt(plan, _NORMALISER_ENTRY, run_attempt(load.task, lambda: answer)[0])
        elif (
            load.quick
            and not isinstance(goal, kinds.SplittableGoal)
            and (entry := engine_selector.select_quick_entry(registry, goal, job.engines, plan.warnings))
        ):
            engine = registry.engines[entry.name]
            run = registry.make_run(entry.name, job.seed, self._settings.quick_conflicts)
            signal.setitimer(signal.ITIMER_REAL, _QUICK_ATTEMPT_SECONDS)
            attempt_report, _ = run_attempt(load.task, lambda: goal.solve(engine, run))
            signal.setitimer(signal.ITIMER_REAL, 0)
            if attempt_report.split is None:
                _attach_attempt(plan, entry, attempt_report)

    def _plan_goals(self, assignment: Assignment, loaded_input: kinds.MultiGoalInput, plan: Planned) -> None:
        job, descriptions = assignment.job, loaded_input.describe_goals()
        roles = loaded_input.select_goals(descriptions)
        plan.goals = [
            GoalSpec(description, role=role) for description, role in zip(descriptions, roles, strict=True)
        ]
        if len(plan.goals) > MAX_GOALS:
            raise TooLargeError(f"goal count ({len(plan.goals):,}) exceeds the limit of {MAX_GOALS:,}")
        named_engines = self._registry.get_named_engines(job.engines or ())
        for index, spec in enumerate(plan.goals):
            if spec.role == "skipped":
                continue
            goal = loaded_input.get_goal(index)
            spec.optional, spec.timed = "optional" in goal.traits, "timed" in goal.traits
            if answer := goal.solve_trivially():
                spec.answer = answer.fields
                plan.frames += answer.frames
                continue
            if job.secret:
                spec.fingerprint, spec.hint_key = (
                    goal.compute_fingerprint(bytes.fromhex(job.secret)),
                    goal.compute_hint_key(),
                )
            if loaded_input.has_mixed_tasks:
                # `job.engines` applies only to the goals that at least one of those engines supports.
                names = [engine.name for engine in named_engines if engine.serves(goal.tasks, goal.parts)]
                spec.entries = engine_selector.select_entries(
                    self._registry, assignment, goal, names or None, plan.warnings
                )
        plan.groups = loaded_input.group_goals(
            [index for index, spec in enumerate(plan.goals) if not spec.answer and spec.role != "skipped"]
        )

    def _answer_query(self, load: Load, file: BinaryIO) -> Finished:
        job: JobSpec = load.job
        query = self._session.parse_query(file, job.params, self._limits, job.engines)
        if query is None:
            return Finished(Refused(load.task, "resend", "the solver's engine changed: resend all clauses"))
        linux.set_process_name(query.engine.name)
        attempt_report, _ = run_attempt(load.task, lambda: self._session.solve_query(query, job.seed))
        if attempt_report.answer is None:
            status: Literal["memout", "unknown"] = (
                "memout" if attempt_report.outcome == "memout" else "unknown"
            )
            return Finished(
                Refused(load.task, status, f"{query.engine.name}: {attempt_report.reason or 'gave up'}")
            )
        plan = Planned(load.task, [GoalSpec()])
        entry = engine_selector.make_entry(self._registry, query.engine.name, 1.0, is_named=True)
        _attach_attempt(plan, entry, attempt_report)
        return Finished(plan, solver_bytes=job.solver_bytes + query.clauses.literals.nbytes)


def _attach_attempt(plan: Planned, entry: Entry, attempt_report: Ended) -> None:
    plan.attempt, plan.frames, attempt_report.frames = (entry, attempt_report), attempt_report.frames, []
