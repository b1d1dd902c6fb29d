import gzip

import pytest

from portfolio.generators import generate_pigeonhole_cnf
from portfolio.problems import Cnf
from portfolio.storage.trust import Trust
from tests.support.formulas import EASY, LARGE, encode_dimacs, is_model
from tests.support.processes import Daemon, wait_until
from tests.support.simulated_daemon import make_submit_request


def make_equivalent_encodings(formula):
    text = encode_dimacs(formula)
    reordered_formula = Cnf.of(
        [clause[::-1] for clause in formula.clauses()][::-1], variables=formula.variables
    )
    return [
        text,
        b"c comment\n" + text.replace(b" ", b" \t"),
        gzip.compress(text, 1),
        encode_dimacs(reordered_formula),
    ]


@pytest.mark.parametrize(
    "formula", [EASY, generate_pigeonhole_cnf(8), LARGE], ids=["quick-load", "race", "upload"]
)
def test_cache_hits_for_equivalent_encodings(client, formula):
    first_result = client.solve(encode_dimacs(formula))
    assert not first_result.cached
    for text in make_equivalent_encodings(formula):
        result = client.solve(text)
        assert result.cached
        assert (result.status, result.engine, result.attempts) == (
            first_result.status,
            first_result.engine,
            first_result.attempts,
        )
        assert result.model is None or is_model(result.model, formula)


@pytest.mark.parametrize(
    "different_formula",
    [
        b"p cnf 3 2\n1 2 0\n-1 0\n",
        b"1 2 0\n1 0\n",
        b"x1 2 0\n-1 0\n",
        b"1 0 2 0\n-1 0\n",
        b"p inccnf\n1 2 0\n-1 0\na -2 0\n",
    ],
)
def test_cache_misses_for_different_formula(client, different_formula):
    client.solve(b"1 2 0\n-1 0\n")
    assert not client.solve(different_formula).cached


def test_cache_does_not_share_warnings_or_errors_between_files(client):
    assert client.solve(b"p cnf 1 2\n1 0\n", ignore_header=True).warnings
    assert client.solve(b"p cnf 1 2\n1 0\n").status == "error"
    valid_result = client.solve(b"p cnf 1 1\n1 0\n")
    assert (valid_result.cached, valid_result.warnings) == (True, [])


def test_disabled_cache_is_neither_read_nor_written(client):
    assert [client.solve([[1]], cache=cache).cached for cache in (False, True, False, True)] == [
        False,
        False,
        False,
        True,
    ]


def test_cache_does_not_store_unknown_result(client):
    assert client.solve(EASY.literals, engines=["wrong-model"]).status == "unknown"
    assert client.clear_cache() == 0


def test_cache_hit_requires_requested_engine(client):
    client.solve(EASY.literals)
    results = [client.solve(EASY.literals, engines=["cadical"]) for _ in range(2)]
    assert [(result.engine, result.cached) for result in results] == [("cadical", False), ("cadical", True)]


ENCODINGS = make_equivalent_encodings(EASY)


def solve_encoding(client, index=0, **options):
    result = client.solve(ENCODINGS[index], **options)
    return result.status, result.cached


@pytest.mark.parametrize("index", [0, 1], ids=["same-bytes", "same-fingerprint"])
def test_unchecked_answer_of_named_engine_serves_only_jobs_that_name_it(client, index):
    assert solve_encoding(client, engines=["always-unsat"]) == ("unsat", False)
    assert solve_encoding(client, index, engines=["always-unsat"]) == ("unsat", True)
    assert solve_encoding(client, index) == ("sat", False)


def test_unchecked_answer_of_named_default_engine_serves_default_job(client):
    formula = encode_dimacs(generate_pigeonhole_cnf(5))
    client.solve(formula, engines=["kissat"])
    results = [client.solve(text) for text in (formula, b"c comment\n" + formula, b"c comment\n" + formula)]
    assert [(result.status, result.cached) for result in results] == [("unsat", True)] * 3


def test_wrong_count_of_named_engine_neither_serves_nor_fails_nor_evicts_default_job(client):
    formula = encode_dimacs(generate_pigeonhole_cnf(3)).replace(b"1 2", b"-1 2", 1)
    wrong_count = client.count(formula, engines=["wrong-count"]).count
    result = client.count(formula)
    assert (result.status, result.cached, result.count != wrong_count) == ("counted", False, True)
    client.count(formula, engines=["wrong-count"], cache=False)
    assert client.count(formula).count == result.count


@pytest.mark.parametrize("cache", [True, False])
@pytest.mark.parametrize("index", [0, 1], ids=["same-bytes", "same-fingerprint"])
def test_checked_answer_evicts_entry_that_it_contradicts(client, index, cache):
    assert solve_encoding(client, engines=["always-unsat"]) == ("unsat", False)
    assert solve_encoding(client, index, engines=["kissat"], cache=cache) == ("sat", False)
    assert solve_encoding(client, engines=["always-unsat"]) == ("error" if cache else "unsat", False)


def test_contradicting_named_engine_is_error_and_evicts_no_better_entry(daemon, client):
    client.solve(ENCODINGS[0], engines=["kissat"])
    result = client.solve(ENCODINGS[0], engines=["always-unsat"])
    assert result.message == "engines disagree: kissat and always-unsat say sat and unsat"
    assert solve_encoding(client) == ("sat", True)
    wait_until(lambda: daemon.read_log_events("engines disagree"))


def test_cache_keeps_checked_answer_over_unchecked_answer_that_finishes_later(daemon_factory):
    daemon = daemon_factory()
    daemon.join_worker(b"worker")
    for seed in (0, 1):
        daemon.send_request(make_submit_request(f"job{seed}", seed=seed), b"1 0")
    for (load, _), status in zip(daemon.pop_loads(b"worker"), ("sat", "unsat"), strict=True):
        daemon.answer_load(b"worker", load, status)
        daemon.advance_time()
    assert daemon.database.fetch_rows("SELECT trust FROM cache") == [(Trust.CHECKED,)]


def test_cache_clear_command_removes_entries(daemon, client):
    client.solve([[1]])
    assert daemon.run_command("cache", "clear") == (0, {"removed": 1})
    assert not client.solve([[1]]).cached


def test_shared_execution_survives_cancellation_and_timeout_of_other_jobs(daemon, client):
    options = {"engines": ["gated"], "seed": 71}
    with daemon.connect_client() as second_client:
        cancelled_job, remaining_job = (
            client.submit(EASY.literals, **options),
            second_client.submit(EASY.literals, **options),
        )
        assert second_client.solve(EASY.literals, timeout=0.3, **options).status == "timeout"
        wait_until(lambda: daemon.count_runs(71))
        cancelled_job.cancel()
        assert cancelled_job.result().status == "cancelled"
        daemon.open_gate(71)
        assert (remaining_job.result().status, daemon.count_runs(71)) == ("sat", 1)


def test_cache_hit_on_identical_bytes_needs_no_worker_or_upload(monkeypatch):
    with Daemon("--cores", "0") as daemon, daemon.connect_client() as client:
        worker = daemon.start_cli("worker", "--connect", daemon.endpoint)
        client.solve(encode_dimacs(LARGE))
        worker.terminate()
        worker.wait()
        daemon.kill_process()
        daemon.start_process()
        monkeypatch.setattr(
            "portfolio.client.inputs.Input.read_chunk",
            lambda *_: pytest.fail("read_chunk was called despite a cache hit"),
        )
        assert client.solve(encode_dimacs(LARGE)).cached
