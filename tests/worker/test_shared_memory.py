import numpy as np

from portfolio.worker.shared_memory import map_value, publish_value


def test_shared_memory_preserves_overlapping_large_arrays():
    first_array, second_array = np.arange(5_000_000, dtype=np.int32), np.arange(3_000_000, dtype=np.int64)
    mapped_first, mapped_slice, mapped_second, mapped_empty = map_value(
        *publish_value((first_array, first_array[1000:], second_array, np.empty(0)))
    )
    assert (mapped_first == np.arange(5_000_000)).all()
    assert (mapped_slice == mapped_first[1000:]).all()
    assert (mapped_second == np.arange(3_000_000)).all()
    assert (len(mapped_empty), mapped_first.flags.writeable) == (0, False)
