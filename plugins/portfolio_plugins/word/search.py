"""Bounded model checking, and k-induction (Sheeran, Singh and Stålmarck), for many properties at once."""

from collections.abc import Iterator
from itertools import count

from portfolio.engine import Run
from portfolio.engine.word import JointWordVerdict
from portfolio.problems import Safe
from portfolio.wordlevel.safety import WordProof, WordSafety
from portfolio_plugins.word.encoding import Encoding
from portfolio_plugins.word.unrolling import Unrolling


def check_members(problem: WordSafety, run: Run, uses_induction: bool) -> Iterator[JointWordVerdict]:
    """Each frame is searched only after all earlier ones, so every trace is shortest."""
    encoding = Encoding(problem)
    base, step = (Unrolling(encoding, from_reset, run.seed) for from_reset in (True, False))
    open_members, proved_members, next_k = [*range(len(problem.members))], list[int](), 1
    for frame in count():
        base.add_frame()
        while (
            frame > run.safe_depth and open_members and (reached := base.find_reachable_members(open_members))
        ):
            yield reached, base.get_trace(shortest=True)
            open_members = [member for member in open_members if member not in reached]
        base.exclude_members(open_members + proved_members, frame)
        run.report_depth(frame)
        # A k-inductive set is inductive for every greater k too, so large values of k can be skipped.
        if uses_induction and (k := frame + 1) == next_k:
            next_k += 1 + k // 4
            if inductive_members := _find_inductive_members(step, k, open_members, proved_members):
                yield inductive_members, WordProof(k)
                open_members = [member for member in open_members if member not in inductive_members]
                proved_members += inductive_members
        if not open_members:
            return
        if frame == problem.depth:
            yield open_members, Safe()
            return


def _find_inductive_members(
    step: Unrolling, k: int, candidates: list[int], proved_members: list[int]
) -> list[int]:
    """Return the largest `k`-inductive subset of `candidates`, as in Flanagan and Leino's Houdini.

    Returns [] after k * k queries: many are often needed for a subset, where a greater k proves everything.
    """
    while len(step.bads) <= k:
        step.add_frame()
    for frame in range(k + 1):
        step.exclude_members(proved_members, frame)
    for _ in range(k * k):
        if not candidates or not (reached := step.find_reachable_members(candidates, is_inductive_step=True)):
            return candidates
        candidates = [member for member in candidates if member not in reached]
    return []
