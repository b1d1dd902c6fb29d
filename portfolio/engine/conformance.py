"""The tests that every SAT engine must pass. Install your plugin, and run this under pytest:

    from portfolio.engine.conformance import SatConformance

    class TestMine(SatConformance):
        engine = "mine"

The engine runs in a private daemon's worker, as in production, so a crash fails only one test.
"""

import itertools
import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import psutil
import pytest

from portfolio.client import Client, Options, Progress, Result
from portfolio.engine.planted import Clauses as Clauses
from portfolio.engine.planted import plant_few_models, plant_random_formula
from portfolio.generators import generate_ksat, generate_pigeonhole_cnf

TIMEOUT_SECONDS = 60.0

NONTERMINATING_TIMEOUT_SECONDS = 0.05
"""Timeout for runs that need not terminate, such as an incomplete engine on an unsat formula."""


def satisfies_formula(true_literals: set[int], clauses: Clauses, xors: Clauses) -> bool:
    return all(true_literals.intersection(clause) for clause in clauses) and all(
        sum(literal in true_literals for literal in xor) % 2 for xor in xors
    )


def enumerate_models(variable_count: int, clauses: Clauses, xors: Clauses) -> Iterator[tuple[int, ...]]:
    """Enumerate the models by brute force."""
    assignments = itertools.product(*((variable, -variable) for variable in range(1, variable_count + 1)))
    return (assignment for assignment in assignments if satisfies_formula(set(assignment), clauses, xors))


def is_satisfiable(variable_count: int, clauses: Clauses, xors: Clauses) -> bool:
    return next(enumerate_models(variable_count, clauses, xors), None) is not None


def to_dimacs(variable_count: int, clauses: Clauses, xors: Clauses) -> bytes:
    lines = [f"p cnf {variable_count} {len(clauses) + len(xors)}"]
    for prefix, constraints in (("", clauses), ("x", xors)):
        lines += [prefix + " ".join(map(str, [*constraint, 0])) for constraint in constraints]
    return "\n".join([*lines, ""]).encode()


def draw_clauses(rng: random.Random, variable_count: int, clause_count: int) -> Clauses:
    """Return `clause_count` random clauses of mixed lengths, including repeated literals and tautologies."""
    literals = [sign * variable for variable in range(1, variable_count + 1) for sign in (1, -1)]
    return [rng.choices(literals, k=rng.choice([1, 2, 2, 3, 3, 3, 3, 4, 5])) for _ in range(clause_count)]


class Conformance:
    engine: ClassVar[str]
    config: ClassVar[str | Path | None] = None
    """Path of a `config.yaml`, if the engine needs one."""

    rounds: ClassVar[int] = 60

    hard_seconds: ClassVar[float] = 5.0
    """The running time on each hard instance. It should be enough to exhaust any budget of the engine."""

    @pytest.fixture(scope="class")
    @classmethod
    def client(cls) -> Iterator[Client]:
        with Client("", config=cls.config, cores=1, warm=True) as client:
            yield client

    @pytest.fixture(scope="class")
    @classmethod
    def engine_description(cls, client: Client) -> dict[str, Any]:
        (worker,) = client.engines()
        matches = [engine for engine in worker["engines"] if engine["name"] == cls.engine]
        assert matches, f"{cls.engine} is not installed; broken plugins: {worker['broken']}"
        return dict(matches[0])

    def make_hard_options(self) -> Options:
        return {"engines": [self.engine], "run_timeout": self.hard_seconds, "cache": False}

    def assert_correct_or_unanswered(self, result: Result, expected: str) -> None:
        """On a hard instance the engine may give up or exceed a limit, but not give a wrong answer."""
        context = f"on a hard instance whose planted answer is {expected}: {result.to_json(model=False)}"
        assert result.status in (expected, "unknown", "timeout", "memout"), f"got {result.status} {context}"
        assert "rejected" not in {attempt["outcome"] for attempt in result.attempts}, f"rejected {context}"


