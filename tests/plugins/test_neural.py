import io
import itertools
import subprocess
import sys
import tracemalloc

import numpy as np
import pycryptosat
import pytest

from portfolio.checks.model import find_model_error
from portfolio.engine import Run
from portfolio.generators import generate_ksat, generate_pigeonhole_cnf
from portfolio.generators.sr import generate_sr
from portfolio.problems import Cnf, Sat, Unsat
from portfolio.solvers.cdcl.stepwise import StepwiseSolver
from portfolio.solvers.dpll.search import DpllSolver
from portfolio.solvers.native import NativeCadical
from portfolio_plugins.neural.engines import MAX_FORMULA_SIZE, Neural, NeuralPhases
from portfolio_plugins.neural.examples import generate_dataset
from portfolio_plugins.neural.guidance import (
    make_network_heuristic,
    run_guided_search,
    select_max_weight_literal,
)
from portfolio_plugins.neural.model import DEFAULT_MODEL_PATH, Model
from portfolio_plugins.neural.phases import solve_with_phases
from tests.support.oracle import assert_correct_answer

VARIANTS = {
    "dpll": (Neural(), {}),
    "cdcl": (Neural(), {"search": "cdcl"}),
    "network only": (Neural(), {"threshold": 0}),
    "unweighted": (Neural(), {"weighted": False}),
    "dpll, out of budget": (Neural(), {"budget": 4000}),
    "cdcl, out of budget": (Neural(), {"search": "cdcl", "budget": 4000}),
    "phases": (NeuralPhases(), {}),
}


@pytest.fixture(scope="module")
def model():
    return Model.from_file()


@pytest.fixture
def inference_inputs(monkeypatch):
    """The formulas passed to `Model.run_inference`."""
    formulas, predict = [], Model.run_inference
    monkeypatch.setattr(
        Model, "run_inference", lambda self, formula: formulas.append(formula) or predict(self, formula)
    )
    return formulas


def create_oracle(formula):
    solver = pycryptosat.Solver()
    solver.add_clauses(list(formula.clauses()))
    return solver


def is_satisfiable(formula):
    return create_oracle(formula).solve()[0]


def is_valid_model(answer, formula):
    return isinstance(answer, Sat) and find_model_error(formula, answer.model) is None


@pytest.mark.parametrize("transformation", ["rename", "negate", "reorder literals", "reorder clauses"])
def test_prediction_is_invariant_under_isomorphism(model, transformation):
    rng, model = np.random.default_rng(0), model._replace(rounds=24)  # Rounding errors grow with `rounds`.
    for seed in range(3):
        formula, new_variables = generate_sr(20, seed=seed), np.arange(1, 21)
        if transformation == "rename":
            new_variables = rng.permutation(40)[:20] + 1
        if transformation == "negate":
            new_variables *= rng.choice([-1, 1], 20)
        literal_map = dict(
            zip([*range(1, 21), *range(-1, -21, -1)], [*new_variables, *-new_variables], strict=True)
        )
        clauses = [[literal_map[literal] for literal in clause] for clause in formula.clauses()]
        for sequence in {"reorder literals": clauses, "reorder clauses": [clauses]}.get(transformation, []):
            rng.shuffle(sequence)
        assert clauses != list(formula.clauses())
        original_prediction, transformed_prediction = (
            model.run_inference(formula),
            model.run_inference(Cnf.of(clauses)),
        )
        logits = dict(zip(transformed_prediction.literals, transformed_prediction.logits, strict=True))
        assert [logits[literal_map[literal]] for literal in original_prediction.literals] == pytest.approx(
            original_prediction.logits, abs=0.01
        )
        assert transformed_prediction.satisfiable == pytest.approx(original_prediction.satisfiable, abs=0.001)
        assert original_prediction.logits.std() > 0.5


def test_labels_agree_with_oracle():
    rng, answers = np.random.default_rng(0), set()
    for solved_formula in generate_dataset(6, 14, 0):
        for formula, labels in [
            solved_formula.make_sat_example(),
            solved_formula.make_unsat_example(),
            *(solved_formula.sample_example(rng) for _ in range(4)),
        ]:
            solver = create_oracle(formula)
            answers.add(solver.solve()[0])
            for literal in set(formula.literals.tolist()) - {0}:
                assert labels[literal] == solver.solve([literal])[0]
    assert answers == {False, True}


