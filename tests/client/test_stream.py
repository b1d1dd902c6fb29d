import asyncio
import io
import itertools

import numpy as np
import pytest

from portfolio.client import AsyncClient, SamplingError
from tests.support.formulas import EASY, INTRACTABLE, encode_dimacs
from tests.support.processes import wait_until


@pytest.mark.parametrize("batch", [None, 30_000])
def test_concatenated_batches_equal_single_job_samples(client, batch):
    batches = list(client.sample_batches(EASY.literals, 100_000, batch, seed=3, cache=False))
    assert (
        np.concatenate([result.array for result in batches])
        == client.sample(EASY.literals, 100_000, seed=3).array
    ).all()
    assert [batches[index].to_json(model=False)["reused"] for index in (0, -1)] == [False, True]
    assert [len(result.array) for result in batches][:1] == [batch or 1024]


def test_idle_unbounded_stream_uses_no_core_and_is_not_stored(client):
    initial_jobs = client.jobs(1)
    batches = client.sample_batches(iter([[1, 2], [-1, 3]]), batch=10)
    assert [len(result.samples) for result in itertools.islice(batches, 3)] == [10, 10, 10]
    wait_until(lambda: client.health()["cores_busy"] == 0)
    batches.close()
    assert client.jobs(1) == initial_jobs


def test_stream_accepts_large_file_object(client):
    file = io.BytesIO(b"c padding\n" * 100_000 + encode_dimacs(EASY))
    assert [len(result.array) for result in client.sample_batches(file, 25, batch=10)] == [10, 10, 5]


@pytest.mark.parametrize(
    ("formula", "status"),
    [([[1], [-1]], "unsat"), (INTRACTABLE, "timeout"), (b"1 two 0", "error")],
    ids=["unsat", "timeout", "error"],
)
def test_failed_stream_raises_sampling_error(client, formula, status):
    with pytest.raises(SamplingError) as error_info:
        list(client.sample_batches(formula, 10, timeout=0.5 if status == "timeout" else 100))
    assert error_info.value.result.status == status


def test_async_batches_equal_single_job_samples(daemon):
    async def main():
        async with AsyncClient(daemon.endpoint) as client:
            batches = [result async for result in client.sample_batches(EASY.literals, 25, batch=10, seed=1)]
            return batches, await client.sample(EASY.literals, 25, seed=1)

    batches, single_job_result = asyncio.run(asyncio.wait_for(main(), 120))
    assert [sample for result in batches for sample in result.samples] == single_job_result.samples


def test_batch_size_shrinks_for_wide_samples(client):
    first_batch = next(client.sample_batches([[1, 2]], 1000, variables=3_000_000))
    assert first_batch.array.shape == (5, 3_000_000)
