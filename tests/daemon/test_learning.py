import math
import random
import re

import pytest

from portfolio.generators import (
    generate_ksat,
    generate_pigeonhole_cnf,
    generate_qwh,
    generate_two_plus_p,
    shuffle_formula,
)
from portfolio.problems.features import compute_features
from portfolio.scheduler.forecast import Forecast, RaceRecord
from portfolio.storage.history import History
from tests.support.formulas import INTRACTABLE
from tests.support.processes import Daemon, run_cli, wait_until
from tests.support.simulated_cluster import Cluster
from tests.support.simulated_daemon import SimulatedDaemon
from tests.support.simulated_workers import Workload, make_entry

SHARES = {"first": 24, "second": 12, "third": 4, "fourth": 2, "last": 0.5}
ENTRIES = [make_entry(name, share) for name, share in SHARES.items()]


def simulate_race(engine_seconds, cores, forecast=None):
    """Return the finished execution. An engine that is missing from `engine_seconds` never answers."""
    cluster = Cluster(validates=False)
    cluster.add_worker(cores, engines=list(SHARES))
    cluster.forecast = forecast
    workload = Workload(
        SHARES, lambda engine, _: engine_seconds.get(engine, math.inf), plan_fields={"features": [0.0]}
    )
    execution = cluster.submit_job(workload)
    cluster.run_for(1000, until=execution, step=0.01)
    assert execution.goals[0].result.is_answer
    return execution


def train_forecast(directory, training_jobs, cores):
    history, forecast = History(directory / "history.jsonl", lambda _: None), None
    for engine_seconds in training_jobs:
        execution = simulate_race(engine_seconds, cores, forecast)
        history.record_execution(execution)
        forecast = history.make_forecast(execution.request, execution.plan)
    assert forecast
    return forecast


def measure_speedup(directory, generate_job, cores):
    rng = random.Random(1)
    forecast = train_forecast(directory, [generate_job(rng) for _ in range(50)], cores)
    jobs = [generate_job(rng) for _ in range(40)]
    default_seconds = sum(simulate_race(job, cores).age for job in jobs)
    return default_seconds / sum(simulate_race(job, cores, forecast).age for job in jobs)


@pytest.mark.parametrize("cores", [1, 2])
def test_exploration_finds_engine_that_never_wins_with_default_shares(tmp_path, cores):
    def generate_job(rng):
        return {name: seconds * rng.uniform(0.9, 1.1) for name, seconds in engine_seconds.items()}

    engine_seconds = {"first": 10, "last": 0.4 if cores == 1 else 2}
    assert simulate_race(engine_seconds, cores).goals[0].result.fields["engine"] == "first"
    assert measure_speedup(tmp_path, generate_job, cores) > 2


@pytest.mark.parametrize("cores", [1, 2, 4])
@pytest.mark.parametrize("answering_engines", [["first"], ["first", "second"], list(SHARES)])
def test_forecast_does_not_slow_family_suited_to_default_shares(tmp_path, cores, answering_engines):
    def generate_job(rng):
        return {name: rng.lognormvariate(0, 1) for name in answering_engines}

    assert measure_speedup(tmp_path, generate_job, cores) > 0.9


def test_atypical_job_falls_back_to_default_shares(tmp_path):
    forecast = train_forecast(tmp_path, [{"last": 0.1}] * 30, 1)
    assert simulate_race({"second": 20}, 1, forecast).age < 1.1 * simulate_race({"second": 20}, 1).age


@pytest.mark.parametrize("age", [0, 1])
@pytest.mark.parametrize("censoring_probability", [0, 0.3])
def test_prediction_interval_has_80_percent_coverage_with_censoring(age, censoring_probability):
    rng, coverage_flags = random.Random(2), []

    def generate_record():
        seconds = rng.lognormvariate(0, 1)
        timeout = rng.expovariate(0.5) if rng.random() < censoring_probability else 1e9
        return RaceRecord(
            question="", features=[], seconds=min(seconds, timeout), finished=seconds < timeout, efforts={}
        )

    while len(coverage_flags) < 600:
        interval = Forecast([generate_record() for _ in range(30)], ENTRIES).estimate_remaining_seconds(age)
        remaining_seconds = rng.lognormvariate(0, 1) - age
        if interval and remaining_seconds > 0:
            coverage_flags.append(interval[0] <= remaining_seconds <= (interval[1] or 1e9))
    assert 0.74 < sum(coverage_flags) / len(coverage_flags) < 0.86


def test_features_cluster_formulas_by_family():
    families = [
        lambda seed: generate_ksat(300, 1278, seed=seed),
        lambda seed: generate_ksat(30_000, 120_000, seed=seed),
        lambda seed: generate_two_plus_p(300, 900, 0.8, seed),
        lambda seed: generate_qwh(20, 170, seed=seed),
        lambda seed: shuffle_formula(generate_pigeonhole_cnf(9), seed),
    ]
    first_features, second_features = (
        [compute_features(family(seed)) for family in families] for seed in (1, 2)
    )
    assert [[math.dist(left, right) < 1 for right in second_features] for left in first_features] == [
        [row == column for column in range(5)] for row in range(5)
    ]


@pytest.mark.parametrize(
    "corrupt_bytes", [b"", b"\0\xff{", b'{"question": 3}\n[]', b'{"question":"","features":[],"seconds":-1}']
)
def test_corrupt_history_does_not_prevent_startup(tmp_path, corrupt_bytes):
    (tmp_path / "history.jsonl").write_bytes(corrupt_bytes)
    daemon = SimulatedDaemon(tmp_path)
    assert daemon.send_request({"type": "health"})["type"] == "health"
    daemon.crash_core()


def test_history_persists_and_predicts_remaining_time():
    with Daemon("--cores", "1") as daemon:
        with daemon.connect_client() as client:
            for _ in range(6):
                assert client.solve(INTRACTABLE, engines=["kissat"], run_timeout=0.6).status == "timeout"
        history_path = daemon.state / "history.jsonl"
        wait_until(lambda: history_path.exists() and len(history_path.read_text().split("\n")) == 7)
        daemon.kill_process()
        history_path.write_bytes(
            re.sub(rb'"seconds":\d+', b'"seconds":60', history_path.read_bytes()) + b'\n{"truncated'
        )
        daemon.start_process()
        with daemon.connect_client(connect_timeout=60) as client:
            progress_events = []
            job = client.submit(INTRACTABLE, engines=["kissat"], on_progress=progress_events.append)
            wait_until(lambda: not job.done() and progress_events and progress_events[-1].remaining)
            assert (30 < progress_events[-1].remaining[0] < 61, progress_events[-1].remaining[1]) == (
                True,
                None,
            )
            assert b" over " in run_cli("jobs", "--connect", daemon.endpoint).stdout
