"""The solver's state. Literals use the AIG encoding: 2v and, negated, 2v + 1. Variable 0 is false.

Each clause has a rank, and a query uses only clauses whose rank is at least `Solver.rank`. A learnt clause
has the minimum rank of its antecedents, so one solver serves all IC3 frames.

A query is also restricted to its domain. Outside the domain both literals of a variable read as true, so
propagation skips their clauses with no extra test. This is sound if the domain is closed under `fanins`.
"""

import numpy as np
from numpy.typing import NDArray

from portfolio.problems.circuit import AigLiterals
from portfolio.solvers.records import declare_array_field

MAX_VARIABLES = 1 << 22
MAX_WORDS = 1 << 27
MAX_FANINS = 4

VALUE_TRUE, VALUE_FALSE, UNASSIGNED = 0, 1, 2
"""The values of a literal."""

MAX_RANK = 2**31 - 1
TEMPORARY_RANK = -1
"""The rank of a clause that lasts for one query."""

SIZE, RANK, ORIGIN, HEADER_SIZE = 0, 1, 2, 3
"""Offsets in a clause's header in `arena`. The literals follow, and the first two are watched."""

ORIGINAL, LEARNT, USED, DELETED = -1, -2, -3, -4
"""Values of the `ORIGIN` field. A non-negative value is the caller's index into `clause_offsets`."""

Bytes = NDArray[np.int8]


class Solver:
    rank: int
    level: int
    trail_size: int
    propagation_head: int
    ranked_count: int
    """Length of the trail prefix for which `root_ranks` is computed."""

    conflicts: int
    ticks: int
    """A deterministic, machine-independent work counter."""

    arena_top: int
    watches_top: int
    variable_count: int
    garbage_words: int
    learnt_count: int
    collection_count: int
    temporary_count: int
    domain_size: int
    permanent_size: int
    """Length of the prefix of `domain` that is never removed."""

    queue_size: int
    cursor: int
    values: Bytes = declare_array_field(np.int8, 2 * MAX_VARIABLES)
    failed: Bytes = declare_array_field(np.int8, 2 * MAX_VARIABLES)
    phases: Bytes = declare_array_field(np.int8, MAX_VARIABLES)
    seen: Bytes = declare_array_field(np.int8, MAX_VARIABLES)
    levels: AigLiterals = declare_array_field(np.int32, MAX_VARIABLES)
    reasons: AigLiterals = declare_array_field(np.int32, MAX_VARIABLES)
    root_ranks: AigLiterals = declare_array_field(np.int32, MAX_VARIABLES)
    trail: AigLiterals = declare_array_field(np.int32, MAX_VARIABLES)
    level_starts: AigLiterals = declare_array_field(np.int32, 2 * MAX_VARIABLES)
    marked: AigLiterals = declare_array_field(np.int32, MAX_VARIABLES)
    learnt: AigLiterals = declare_array_field(np.int32, MAX_VARIABLES)
    fanins: AigLiterals = declare_array_field(np.int32, MAX_FANINS * MAX_VARIABLES)
    domain: AigLiterals = declare_array_field(np.int32, MAX_VARIABLES)
    queue: AigLiterals = declare_array_field(np.int32, 4 * MAX_VARIABLES)
    """The decision queue, highest priority last. An entry is stale unless `positions` has its index."""

    positions: AigLiterals = declare_array_field(np.int32, MAX_VARIABLES)
    bump_times: NDArray[np.int64] = declare_array_field(np.int64, MAX_VARIABLES)
    temporaries: AigLiterals = declare_array_field(np.int32, MAX_VARIABLES)
    clause_offsets: AigLiterals = declare_array_field(np.int32, MAX_VARIABLES)
    watch_lists: AigLiterals = declare_array_field(np.int32, 8 * MAX_VARIABLES)
    """Four words per literal: the start, end and capacity end of its list in `watches`, and padding."""

    watches: AigLiterals = declare_array_field(np.int32, MAX_WORDS)
    """Three words per watch: blocking literal, clause rank, and clause offset (complemented if binary)."""

    arena: AigLiterals = declare_array_field(np.int32, MAX_WORDS)
