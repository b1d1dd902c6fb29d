"""The main loop of a child, and its solve, subtask and verify tasks."""

import os
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from portfolio import kinds
from portfolio.engine.registry import Registry
from portfolio.worker import linux, shared_memory
from portfolio.worker.attempts import ProgressReporter, run_attempt
from portfolio.worker.channel import Channel
from portfolio.worker.loader import InputLoader
from portfolio_protocol.answers import CACHE, MEMO
from portfolio_protocol.children import Assignment, Configure, Finished
from portfolio_protocol.commands import Load, Solve, Subtask, Verify
from portfolio_protocol.reports import Answered, Started
from portfolio_protocol.structs import TaskId

Outcome = kinds.EncodedAnswer | kinds.Split | None


class TaskExecutor:
    def __init__(self, registry: Registry, settings: Configure) -> None:
        self._registry, self._loader = registry, InputLoader(registry, settings)

    def serve_channel(self, channel: Channel) -> None:
        """Run tasks until the worker kills this process."""
        pid, self._channel = os.getpid(), channel
        while (request := channel.receive_message())[0]:
            reply, descriptors = self._run_task(*request)
            # If an engine called fork(), its child also returns from `_run_task` and must exit.
            if os.getpid() != pid:
                return
            reply.process_cpu_seconds = time.process_time()
            channel.send_message(reply, descriptors)
            for descriptor in descriptors:
                os.close(descriptor)

    def _run_task(self, assignment: Assignment, descriptors: list[int]) -> tuple[Finished, list[int]]:
        if isinstance(task := assignment.task, Load):
            return self._loader.run_load(assignment, task, descriptors)
        linux.set_process_name(CACHE if isinstance(task, Verify) else task.engine)
        self._has_streamed = False
        report, artifact = run_attempt(task.task, partial(self._attempt_task, assignment, task, descriptors))
        if report.outcome == "gave-up" and self._has_streamed and isinstance(task, Solve):
            # Each engine call runs in a new process, so the daemon restarts it on the remaining goals.
            report.outcome = "stopped"
        reply = Finished(
            report, descendants_cpu_seconds=sum(os.times()[2:4]), layout=artifact[1] if artifact else []
        )
        return reply, [artifact[0]] if artifact else []

    def _attempt_task(
        self, assignment: Assignment, task: Solve | Subtask | Verify, descriptors: list[int]
    ) -> Outcome:
        # Goals pass both mapped and new arrays to kernels. Read-only arrays need a separate specialisation.
        loaded_input = shared_memory.map_value(
            descriptors[0], assignment.problem, writable=assignment.is_multi_goal
        )
        artifact = assignment.artifact and shared_memory.map_value(
            descriptors[1], assignment.artifact, writable=True
        )
        self._channel.send_message(Started(task.task))
        if isinstance(task, Verify):
            certificates = zip(task.goals, task.frame_names, task.frames, strict=True)
            answers = (
                ([index], _verify_certificate(loaded_input.get_goal(index), *certificate))
                for index, *certificate in certificates
            )
            return self._stream_answers(task.task, len(task.goals), answers)
        engine = self._registry.engines[task.engine]
        run = self._registry.make_run(task.engine, assignment.job.seed)
        reporter = ProgressReporter(self._channel, task.task)
        indices, proved = ([task.goal], []) if isinstance(task, Subtask) else (task.goals, task.proved)
        if isinstance(task, Solve) and loaded_input.tracks_depth and engine.capabilities.complete:
            run = replace(
                run, safe_depth=task.safe_depth, report_depth=partial(reporter.report_depth, len(indices))
            )
        if len(indices) > 1:
            answers = loaded_input.solve_group(
                indices, proved, engine, replace(run, report=reporter.send_interim)
            )
            return self._stream_answers(task.task, len(indices), answers)
        goal: kinds.Goal = (
            loaded_input.get_goal(indices[0], proved) if assignment.is_multi_goal else loaded_input
        )
        if isinstance(task, Subtask) and task.index is not None:
            return goal.solve_subtask(artifact, task.index, run)
        if assignment.artifact and isinstance(goal, kinds.SplittableGoal):
            return goal.reuse_artifact(engine, artifact, run)
        if isinstance(task, Subtask):
            return goal.split_goal(engine, run)
        return goal.solve(engine, replace(run, report=partial(reporter.report_interim, goal)))

    def _stream_answers(
        self,
        task: TaskId,
        pending_count: int,
        answers: Iterable[tuple[list[int], kinds.EncodedAnswer | None]],
    ) -> kinds.EncodedAnswer | None:
        """Send each answer as it is found, but return the answer that resolves all remaining goals."""
        for indices, answer in answers:
            if answer and len(indices) == pending_count:
                return answer
            if answer:
                pending_count, self._has_streamed = pending_count - len(indices), True
                self._channel.send_message(Answered(task, indices, answer.fields, frames=answer.frames))
        return None


def _verify_certificate(goal: kinds.Goal, name: Any, data: Any) -> kinds.EncodedAnswer | None:
    return goal.replay_memo(data) if name == MEMO else goal.verify_hint(data)
