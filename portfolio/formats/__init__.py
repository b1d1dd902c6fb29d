"""One reader and writer for each file format."""

from portfolio.formats.errors import InputError, Limits, TooLargeError

__all__ = ["InputError", "Limits", "TooLargeError"]
