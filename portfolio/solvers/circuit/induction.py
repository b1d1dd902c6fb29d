"""Joint k-induction (Sheeran, Singh and Stålmarck), with a depth for each property.

A target has depth d if it is false whenever all candidates were false in the d frames before. It then needs a
base case for only d frames, and no query at a greater depth. If some candidates have no depth, the search is
repeated without them, as in Flanagan and Leino's Houdini, which leaves the largest inductive subset.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from portfolio.engine import Run
from portfolio.problems import Proof, Safe, Safety
from portfolio.problems.circuit import Bits, InductionTrace, JointVerdict, make_literals
from portfolio.solvers.circuit.frame_solver import FrameSolver, Indices

_INITIAL_MAX_DEPTH, _INITIAL_CONFLICT_LIMIT = 16, 100_000
_REPORTED_DEPTHS = 1, 2, 4, 8, 16
_NO_DEPTH = 1 << 40
_ALTERNATING_TICKS = 200_000
_UNBOUNDED_STEP_WEIGHT, _BOUNDED_STEP_WEIGHT = 16, 0.25
_MAX_GROUP_ROUNDS = 2
_MAX_LEAD_FRAMES = 8


class JointInduction:
    def __init__(self, problem: Safety, run: Run) -> None:
        self._problem, self._run = problem, run
        self._is_open = np.ones(len(problem.targets), np.bool_)
        self._safe_depths = np.full(len(problem.targets), run.safe_depth)
        """For each target, the last frame up to which it is known to be unreachable from reset."""

    def iterate_verdicts(self) -> Iterator[JointVerdict]:
        """A group's search usually succeeds early or never, so with no bound it soon frees its core."""
        is_limited = len(self._is_open) > 1 and self._problem.depth is None
        for round_index in range(_MAX_GROUP_ROUNDS) if is_limited else count():
            if not (is_candidate := self._is_open.copy()).any():
                return
            while is_candidate.any():
                search = _DepthSearch(
                    self._problem, self._run, is_candidate, self._is_open, self._safe_depths, round_index
                )
                yield from search.iterate_verdicts()
                if not self._is_open[is_candidate].all():
                    is_candidate &= self._is_open
                elif not search.has_depth[is_candidate].all():
                    is_candidate = search.has_depth
                else:
                    yield self._conclude_proof(np.flatnonzero(is_candidate), search.depths[is_candidate])
                    break

    def _conclude_proof(self, indices: Indices, depths: Indices) -> JointVerdict:
        problem, self._is_open[indices] = self._problem, False
        facts = problem.targets[indices] ^ 1
        self._problem = replace(
            problem, constraints=np.append(problem.constraints, facts), facts=problem.facts + len(facts)
        )
        return indices.tolist(), Proof(int(depths.max()), depths=make_literals(depths))


class _DepthSearch:
    """Finds each candidate's depth, assuming all candidates. It updates `is_open` and `safe_depths`."""

    def __init__(
        self,
        problem: Safety,
        run: Run,
        is_candidate: Bits,
        is_open: Bits,
        safe_depths: Indices,
        round_index: int,
    ) -> None:
        self._problem, self._run, self._is_open, self._safe_depths = problem, run, is_open, safe_depths
        self._base, self._step = FrameSolver(problem, from_reset=True), FrameSolver(problem, from_reset=False)
        self._max_depth = _INITIAL_MAX_DEPTH << 2 * round_index
        self._conflict_limit = _INITIAL_CONFLICT_LIMIT << min(2 * round_index, 30)
        self._is_candidate, self._assumes_all = is_candidate, np.array_equal(is_candidate, is_open)
        self._is_active = is_candidate.copy()
        """The candidates that have neither failed nor exceeded the conflict limit."""
        self.depths = np.full(len(is_open), _NO_DEPTH)

    @property
    def has_depth(self) -> Bits:
        return np.asarray(self._is_active & (self.depths != _NO_DEPTH))

    @property
    def _is_pending(self) -> Bits:
        return np.asarray(self._is_active & (self.depths == _NO_DEPTH))

    @property
    def _is_intact(self) -> bool:
        """If so, all candidates are unreachable in the base case's frames, by a query or by their depth."""
        return np.array_equal(self._is_active, self._is_candidate)

    def iterate_verdicts(self) -> Iterator[JointVerdict]:
        """Yield the failures and any bounded verdict."""
        base, step, bound = self._base, self._step, self._problem.depth
        while True:
            is_step_done = step.frame_count > self._max_depth or not self._is_pending.any()
            if is_step_done and base.frame_count >= self.depths[self.has_depth].max(initial=0):
                return
            if not is_step_done and self._is_step_next():
                self._extend_step()
                continue
            yield from self._extend_base()
            if bound is not None and base.frame_count > bound:
                is_safe = self._is_active & (self._is_intact | (self._safe_depths >= bound))
                self._is_open &= ~is_safe
                if is_safe.any():
                    yield np.flatnonzero(is_safe).tolist(), Safe(base.find_path(self._conflict_limit))
                return

    def _is_step_next(self) -> bool:
        """They alternate while both are cheap. Then the step gets most work, unless there is a bound."""
        base, step = self._base, self._step
        if base.ticks + step.ticks < _ALTERNATING_TICKS:
            return step.frame_count <= base.frame_count
        step_weight = _UNBOUNDED_STEP_WEIGHT if self._problem.depth is None else _BOUNDED_STEP_WEIGHT
        if base.frame_count > _MAX_LEAD_FRAMES + step.frame_count and self._problem.depth is None:
            return True
        return step.ticks <= step_weight * base.ticks

    def _extend_step(self) -> None:
        step, frame, is_inductive = self._step, self._step.frame_count, self._is_pending
        step.add_frame()
        step.exclude_targets(np.flatnonzero(self.has_depth))
        is_reported = self._run.needs_induction_traces and self._assumes_all and frame in _REPORTED_DEPTHS
        for indices, is_satisfiable in step.find_reachable(
            np.flatnonzero(is_inductive), self._conflict_limit
        ):
            is_inductive[indices], self._is_active[indices] = False, is_satisfiable
            if is_satisfiable and is_reported:
                self._run.report(InductionTrace(indices.tolist(), step.extract_trace(shortest=False)))
        self.depths[is_inductive] = frame
        step.exclude_targets(np.flatnonzero(self._is_pending))

    def _extend_base(self) -> Iterator[JointVerdict]:
        base, frame = self._base, self._base.frame_count
        base.add_frame()
        is_needed = self._is_active & (self.depths > frame)
        is_queried = is_needed & (self._safe_depths < frame)
        base.exclude_targets(np.flatnonzero(is_needed & ~is_queried))
        for indices, is_satisfiable in base.find_reachable(np.flatnonzero(is_queried), self._conflict_limit):
            self._is_active[indices] = False
            if is_satisfiable:
                self._is_open[indices] = False
                yield indices.tolist(), base.extract_trace(shortest=True)
        self._safe_depths[is_queried & self._is_active] = frame
        if self._assumes_all and self._is_intact:
            self._run.report_depth(frame)
