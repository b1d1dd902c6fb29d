import os
from itertools import islice

import numpy as np
import pytest

from portfolio.generators.sr import generate_sr
from portfolio.problems import Cnf
from portfolio_plugins.neural.__main__ import main
from portfolio_plugins.neural.graph import Graph
from portfolio_plugins.neural.model import Model
from portfolio_plugins.neural.network import compute_logits, iterate_embeddings

torch = __import__("torch") if os.environ.get("CI") else pytest.importorskip("torch")

from portfolio_plugins.neural.torch_backend import TorchBackend  # noqa: E402

SMALL_MODEL_OPTIONS = ["--formulas=4", "--variables=10", "--width=8"]


@pytest.fixture(scope="module", autouse=True)
def _single_threaded_torch():
    torch.set_num_threads(1)


@pytest.mark.parametrize("variant_options", [[], ["--sums"]], ids=["attention", "sums"])
def test_numpy_and_torch_backends_agree_on_trained_model(variant_options, tmp_path):
    for step_count in (1, 6):
        main(
            [
                str(tmp_path / f"{step_count}.npz"),
                f"--steps={step_count}",
                *SMALL_MODEL_OPTIONS,
                *variant_options,
            ]
        )
    early_model, model = (
        Model.from_file(tmp_path / f"{step_count}.npz")._replace(rounds=8) for step_count in (1, 6)
    )
    assert ("key" in model.weights) == (not variant_options)
    assert all((array != early_model.weights[name]).any() for name, array in model.weights.items())

    formulas = [generate_sr(12), Cnf.of([[2, -7], [7]]), generate_sr(20, False)]
    graph = Graph.from_formulas(formulas)
    backend = TorchBackend(graph, torch.device("cpu"))
    weights = {name: torch.tensor(array) for name, array in model.weights.items()}
    logits = compute_logits(
        weights, backend, next(islice(iterate_embeddings(weights, backend), model.rounds - 1, None))
    )
    for index, formula in enumerate(formulas):
        prediction = model.run_inference(formula)
        assert prediction.satisfiable == pytest.approx(logits.satisfiable[index].sigmoid().item(), abs=1e-4)
        assert prediction.logits == pytest.approx(
            logits.in_some_model.numpy()[graph.membership[index] > 0], abs=1e-4
        )


def test_sparse_gradients_match_dense_gradients():
    graph, rng = Graph.from_formulas([generate_sr(6)]), np.random.default_rng(0)
    edges = TorchBackend(graph, torch.device("cpu")).to_clauses
    dense = torch.tensor(graph.incidence.toarray())
    inputs = queries, keys, messages = [
        torch.tensor(rng.normal(size=(dense.shape[side], 4)), dtype=torch.float32, requires_grad=True)
        for side in (0, 1, 1)
    ]
    actual, expected = (
        torch.cat(torch.autograd.grad(output.sin().sum(), inputs)).numpy()
        for output in (
            edges.aggregate_messages(edges.compute_dot_products(queries, keys).sigmoid(), messages),
            (dense * (queries @ keys.T).sigmoid()) @ messages,
        )
    )
    assert actual == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("option", "expected_message"), [("--steps=0", "at least 1"), ("--steps=1", "cannot write")]
)
def test_training_command_reports_usage_errors(option, expected_message, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main([str(tmp_path / "absent" / "model.npz"), option, *SMALL_MODEL_OPTIONS])
    assert expected_message in capsys.readouterr().err
