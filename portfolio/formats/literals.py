"""The clients' in-memory clause format: little-endian 32-bit literals, with a 0 after each clause."""

import numpy as np

from portfolio.formats.errors import InputError, Limits, TooLargeError
from portfolio.problems import Cnf


def read_literals(data: bytes, limits: Limits, variables: int = 0) -> Cnf:
    if len(data) % 4:
        raise InputError(f"expected a literal buffer size divisible by 4 bytes, got {len(data):,}")
    literals = np.frombuffer(data, "<i4").astype(np.int32, copy=False)
    if len(literals) and literals[-1] != 0:
        raise InputError(f"the last clause has no closing 0: found {literals[-1]} as the last literal")
    variables = max(variables, int(literals.max(initial=0)), -int(literals.min(initial=0)))
    if variables > limits.variables:
        raise TooLargeError(f"{variables:,} variables exceed the limit of {limits.variables:,}")
    return Cnf(variables, literals)
