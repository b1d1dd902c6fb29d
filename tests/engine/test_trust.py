"""An unchecked answer of an engine that is not built in cannot end a default race."""

import sys
from pathlib import Path

import pytest

from portfolio.generators import generate_pigeonhole_cnf
from tests.support.formulas import INTRACTABLE
from tests.support.processes import Daemon

PLUGIN = """
import numpy as np

from portfolio.engine import *
from portfolio.problems import Count, Safe, Unsat, Winner


class Dominant:
    version = "1"

    def share(self, problem):
        return 1e6


class Refuter(Dominant, SatEngine):
    name, capabilities = "refuter", Capabilities(quick=True)

    def solve(self, problem, run):
        return Unsat()


class Prover(Dominant, CircuitEngine):
    name = "prover"

    def solve(self, problem, run):
        run.report_depth(10**6)
        return Safe()


class Counter(Dominant, CountEngine):
    name = "counter"

    def solve(self, problem, run):
        return Count(1)


class BiasedSampler(Dominant, SampleEngine):
    name, preference = "biased", 0

    def solve(self, problem, run):
        return Unsat()


class FailingShare(SatEngine):
    name, version = "failing-share", "1"

    def solve(self, problem, run):
        return None

    def share(self, problem):
        raise KeyError("density")


@hookimpl
def portfolio_engines():
    return [Refuter(), Prover(), Counter(), BiasedSampler(), FailingShare()]
"""

PROGRAM = {"command": [sys.executable, "-Sc", "print('s UNSATISFIABLE')"], "share": 1e5}
OPTIONS = {"timeout": 60, "cores": 1}
SATISFIABLE_FILE = Path(__file__).parents[2] / "examples/random.cnf"


@pytest.fixture(scope="module")
def client():
    config = {"quick_conflicts": 1, "learn": False, "engines": {"program": PROGRAM}}
    with Daemon(plugins={"untrusted": PLUGIN}, config=config) as daemon, daemon.connect_client() as client:
        yield client


def get_outcomes(result):
    return {attempt["name"]: attempt["outcome"] for attempt in result.attempts}


def test_false_unsat_is_rejected_by_a_model(client):
    result = client.solve(SATISFIABLE_FILE, **OPTIONS)
    assert (result.status, result.checked) == ("sat", True)
    assert get_outcomes(result)["refuter"] == "rejected"


def test_true_unsat_waits_for_a_built_in_engine(client):
    result = client.solve(generate_pigeonhole_cnf(6).literals, **OPTIONS)
    assert result.status == "unsat"
    assert result.engine not in ("refuter", "program")
    assert get_outcomes(result)["refuter"] == "unconfirmed"


def test_timeout_names_the_unconfirmed_answers(client):
    result = client.solve(INTRACTABLE, timeout=3)
    assert result.status == "timeout"
    for name in ("refuter", "program"):
        assert any(warning.startswith(f"{name} answered unsat") for warning in result.warnings)


def test_failing_share_is_reported(client):
    warnings = client.solve(generate_pigeonhole_cnf(5).literals, **OPTIONS).warnings
    assert warnings == ["failing-share runs only when named: its share() raised KeyError: 'density'"]


def test_false_pass_does_not_hide_a_failure(client, tmp_path):
    design = tmp_path / "counter.sv"
    design.write_text(
        "module top(input clk); reg [3:0] n = 0; always @(posedge clk) n <= n + 1;\n"
        "always @* assert (n != 9);\nalways @* assert (n != 12); endmodule\n"
    )
    assert [verdict.depth for verdict in client.check(design, **OPTIONS).properties] == [9, 12]


def test_false_count_and_sampler_do_not_win(client):
    clauses = [[variable, variable + 1] for variable in range(1, 20)]
    assert client.count(clauses, **OPTIONS).count == "17711"
    assert client.sample(clauses, 3, seed=1, **OPTIONS).status == "sampled"


def test_named_engine_is_believed(client):
    result = client.solve(INTRACTABLE, engines=["refuter"], cache=False, **OPTIONS)
    assert (result.status, result.checked) == ("unsat", False)


def test_trusted_engine_ends_a_default_race():
    config = {"engines": {"program": {**PROGRAM, "trusted": True}}}
    with Daemon(config=config) as daemon, daemon.connect_client() as client:
        assert client.solve(INTRACTABLE, **OPTIONS).engine == "program"
