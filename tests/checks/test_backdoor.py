import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from portfolio.checks.backdoor import InvalidBackdoorError, verify_backdoor
from portfolio.engine.explain_conformance import decide_by_propagation, is_backdoor
from portfolio.problems import Cnf
from portfolio.problems.explanation import Backdoor

LITERALS = st.integers(-5, 5).filter(bool)
CLAUSES = st.lists(st.lists(LITERALS, min_size=1, max_size=3, unique_by=abs), min_size=1, max_size=14)


def check_backdoor(clauses, decisions, is_strong):
    try:
        return (
            verify_backdoor(
                Cnf.of(clauses, variables=5), Backdoor(np.array(decisions, np.int32), is_strong)
            ).model
            is not None
        )
    except InvalidBackdoorError:
        return None


@pytest.mark.usefixtures("kernel_mode")
@given(CLAUSES, st.lists(LITERALS, max_size=4, unique_by=abs))
def test_weak_backdoor_is_accepted_iff_propagation_satisfies_formula(clauses, decisions):
    assert check_backdoor(clauses, decisions, is_strong=False) == (
        decide_by_propagation(clauses, decisions) or None
    )


@given(CLAUSES, st.lists(st.integers(1, 5), max_size=4, unique=True))
def test_full_tree_is_accepted_iff_variables_are_strong_backdoor(clauses, variables):
    def build_tree(decisions, remaining_variables):
        if not remaining_variables or decide_by_propagation(clauses, decisions) is False:
            return [0]
        return [
            remaining_variables[0],
            *build_tree([*decisions, remaining_variables[0]], remaining_variables[1:]),
            *build_tree([*decisions, -remaining_variables[0]], remaining_variables[1:]),
        ]

    assert (check_backdoor(clauses, build_tree([], variables), is_strong=True) is not None) == is_backdoor(
        clauses, variables, True
    )


@pytest.mark.parametrize("tree", [[], [1], [1, 0], [1, 0, 0, 0], [9, 0, 0], [0]])
def test_verify_backdoor_rejects_incomplete_tree(tree):
    clauses = [[1, 2], [1, -2], [-1, 2], [-1, -2]]
    assert (
        check_backdoor(clauses, [1, 0, 0], is_strong=True),
        check_backdoor(clauses, tree, is_strong=True),
    ) == (
        False,
        None,
    )
