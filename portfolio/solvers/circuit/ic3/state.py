"""The state of IC3. A cube is a conjunction of literals, and a lemma is a cube's negation.

Frame k is the lemmas of level k and above, and holds in every state reachable in k steps. In the solver a
lemma's rank is its level, and the constraints rank just below the transition relation's clauses.
"""

import numpy as np
from numpy.typing import NDArray

from portfolio.problems.circuit import AigLiterals
from portfolio.solvers.cdcl.state import MAX_RANK, MAX_VARIABLES, Bytes
from portfolio.solvers.records import declare_array_field

CONSTRAINT_RANK = MAX_RANK - 1

MAX_ITEMS = 1 << 22
MAX_WORDS = 1 << 27


class SearchState:
    first_latch: int
    literal_count: int
    constraint_count: int
    requeue_obligations: int
    """Whether a blocked obligation is requeued in the next frame, which finds deep counterexamples sooner."""

    ctg_threshold: int
    """Failure count of an obligation from which counterexamples to generalisation (CTGs) are blocked."""

    depth: int
    lemma_count: int
    free_count: int
    obligation_count: int
    words_top: int
    min_frame: int
    """A lower bound on the frames that have obligations."""

    result: int
    """The obligation that contains a reset state, or the level above which the lemmas are inductive."""

    activity_increment: float = np.float64  # type: ignore[assignment]
    constraints: AigLiterals = declare_array_field(np.int32, MAX_VARIABLES)
    primes: AigLiterals = declare_array_field(np.int32, MAX_VARIABLES)
    """The next-state literal of each node that may occur in cubes, and -1 for other nodes."""

    resets: Bytes = declare_array_field(np.int8, MAX_VARIABLES)
    activities: NDArray[np.float64] = declare_array_field(np.float64, 2 * MAX_VARIABLES)
    abstracted: Bytes = declare_array_field(np.int8, MAX_VARIABLES)
    """Flags the latches that are treated as inputs until a spurious counterexample refines them."""

    marks: Bytes = declare_array_field(np.int8, 2 * MAX_VARIABLES)
    """Scratch flags indexed by literal, all zero between calls."""

    levels: AigLiterals = declare_array_field(np.int32, MAX_ITEMS)
    """The level of each lemma, or 0 for a free slot."""

    signatures: NDArray[np.int64] = declare_array_field(np.int64, MAX_ITEMS)
    free_lemmas: AigLiterals = declare_array_field(np.int32, MAX_ITEMS)
    lemma_counts: AigLiterals = declare_array_field(np.int32, MAX_ITEMS)
    queue_heads: AigLiterals = declare_array_field(np.int32, MAX_ITEMS)
    """The head of each frame's obligation list, linked by `queue_links`. Obligations are numbered from 1."""

    queue_links: AigLiterals = declare_array_field(np.int32, MAX_ITEMS)
    successors: AigLiterals = declare_array_field(np.int32, MAX_ITEMS)
    failure_counts: AigLiterals = declare_array_field(np.int32, MAX_ITEMS)
    cube_starts: AigLiterals = declare_array_field(np.int32, MAX_ITEMS)
    """Offset of each obligation's cube in `words`.

    Its true inputs and abstracted latches follow, from `input_starts`.
    """

    input_starts: AigLiterals = declare_array_field(np.int32, MAX_ITEMS)
    words: AigLiterals = declare_array_field(np.int32, MAX_WORDS)
