"""Parses sizes with a unit suffix. The wire protocol uses only byte counts."""

import re

_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([kmgt]?)(?:i?b)?\s*", re.IGNORECASE)


def parse_size(text: str) -> int:
    """K, M, G and T are powers of 1,024 however they are spelled, as in Slurm and Docker.

    >>> parse_size("1.5 GiB") == parse_size("1536m")
    True
    """
    match = _SIZE.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r:.40} is not a size: expected a number with an optional unit, such as 512M")
    return int(float(match[1]) * (1 << 10 * " kmgt".index(match[2].lower() or " ")))
