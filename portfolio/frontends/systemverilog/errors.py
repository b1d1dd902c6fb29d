"""Errors in a design, including unsupported constructs."""

from typing import Any


class SourceError(Exception):
    """`location` is slang's source location, which the caller resolves to a file and a line."""

    def __init__(self, cause: str, location: Any = None) -> None:
        super().__init__(cause)
        self.location = location


class NotIntegralError(SourceError):
    """A value has no bit-vector form. An enclosing expression may still be a constant that has one."""


class InvalidNodeError(SourceError):
    """Slang has discarded a construct without a diagnostic, as it does for a reversed select in dead code."""


def create_unsupported_error(node: Any, cause: str | None = None) -> SourceError:
    """`node` is a symbol, a statement, an expression or a timing control."""
    if type(node).__name__.startswith("Invalid"):
        return InvalidNodeError("cannot elaborate the construct (unreachable code is also elaborated)")
    if cause is None:
        words = "".join(
            f" {letter.lower()}" if letter.isupper() else letter for letter in type(node).__name__
        )
        cause = f"this {words.strip().removesuffix(' symbol')} is not supported"
        if node.syntax is not None:
            cause += f": {node.syntax.getFirstToken().rawText}"
    return SourceError(cause, get_location(node))


def get_location(node: Any) -> Any:
    return node.location if hasattr(node, "location") else node.sourceRange.start
