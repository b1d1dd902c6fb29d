"""Reads a design in AIGER, BTOR2 or word-level format."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from portfolio.formats import Limits, TooLargeError
from portfolio.formats.aiger import MAX_NODES, read_aiger
from portfolio.formats.btor2 import read_btor2
from portfolio.formats.btor2_header import is_btor2
from portfolio.formats.stream import is_aiger, peek_header
from portfolio.formats.wordlevel import is_wordlevel, read_wordlevel
from portfolio.problems import Design
from portfolio.transforms.bit_blasting import BlastedSystem, blast_system
from portfolio.transforms.gates import GateLimitError
from portfolio.wordlevel.system import TransitionSystem


def is_design(file: BinaryIO) -> bool:
    return is_aiger(prefix := peek_header(file)) or is_wordlevel(prefix) or is_btor2(prefix)


def read_system(file: BinaryIO, limits: Limits) -> TransitionSystem | None:
    """Return None, and read nothing, unless the design is word-level."""
    if is_wordlevel(prefix := peek_header(file)):
        return read_wordlevel(file, limits)
    return read_btor2(file, limits) if is_btor2(prefix) else None


@contextmanager
def limit_gates(limits: Limits) -> Iterator[int]:
    """Yield the `max_nodes` for bit-blasting, and refuse a design that exceeds it."""
    max_nodes = min(limits.variables, MAX_NODES)
    try:
        yield max_nodes
    except GateLimitError:
        raise TooLargeError(
            f"the design exceeds the limit of {max_nodes:,} inputs, latches and gates"
        ) from None


def read_design(file: BinaryIO, limits: Limits, with_outputs: bool) -> tuple[Design, BlastedSystem | None]:
    """Return (design, blasted). `blasted` is None for AIGER. Outputs are blasted only if `with_outputs`."""
    if (system := read_system(file, limits)) is None:
        return read_aiger(file, limits), None
    with limit_gates(limits) as max_nodes:
        blasted = blast_system(system, max_nodes, with_outputs)
    return blasted.design, blasted
