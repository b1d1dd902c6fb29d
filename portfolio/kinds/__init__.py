"""Job kinds. A new kind needs a module and an entry in `LOADERS`, and no change to the daemon or worker."""

from portfolio.kinds import analyze, backdoor, check, count, equiv, explain, sample, solve
from portfolio.kinds.base import (
    EncodedAnswer,
    Goal,
    InterimAnswer,
    LoadedInput,
    Loader,
    MultiGoalInput,
    RejectedError,
    Split,
    SplittableGoal,
)

LOADERS: dict[str, Loader] = {
    "solve": solve.load_input,
    "count": count.load_input,
    "sample": sample.load_input,
    "check": check.load_input,
    "equiv": equiv.load_input,
    "explain": explain.load_input,
    "backdoor": backdoor.load_input,
    "analyze": analyze.load_input,
}


warm_up_parser = solve.warm_up
"""Loads a one-clause formula to warm up the DIMACS parser."""


_CHECKER_WARM_UPS = {
    "sat": solve.warm_up_proof_checker,
    "circuit": check.warm_up,
    "sample": sample.warm_up,
    "analysis": backdoor.warm_up,
}


def warm_up(task: str) -> None:
    """Compile or load the kernels that parse the inputs of `task` and check its answers."""
    solve.warm_up()
    if task in _CHECKER_WARM_UPS:
        _CHECKER_WARM_UPS[task]()


__all__ = [
    "LOADERS",
    "EncodedAnswer",
    "Goal",
    "InterimAnswer",
    "LoadedInput",
    "MultiGoalInput",
    "RejectedError",
    "Split",
    "SplittableGoal",
    "warm_up",
    "warm_up_parser",
]
