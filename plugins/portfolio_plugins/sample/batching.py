"""Sample quotas and batch sizes. They depend on work counts, never on time, so runs are reproducible."""

import math
from collections.abc import Iterator

_QUOTA_WORK = 1 << 27
"""A unit of work is about one literal read, which takes about a nanosecond."""

_MAX_BATCH_VALUES = 1 << 22


def compute_quota(work_per_sample: float) -> int:
    return max(1, round(_QUOTA_WORK / work_per_sample))


def generate_batch_sizes(quota: int, variable_count: int) -> Iterator[int]:
    """Yield sizes growing from 1. No batch crosses a multiple of `quota`, where the excess is discarded."""
    sample_count = 0
    while True:
        batch_size = min(
            3 * sample_count + 1, max(1, _MAX_BATCH_VALUES // variable_count), quota - sample_count % quota
        )
        sample_count += batch_size
        yield batch_size


def compute_mixing_steps(variable_count: int, epsilon: float) -> int:
    """Return the step count after which rapidly mixing Glauber dynamics is within `epsilon` of uniform."""
    if not 0 < epsilon < 1:
        raise ValueError(f"epsilon must be in the open interval (0, 1), got {epsilon}")
    return math.ceil(2 * variable_count * math.log(4 * variable_count / epsilon)) if variable_count else 0
