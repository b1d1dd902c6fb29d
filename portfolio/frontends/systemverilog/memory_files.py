"""The files of `$readmemh` and `$readmemb`."""

import re
from collections.abc import Iterator

from portfolio.frontends.systemverilog.datatypes import convert_digits
from portfolio.wordlevel.terms import Term, const, resize

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


def parse_memory_file(text: str, digit_bits: int, width: int) -> Iterator[int | Term]:
    """Yield each address as an integer and each word as a term. Raise `ValueError` for anything else."""
    digits = re.compile(rf"[{'0-9a-f' if digit_bits == 4 else '01'}xz]+")
    for token in _COMMENT.sub(" ", text).lower().replace("_", "").replace("?", "z").split():
        if re.fullmatch(r"@[0-9a-f]+", token):
            yield int(token[1:], 16)
        elif not digits.fullmatch(token):
            raise ValueError(f"{token!r:.40} is not a number in base {1 << digit_bits}")
        elif "x" in token or "z" in token:
            bits = "".join(
                digit * digit_bits if digit in "xz" else f"{int(digit, 16):0{digit_bits}b}" for digit in token
            )
            yield resize(convert_digits(bits), width)
        else:
            yield const(int(token, 1 << digit_bits), width)
