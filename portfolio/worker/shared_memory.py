"""A loaded problem in a memory file, so that it is parsed once and every attempt maps the same pages.

The pickle never leaves the worker's own processes, and holds only the structure: arrays follow it
as raw buffers.
"""

import mmap
import os
import pickle
from typing import Any

import numpy as np

from portfolio.memory_file import memory_file
from portfolio.worker import linux
from portfolio_protocol.children import Layout

_MOVE_BYTES = 1 << 23

Published = tuple[int, Layout]


def publish_value(value: object) -> Published:
    """Return the descriptor and layout of a new memory file.

    Large arrays are moved, not copied, to limit peak memory: `value` must not be used again.
    """
    buffers: list[pickle.PickleBuffer] = []
    structure = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    parts = [
        np.frombuffer(part, np.uint8)
        for part in (memoryview(structure), *(buffer.raw() for buffer in buffers))
    ]
    descriptor = memory_file("problem")
    layout: Layout = []
    with os.fdopen(descriptor, "wb", closefd=False) as file:
        for index, part in enumerate(parts):
            layout.append((file.tell(), len(part)))
            # Two arrays may be views of the same memory.
            is_aliased = any(np.may_share_memory(part, later_part) for later_part in parts[index + 1 :])
            for start in range(0, len(part), _MOVE_BYTES):
                file.write((block := part[start : start + _MOVE_BYTES]).data)
                if len(part) > _MOVE_BYTES and not is_aliased:
                    linux.discard_pages(block.ctypes.data, len(block))
            file.write(bytes(-len(part) % 64))
    return descriptor, layout


def map_value(descriptor: int, layout: Layout, writable: bool = False) -> Any:
    """Unpickle the value. Its arrays are read-only or, if `writable`, copy-on-write."""
    mmap_flags = mmap.MAP_PRIVATE if writable else mmap.MAP_SHARED | mmap.MAP_POPULATE
    memory = memoryview(mmap.mmap(descriptor, 0, mmap_flags, mmap.PROT_READ | mmap.PROT_WRITE * writable))
    os.close(descriptor)
    structure, *buffers = (memory[offset : offset + size] for offset, size in layout)
    return pickle.loads(structure, buffers=buffers)
