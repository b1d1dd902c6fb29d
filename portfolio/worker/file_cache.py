"""A least-recently-used cache of open files, bounded by their number and total size."""

import os
from collections.abc import Hashable

from cachetools import LRUCache

from portfolio_protocol.children import Layout

_MAX_FILES = 128


class OpenFile:
    """Closes `descriptor` on finalisation, so cache eviction does not affect a job that references it."""

    def __init__(self, descriptor: int, layout: Layout | None = None) -> None:
        self.descriptor, self.layout = descriptor, layout or []
        self.size = os.fstat(descriptor).st_size

    def __del__(self) -> None:
        os.close(self.descriptor)


class FileCache(LRUCache[Hashable, OpenFile]):
    def __init__(self, max_bytes: int) -> None:
        super().__init__(max_bytes, lambda file: max(file.size, max_bytes // _MAX_FILES))

    def add_file(self, key: Hashable, file: OpenFile) -> None:
        if file.size <= self.maxsize:
            self[key] = file