def test_bundled_model_is_accurate_on_both_heads(model):
    rng = np.random.default_rng(1)
    examples = [
        solved_formula.sample_example(rng) for solved_formula in generate_dataset(30, 25, 1) for _ in range(3)
    ]
    results = [
        (model.run_inference(formula), labels, is_satisfiable(formula)) for formula, labels in examples
    ]
    assert np.mean([(prediction.satisfiable > 0.5) == is_sat for prediction, _, is_sat in results]) > 0.8
    satisfiable = [(prediction, labels) for prediction, labels, is_sat in results if is_sat]
    assert (
        np.mean(
            [labels[prediction.literals[prediction.logits.argmax()]] for prediction, labels in satisfiable]
        )
        > 0.9
    )
    assert np.mean([labels[prediction.phases].mean() for prediction, labels in satisfiable]) > 0.85


@pytest.mark.parametrize(
    "create_solver", [lambda formula: DpllSolver(formula, "jw-os"), StepwiseSolver], ids=["dpll", "cdcl"]
)
def test_hybrid_heuristic_takes_fewer_steps_than_jw_os(model, create_solver):
    def count_steps(heuristic):
        searches = {formula: create_solver(formula) for formula in formulas}
        assert all(
            is_valid_model(run_guided_search(search, formula, heuristic, 1000), formula)
            for formula, search in searches.items()
        )
        return sum(search.steps for search in searches.values())

    formulas = [generate_sr(30, seed=seed) for seed in range(10)]
    assert count_steps(make_network_heuristic(model, 0.3)) < count_steps(select_max_weight_literal)


def test_hybrid_heuristic_falls_back_to_jw_os_below_threshold(model):
    formula = generate_sr(30)
    sat_probability, literals, logits = model.run_inference(formula)
    network_literal, jw_os_literal = literals[logits.argmax()], select_max_weight_literal(formula)
    assert network_literal != jw_os_literal
    assert make_network_heuristic(model, sat_probability - 0.001, False)(formula) == network_literal
    assert make_network_heuristic(model, sat_probability + 0.001, False)(formula) == jw_os_literal


@pytest.mark.parametrize("base", [1, 2])
def test_dlis_and_jw_os_match_definitions(base):
    for formula in (generate_sr(10, seed=seed) for seed in range(10)):
        clauses = list(formula.clauses())
        scores = {
            literal: sum(base ** -len(clause) for clause in clauses if literal in clause)
            for literal in range(-10, 11)
        }
        assert scores[select_max_weight_literal(formula, base)] == max(scores.values())


@pytest.mark.parametrize("variant", VARIANTS)
def test_engine_solves_sat_and_unsat_sr_pairs(variant, inference_inputs):
    engine, options = VARIANTS[variant]
    for seed in range(3):
        assert is_valid_model(
            engine.solve(formula := generate_sr(16, True, seed), Run(options=options)), formula
        )
        assert engine.solve(generate_sr(16, False, seed), Run(options=options)) == Unsat()
    assert inference_inputs


def test_cadical_uses_initial_phases_and_continues_after_conflict_limit():
    def solve_and_count_conflicts(formula, phases, conflicts):
        solver = NativeCadical({})
        solver.add(formula)
        return solve_with_phases(solver, np.array(phases, np.int32), conflicts), solver.conflicts

    formula = generate_ksat(200, 800)
    sat_answer, baseline_conflicts = solve_and_count_conflicts(formula, [], 1000)
    assert (
        solve_and_count_conflicts(formula, np.where(sat_answer.model, 1, -1) * np.arange(1, 201), 1000)[1]
        == 0
        < baseline_conflicts
    )
    unsat_answer, conflicts = solve_and_count_conflicts(generate_pigeonhole_cnf(7), [1, 2], 1)
    assert unsat_answer == Unsat()
    assert conflicts > 1


