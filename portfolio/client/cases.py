"""Runs test cases concurrently. A case is a job with an expected status."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from portfolio.client.blocking import Client, Job
from portfolio.client.options import Kind, Options
from portfolio.client.results import DesignError, InputTooLargeError, PortfolioError, Result


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    kind: Kind
    job_input: Any
    expect: str | None
    options: Options


def run_cases(
    client: Client, cases: list[Case], common_options: Options, results: dict[Case, Result]
) -> None:
    """Store each result in `results`. On an exception, store the results already received.

    `case.options` override `common_options`, whose timeout applies to the entire run.
    """
    start_time, jobs = time.monotonic(), dict[Job, Case]()
    try:
        for case in cases:
            options = common_options | case.options
            if (timeout := common_options.get("timeout")) is not None:
                options["timeout"] = max(0.0, timeout - (time.monotonic() - start_time))
            if isinstance(outcome := _submit_case(client, case, options), Result):
                results[case] = outcome
            else:
                jobs[outcome] = case
        for job in client.as_completed(jobs):
            results[jobs[job]] = job.result()
    finally:
        for job, case in jobs.items():
            # The original exception may be a daemon failure.
            with suppress(PortfolioError):
                if job.done():
                    results[case] = job.result()


def _submit_case(client: Client, case: Case, options: Options) -> Job | Result:
    if options.get("timeout") == 0:
        # Opening the input file could block.
        return Result.without_answer(None, "timeout", "the timeout expired before the job was submitted")
    try:
        return client.submit(case.job_input, case.kind, **options)
    except TimeoutError:
        # A subclass of OSError, but raised by the caller's SIGALRM handler, not by file I/O.
        raise
    except OSError as error:
        return Result.without_answer(None, "error", f"{error.filename}: {error.strerror}")
    except (DesignError, InputTooLargeError) as error:
        return Result.without_answer(None, "error", str(error))
