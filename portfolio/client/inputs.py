"""Serializes a caller's formula for transmission to the daemon."""

import itertools
import math
import os
import select
import stat
import struct
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, TypeAlias

from portfolio.client.designs import (
    LoadLimits,
    Pair,
    SbyTask,
    StagedInput,
    Verilog,
    get_format_suffix,
    stage_design,
)
from portfolio.client.results import InputTooLargeError
from portfolio_protocol.frames import CHUNK_BYTES, INLINE_BYTES, Header
from portfolio_protocol.sizes import parse_size

if TYPE_CHECKING:
    from numpy.typing import NDArray

Design: TypeAlias = "str | os.PathLike[str] | bytes | BinaryIO | Verilog | SbyTask"
Formula: TypeAlias = "Design | Pair | Iterable[Iterable[int]] | NDArray[Any]"
"""A path; a file's bytes; a binary file; clauses; or an integer array, flat with a 0 after each clause
or with a clause in each row."""

_UNSUPPORTED_FORMATS = {".wcnf": "WCNF (MaxSAT)", ".opb": "OPB (pseudo-Boolean)", ".smt2": "SMT-LIB"}
"""Refused by suffix, since the content of some WCNF files is also valid DIMACS CNF."""


class Input:
    """An input is sent inline up to `INLINE_BYTES`. The daemon fetches a larger one by its SHA-256."""

    def __init__(self, formula: "Formula | StagedInput", max_bytes: int, deadline: float = math.inf) -> None:
        self._data = b""
        self._path: str | None = None
        self._spool: BinaryIO | None = None
        self._max_bytes, self._deadline = max_bytes, deadline
        self.fields: Header = {"name": "input"}
        self.params: Header = {}
        self.warnings: list[str] = []
        if isinstance(formula, StagedInput):
            formula, self.fields["name"], self.params, self.warnings = formula
        if isinstance(formula, str | os.PathLike):
            self.fields["name"] = os.fsencode(formula).decode(errors="replace")
            with open(formula, "rb") as file:
                self._read_file(file, os.path.abspath(formula))
        elif hasattr(formula, "read"):
            self._read_file(formula, None)  # type: ignore[arg-type]
        else:
            if isinstance(formula, bytearray):
                formula = bytes(formula)
            elif not isinstance(formula, bytes):
                self.fields["format"] = "literals"
                formula = pack_literals(formula)
            self._data = formula
            self._check_size(len(formula))
            if len(formula) > INLINE_BYTES:
                self._hash_chunks([formula])

    @property
    def frames(self) -> list[bytes]:
        return [] if "sha256" in self.fields else [self._data]

    def read_chunk(self, offset: int) -> bytes:
        """Return the chunk at `offset`, or b"" if the file is unreadable, which the daemon then reports."""
        if self._spool:
            return os.pread(self._spool.fileno(), CHUNK_BYTES, offset)
        if self._path is None:
            return self._data[offset : offset + CHUNK_BYTES]
        try:
            with open(self._path, "rb") as file:
                return os.pread(file.fileno(), CHUNK_BYTES, offset)
        except OSError:
            return b""

    def close(self) -> None:
        self._data = b""
        if self._spool:
            self._spool.close()

    def _read_file(self, file: BinaryIO, path: str | None) -> None:
        if path and stat.S_ISREG((file_stat := os.fstat(file.fileno())).st_mode):
            self._check_size(file_stat.st_size)
            self._path = path
        chunks, prefix = _read_chunks(file), b""
        while len(prefix) <= INLINE_BYTES and (chunk := next(chunks, b"")):
            prefix += chunk
        self._check_size(len(prefix))
        if len(prefix) <= INLINE_BYTES:
            self._data = prefix
            return
        if self._path is None:
            import tempfile

            self._spool = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._hash_chunks(itertools.chain([prefix], chunks))

    def _hash_chunks(self, chunks: Iterable[bytes]) -> None:
        import hashlib

        digest, total_bytes = hashlib.sha256(), 0
        for chunk in chunks:
            total_bytes += len(chunk)
            self._check_size(total_bytes)
            if time.monotonic() > self._deadline:
                self.close()
                raise TimeoutError
            digest.update(chunk)
            if self._spool:
                self._spool.write(chunk)
        self.fields |= {"sha256": digest.hexdigest(), "size": total_bytes}

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > self._max_bytes:
            self.close()
            raise InputTooLargeError(
                f"{self.fields['name']}: input size {size_bytes:,} is past the limit"
                f" of {self._max_bytes:,} bytes"
            )


