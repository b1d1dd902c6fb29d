import itertools

import psutil
import pytest

from portfolio.generators import generate_pigeonhole_cnf
from tests.support.formulas import EASY, INTRACTABLE, is_model
from tests.support.processes import FAULTY_ENGINES, Daemon, wait_until

EXPECTED_FAILURES = {
    "segfault": ("crashed", "Segmentation fault"),
    "exit": ("crashed", "exited with status 20"),
    "raise": ("crashed", "ZeroDivisionError"),
    "hang": ("stopped", ""),
    "fork": ("stopped", ""),
    "fork-crash": ("crashed", "Aborted"),
    "memory-leak": ("memout", "the job's 100 MiB"),
    "fork-mem-leak": ("memout", "the job's 100 MiB"),
    "output-flood": ("gave-up", ""),
    "corrupt-fds": ("crashed", ""),
    "wrong-model": ("rejected", "is false"),
    "short-model": ("rejected", "not an array of 40 booleans"),
    "wrong-type": ("rejected", "not an answer"),
    "mutate-input": ("crashed", "read-only"),
    "local-unsat": ("rejected", "cannot refute"),
    "quick-hang": ("stopped", ""),
    "quick-crash": ("crashed", "Segmentation fault"),
}
GATE_SEEDS = itertools.count(1000)


@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.parametrize("faulty_engine", EXPECTED_FAILURES)
def test_faulty_engine_does_not_prevent_correct_answer(daemon, client, faulty_engine, cores):
    """The gated engine answers only after the faulty engine has failed or, if that hangs, has started."""

    def has_reached_fault():
        assert not job.done(), job.result()
        states = {
            engine.state
            for progress in progress_events[-1:]
            for engine in progress.engines
            if engine.name == faulty_engine
        }
        if expected_outcome == "stopped":
            return states and len(daemon.find_processes(faulty_engine)) == (
                2 if faulty_engine == "fork" else 1
            )
        return states - {"running", "paused"}

    (expected_outcome, _), seed, progress_events = EXPECTED_FAILURES[faulty_engine], next(GATE_SEEDS), []
    job = client.submit(
        EASY.literals,
        engines=[faulty_engine, "gated"],
        seed=seed,
        cores=cores,
        memory="100M",
        timeout=60,
        on_progress=progress_events.append,
    )
    wait_until(has_reached_fault)
    daemon.open_gate(seed)
    result = job.result()
    assert (result.status, result.engine, result.checked) == ("sat", "gated", True)
    assert {attempt["name"]: attempt["outcome"] for attempt in result.attempts} == {
        faulty_engine: expected_outcome,
        "gated": "answered",
    }
    assert is_model(result.model, EASY)
    wait_until(lambda: not daemon.find_processes(faulty_engine))


@pytest.mark.parametrize(
    "faulty_engine",
    [faulty_engine for faulty_engine, (outcome, _) in EXPECTED_FAILURES.items() if outcome != "stopped"],
)
def test_faulty_engine_alone_reports_failure_reason(client, faulty_engine):
    outcome, reason = EXPECTED_FAILURES[faulty_engine]
    result = client.solve(EASY.literals, engines=[faulty_engine], memory="100M", timeout=60)
    assert result.status == ("memout" if outcome == "memout" else "unknown")
    assert result.attempts[-1]["outcome"] == outcome
    assert reason in result.message


@pytest.mark.parametrize("faulty_engine", ["hang", "fork", "quick-hang"])
def test_timeout_kills_hung_engine(daemon, client, faulty_engine):
    assert client.solve(EASY.literals, engines=[faulty_engine], timeout=0.4).status == "timeout"
    wait_until(lambda: not daemon.find_processes(faulty_engine))


@pytest.mark.parametrize("faulty_engine", ["hang", "fork", "quick-hang"])
def test_run_timeout_kills_started_hung_engine(daemon, client, faulty_engine):
    result = client.solve(EASY.literals, engines=[faulty_engine], run_timeout=0.4)
    assert result.status == "timeout"
    assert [(attempt["name"], attempt["outcome"]) for attempt in result.attempts] == [
        (faulty_engine, "stopped")
    ]
    wait_until(lambda: not daemon.find_processes(faulty_engine))


def test_engines_are_time_sliced_when_cores_are_fewer(daemon, client):
    engines = ["kissat", "cadical", "cryptominisat", "probsat"]
    job = client.submit(INTRACTABLE, engines=engines, timeout=60)

    def are_two_of_four_paused():
        statuses = [process.status() for name in engines for process in daemon.find_processes(name)]
        return len(statuses) == 4 and statuses.count(psutil.STATUS_STOPPED) == 2

    wait_until(are_two_of_four_paused)
    job.cancel()
    assert {attempt["name"] for attempt in job.result().attempts} == set(engines)


def test_worker_memory_budget_applies_without_job_budget():
    with (
        Daemon(plugins={"faulty": FAULTY_ENGINES}, config={"memory": "200M"}) as daemon,
        daemon.connect_client() as client,
    ):
        assert (
            "the worker's 200 MiB" in client.solve(EASY.literals, engines=["memory-leak"], timeout=60).message
        )
        assert client.solve(generate_pigeonhole_cnf(7).literals, timeout=60).status == "unsat"


def test_descendant_in_separate_session_is_paused_with_engine(daemon, client):
    client.submit(INTRACTABLE, engines=["fork", "kissat"], cores=1)
    wait_until(
        lambda: [process.status() for process in daemon.find_processes("fork")] == [psutil.STATUS_STOPPED] * 2
    )
