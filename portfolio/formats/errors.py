"""Input errors and size limits."""

from typing import NamedTuple

NOT_TEXT = "expected ASCII or UTF-8 (plain, gzip, bzip2 or xz), found UTF-16 or binary data"


class InputError(Exception):
    def __init__(self, message: str, line: int | None = None, file: str | None = None) -> None:
        """`file` identifies the file if the input contains several."""
        super().__init__(message)
        self.line, self.file = line, file


class TooLargeError(InputError):
    """The input exceeds a field of `Limits` or another size limit."""


class Limits(NamedTuple):
    """The defaults are the formats' representable maxima; `config.yaml` sets the daemon's limits."""

    variables: int = 2**31 - 2
    decompressed_bytes: int = 2**62
    expansion: int = 2**62


def quote_token(token: bytes) -> str:
    """Escape `token` and truncate it to 40 bytes, for an error message."""
    return ascii(token[:40].decode(errors="replace") + ("..." if len(token) > 40 else ""))
