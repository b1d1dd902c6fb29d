"""A plugin written for commit 1a5695c, in the current daemon and under the current conformance suites."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import Daemon, ProcessTree

PLUGINS = {"released": Path(__file__).with_name("released_plugin.py").read_text()}
RECORDS = json.loads(Path(__file__).with_name("released_results.json").read_text())
COUNTER_DESIGN = RECORDS["finished"]["check"]["input"].encode()
EXACTLY_ONE = [[1, 2, 3], [-1, -2], [-1, -3], [-2, -3]]

CONFORMANCE_TESTS = """
from portfolio.engine.circuit_conformance import CircuitConformance
from portfolio.engine.conformance import SatConformance
from portfolio.engine.count_conformance import CountConformance
from portfolio.engine.sample_conformance import SampleConformance

class TestSat(SatConformance):
    engine, rounds, hard_seconds = "released-sat", 10, 0.25

class TestCircuit(CircuitConformance):
    engine, rounds, hard_seconds = "released-circuit", 30, 0.25

class TestCount(CountConformance):
    engine, rounds, hard_seconds = "released-count", 10, 0.25

class TestSample(SampleConformance):
    engine, rounds, hard_seconds = "released-sample", 10, 0.25
"""


@pytest.fixture(scope="module")
def plugin_client():
    with Daemon("--cores", "1", plugins=PLUGINS) as daemon, daemon.connect_client() as client:
        yield client


def make_options(engine):
    return {"engines": [engine], "cache": False, "timeout": 60}


def test_engines_load(plugin_client):
    (worker,) = plugin_client.engines()
    names = {engine["name"] for engine in worker["engines"] if engine["plugin"] == "released"}
    assert names == {f"released-{task}" for task in ("sat", "circuit", "count", "sample")}, worker["broken"]


def test_sat_engine_answers(plugin_client):
    result = plugin_client.solve([*EXACTLY_ONE, [1, 2], [2, 3]], **make_options("released-sat"))
    assert (result.engine, result.model, result.checked) == ("released-sat", [-1, 2, -3], True)
    result = plugin_client.solve([*EXACTLY_ONE, [1, 2], [2, 3], [1, 3]], **make_options("released-sat"))
    assert (result.engine, result.status) == ("released-sat", "unsat")


@pytest.mark.parametrize(
    ("depth", "expected"),
    [
        (None, [("pass", None), ("fail", 3)]),
        (3, [("bounded", None), ("fail", 3)]),
        (2, [("bounded", None), ("bounded", None)]),
    ],
)
def test_circuit_engine_answers_each_property(plugin_client, depth, expected):
    result = plugin_client.check(COUNTER_DESIGN, depth=depth, **make_options("released-circuit"))
    assert [(verdict.status, verdict.depth) for verdict in result.properties] == expected
    assert {verdict.engine for verdict in result.properties} == {"released-circuit"}


def test_count_engine_answers(plugin_client):
    result = plugin_client.count(EXACTLY_ONE, weights={1: 5, -1: 1}, **make_options("released-count"))
    assert (result.engine, float(result.count)) == ("released-count", 7)


def test_sample_engine_answers(plugin_client):
    result = plugin_client.sample(EXACTLY_ONE, 100, seed=1, **make_options("released-sample"))
    assert (result.engine, len(result.samples)) == ("released-sample", 100)
    assert set(map(tuple, result.samples)) == {(1, -2, -3), (-1, 2, -3), (-1, -2, 3)}


def test_engines_pass_conformance_suites(tmp_path):
    (tmp_path / "test_conformance.py").write_text(CONFORMANCE_TESTS)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    with ProcessTree(PLUGINS) as process_tree:
        completed = subprocess.run(
            command,
            env=process_tree.env,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
    assert completed.returncode == 0, completed.stdout
