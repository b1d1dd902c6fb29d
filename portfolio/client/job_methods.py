"""One method per job kind. `Client` returns a result, and `AsyncClient` an awaitable."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar, Unpack

from portfolio.client.designs import Pair
from portfolio.client.inputs import Design, Formula
from portfolio.client.options import Kind, Options

Outcome = TypeVar("Outcome")


class JobMethods(ABC, Generic[Outcome]):
    @abstractmethod
    def _run_job(self, job_input: Formula, kind: Kind, options: Options) -> Outcome: ...

    def solve(self, formula: Formula, **options: Unpack[Options]) -> Outcome:
        return self._run_job(formula, "solve", options)

    def count(self, formula: Formula, **options: Unpack[Options]) -> Outcome:
        return self._run_job(formula, "count", options)

    def sample(self, formula: Formula, n: int = 1, **options: Unpack[Options]) -> Outcome:
        options["samples"] = n
        return self._run_job(formula, "sample", options)

    def check(self, design: Design, **options: Unpack[Options]) -> Outcome:
        return self._run_job(design, "check", options)

    def equiv(self, first: Design, second: Design, **options: Unpack[Options]) -> Outcome:
        return self._run_job(Pair(first, second), "equiv", options)

    def explain(self, given: Formula, **options: Unpack[Options]) -> Outcome:
        return self._run_job(given, "explain", options)

    def backdoor(self, formula: Formula, **options: Unpack[Options]) -> Outcome:
        return self._run_job(formula, "backdoor", options)

    def analyze(self, formula: Formula, **options: Unpack[Options]) -> Outcome:
        return self._run_job(formula, "analyze", options)
