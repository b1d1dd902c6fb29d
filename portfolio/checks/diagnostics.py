"""Formats the actual values that error messages report."""

from fractions import Fraction

import numpy as np


def describe_array(value: object) -> str:
    """Return the type name of `value`, with its dtype and shape if it is an array."""
    if isinstance(value, np.ndarray):
        return f"ndarray(dtype={value.dtype!s:.40}, shape={value.shape})"
    return f"{type(value).__name__:.40}"


def describe_number(value: object) -> str:
    """Return `value` as bounded text. A large number is given by bit length, as `str` raises on it."""
    if not isinstance(value, int | Fraction):
        return f"{value!r:.40}"
    bit_count = max(int(value.numerator).bit_length(), int(value.denominator).bit_length())
    return str(value) if bit_count <= 128 else f"a {bit_count:,}-bit {type(value).__name__}"
