"""Checks the project's own refuters, whose `unsat` no checker verifies, against Kissat.

Each family generates unsatisfiable formulas with one refuter's structure. A near miss differs from such a
formula in one literal or one clause. The environment variable NEAR_MISS_SEEDS sets the number of seeds.
"""

import bisect
import functools
import itertools
import os
import random

import pytest

from portfolio.checks.model import find_model_error
from portfolio.engine import Cubes, Setting
from portfolio.engine.registry import Registry
from portfolio.generators import generate_pigeonhole_cnf, generate_tseitin, shuffle_formula
from portfolio.generators.quasigroup import generate_qwh
from portfolio.problems import Cnf, Sat, Unsat
from portfolio.solvers.native import solve_with_kissat
from portfolio.transforms.normalise import normalise_cnf

SEED_COUNT = int(os.environ.get("NEAR_MISS_SEEDS", "4"))
MUTATION_COUNT = 8


def is_satisfiable(formula):
    return isinstance(solve_with_kissat(formula.without_xors(), {}), Sat)


def draw_literals(rng, variable_count, size):
    return [rng.choice([1, -1]) * variable for variable in rng.sample(range(1, variable_count + 1), size)]


def extend_until_unsatisfiable(clauses, new_clauses):
    """Append the shortest prefix of `new_clauses` that makes `clauses` unsatisfiable."""
    length = bisect.bisect(
        range(len(new_clauses)),
        False,
        key=lambda end: not is_satisfiable(Cnf.of(clauses + new_clauses[:end])),
    )
    return Cnf.of(clauses + new_clauses[:length])


def generate_two_sat(rng):
    return extend_until_unsatisfiable([], [draw_literals(rng, 20, 2) for _ in range(200)])


def generate_three_sat(rng):
    return extend_until_unsatisfiable([], [draw_literals(rng, 40, 3) for _ in range(400)])


def generate_four_sat(rng):
    return extend_until_unsatisfiable([], [draw_literals(rng, 24, 4) for _ in range(600)])


def generate_horn(rng):
    rules = [
        [head, -(head - 1), *(-body for body in rng.sample(range(1, head), rng.randint(0, 1)))]
        for head in range(2, 20)
    ]
    return Cnf.of([*rng.sample(rules, len(rules)), [1], [-19]])


def generate_parity(rng):
    return generate_tseitin(rng.randint(9, 18), rng.choice([2, 4, 6]), seed=rng.randrange(2**32))


def generate_not_all_equal(rng):
    """Each clause has its complement, so negating all variables is a symmetry."""
    clauses = []
    while not clauses or is_satisfiable(Cnf.of(clauses)):
        clauses += [clause := draw_literals(rng, 10, 3), [-literal for literal in clause]]
    return Cnf.of(clauses)


def generate_xor_lines(rng):
    """Each variable occurs in two XORs, and the right-hand sides sum to 1."""
    xors = [[] for _ in range(7)]
    for variable in range(1, 15):
        first_index = variable % len(xors)
        for index in (first_index, first_index - rng.randrange(1, len(xors))):
            xors[index].append(variable)
    return Cnf.of([], xors)


def generate_pigeonhole(rng):
    return generate_pigeonhole_cnf(rng.randint(4, 5))


def generate_bipartite_matching(rng):
    """A perfect matching of a random bipartite graph whose sides differ in size by one."""
    edges = [(left, 6 + right) for left in range(6) for right in rng.sample(range(5), 4)]
    incident = [[index for index, edge in enumerate(edges, 1) if vertex in edge] for vertex in range(11)]
    exclusions = [[-first, -second] for row in incident for first, second in itertools.combinations(row, 2)]
    return Cnf.of([*filter(None, incident), *exclusions])


def generate_colouring(rng):
    """Three-colouring of a random graph. Mutations of it preserve some of the colour symmetry."""
    edges = rng.sample(list(itertools.combinations(range(10), 2)), 45)
    return extend_until_unsatisfiable(
        [[3 * vertex + colour for colour in (1, 2, 3)] for vertex in range(10)],
        [[-3 * vertex - colour for vertex in edge] for edge in edges for colour in (1, 2, 3)],
    )


def generate_latin_square(rng):
    formula = generate_qwh(6, 30, seed=rng.randrange(2**32))
    variables = rng.sample(range(1, formula.variables + 1), formula.variables)
    return extend_until_unsatisfiable(list(formula.clauses()), [[-variable] for variable in variables])


def generate_adder_miter(rng, width=None):
    """Asserts that two ripple-carry adders with different carry logic differ in some output."""
    width = width or rng.randint(4, 8)
    clauses, variables = [], itertools.count(2 * width + 2)

    def add_and(left, right):
        clauses.extend([[gate := next(variables), -left, -right], [-gate, left], [-gate, right]])
        return gate

    def add_xor(left, right):
        gate = next(variables)
        clauses.extend([a * left, b * right, -a * b * gate] for a in (1, -1) for b in (1, -1))
        return gate

    first_carry = second_carry = 2 * width + 1
    differences = []
    for bit in range(1, width + 1):
        left, right = bit, width + bit
        half_sum = add_xor(left, right)
        differences.append(
            add_xor(add_xor(half_sum, first_carry), add_xor(left, add_xor(right, second_carry)))
        )
        first_carry = -add_and(-add_and(left, right), -add_and(half_sum, first_carry))
        second_carry = add_and(-add_and(-left, -right), -add_and(-add_and(right, left), -second_carry))
    differences.append(add_xor(first_carry, second_carry))
    return Cnf.of([*clauses, differences])


