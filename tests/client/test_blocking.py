import gzip
import io
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from pysat.solvers import Solver

from portfolio.client import Client, PortfolioError
from portfolio.generators import generate_ksat
from tests.support.formulas import EASY, INTRACTABLE, LARGE, encode_dimacs, is_model
from tests.support.processes import Daemon, wait_until


@pytest.mark.parametrize("formula", [EASY, LARGE], ids=["inline", "uploaded"])
def test_solve_accepts_all_input_types(client, tmp_path, formula):
    path = tmp_path / "f.cnf"
    path.write_bytes(text := encode_dimacs(formula))
    rows = formula.literals.reshape(-1, 4)
    job_inputs = [
        path,
        str(path),
        text,
        io.BytesIO(text),
        gzip.compress(text, 1),
        formula.literals,
        rows,
        rows[:, :3].astype(int),
    ]
    for job_input in [*job_inputs, list(formula.clauses()), formula.clauses()]:
        result = client.solve(job_input, variables=formula.variables, timeout=60, cache=False)
        assert result.checked
        assert is_model(result.model, formula)


def test_zeros_in_array_rows_are_padding(client):
    assert client.solve(np.array([[1, 2, 0], [-1, 0, 0]])).model == [-1, 2]


def test_solve_handles_empty_formula_and_empty_clause(client):
    assert len(client.solve([], variables=3).model) == 3
    assert client.solve([[1], []]).status == "unsat"


@pytest.mark.parametrize(
    "formula",
    [
        [[1, 0, 2]],
        [[2**32 + 1]],
        [[1.5]],
        np.array([[2**32 + 1]]),
        np.array([[1.0]]),
        np.ones((1, 1, 1), int),
    ],
)
def test_invalid_literals_raise_value_error(client, formula):
    with pytest.raises(ValueError, match=r"literal|integers"):
        client.solve(formula)


def test_unknown_option_raises_type_error(client):
    with pytest.raises(TypeError, match="timout"):
        client.solve([[1]], timout=1)


def test_result_bool_raises_type_error(client):
    with pytest.raises(TypeError, match="test its status"):
        bool(client.solve([[1]]))


def test_concurrent_job_results_match_reference_solver(client):
    formulas = {}
    for seed in range(300):
        formula = generate_ksat(*((150, 640) if seed % 10 == 0 else (30, 130)), seed=seed)
        formulas[client.submit(formula.literals, variables=formula.variables)] = formula
    for job in client.as_completed(formulas):
        formula, result = formulas.pop(job), job.result()
        with Solver(name="glucose3", bootstrap_with=formula.clauses()) as oracle:
            assert result.status == ("sat" if oracle.solve() else "unsat")
        assert result.model is None or is_model(result.model, formula)
    assert not formulas


def test_as_completed_yields_finished_then_cancelled_job(client):
    slow_job, fast_job = client.submit(INTRACTABLE, engines=["sleep"]), client.submit([[1]])
    completed_jobs = client.as_completed([slow_job, fast_job])
    assert next(completed_jobs) is fast_job
    assert not slow_job.done()
    slow_job.cancel()
    assert next(completed_jobs).result().status == "cancelled"


def test_progress_reports_engine_names_and_seconds(client):
    events = []
    job = client.submit(INTRACTABLE, engines=["kissat", "cadical"], on_progress=events.append)
    wait_until(lambda: job.done() or sum(event.stage == "racing" for event in events) >= 2)
    previous_event, last_event = events[-2:]
    assert [(engine.name, engine.state) for engine in last_event.engines] == [
        ("kissat", "running"),
        ("cadical", "running"),
    ]
    assert last_event.engines[0].seconds > previous_event.engines[0].seconds


def test_private_daemon_serves_jobs_until_client_closes():
    with Client() as client:
        assert [client.solve([[variable]], timeout=120).model[-1] for variable in range(1, 6)] == [
            1,
            2,
            3,
            4,
            5,
        ]
    with pytest.raises(PortfolioError, match="closed"):
        client.solve([[1]])


def test_unreachable_daemon_raises_portfolio_error(tmp_path):
    with pytest.raises(PortfolioError, match="no response from the daemon"):
        Client(f"ipc://{tmp_path}/none", connect_timeout=0.1)


def test_timeout_applies_while_daemon_is_suspended():
    with Daemon("--cores", "0") as daemon, daemon.connect_client(patience=1) as client:
        daemon.process.send_signal(signal.SIGSTOP)
        assert client.solve([[1]], timeout=0.1).status == "timeout"
        with pytest.raises(PortfolioError, match="no response from the daemon"):
            client.solve([[1]])


def test_non_blocking_pipe_is_read_until_eof(client):
    read_fd, write_fd = os.pipe2(os.O_NONBLOCK)
    os.write(write_fd, b"1 0\n")
    threading.Timer(0.1, lambda: (os.write(write_fd, b"-1 0\n"), os.close(write_fd))).start()
    with open(read_fd, "rb") as pipe:
        assert client.solve(pipe).status == "unsat"


def test_timeout_applies_while_reading_infinite_input(client):
    with open("/dev/zero", "rb") as infinite_file:
        assert client.solve(infinite_file, timeout=0.02).status == "timeout"


def test_job_handle_cancels_detached_job(client):
    job = client.submit(INTRACTABLE, detach=True)
    job.cancel()
    assert client.look(job.id).status == "cancelled"
    assert client.job("x" * 100).result().status == "error"


def test_blocking_client_rejects_async_callbacks(client):
    async def ignore_event(_):
        pass

    with pytest.raises(TypeError, match="use AsyncClient"):
        client.solve([[1]], on_progress=ignore_event)
    with pytest.raises(TypeError, match="use AsyncClient"):
        client.check(b"aag 1 1 0 0 0 1\n2\n2\n", on_property=partial(ignore_event))


def test_threads_that_share_client_get_their_own_results(client):
    with ThreadPoolExecutor(8) as executor:
        results = executor.map(lambda variable: client.solve([[variable]], timeout=60), range(1, 400))
        assert [result.model[-1] for result in results] == list(range(1, 400))
