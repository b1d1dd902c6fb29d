import json
import sys
from pathlib import Path

import pytest

from portfolio.client import Client
from portfolio.engine.circuit_conformance import CircuitConformance
from portfolio.engine.conformance import SatConformance
from portfolio.engine.count_conformance import CountConformance
from portfolio.engine.explain_conformance import AnalysisConformance, ExplainConformance
from portfolio.engine.qbf_conformance import QbfConformance
from portfolio.engine.registry import Registry
from portfolio.engine.sample_conformance import SampleConformance
from portfolio.engine.word_conformance import WordConformance

SUITES = {
    "sat": SatConformance,
    "count": CountConformance,
    "sample": SampleConformance,
    "circuit": CircuitConformance,
    "word": WordConformance,
    "qbf": QbfConformance,
    "explain": ExplainConformance,
    "analysis": AnalysisConformance,
}
CIRCUIT_EXPECTATIONS = {
    name: expectations
    for names, expectations in [
        (
            ["ic3", "ic3-inner", "ic3-abstract", "k-induction", "reachability", "pdr"],
            {"proves": "all", "certifies": True},
        ),
        (["word-induction"], {"certifies": True}),
        (["dprove", "pdr-pre"], {"proves": "all"}),
        (["sweep"], {"proves": "combinational", "certifies": True}),
        (["simulation", "cec"], {"proves": "combinational"}),
        (["bmc", "bmc-kissat", "bmc3", "bmc3-pre"], {"proves": "bounded"}),
    ]
    for name in names
}
"""Overrides of the `CircuitConformance` defaults, by engine name."""


@pytest.fixture(scope="module")
def shared_client():
    """One shared daemon: starting one per engine would take longer than the tests."""
    with Client("", cores=1, warm=True) as client:
        yield client


class SharedClientMixin:
    hard_seconds = 0.25

    @pytest.fixture(scope="class")
    @classmethod
    def client(cls, shared_client):
        return shared_client


for name, engine in Registry({}).engines.items():
    globals()[f"Test_{name}"] = type(
        f"Test_{name}",
        (SharedClientMixin, SUITES[engine.task]),
        {"engine": name, **CIRCUIT_EXPECTATIONS.get(name, {})},
    )


class TestExternalProgram(SatConformance):
    engine = "external-solver"
    rounds = 15
    hard_seconds = 0.25

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def _config_file(cls, tmp_path_factory):
        command = [sys.executable, str(Path(__file__).with_name("dimacs_program.py"))]
        cls.config = tmp_path_factory.mktemp("external") / "config.yaml"
        cls.config.write_text(json.dumps({"engines": {"external-solver": {"command": command}}}))
