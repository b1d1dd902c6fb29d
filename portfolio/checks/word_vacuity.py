"""The vacuity check for assumptions that depend on a memory which is too large to expand."""

from portfolio.checks.vacuity import DEFAULT_DEPTH, PathLength
from portfolio.checks.word_unrolling import MAX_NODES, StepCircuit, open_unrolling
from portfolio.transforms.gates import GateLimitError
from portfolio.wordlevel.safety import WordSafety


def measure_longest_word_path(problem: WordSafety) -> PathLength:
    """Decide the frames up to the depth, or to `DEFAULT_DEPTH`. Never returns `infinite`."""
    frame_count = (DEFAULT_DEPTH if problem.depth is None else problem.depth) + 1
    try:
        with open_unrolling(StepCircuit(problem, MAX_NODES), frame_count, from_reset=True) as (
            solver,
            frames,
        ):
            for frame, _ in enumerate(frames):
                if not solver.solve():
                    return PathLength("finite", frame)
    except GateLimitError:
        raise MemoryError from None
    return PathLength("unknown", frame_count)
