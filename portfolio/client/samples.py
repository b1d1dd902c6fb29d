"""Bit-packed samples as the protocol sends them, and their conversion to arrays, lists and text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from numpy.typing import NDArray

_CACHED_VALUES, _MAX_VALUES, _MIN_ROWS = 1 << 17, 1 << 23, 256
"""Text is written column by column, so a batch must fit in the CPU cache and have many rows."""

_BIT_TABLES = [bytes(byte >> bit & 1 for byte in range(256)) for bit in range(8)]
"""Tables for `bytes.translate`: table i extracts bit i of a byte."""

_BATCH_BYTES = 1 << 13


def unpack_literals(variables: Sequence[int], bits: bytes) -> Iterator[list[int]]:
    """Yield batches of `variables`, each negated if its bit is 0."""
    for start in range(0, len(variables), 8 * _BATCH_BYTES):
        batch = variables[start : start + 8 * _BATCH_BYTES]
        digits = f"{int.from_bytes(bits[start // 8 : start // 8 + _BATCH_BYTES], 'little'):b}"
        values = reversed(digits.zfill(len(batch)))
        yield [
            variable if value == "1" else -variable for variable, value in zip(batch, values, strict=False)
        ]


class PackedSamples:
    """Text is formatted without NumPy, which takes longer to import than most samples take to print."""

    def __init__(self, variables: Sequence[int], data: bytes) -> None:
        self.variables, self._data = variables, data
        self._row_bytes = max(1, (len(variables) + 7) // 8)

    def __len__(self) -> int:
        return len(self._data) // self._row_bytes

    def get_rows(self, start_row: int, row_count: int) -> bytes:
        return self._data[start_row * self._row_bytes : (start_row + row_count) * self._row_bytes]

    def split_batches(self) -> "Iterator[PackedSamples]":
        row_count = max(_MIN_ROWS, _BATCH_BYTES // self._row_bytes)
        for start_row in range(0, len(self), row_count):
            yield PackedSamples(self.variables, self.get_rows(start_row, row_count))

    def to_array(self) -> "NDArray[Any]":
        import numpy as np

        rows = np.frombuffer(self._data, np.uint8).reshape(-1, self._row_bytes)
        return np.unpackbits(rows, axis=1, count=len(self.variables), bitorder="little").view(np.bool_)

    def to_lists(self) -> list[list[int]]:
        import numpy as np

        # All samples share one object for each literal, which is several times faster than allocating more.
        literals = np.outer(self.variables, [-1, 1]).astype(int).astype(object).ravel()
        return cast(list[list[int]], literals[self.to_array() + np.arange(0, len(literals), 2)].tolist())

    def split_columns(self, widths: Iterable[int]) -> list[list[int]]:
        """Split each sample into bit fields of `widths`, and return one list of values per field."""
        data, row_bytes, columns, bit_offset = self._data, self._row_bytes, [], 0
        for width in widths:
            first_byte, byte_count, mask = (
                bit_offset // 8,
                (bit_offset % 8 + width + 7) // 8,
                (1 << width) - 1,
            )
            fields = (
                data[row_offset : row_offset + byte_count]
                for row_offset in range(first_byte, len(data), row_bytes)
            )
            columns.append([int.from_bytes(field, "little") >> bit_offset % 8 & mask for field in fields])
            bit_offset += width
        return columns

    def format_lines(self, line: str, symbols: bytes) -> Iterator[bytes]:
        """Yield `line` per sample, with each variable's `?` replaced by `symbols[value]`.

        A symbol that is a zero byte is omitted.
        """
        template, row_bits = line.encode(), 8 * self._row_bytes
        offsets = [match.start() for match in re.finditer(rb"\?", template)]
        for values in self._unpack_batches():
            characters = values.translate(bytes.maketrans(b"\0\1", symbols))
            text = bytearray(template * (len(values) // row_bits))
            for column, offset in enumerate(offsets):
                text[offset :: len(template)] = characters[column::row_bits]
            yield bytes(text.translate(None, b"\0") if 0 in symbols else text)

    def _unpack_batches(self) -> Iterator[bytearray]:
        """Yield batches of complete rows, unpacked to one byte per bit."""
        row_bits = 8 * self._row_bytes
        batch_bytes = self._row_bytes * max(
            8, _CACHED_VALUES // row_bits, min(_MIN_ROWS, _MAX_VALUES // row_bits)
        )
        for offset in range(0, len(self._data), batch_bytes):
            packed = self._data[offset : offset + batch_bytes]
            values = bytearray(8 * len(packed))
            for bit, table in enumerate(_BIT_TABLES):
                values[bit::8] = packed.translate(table)
            yield values