class SatConformance(Conformance):
    def assert_matches_brute_force(
        self,
        client: Client,
        engine_description: dict[str, Any],
        variable_count: int,
        clauses: Clauses,
        xors: Clauses,
    ) -> None:
        expected = is_satisfiable(variable_count, clauses, xors)
        text = to_dimacs(variable_count, clauses, xors)
        must_answer = expected or engine_description["complete"]
        result = client.solve(
            text,
            engines=[self.engine],
            timeout=TIMEOUT_SECONDS if must_answer else NONTERMINATING_TIMEOUT_SECONDS,
        )
        context = f"{result.to_json()} on\n{text.decode()}"
        assert not {"rejected", "crashed"} & {attempt["outcome"] for attempt in result.attempts}, context
        if engine_description["specialist"] and result.status == "unknown":
            return
        if expected:
            assert result.status == "sat", context
            assert satisfies_formula(set(result.model or ()), clauses, xors), context
        else:
            assert result.status == "unsat" if must_answer else result.status != "sat", context

    @pytest.mark.parametrize(
        ("variable_count", "clauses"),
        [
            (0, []),
            (3, []),
            (2, [[]]),
            (1, [[1]]),
            (1, [[-1]]),
            (1, [[1], [-1]]),
            (2, [[1, -1], [2, 2]]),
            (4, [[1, 2], [-1]]),
            (4, [[3, 4], [-4]]),
            (12, [[-12, 5], [12]]),
        ],
    )
    def test_engine_decides_trivial_formula(
        self, client: Client, engine_description: dict[str, Any], variable_count: int, clauses: Clauses
    ) -> None:
        self.assert_matches_brute_force(client, engine_description, variable_count, clauses, [])

    def test_engine_matches_brute_force(self, client: Client, engine_description: dict[str, Any]) -> None:
        rng = random.Random(1)
        for _ in range(self.rounds):
            variable_count = rng.randint(1, 10)
            clauses = draw_clauses(rng, variable_count, rng.randint(1, 4 * variable_count))
            self.assert_matches_brute_force(client, engine_description, variable_count, clauses, [])

    def test_engine_supports_xors_or_is_ineligible(
        self, client: Client, engine_description: dict[str, Any]
    ) -> None:
        if "xor" not in engine_description["accepts"]:
            result = client.solve(
                to_dimacs(2, [[1], [2]], [[1, 2]]), engines=[self.engine], timeout=TIMEOUT_SECONDS
            )
            assert (result.status, result.attempts) == ("error", [])
            return
        rng = random.Random(2)
        for _ in range(self.rounds):
            variable_count = rng.randint(1, 10)
            clauses, xors = (
                draw_clauses(rng, variable_count, rng.randint(min_count, variable_count))
                for min_count in (0, 1)
            )
            self.assert_matches_brute_force(client, engine_description, variable_count, clauses, xors)

    def test_engine_supports_assumptions_or_is_ineligible(
        self, client: Client, engine_description: dict[str, Any]
    ) -> None:
        rng = random.Random(3)
        if "assumptions" not in engine_description["accepts"]:
            assert (
                client.open_solver(engines=[self.engine], timeout=TIMEOUT_SECONDS).solve([1]).status
                == "error"
            )
            return
        for _ in range(self.rounds // 6):
            clauses: Clauses = []
            with client.open_solver(engines=[self.engine], timeout=TIMEOUT_SECONDS) as solver:
                for variable_count in range(1, 11):
                    solver.add_clauses(new_clauses := draw_clauses(rng, variable_count, rng.randint(0, 3)))
                    clauses += new_clauses
                    assumptions = draw_clauses(rng, variable_count, 1)[0][1:]
                    result, units = solver.solve(assumptions), [[literal] for literal in assumptions]
                    context = f"{result.to_json()} on {clauses} under {assumptions}"
                    if is_satisfiable(variable_count, clauses + units, []):
                        assert satisfies_formula(set(result.model or ()), clauses + units, []), context
                        assert result.status == "sat", context
                    else:
                        assert result.failed is not None, context
                        assert not is_satisfiable(
                            variable_count, clauses + [[literal] for literal in result.failed], []
                        ), context

    @pytest.mark.parametrize("family", ["random", "parity"])
    def test_engine_is_sound_on_hard_instance(self, client: Client, family: str) -> None:
        """A quick engine runs twice: with `Run.conflicts` set and, if it then gives up, without."""
        formula = plant_random_formula() if family == "random" else plant_few_models()[0]
        result = client.solve(to_dimacs(*formula, []), **self.make_hard_options())
        self.assert_correct_or_unanswered(result, "sat")

    def test_engine_is_sound_on_hard_query(self, client: Client, engine_description: dict[str, Any]) -> None:
        if "assumptions" not in engine_description["accepts"]:
            return
        variable_count, clauses = plant_random_formula()
        selector = variable_count + 1
        with client.open_solver(engines=[self.engine], timeout=self.hard_seconds) as solver:
            solver.add_clauses([[-selector, *clause] for clause in clauses])
            self.assert_correct_or_unanswered(solver.solve([selector]), "sat")

    def test_same_seed_gives_same_model(self, client: Client, engine_description: dict[str, Any]) -> None:
        formula = generate_ksat(30, 60).literals
        first_result, second_result = (
            client.solve(formula, engines=[self.engine], seed=7, timeout=TIMEOUT_SECONDS) for _ in range(2)
        )
        assert first_result.status == "sat" or engine_description["specialist"]
        assert first_result.model == second_result.model

    def test_cancel_kills_engine_process(self, client: Client) -> None:
        def cancel_once_running(progress: Progress) -> None:
            if any(engine.seconds > 0.1 for engine in progress.engines):
                job.cancel()

        hard_formula = generate_pigeonhole_cnf(30).literals
        job = client.submit(
            hard_formula, engines=[self.engine], timeout=TIMEOUT_SECONDS, on_progress=cancel_once_running
        )
        # The engine may also refute the formula, or return unknown, before it is cancelled.
        assert job.result().status in ("cancelled", "unsat", "unknown")
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while any(
            _has_process_name(process, self.engine) for process in psutil.Process().children(recursive=True)
        ):
            assert time.monotonic() < deadline, (
                f"process {self.engine} still running {TIMEOUT_SECONDS} s after cancel"
            )
            time.sleep(0.01)
        assert client.solve([[1, 2], [-1]], timeout=TIMEOUT_SECONDS).model == [-1, 2]


def _has_process_name(process: psutil.Process, name: str) -> bool:
    try:
        return process.name() == name[:15]
    except psutil.Error:
        return False