class UnreadInput(NamedTuple):
    """An input that was refused, or whose loading exceeded the job's timeout or memory limit."""

    status: str
    message: str


def read_input(
    formula: Formula, kind: str, options: Mapping[str, Any], max_bytes: int, start_time: float
) -> Input | UnreadInput:
    if format_name := _UNSUPPORTED_FORMATS.get(suffix := get_format_suffix(formula)):
        return UnreadInput(
            "error", f"{formula!s}: the suffix {suffix} denotes {format_name}, which is not supported"
        )
    deadline = math.inf if options.get("timeout") is None else start_time + options["timeout"]
    memory_bytes = (
        parse_size(memory_option)
        if isinstance(memory_option := options.get("memory"), str)
        else memory_option
    )
    try:
        staged_input = stage_design(formula, kind, LoadLimits(deadline, memory_bytes))
        for name in ("depth", "fail_fast"):
            # These options override the .sby project's settings.
            if staged_input and options.get(name) is not None:
                staged_input.params.pop(name, None)
        return Input(staged_input or formula, max_bytes, deadline)
    except TimeoutError:
        return UnreadInput("timeout", "the timeout expired while reading the input")
    except MemoryError:
        return UnreadInput("memout", "out of memory while reading the input")


def _read_chunks(file: BinaryIO) -> Iterator[bytes]:
    while (chunk := file.read(CHUNK_BYTES)) != b"":
        if chunk is None:
            # None means that a non-blocking pipe has no data yet, not EOF.
            select.select([file], [], [])
        elif isinstance(chunk, str):
            raise TypeError("expected a file in binary mode or a path, got a file in text mode")
        else:
            yield chunk


def pack_literals(clauses: Any) -> bytes:
    """Encode `clauses`, lists or an array, in the protocol's `literals` format."""
    return _pack_array(clauses) if hasattr(clauses, "dtype") else _pack_clauses(clauses)


def _pack_clauses(clauses: Any) -> bytes:
    literals: list[int] = []
    clause_count = 0
    for clause in clauses:
        literals.extend(clause)
        literals.append(0)
        clause_count += 1
    if literals.count(0) != clause_count:
        raise ValueError(
            "expected nonzero literals, got a clause that contains 0"
            f" ({literals.count(0) - clause_count} zero literals in {clause_count} clauses)"
        )
    try:
        return struct.pack(f"<{len(literals)}i", *literals)
    except struct.error as error:
        raise ValueError(
            f"a literal must be a 32-bit integer: {error}, got {_describe_invalid_literal(literals)}"
        ) from None


def _describe_invalid_literal(literals: list[int]) -> str:
    """Return the first element of `literals` that is not a 32-bit integer, with its clause index."""
    clause_index = 0
    for literal in literals:
        try:
            clause_index += struct.pack("<i", literal) == bytes(4)
        except struct.error:
            if isinstance(literal, int) and literal.bit_length() > 128:
                return f"a {literal.bit_length():,}-bit integer in clause {clause_index}"
            return f"{literal!r:.40} in clause {clause_index}"
    return f"{len(literals):,} literals"


def _pack_array(array: Any) -> bytes:
    import numpy as np

    if array.dtype.kind not in "iu" or array.ndim not in (1, 2):
        raise ValueError(
            f"expected a 1-D or 2-D array of integers, got dtype={array.dtype}, ndim={array.ndim}"
        )
    if array.size and not -(2**31) < int(array.min()) <= int(array.max()) < 2**31:
        raise ValueError(
            f"a literal must be a 32-bit integer, got values from {array.min()} to {array.max()}"
        )
    if array.ndim == 1 and array.size and array[-1] != 0:
        raise ValueError(f"a 1-D array of literals must end with the clause terminator 0, got {array[-1]}")
    if array.ndim == 2:
        # Zeros in a row are padding or a terminator.
        array = np.pad(array, ((0, 0), (0, 1)))
        keep_mask = array != 0
        keep_mask[:, -1] = True
        array = array[keep_mask]
    return bytes(array.astype("<i4", copy=False).tobytes())
