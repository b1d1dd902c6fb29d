"""Bounded model checking (Biere, Cimatti, Clarke and Zhu)."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from portfolio.engine import Run
from portfolio.problems import Cnf, Literals, Safe, Safety, Sat, Trace, Unsat
from portfolio.problems.circuit import FALSE, JointVerdict, Verdict, make_literals
from portfolio.solvers.circuit.unrolling import Unrolling
from portfolio.solvers.native import INCREMENTAL_OPTIONS, NativeCadical

_CADICAL_OPTIONS = {**INCREMENTAL_OPTIONS, "phase": 0}

_FAST_FRAME_SECONDS = 0.005
_FRESH_RUN = Run()
_SHORTENING_CONFLICTS = 1000


class FrameEncoder:
    """An unrolling in which a failure is an open target that is true, with the constraints true up to it."""

    def __init__(self, problem: Safety) -> None:
        self.unrolling = Unrolling(problem, from_reset=True)
        self.open_indices = np.arange(len(problem.targets))
        self.variables = 0
        self._target_count = len(problem.targets)
        self._target_literals: list[Literals] = []
        self._valid_literals: list[int] = []

    def __len__(self) -> int:
        return len(self._valid_literals)

    def add_frame(self) -> Cnf:
        roots = np.append(self.unrolling.allocate_inputs(1), self.unrolling.add_frame())
        frame_targets = roots[1 : 1 + self._target_count]
        frame_targets[np.isin(np.arange(self._target_count), self.open_indices, invert=True)] = FALSE
        literals, clauses = self.unrolling.encode_literals(roots)
        (valid,), targets, constraints = np.split(literals, [1, 1 + self._target_count])
        implications = [[-valid, literal] for literal in (*constraints.tolist(), *self._valid_literals[-1:])]
        self._target_literals.append(targets)
        self._valid_literals.append(int(valid))
        self.variables = clauses.variables
        # The unrolling reuses the buffer of `clauses`.
        return Cnf(clauses.variables, np.append(clauses.literals, Cnf.of(implications).literals))

    def encode_any_failure(self, first_frame: int, end_frame: int) -> tuple[int, Cnf]:
        """Return a literal implying a failure in `range(first_frame, end_frame)`, and its clauses."""
        literals, _ = self.unrolling.encode_literals(
            self.unrolling.allocate_inputs(1 + end_frame - first_frame)
        )
        any_failure, *failures = literals.tolist()
        clauses = [[-any_failure, *failures]]
        for frame, failure in enumerate(failures, first_frame):
            clauses.append([-failure, self._valid_literals[frame]])
            clauses.append([-failure, *self._target_literals[frame][self.open_indices].tolist()])
        self.variables = int(literals.max())
        return any_failure, Cnf.of(clauses)

    def encode_safe_prefix(self, first_frame: int) -> Cnf:
        """Return unit clauses that hold on any path that first fails after the last unrolled frame."""
        targets = np.array(self._target_literals[first_frame:])[:, self.open_indices]
        units = np.unique(np.append(-targets, self._valid_literals[-1]))
        return Cnf(self.variables, make_literals(np.column_stack([units, np.zeros_like(units)])))

    def skip_frames(self, frame_count: int) -> Iterator[Cnf]:
        """Add frames that are already proved safe."""
        for _ in range(frame_count):
            yield self.add_frame()
        if frame_count:
            yield self.encode_safe_prefix(0)

    def find_first_failure(self, answer: Sat, first_frame: int) -> tuple[int, list[int]]:
        """Return the first frame from `first_frame` on in which open targets are true, and their indices."""
        literals = np.array(self._target_literals[first_frame:])[:, self.open_indices]
        is_true = answer.model[np.abs(literals) - 1] == (literals > 0)
        offset = int(is_true.any(axis=1).argmax())
        return first_frame + offset, self.open_indices[is_true[offset]].tolist()


class BoundedModelChecker:
    """Incremental BMC on one unrolling for all targets. Each counterexample is a shortest one."""

    def __init__(self, problem: Safety, options: Mapping[str, Any]) -> None:
        self.frames = FrameEncoder(problem)
        self.solver = NativeCadical({**_CADICAL_OPTIONS, **options})

    def check_next_frames(
        self, frame_count: int, conflict_limit: int | None = None
    ) -> Iterator[tuple[list[int], Trace | None]]:
        """Yield the targets that fail in the new frames, and close them. None means the conflict limit."""
        frames, first_frame = self.frames, len(self.frames)
        for _ in range(frame_count):
            self.solver.add(frames.add_frame())
        while len(frames.open_indices):
            end_frame, failure = len(frames), None
            while end_frame > first_frame:
                literal, clauses = frames.encode_any_failure(first_frame, end_frame)
                self.solver.add(clauses)
                self.solver.set_conflict_limit(conflict_limit)
                if (answer := self.solver.solve([literal])) is None:
                    yield [], None
                    return
                if not isinstance(answer, Sat):
                    break
                end_frame, indices = frames.find_first_failure(answer, first_frame)
                failure = indices, frames.unrolling.extract_trace(answer.model, end_frame + 1, shortest=True)
            if failure is None:
                self.solver.add(frames.encode_safe_prefix(first_frame))
                return
            frames.open_indices, first_frame = np.setdiff1d(frames.open_indices, failure[0]), end_frame
            yield failure


def count_frames(problem: Safety) -> float:
    if not problem.circuit.latches:
        return 1
    return math.inf if problem.depth is None else problem.depth + 1


def run_bmc(problem: Safety, run: Run) -> Iterator[JointVerdict]:
    """While frames solve quickly, several are checked per SAT call to amortise the call's overhead."""
    checker, batch_size = BoundedModelChecker(problem, {"seed": run.seed}), 1
    frames = checker.frames
    for clauses in frames.skip_frames(run.safe_depth + 1):
        checker.solver.add(clauses)
    while (remaining_frames := count_frames(problem) - len(frames)) > 0:
        start_time = time.process_time()
        for indices, trace in checker.check_next_frames(int(min(batch_size, remaining_frames))):
            if trace is None:
                return
            yield indices, trace
        if not len(frames.open_indices):
            return
        run.report_depth(len(frames) - 1)
        is_fast = time.process_time() - start_time < _FAST_FRAME_SECONDS * batch_size
        batch_size = 1 + len(frames) // 8 if is_fast else 1
    answer = checker.solver.solve([])
    path = (
        frames.unrolling.extract_trace(answer.model, len(frames), shortest=False)
        if isinstance(answer, Sat)
        else None
    )
    yield frames.open_indices.tolist(), Safe(path)


