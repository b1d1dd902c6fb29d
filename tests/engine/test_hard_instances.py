"""Each conformance suite must fail an engine that reports an exhausted budget as an answer."""

from pathlib import Path

import pytest

from portfolio.engine import circuit_conformance, conformance, explain_conformance, planted, qbf_conformance
from portfolio.engine.count_conformance import CountConformance
from portfolio.engine.sample_conformance import SampleConformance
from tests.support.processes import Daemon

BUDGET_ENGINES = (Path(__file__).parents[1] / "support/budget_engines.py").read_text()
EXACT = {"guarantee": "exact"}


@pytest.fixture(scope="module")
def budget_client():
    with (
        Daemon("--cores", "1", plugins={"budget": BUDGET_ENGINES}) as daemon,
        daemon.connect_client() as client,
    ):
        yield client


def create_suite(suite_class, engine, hard_seconds=60):
    return type("Suite", (suite_class,), {"engine": engine, "hard_seconds": hard_seconds})()


@pytest.mark.parametrize("family", ["random", "parity"])
@pytest.mark.parametrize("engine", ["budget-sat", "budget-quick"])
def test_sat_suite_detects_false_unsat(budget_client, engine, family):
    suite = create_suite(conformance.SatConformance, engine)
    with pytest.raises(AssertionError, match="got unsat"):
        suite.test_engine_is_sound_on_hard_instance(budget_client, family)


def test_sat_suite_detects_false_unsat_under_assumptions(budget_client):
    suite = create_suite(conformance.SatConformance, "budget-sat")
    with pytest.raises(AssertionError, match="got unsat"):
        suite.test_engine_is_sound_on_hard_query(budget_client, {"accepts": ["assumptions"]})


@pytest.mark.parametrize(
    ("plant_qbf", "expected"),
    [(qbf_conformance.plant_true_qdimacs, "sat"), (qbf_conformance.plant_false_qcir, "unsat")],
)
def test_qbf_suite_detects_wrong_winner(budget_client, plant_qbf, expected):
    suite = create_suite(qbf_conformance.QbfConformance, "budget-qbf")
    with pytest.raises(AssertionError, match=r"got (un)?sat"):
        suite.test_engine_is_sound_on_hard_instance(budget_client, plant_qbf, expected)


@pytest.mark.parametrize(
    "plant_failure", [circuit_conformance.plant_rare_failure, circuit_conformance.plant_deep_failure]
)
def test_circuit_suite_detects_false_pass(budget_client, plant_failure):
    suite = create_suite(circuit_conformance.CircuitConformance, "budget-circuit")
    with pytest.raises(AssertionError, match="got pass"):
        suite.test_engine_is_sound_on_hard_instance(budget_client, plant_failure)


def test_circuit_suite_detects_false_safe_depth(budget_client):
    suite = create_suite(circuit_conformance.CircuitConformance, "budget-depth", hard_seconds=3)
    with pytest.raises(AssertionError, match="expected safe_depth below"):
        suite.test_engine_is_sound_on_hard_instance(budget_client, circuit_conformance.plant_rare_failure)


@pytest.mark.parametrize(
    ("plant_formula", "message"),
    [(planted.plant_few_models, "got 0 "), (planted.plant_many_models, "with guarantee=exact")],
)
def test_count_suite_detects_partial_count(budget_client, plant_formula, message):
    suite = create_suite(CountConformance, "budget-count")
    with pytest.raises(AssertionError, match=message):
        suite.test_engine_is_sound_on_hard_instance(budget_client, EXACT, plant_formula)


@pytest.mark.parametrize(
    ("plant_formula", "message"),
    [(planted.plant_few_models, "got unsat"), (planted.plant_many_models, "500 distinct samples")],
)
def test_sample_suite_detects_partial_enumeration(budget_client, plant_formula, message):
    suite = create_suite(SampleConformance, "budget-sample")
    with pytest.raises(AssertionError, match=message):
        suite.test_engine_is_sound_on_hard_instance(budget_client, EXACT, plant_formula)


def test_explain_suite_detects_false_backbone_and_core(budget_client):
    suite = create_suite(explain_conformance.ExplainConformance, "budget-explain")
    with pytest.raises(AssertionError, match="expected an empty backbone"):
        suite.test_backbone_is_sound_on_hard_instance(budget_client)
    with pytest.raises(AssertionError, match="expected core"):
        suite.test_core_is_sound_on_hard_instance(budget_client)


def test_analysis_suite_detects_false_smallest_backdoor(budget_client):
    suite = create_suite(explain_conformance.AnalysisConformance, "budget-backdoor")
    with pytest.raises(AssertionError, match="with smallest=True"):
        suite.test_engine_is_sound_on_hard_instance(budget_client, {"accepts": ["backdoor"]})


def test_planted_model_count_matches_brute_force():
    for xor_count in (3, 8, 14):
        formula, expected = planted.plant_parity_formula(10, xor_count)
        assert len(list(conformance.enumerate_models(*formula, []))) == expected


def test_planted_counter_fails_in_the_stated_frame():
    case, failing_frame = circuit_conformance.plant_deep_failure(width=4)
    assert case.compute_verdict() == ("fail", failing_frame)
