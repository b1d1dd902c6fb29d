"""Argument parsing, and the parsers of option values."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO, NoReturn, TypeVar

from portfolio_protocol.sizes import parse_size

Number = TypeVar("Number", int, float)


class UsageError(Exception):
    """An error in the user's input or setup. It is printed without a traceback."""


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # With an explicit width, argparse does not import shutil and its three compression libraries.
        super().__init__(
            formatter_class=partial(argparse.HelpFormatter, width=100), allow_abbrev=False, **settings
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def make_integer_parser(minimum: int, maximum: int = 2**31 - 1) -> Callable[[str], int]:
    def parse_integer(text: str) -> int:
        if not minimum <= (value := _parse_number(text, int)) <= maximum:
            raise argparse.ArgumentTypeError(
                f"expected an integer between {minimum} and {maximum}, got {text}"
            )
        return value

    return parse_integer


def parse_positive_float(text: str) -> float:
    if not 0 < (value := _parse_number(text, float)) <= 1e9:
        raise argparse.ArgumentTypeError(f"value {text} is not a number above 0 and at most 1e9")
    return value


def parse_memory_size(text: str) -> int:
    try:
        byte_count = parse_size(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if byte_count < 1 << 20:
        raise argparse.ArgumentTypeError(
            f"expected at least 1M, got {byte_count} bytes: use a unit suffix, such as 512M or 4G"
        )
    return byte_count


def parse_name_list(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def parse_literals(text: str) -> list[int]:
    return [_parse_number(token, int) for token in text.replace(",", " ").split()]


def resolve_input(text: str) -> str | BinaryIO:
    return sys.stdin.buffer if text == "-" else text


def _parse_number(text: str, number_type: type[Number]) -> Number:
    # For a ValueError, argparse would show the name of the parser function to the user.
    try:
        return number_type(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"invalid {number_type.__name__} value: {text!r}") from None