def run_non_incremental_bmc(
    problem: Safety, solve: Callable[[Cnf], Sat | Unsat | None], run: Run = _FRESH_RUN
) -> Verdict | None:
    """Non-incremental BMC. The bound grows 1.5x per `solve` call, which skips hard proofs at lower bounds."""
    frames = FrameEncoder(problem)
    literal_arrays = [clauses.literals for clauses in frames.skip_frames(run.safe_depth + 1)]
    while (first_frame := len(frames)) < count_frames(problem):
        end_frame = int(min(8 + first_frame * 3 // 2, count_frames(problem)))
        literal_arrays += [frames.add_frame().literals for _ in range(first_frame, end_frame)]
        literal, clause = frames.encode_any_failure(first_frame, end_frame)
        formula = Cnf(
            frames.variables, np.concatenate([*literal_arrays, clause.literals, make_literals([literal, 0])])
        )
        if isinstance(answer := solve(formula), Sat):
            last_frame, _ = frames.find_first_failure(answer, first_frame)
            return frames.unrolling.extract_trace(answer.model, last_frame + 1, shortest=False)
        if answer is None:
            return None
        run.report_depth(end_frame - 1)
        literal_arrays.append(frames.encode_safe_prefix(first_frame).literals)
    return Safe()


def shorten_trace(problem: Safety, trace: Trace, timeout_seconds: float) -> Trace:
    """Return a shortest counterexample if one is found within about `timeout_seconds`, else `trace`."""
    checker, deadline = BoundedModelChecker(problem, {}), time.process_time() + timeout_seconds
    while len(checker.frames) < len(trace.inputs) - 1:
        if time.process_time() >= deadline:
            return trace
        for _, shorter_trace in checker.check_next_frames(1, _SHORTENING_CONFLICTS):
            return shorter_trace or trace
    return Trace(trace.initial, trace.inputs, shortest=True)
