"""Engines that need no kernels keep running while another engine's kernels compile."""

from tests.support.processes import Daemon, wait_until

PLUGIN = """
import os, time
from portfolio.engine import Capabilities, SatEngine, hookimpl
from portfolio.solvers.native import solve_with_kissat


class UncompiledEngine(SatEngine):
    name, version = "uncompiled", "1"

    def solve(self, problem, run):
        cpu_deadline = time.process_time() + 2
        while time.process_time() < cpu_deadline:
            pass
        return solve_with_kissat(problem, {})


class CompiledEngine(SatEngine):
    name, version, capabilities = "compiled-slowly", "1", Capabilities(compiled=True)

    def warm_up(self):
        import numba

        numba.njit(lambda: 0)()
        while not os.path.exists(os.environ["TMPDIR"] + "/gate-0"):
            time.sleep(0.01)
        self.solve_function = solve_with_kissat

    def solve(self, problem, run):
        return self.solve_function(problem, {})

    def share(self, problem):
        return 100


@hookimpl
def portfolio_engines():
    return [UncompiledEngine(), CompiledEngine()]
"""


def test_compilation_blocks_only_engine_being_compiled():
    with Daemon("--cores", "1", plugins={"compilation": PLUGIN}) as daemon, daemon.connect_client() as client:
        wait_until(lambda: daemon.find_processes("portfolio-jit"))[0].kill()
        for variable in range(1, 20):
            assert client.solve([[variable]], engines=["kissat"], timeout=60).status == "sat"
        # If the blocked engine kept its share of 100, the other engine's 2 s of CPU time would take 200 s.
        assert (
            client.solve([[1, 2]], engines=["compiled-slowly", "uncompiled"], timeout=60).engine
            == "uncompiled"
        )
        job = client.submit([[1, 2, 3]], engines=["compiled-slowly"], timeout=60)
        daemon.open_gate(0)
        assert job.result().engine == "compiled-slowly"
