"""Helpers that run a sampling engine without a daemon."""

import itertools
import pickle
from collections import Counter

import numpy as np
from scipy.stats import chisquare

from portfolio.engine import Run
from portfolio.problems import Cnf, Counting


def prepare_sampler(engine, formula, projection=None, **options):
    """Return the engine's sampler after a pickle round trip, as in a worker."""
    return pickle.loads(pickle.dumps(engine.solve(Counting(formula, projection), Run(options=options))))


def draw_samples(sampler, sample_count, seed=0):
    rows = itertools.chain.from_iterable(sampler.draw(np.random.default_rng(seed)))
    return np.array(list(itertools.islice(rows, sample_count)))


def are_models(formula, rows):
    return np.logical_and.reduce(
        [(rows[:, np.abs(clause) - 1] == (np.array(clause) > 0)).any(axis=1) for clause in formula.clauses()]
    )


def enumerate_models(formula):
    rows = np.array(list(itertools.product([False, True], repeat=formula.variables)))
    return rows[are_models(formula, rows)]


def count_model_occurrences(formula, rows):
    """Count the occurrences of each model in `rows`. Every row must be a model."""
    assert are_models(formula, rows).all()
    frequencies = Counter(row.tobytes() for row in rows)
    return np.array([frequencies[model.tobytes()] for model in enumerate_models(formula)])


def compute_uniformity_p_value(formula, rows):
    model_frequencies = count_model_occurrences(formula, rows)
    return chisquare(model_frequencies).pvalue


def make_disconnected_formula(k):
    """No model has exactly one true variable, so the all-false model has no single-flip neighbour."""
    variables = range(1, k + 1)
    return Cnf.of(
        [[-variable if variable == negated else variable for variable in variables] for negated in variables]
    )


def assert_valid_and_repeatable(engine, formula, sample_count=60):
    rows = draw_samples(prepare_sampler(engine, formula), sample_count)
    assert rows.shape == (sample_count, formula.variables)
    assert rows.dtype == np.bool_
    assert are_models(formula, rows).all()
    sampler = prepare_sampler(engine, formula)
    assert (draw_samples(sampler, sample_count, seed=1) != rows).any()
    assert (draw_samples(sampler, sample_count) == rows).all()
    assert len(next(sampler.draw(np.random.default_rng(0)))) == 1
