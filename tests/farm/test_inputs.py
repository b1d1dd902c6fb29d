import hashlib
import os
from contextlib import closing

from portfolio.worker.inputs import Inputs


def test_input_cache_evicts_least_recently_used_and_keeps_files_in_use():
    def is_downloaded(data, keep_open=False):
        files = []
        inputs.request_input(hashlib.sha256(data).hexdigest(), len(data), files.append)
        if has_fetched := bool(fetches):
            inputs.receive_chunk(fetches.pop().sha256, 0, data)
        assert os.pread(files[0].descriptor, 100, 0) == data
        if keep_open:
            files_in_use.extend(files)
        return has_fetched

    fetches, files_in_use, oversized_input = [], [], b"larger than max_cached_bytes"
    with closing(Inputs(None, max_cached_bytes=8, send_report=fetches.append)) as inputs:
        assert is_downloaded(oversized_input, keep_open=True)
        job_inputs = [b"aaaa", b"bbbb", b"aaaa", b"cccc", b"aaaa", b"bbbb", oversized_input]
        assert list(map(is_downloaded, job_inputs)) == [True, True, False, True, False, True, False]
