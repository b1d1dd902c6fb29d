import asyncio

import pytest

from portfolio.client import AsyncClient, PortfolioError
from tests.support.formulas import INTRACTABLE, LARGE, encode_dimacs, is_model
from tests.support.processes import Daemon, wait_until


def run_with_timeout(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 120))


def test_gather_returns_results_of_concurrent_jobs(daemon):
    async def main():
        async with AsyncClient(daemon.endpoint) as client:
            assert await client.engines()
            return await asyncio.gather(
                client.solve(encode_dimacs(LARGE)), *(client.solve([[n]]) for n in range(1, 200))
            )

    large_result, *small_results = run_with_timeout(main())
    assert is_model(large_result.model, LARGE)
    assert [result.model[-1] for result in small_results] == list(range(1, 200))


def test_async_jobs_support_as_completed_progress_and_cancel(daemon):
    async def main():
        async with AsyncClient(daemon.endpoint) as client:
            race_started = asyncio.Event()
            slow_job = await client.submit(
                INTRACTABLE, engines=["sleep"], on_progress=lambda _: race_started.set()
            )
            first_completion, second_completion = asyncio.as_completed([slow_job, await client.submit([[1]])])
            assert (await first_completion).status == "sat"
            await race_started.wait()
            slow_job.cancel()
            assert (await second_completion).status == "cancelled"

    run_with_timeout(main())


def test_task_cancellation_cancels_job(daemon):
    async def main():
        async with AsyncClient(daemon.endpoint) as client:
            task = asyncio.create_task(client.solve(INTRACTABLE, engines=["hang"]))
            await asyncio.to_thread(wait_until, lambda: daemon.find_processes("hang"))
            task.cancel()
            await asyncio.to_thread(wait_until, lambda: not daemon.find_processes("hang"))
            assert task.cancelled()

    run_with_timeout(main())


def test_async_client_starts_private_daemon():
    async def main():
        async with AsyncClient() as client:
            return await client.solve([[1, 2], [-1]])

    assert run_with_timeout(main()).model == [-1, 2]


def test_daemon_crash_fails_awaited_job():
    async def main(daemon):
        async with AsyncClient(daemon.endpoint, patience=0.5) as client:
            job = await client.submit(INTRACTABLE)
            daemon.process.kill()
            await job

    with Daemon("--cores", "0") as daemon, pytest.raises(PortfolioError, match="no response from the daemon"):
        run_with_timeout(main(daemon))


def test_callback_exception_does_not_affect_other_jobs(daemon):
    async def main():
        async with AsyncClient(daemon.endpoint) as client:
            other_job = await client.submit(INTRACTABLE, engines=["sleep"], cache=False)
            with pytest.raises(ZeroDivisionError):
                await client.solve(INTRACTABLE, engines=["sleep"], on_progress=lambda _: 1 / 0)
            other_job.cancel()
            return await other_job

    assert run_with_timeout(main()).status == "cancelled"


TWO_FAILURES = b"aag 1 1 0 0 0 2\n2\n2\n3\n"


@pytest.mark.parametrize(
    "wrap_callback", [lambda callback: callback, lambda callback: lambda event: callback(event)]
)
def test_async_callbacks_finish_in_order_before_job(daemon, wrap_callback):
    events = []

    async def main():
        async def record_property(verdict):
            events.append("start")
            await client.health()
            events.append(verdict.status)

        async with AsyncClient(daemon.endpoint) as client:
            await client.check(TWO_FAILURES, on_property=wrap_callback(record_property))
            events.append("result")

    run_with_timeout(main())
    assert events == ["start", "fail", "start", "fail", "result"]


def test_async_callback_exception_is_raised_by_its_job(daemon):
    async def raise_error(_):
        await asyncio.sleep(0)
        raise LookupError

    async def main():
        async with AsyncClient(daemon.endpoint) as client:
            with pytest.raises(LookupError):
                await client.check(TWO_FAILURES, on_property=raise_error)
            job = await client.submit(INTRACTABLE, engines=["sleep"], on_progress=raise_error)
            with pytest.raises(LookupError):
                await job
            while (await client.look(job.id)).status != "cancelled":
                await asyncio.sleep(0.01)

    run_with_timeout(main())


def test_closing_client_cancels_running_callback(daemon):
    async def main():
        started, cancelled = asyncio.Event(), asyncio.Event()

        async def wait_forever(_):
            started.set()
            try:
                await asyncio.Future()
            finally:
                cancelled.set()

        async with AsyncClient(daemon.endpoint) as client:
            job = await client.submit(INTRACTABLE, engines=["sleep"], on_progress=wait_forever)
            await started.wait()
        await cancelled.wait()
        assert (await job).status == "cancelled"

    run_with_timeout(main())