def test_cdcl_is_correct_with_random_external_decisions():
    rng = np.random.default_rng(0)
    for seed, max_steps in itertools.product(range(20), (0, 5, 10**6)):
        formula = generate_ksat(30, 120, seed=seed).with_clauses([[1], [2, -3], [33]])
        search = StepwiseSolver(formula)
        answer = run_guided_search(
            search, formula, lambda residual: rng.choice(residual.literals[residual.literals != 0]), max_steps
        )
        assert search.steps <= max_steps
        assert_correct_answer(answer or search.run_search(), formula)


@pytest.mark.parametrize("literal", [0, 1, -1, 4])
def test_cdcl_rejects_assigned_or_out_of_range_literal(literal):
    with pytest.raises(ValueError, match="expected an unassigned literal"):
        StepwiseSolver(Cnf.of([[1], [2, 3]])).decide_literal(literal)


def build_archive(**changes):
    file = io.BytesIO()
    np.savez(file, **{**Model.from_file().weights, **changes})
    return file.getvalue()


CORRUPTIONS = {
    "missing": None,
    "empty": lambda: b"",
    "truncated": lambda: DEFAULT_MODEL_PATH.read_bytes()[:5000],
    "overwritten": lambda: (
        DEFAULT_MODEL_PATH.read_bytes()[:5000] + bytes(100) + DEFAULT_MODEL_PATH.read_bytes()[5100:]
    ),
    "wrong shape": lambda: build_archive(vote=np.zeros(3)),
    "not a number": lambda: build_archive(head_biases=np.full(2, np.nan)),
    "text": lambda: build_archive(head_biases=np.array(["1", "2"])),
    "pickled": lambda: build_archive(head_biases=np.array([1.0, 2.0], object)),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("variant", ["dpll", "cdcl", "phases"])
def test_corrupt_model_falls_back_to_unguided_search(variant, corruption, tmp_path, capsys):
    (engine, options), path = VARIANTS[variant], tmp_path / "model.npz"
    if CORRUPTIONS[corruption]:
        path.write_bytes(CORRUPTIONS[corruption]())
    run = Run(options={**options, "model": str(path)})
    assert is_valid_model(engine.solve(formula := generate_sr(12), run), formula)
    assert engine.solve(generate_sr(12, False), run) == Unsat()
    assert str(path) in capsys.readouterr().err


@pytest.mark.parametrize("variant", ["network only", "cdcl", "phases"])
def test_weight_overflow_does_not_affect_correctness(variant, model, tmp_path):
    engine, options = VARIANTS[variant]
    Model({name: array * 1e30 for name, array in model.weights.items()}).save_weights(
        path := tmp_path / "model.npz"
    )
    assert is_valid_model(
        engine.solve(formula := generate_sr(12), Run(options={**options, "model": str(path)})), formula
    )


def test_budget_limits_inference_count(inference_inputs):
    assert Neural().solve(generate_pigeonhole_cnf(6), Run(options={"budget": 10_000})) == Unsat()
    assert 0 < len(inference_inputs) < 10


@pytest.mark.parametrize("variant", ["cdcl", "phases"])
def test_large_formula_skips_inference(variant, inference_inputs):
    engine, options = VARIANTS[variant]
    formula = generate_ksat(MAX_FORMULA_SIZE // 4, MAX_FORMULA_SIZE // 4)
    assert is_valid_model(engine.solve(formula, Run(options=options)), formula)
    assert not inference_inputs


def test_inference_memory_is_linear_in_formula_size(model):
    formula = generate_ksat(1000, 4000)
    tracemalloc.start()
    model._replace(rounds=8).run_inference(formula)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 1000 * len(formula.literals)


@pytest.mark.parametrize(
    ("engine", "options"),
    [
        (Neural(), {"search": "walk"}),
        (Neural(), {"threshold": 2}),
        (Neural(), {"treshold": 0}),
        (NeuralPhases(), {"conflicts": -1}),
    ],
)
def test_invalid_option_error_names_option(engine, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        engine.solve(generate_sr(5), Run(options=options))


def test_engine_module_does_not_import_numba_scipy_or_torch():
    code = (
        "import sys, portfolio_plugins.neural.engines; print({'numba', 'scipy', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
