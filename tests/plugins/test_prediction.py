"""Summaries, trees, model files and restart policies, on scripted runs whose best policy is known."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from benchmarks.restarts import compute_luby_cost
from portfolio.engine import Run
from portfolio.generators import generate_ksat, generate_pigeonhole_cnf
from portfolio.generators.quasigroup import generate_qwh
from portfolio.problems import Sat
from portfolio.solvers.instrumented import InstrumentedSolver
from portfolio_plugins.prediction import restarts, show, train
from portfolio_plugins.prediction.engines import Quasigroup, Satz
from portfolio_plugins.prediction.learning import learn_policy, record_runs
from portfolio_plugins.prediction.model import BUNDLED_MODEL_DIRECTORY, load_model
from portfolio_plugins.prediction.summaries import get_summary_names, summarise_observations
from portfolio_plugins.prediction.tree_learning import fit_tree
from tests.support.formulas import encode_dimacs
from tests.support.oracle import assert_correct_answer


class ScriptedSolver(InstrumentedSolver):
    """Run lengths cycle through `lengths`. From step 3 on, the feature is whether the length exceeds 100."""

    feature_names = ("is_long",)

    def __init__(self, lengths):
        self.lengths, self.completed_lengths = itertools.cycle(lengths), []
        self._start_run()

    def _start_run(self):
        self.length, self.answer, self.steps = next(self.lengths), None, 0

    def restart_search(self, seed=None):
        self.completed_lengths.append(self.steps)
        self._start_run()

    def _run_steps(self, max_steps, observations):
        observations[:, 0] = (self.steps + np.arange(len(observations)) >= 2) * (self.length > 100)
        self.steps = min(self.length, self.steps + max_steps)
        self.answer = Sat(np.ones(1, np.bool_)) if self.steps == self.length else None


RUN_LENGTHS = [1000] * 9 + [30]


@pytest.fixture
def model_path(tmp_path):
    learn_policy(record_runs([ScriptedSolver(RUN_LENGTHS)], 200, 1, 512)).save_to_file(
        path := tmp_path / "model.npz"
    )
    return path


def test_summaries_match_expected_statistics():
    observations = np.array([[1.0], [4], [2], [8]])
    assert summarise_observations(observations).tolist() == pytest.approx(
        [*(1, 8, 3.75, 1, 8, 0), *(3, 6, 7 / 3, -2, 6, 2), *(-5, 8, 1.5, -5, 8, 1)]
    )
    assert summarise_observations(observations[:1]).tolist() == [1] * 5 + [0] * 13
    summaries_by_name = dict(
        zip(
            get_summary_names("ab"),
            summarise_observations(np.hstack([observations, -observations])),
            strict=True,
        )
    )
    assert (summaries_by_name["least 1st derivative of [b]"], summaries_by_name["last [a]"]) == (-6, 8)


def test_pruning_keeps_informative_splits_and_removes_noise():
    rng = np.random.default_rng(0)
    rows = rng.random((1500, 20), np.float32)
    rule = (rows[:, 3] > 0.3) & (rows[:, 7] > 0.4)
    tree = fit_tree(rows, rule ^ (rng.random(1500) < 0.1))
    assert sorted(tree.features[tree.features >= 0]) == [3, 7]
    assert np.abs([tree.predict_long_probability(row) for row in rows] - (0.1 + 0.8 * rule)).mean() < 0.03
    assert len(fit_tree(rows, rng.random(1500) < 0.5).features) == 1
    assert fit_tree(rows, np.ones(1500, np.bool_)).predict_long_probability(rows[0]) == 1501 / 1502


def test_tree_prediction_agrees_with_scikit_learn():
    rows, test_rows = np.random.default_rng(1).random((2, 600, 4), np.float32)
    labels = np.where(rows[:, 0] > 0.5, rows[:, 1] > 0.8, rows[:, 2] > 0.2)
    tree, oracle = fit_tree(rows, labels), DecisionTreeClassifier(criterion="entropy", random_state=0)
    expected = oracle.fit(rows, labels).predict(test_rows).tolist()
    assert [tree.predict_long_probability(row) > 0.5 for row in test_rows] == expected


@pytest.mark.parametrize(
    ("policy", "expected_lengths"),
    [
        ("none", [1000]),
        ("fixed", [40] * 9 + [30]),
        ("dynamic", [4] * 9 + [30]),
        ("luby", [40, 40, 80, 40, 40, 80, 160, 40, 40, 30]),
    ],
)
def test_restart_policy_produces_expected_run_lengths(model_path, policy, expected_lengths):
    solver = ScriptedSolver(RUN_LENGTHS)
    assert restarts.solve_with_restarts(solver, policy, 40, model_path)[1] == sum(expected_lengths)
    assert [*solver.completed_lengths, solver.steps] == expected_lengths


def test_model_stores_cost_and_show_prints_trees(model_path, capsys):
    assert load_model(model_path).cost == 9 * 4 + 30
    show.main([str(model_path)])
    assert "[is_long] <= " in capsys.readouterr().out


def test_dynamic_policy_falls_back_to_luby_after_cost_limit(model_path):
    dynamic_steps, luby_steps = (
        restarts.solve_with_restarts(ScriptedSolver([300]), policy, 100, model_path)[1]
        for policy in ("dynamic", "luby")
    )
    assert luby_steps < dynamic_steps <= luby_steps + 10 * load_model(model_path).cost


def test_computed_luby_cost_matches_simulation(model_path):
    lengths = np.array([3, 20, 1000, 1000])
    solver, step_counts = ScriptedSolver(np.random.default_rng(0).choice(lengths, 50_000)), []
    for _ in range(3000):
        solver.restart_search()
        step_counts.append(restarts.solve_with_restarts(solver, "luby", 2, model_path)[1])
    assert compute_luby_cost(lengths, 2) == pytest.approx(
        np.mean(step_counts), abs=3 * np.std(step_counts) / math.sqrt(3000)
    )


def make_corruption(**changes):
    def corrupt_file(path):
        with np.load(path) as arrays:
            modified_arrays = {name: changes.get(name, np.copy)(array) for name, array in arrays.items()}
        np.savez(path, **modified_arrays)

    return corrupt_file


@pytest.mark.parametrize(
    "corruption",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:900]),
        lambda path: path.write_bytes((BUNDLED_MODEL_DIRECTORY / "satz.npz").read_bytes()),
        make_corruption(above=np.zeros_like),
        make_corruption(features=lambda array: array + 99),
        make_corruption(steps=np.zeros_like),
        make_corruption(cost=lambda array: np.inf),
        make_corruption(sizes=lambda array: array[1:]),
        make_corruption(limits=lambda array: array.astype(object)),
    ],
)
def test_missing_or_corrupt_model_falls_back_to_luby(model_path, corruption, caplog):
    expected = restarts.solve_with_restarts(ScriptedSolver(RUN_LENGTHS), "luby", 40, model_path)[1]
    corruption(model_path)
    assert restarts.solve_with_restarts(ScriptedSolver(RUN_LENGTHS), "dynamic", 40, model_path)[1] == expected
    assert model_path.name in caplog.text


@pytest.mark.parametrize("policy", restarts.POLICIES)
def test_engines_are_correct_under_each_policy_with_bundled_models(policy, caplog):
    square = generate_qwh(16, 120)
    for engine, formula in ((Satz(), square), (Satz(), generate_pigeonhole_cnf(5)), (Quasigroup(), square)):
        assert_correct_answer(engine.solve(formula, Run(options={"restarts": policy, "cutoff": 50})), formula)
    assert not caplog.text


@pytest.mark.parametrize("options", [{"restarts": "often"}, {"cutoff": 0}])
def test_invalid_option_error_names_option(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Satz().solve(generate_pigeonhole_cnf(2), Run(options=options))


def test_engine_loads_trained_model(tmp_path, caplog):
    formulas, output = [generate_ksat(60, 250, seed=seed) for seed in range(4)], tmp_path / "trained"
    for index, formula in enumerate(formulas):
        (tmp_path / f"{index}.cnf").write_bytes(encode_dimacs(formula))
    train.main(["satz", *map(str, sorted(tmp_path.glob("*.cnf"))), "--runs=80", "-o", str(output)])
    assert_correct_answer(
        Satz().solve(formulas[0], Run(options={"restarts": "dynamic", "model": output})), formulas[0]
    )
    assert not caplog.text


@pytest.mark.parametrize(
    ("engine", "text", "expected_message"),
    [
        ("satz", b"p cnf 1 1\nhello\n", "bad.cnf"),
        ("satz", b"p cnf 2 1\nx1 2 0\n", "only plain CNF"),
        ("satz", b"p cnf 1 1\n1 0\n", "no training data"),
        ("satz", encode_dimacs(generate_pigeonhole_cnf(8)), "too few runs"),
        ("quasigroup", encode_dimacs(generate_pigeonhole_cnf(3)), "does not support"),
    ],
    ids=range(5),
)
def test_training_reports_unusable_input(tmp_path, engine, text, expected_message):
    (path := tmp_path / "bad.cnf").write_bytes(text)
    with pytest.raises(SystemExit, match=expected_message):
        train.main([engine, str(path), "--runs=10", "--longest=8", "-o", str(tmp_path / "model.npz")])


def test_engine_listing_and_model_loading_do_not_import_numba_or_sklearn():
    code = (
        "import sys; from portfolio_plugins.prediction import engines, show; show.main(['quasigroup']);"
        "assert not {'numba', 'sklearn'} & set(sys.modules)"
    )
    assert b"P(long)" in subprocess.check_output([sys.executable, "-c", code])