def generate_wide_adder_miter(rng):
    """It has too many inputs for exhaustive simulation, so only SAT sweeping refutes it."""
    return generate_adder_miter(rng, width=25)


def mutate_constraint(rng, formula, index):
    """Delete constraint `index`, or negate, replace or add one of its literals."""
    constraints = [*formula.clauses(), *formula.xors()]
    literals = rng.sample(constraints[index], len(constraints[index]))
    (new_literal,) = draw_literals(rng, formula.variables + 1, 1)
    constraints[index] = rng.choice(
        [None, [-literals[0], *literals[1:]], [new_literal, *literals[1:]], [new_literal, *literals]]
    )
    clauses, xors = constraints[: formula.clause_count], constraints[formula.clause_count :]
    return Cnf.of(filter(None, clauses), filter(None, xors))


@functools.cache
def generate_cases(family, seed):
    """Return an unsatisfiable formula, and its near misses with Kissat's verdicts."""
    rng = random.Random(seed)
    original = family(rng)
    assert not is_satisfiable(original)
    constraint_count = original.clause_count + len(list(original.xors()))
    # Every refutation needs the last constraint, so most of its mutations are satisfiable.
    indices = [-1, -1, *rng.choices(range(constraint_count), k=MUTATION_COUNT - 2)]
    near_misses = [mutate_constraint(rng, original, index) for index in indices]
    return original, [(formula, is_satisfiable(formula)) for formula in near_misses]


def solve_with_engine(registry, name, formula, seed):
    """Return the engine's answer, after checking any model."""
    if (normalised := normalise_cnf(formula)).refuted:
        return Unsat()
    formula, run = normalised.formula, registry.make_run(name, seed)
    answer = registry.engines[name].solve(formula, run)
    if isinstance(answer, Cubes):
        cube_answers = [answer.conquer(formula, index, run) for index in range(len(answer))]
        answer = next((cube_answer for cube_answer in cube_answers if cube_answer != Unsat()), Unsat())
    assert not isinstance(answer, Sat) or find_model_error(formula, answer.model) is None
    return answer


CASES = [
    ("two-sat", generate_two_sat, {}),
    ("horn", generate_horn, {}),
    ("gauss", generate_parity, {}),
    ("gauss", generate_xor_lines, {}),
    ("cardinality", generate_pigeonhole, {}),
    ("cardinality", generate_bipartite_matching, {}),
    ("symmetry", generate_pigeonhole, {}),
    ("symmetry", generate_not_all_equal, {}),
    ("symmetry", generate_colouring, {}),
    ("bva", generate_pigeonhole, {}),
    ("circuit", generate_adder_miter, {}),
    ("circuit", generate_wide_adder_miter, {}),
    ("circuit", generate_parity, {}),
    ("lookahead", generate_three_sat, {}),
    ("lookahead", generate_four_sat, {}),
    ("cubes", generate_three_sat, {"depth": 1}),
    ("cubes", generate_four_sat, {"depth": 2}),
    ("cubes", generate_pigeonhole, {}),
    ("satz", generate_three_sat, {}),
    ("satz", generate_four_sat, {"restarts": "luby", "cutoff": 2}),
    ("quasigroup", generate_latin_square, {}),
    ("neural", generate_three_sat, {"budget": 0}),
    ("neural", generate_four_sat, {"budget": 0, "search": "cdcl"}),
]


@pytest.mark.parametrize(("name", "family", "options"), CASES)
def test_refuter_agrees_with_kissat_on_near_misses(name, family, options):
    registry, refuted_count, satisfiable_count = Registry({name: Setting(options=options)}), 0, 0
    for seed in range(SEED_COUNT):
        original, near_misses = generate_cases(family, seed)
        for is_shuffled in (False, True):
            shuffle = (
                functools.partial(shuffle_formula, seed=seed) if is_shuffled else lambda formula: formula
            )
            refuted_count += solve_with_engine(registry, name, shuffle(original), seed) == Unsat()
            for index, (formula, expected) in enumerate(near_misses):
                answer = solve_with_engine(registry, name, shuffle(formula), seed)
                assert answer is None or isinstance(answer, Sat) == expected, (seed, is_shuffled, index)
                satisfiable_count += expected
    # A specialist returns None unless it detects its structure, so a refutation shows that it engaged.
    assert refuted_count >= SEED_COUNT
    assert satisfiable_count >= 2 * SEED_COUNT


def test_every_own_refuter_has_near_misses():
    third_party_solvers = {
        "kissat",
        "kissat-sat",
        "cadical",
        "neural-phases",
        "cryptominisat",
        "glucose",
        "minisat",
    }
    engines = Registry({}).engines
    refuters = {
        name for name, engine in engines.items() if engine.task == "sat" and engine.capabilities.complete
    }
    assert refuters - third_party_solvers == {name for name, _, _ in CASES}
