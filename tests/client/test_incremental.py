import asyncio
import io

import pytest

from portfolio.client import AsyncClient
from portfolio.engine.registry import Registry
from portfolio.formats import TooLargeError
from portfolio.formats.dimacs import read_dimacs
from portfolio.generators import generate_pigeonhole_cnf
from portfolio.kinds import incremental
from portfolio_protocol.frames import FRAME_BYTES
from tests.support.formulas import LARGE, is_model
from tests.support.processes import TIMEOUT_SECONDS, Daemon, run_cli, wait_until


def test_solver_retains_clauses_but_not_assumptions(client):
    with client.open_solver() as solver:
        assert solver.solve().model == []
        solver.add_clauses([[-1, 2], [-2, 3]])
        assert solver.solve([1]).model == [1, 2, 3]
        assert solver.solve([7, 1, -3]).failed == [1, -3]
        solver.add_clause([-3])
        result = solver.solve([10**6])
        assert (result.checked, result.model[:3], result.model[-1]) == (True, [-1, -2, -3], 10**6)
        solver.add_clause([])
        assert (solver.solve([5]).status, solver.solve().failed) == ("unsat", [])


def test_solvers_do_not_share_clauses(client):
    with client.open_solver() as first_solver, client.open_solver() as second_solver:
        first_solver.add_clause([1])
        second_solver.add_clause([-1])
        assert [solver.solve().model for solver in (first_solver, second_solver, first_solver)] == [
            [1],
            [-1],
            [1],
        ]


def test_solver_process_is_reused_until_solver_or_client_closes(daemon):
    with daemon.connect_client() as client:
        solver = client.open_solver(engines=["glucose"])
        solver.add_clauses(LARGE.literals)
        assert is_model(solver.solve(variables=LARGE.variables).model, LARGE)
        (process,) = daemon.find_processes("glucose")
        assert solver.solve([1, -1]).status == "unsat"
        assert daemon.find_processes("glucose") == [process]
        solver.close()
        wait_until(lambda: not daemon.find_processes("glucose"))
        assert solver.solve().status == "sat"
    wait_until(lambda: not daemon.find_processes("glucose"))


def test_solver_is_usable_after_timeout(client):
    with client.open_solver() as solver:
        solver.add_clauses([[*clause, 999] for clause in generate_pigeonhole_cnf(20).clauses()])
        assert solver.solve([-999], timeout=0.3).status == "timeout"
        assert solver.solve([-999], run_timeout=0.1).status == "timeout"
        assert solver.solve([999], timeout=TIMEOUT_SECONDS).status == "sat"


@pytest.mark.parametrize("process_name", ["cadical", "portfolio-work", "portfolio"])
def test_solver_recovers_from_killed_process(process_name):
    with (
        Daemon() as daemon,
        daemon.connect_client() as client,
        client.open_solver(timeout=TIMEOUT_SECONDS) as solver,
    ):
        solver.add_clause([-1, 2])
        assert solver.solve([1]).model == [1, 2]
        (process,) = daemon.find_processes(process_name)
        process.kill()
        wait_until(lambda: not daemon.find_processes("cadical"))
        if process_name == "portfolio":
            daemon.kill_process()
            daemon.start_process()
        solver.add_clause([-2, 3])
        assert solver.solve([1, -3]).failed == [1, -3]


def test_async_solver_answers_concurrent_queries(daemon):
    async def main():
        async with (
            AsyncClient(daemon.endpoint) as client,
            client.open_solver(timeout=TIMEOUT_SECONDS) as solver,
        ):
            solver.add_clauses([[1, 2], [-1, -2]])
            return await asyncio.gather(solver.solve([1]), solver.solve([2]), solver.solve([1, 2]))

    assert [result.model for result in asyncio.run(main())] == [[1, -2], [-1, 2], None]


@pytest.mark.parametrize(
    ("text", "code", "lines"),
    [
        (
            "1 2 0\na -1 -2 0\na -1 0\n-2 0\na 0\n",
            10,
            [
                "s UNSATISFIABLE",
                "f -1 -2 0",
                "s SATISFIABLE",
                "v -1 2",
                "v 0",
                "s SATISFIABLE",
                "v 1 -2",
                "v 0",
            ],
        ),
        ("1 0\na -1 0\n", 20, ["s UNSATISFIABLE", "f -1 0"]),
        ("1 0\n", 10, ["s SATISFIABLE", "v 1", "v 0"]),
        ("0\n", 20, ["s UNSATISFIABLE"]),
    ],
)
def test_solve_prints_result_per_icnf_query(daemon, text, code, lines):
    run = run_cli("solve", "-", "--connect", daemon.endpoint, stdin=f"p inccnf\n{text}".encode())
    assert (run.returncode, run.stdout.decode().splitlines()) == (code, lines)


def test_icnf_json_result_lists_queries(daemon):
    _, result = daemon.run_command(
        "solve", "-", "--engines", "cadical", stdin=b"p inccnf\n-1 0\na 1 0\na 2 0\n"
    )
    assert result["queries"] == [{"status": "unsat", "failed": [1]}, {"status": "sat", "model": [-1, 2]}]
    assert (result["status"], result["model"], result["checked"]) == ("sat", [-1, 2], False)


def test_icnf_result_has_models_beyond_one_frame(client):
    variable_count = 1 << 24
    query_count = 8 * FRAME_BYTES // variable_count + 1
    script = f"p inccnf\n{variable_count} 0\n" + "a 1 0\n" * query_count
    result = client.solve(script.encode(), engines=["cadical"], cache=False, timeout=TIMEOUT_SECONDS)
    assert [query.has_model for query in result.iter_queries()] == [True] * query_count


def test_icnf_models_over_the_limit_are_an_error(monkeypatch):
    monkeypatch.setattr(incremental, "_MAX_SCRIPT_MODEL_BYTES", 1)
    script, _ = read_dimacs(io.BytesIO(b"p inccnf\n1 2 0\na 1 0\na 2 0\n"))
    with pytest.raises(TooLargeError, match="models exceed the limit of 1 bytes"):
        incremental.ScriptGoal(script).solve(
            (registry := Registry({})).engines["cadical"], registry.make_run("cadical")
        )


def test_pending_query_excludes_later_clauses(daemon):
    async def main():
        async with (
            AsyncClient(daemon.endpoint) as client,
            client.open_solver(timeout=TIMEOUT_SECONDS) as solver,
        ):
            queries = [asyncio.create_task(solver.solve([1])) for _ in range(2)]
            await asyncio.sleep(0)
            solver.add_clause([-1])
            return await asyncio.gather(*queries, solver.solve([1]))

    assert [result.status for result in asyncio.run(main())] == ["sat", "sat", "unsat"]


def test_query_overrides_solver_engine(daemon, client):
    with client.open_solver() as solver:
        solver.add_clause([-1])
        assert solver.solve().engine == "cadical"
        assert solver.solve([1], engines=["minisat"]).failed == [1]
        assert daemon.find_processes("minisat")
