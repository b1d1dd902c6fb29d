import numpy as np
import pytest

from portfolio.solvers.tails import compute_cutoff_costs, estimate_tail_index, find_best_cutoff


@pytest.mark.parametrize("index", [0.6, 1.5, 3])
def test_tail_index_matches_censored_pareto_shape(index):
    lengths = 100 * (1 + np.random.default_rng(0).pareto(index, 20_000))
    limit = np.quantile(lengths, 0.95)
    assert estimate_tail_index(lengths.clip(max=limit), lengths < limit) == pytest.approx(index, rel=0.06)


def test_cutoff_cost_is_truncated_time_per_success():
    assert compute_cutoff_costs([4, 1, 9, 2], [True, True, False, False]) == [(1, 4), (4, 5.5)]


def test_best_cutoff_truncates_only_long_tail_runs():
    assert find_best_cutoff([10] * 25 + [1000] * 75, [True] * 100) == (10, 40)
    assert find_best_cutoff(range(100, 110), [True] * 10) == (109, 104.5)


def test_estimates_are_none_with_too_few_finished_runs():
    assert (estimate_tail_index([1, 2, 3], [True] * 3), find_best_cutoff([1] * 50, [False] * 50)) == (
        None,
        None,
    )
