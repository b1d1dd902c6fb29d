"""Converts binary LRAT proofs to text."""

from collections.abc import Iterator

import numpy as np

_BATCH_BYTES = 1 << 20


def convert_lrat_to_text(proof: bytes) -> Iterator[bytes]:
    """`proof` must be well-formed binary LRAT."""
    integers, last_clause_id, offset = list[int](), 0, 0
    while offset < len(proof):
        data = np.frombuffer(proof[offset : offset + _BATCH_BYTES], np.uint8)
        varint_ends = np.flatnonzero(data < 128) + 1
        varint_lengths, data, offset = (
            np.diff(varint_ends, prepend=0),
            data[: varint_ends[-1]],
            offset + varint_ends[-1],
        )
        shifts = 7 * (np.arange(len(data)) - np.repeat(varint_ends - varint_lengths, varint_lengths))
        values = np.add.reduceat((data & 127).astype(np.int64) << shifts, varint_ends - varint_lengths)
        integers += np.where(values & 1, -(values >> 1), values >> 1).tolist()
        lines, index = [], 0
        try:
            while index < len(integers):
                # Decoded as a signed varint, the tag `d` is positive and the tag `a` negative.
                is_deletion, step_end = integers[index] > 0, integers.index(0, index) + 1
                step_end = step_end if is_deletion else integers.index(0, step_end) + 1
                last_clause_id = last_clause_id if is_deletion else integers[index + 1]
                lines.append(
                    f"{last_clause_id} d " * is_deletion
                    + " ".join(map(str, integers[index + 1 : step_end]))
                    + "\n"
                )
                index = step_end
        except ValueError:
            pass
        del integers[:index]
        yield "".join(lines).encode()
