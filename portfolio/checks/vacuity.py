"""Vacuity check: if the constraints end every path, a property can hold only because nothing happens.

The frames up to the required depth are always decided. Beyond them the search has a work limit, which does
not depend on timing, so equal problems get equal results.
"""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import numpy as np

from portfolio.checks.frames import open_cone_solver, unroll_circuit
from portfolio.problems import Literals
from portfolio.problems.circuit import (
    FALSE,
    UNINITIALISED,
    AigLiterals,
    Circuit,
    Safety,
    as_literals,
    map_literals,
)
from portfolio.transforms.cone import reduce_to_cone

DEFAULT_DEPTH = 50

_MAX_FRAMES, _MAX_NODE_FRAMES = 1 << 12, 1 << 19
_CONFLICT_LIMIT = 2000
_LOOP_SEARCH_FRAMES = 16


class PathLength(NamedTuple):
    """The length of the longest path that satisfies the constraints."""

    kind: Literal["infinite", "finite", "unknown"]
    frame_count: int = 0
    """The length if it is finite, and a lower bound if it is unknown."""


def measure_longest_path(circuit: Circuit, constraints: AigLiterals, depth: int | None) -> PathLength:
    """With a `depth`, paths are followed only to that frame."""
    if not len(constraints):
        return PathLength("infinite")
    problem, _ = reduce_to_cone(Safety(circuit, FALSE, constraints))
    required_frames = max_frames = (DEFAULT_DEPTH if depth is None else depth) + 1
    if depth is None:
        max_frames = max(required_frames, min(_MAX_FRAMES, _MAX_NODE_FRAMES // problem.circuit.nodes))
    length, window = PathLength("unknown"), 1
    while length.kind == "unknown" and length.frame_count < max_frames:
        # A path that meets a dead end is followed again with twice the lookahead.
        is_optional = length.frame_count >= required_frames
        if is_optional and window > 2 * max_frames:
            break
        end_frame = max_frames if is_optional or window == 1 else required_frames
        with _open_window(problem, min(window, end_frame)) as path_window:
            new_length = path_window.follow_path(end_frame, required_frames)
        length = new_length if new_length.kind != "unknown" else max(length, new_length)
        window *= 1 if new_length.frame_count == end_frame else 2
    return length


@contextmanager
def _open_window(problem: Safety, frame_count: int) -> Iterator["_PathWindow"]:
    circuit = problem.circuit
    combinational, frame_literals = unroll_circuit(circuit, frame_count, from_reset=False)
    root_groups = [
        frame_literals[0, circuit.first_latch : circuit.first_gate],
        *(frame_literals[:, roots >> 1] ^ (roots & 1) for roots in (circuit.nexts, problem.constraints)),
    ]
    with open_cone_solver(combinational, np.concatenate(root_groups, axis=None)) as (solver, images):
        yield _PathWindow(
            solver, circuit, *(as_literals(map_literals(images, roots)) for roots in root_groups)
        )


class _PathWindow(NamedTuple):
    """Consecutive frames from any state. `nexts` and `constraints` have a row for each frame."""

    solver: Any
    circuit: Circuit
    latches: Literals
    nexts: Literals
    constraints: Literals

    def follow_path(self, end_frame: int, required_frames: int) -> PathLength:
        """Solve the window, commit to its first half and slide it, without backtracking."""
        resets, stride = self.circuit.resets, max(1, len(self.nexts) // 2)
        start = np.where(resets, self.latches, -self.latches)[resets != UNINITIALISED]
        visited_states: dict[bytes, Any] = {}
        frame = known_frames = 0
        while known_frames < end_frame:
            if frame < _LOOP_SEARCH_FRAMES and self._can_return(start, [*visited_states.values()][-2:]):
                return PathLength("infinite")
            constraints = self.constraints[: end_frame - frame]
            is_optional = frame + len(constraints) > required_frames
            if not (has_path := self._solve_assuming([start, constraints], is_optional)):
                if frame or has_path is None:
                    break
                return PathLength("finite", self._find_dead_end(start, constraints))
            nexts = self.nexts[stride - 1]
            state = (np.array(self.solver.get_model())[np.abs(nexts) - 1] > 0) == (nexts > 0)
            if state.tobytes() in visited_states:
                return PathLength("infinite")
            visited_states[state.tobytes()], start = state, np.where(state, self.latches, -self.latches)
            frame, known_frames = frame + stride, frame + len(constraints)
        return PathLength("unknown", known_frames)

    def _can_return(self, start: Literals, states: list[Any]) -> bool:
        return any(
            self._solve_assuming(
                [start, np.where(state, self.nexts[0], -self.nexts[0]), self.constraints[0]], True
            )
            for state in states
        )

    def _find_dead_end(self, start: Literals, constraints: Literals) -> int:
        def is_dead_end(frame: int) -> bool:
            return not self._solve_assuming([start, constraints[: frame + 1]], False)

        return bisect_left(range(len(constraints)), True, key=is_dead_end)

    def _solve_assuming(self, literal_arrays: list[Any], is_limited: bool) -> bool | None:
        self.solver.conf_budget(_CONFLICT_LIMIT if is_limited else -1)
        is_satisfiable: bool | None = self.solver.solve_limited(
            np.concatenate(literal_arrays, axis=None).tolist()
        )
        return is_satisfiable
