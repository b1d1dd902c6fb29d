"""Verifies a `WordProof` with our own bit-blaster, and a SAT solver that no word-level engine uses."""

from portfolio.checks.diagnostics import describe_number
from portfolio.checks.induction import InvalidProofError
from portfolio.checks.word_unrolling import MAX_NODES, StepCircuit, open_unrolling
from portfolio.transforms.gates import GateLimitError
from portfolio.wordlevel.safety import WordProof, WordSafety

_NODE_LIMIT, _PROPAGATION_LIMIT = 1 << 21, 1 << 23


def verify_word_proof(problem: WordSafety, proof: WordProof, is_limited: bool) -> bool:
    """Return whether all members were verified. With `is_limited`, give up after a fixed amount of work.

    Raises `InvalidProofError` if `proof` is invalid.
    """
    if type(proof.k) is not int or proof.k < 0:
        raise InvalidProofError(f"expected an int k >= 0, got k={describe_number(proof.k)}")
    try:
        step = StepCircuit(problem, _NODE_LIMIT if is_limited else MAX_NODES)
        return all(
            _verify_case(step, proof.k, is_base_case, is_limited)
            for is_base_case in ((True, False) if proof.k else (False,))
        )
    except GateLimitError:
        return False


def _verify_case(step: StepCircuit, k: int, is_base_case: bool, is_limited: bool) -> bool:
    with open_unrolling(step, k if is_base_case else k + 1, from_reset=is_base_case) as (solver, frames):
        for frame, bads in enumerate(frames):
            for bad in dict.fromkeys(bads):
                if is_base_case or frame == k:
                    remaining_work = max(1, _PROPAGATION_LIMIT - solver.accum_stats()["propagations"])
                    solver.prop_budget(remaining_work if is_limited else -1)
                    if (is_satisfiable := solver.solve_limited([bad])) is None:
                        return False
                    if is_satisfiable:
                        case = "base case" if is_base_case else "inductive step"
                        raise InvalidProofError(f"the proof's {case} has a counterexample for k={k}")
                solver.add_clause([-bad])
    return True
