"""A damaged or unwritable Numba cache costs only a compilation."""

import resource
import sys

import pytest

from portfolio.kernel import compiled


def add_one(value):
    return value + 1


@pytest.fixture(autouse=True)
def _private_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))


def count_cache_hits():
    dispatcher = compiled(add_one)
    assert dispatcher(1) == 2
    return dispatcher.stats.cache_hits.total()


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept_fraction", [0, 0.5])
def test_truncated_cache_file_is_replaced(tmp_path, suffix, kept_fraction):
    assert count_cache_hits() == 0
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


def test_failed_cache_write_leaves_no_index(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    old_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # The index fits in 4 KiB, and the data file does not.
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, old_limits[1]))
    try:
        assert count_cache_hits() == 0
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, old_limits)
    assert not list(tmp_path.rglob("*.nb?"))
