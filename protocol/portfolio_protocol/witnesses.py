"""An AIGER witness with one bit for each value, which is an eighth of its text.

The first line is `packed LABEL LATCHES INPUTS FRAMES`. A row for the latches follows, and a row of inputs for
each frame. A row is padded to whole bytes, and its first value is the most significant bit of its first byte.
"""

import io

_PREFIX = b"packed "


def pack_witness(label: str, latch_count: int, input_count: int, frame_count: int, rows: bytes) -> bytes:
    return b"%b%b %d %d %d\n%b" % (_PREFIX, label.encode(), latch_count, input_count, frame_count, rows)


def unpack_witness(frame: bytes) -> bytes:
    """Return the AIGER 1.9 text. An older store or daemon supplies that text, which is returned unchanged."""
    if not frame.startswith(_PREFIX):
        return frame
    rows, text = io.BytesIO(frame), io.BytesIO()
    label, widths = _read_layout(rows)
    text.write(b"1\n%b\n" % label)
    for width in widths:
        row = rows.read((width + 7) // 8)
        text.write(f"{int.from_bytes(row):0{8 * len(row)}b}"[:width].encode() + b"\n")
    text.write(b".\n")
    return text.getvalue()


def measure_witness(frame: bytes) -> int:
    """Return `len(unpack_witness(frame))` without unpacking."""
    if not frame.startswith(_PREFIX):
        return len(frame)
    label, widths = _read_layout(io.BytesIO(frame))
    return len(b"1\n%b\n.\n" % label) + sum(widths) + len(widths)


def _read_layout(file: io.BytesIO) -> tuple[bytes, list[int]]:
    """Return the label, and the width of each row."""
    _, label, latch_count, input_count, frame_count = file.readline().split()
    return label, [int(latch_count), *[int(input_count)] * int(frame_count)]
