import math
from decimal import Decimal
from fractions import Fraction

import pytest

from portfolio.generators import generate_ksat, generate_pigeonhole_cnf
from tests.support.formulas import encode_dimacs
from tests.support.processes import run_cli, run_cli_json

CASES = {
    "projection": ("p cnf 3 1\nc ind 1 0\n1 2 3 0\n", "2"),
    "projection-show": ("p cnf 3 2\nc p show 1 2 0\n1 0\n2 3 0\n", "2"),
    "projection-on-unused": ("p cnf 3 1\nc p show 3 0\n1 2 0\n", "2"),
    "projection-empty": ("p cnf 2 1\nc p show 0\n1 2 0\n", "1"),
    "unused-variables": ("p cnf 5 1\n1 2 0\n", "24"),
    "weights": ("p cnf 2 1\nc p weight 1 0.3 0\nc p weight -1 0.7 0\n1 2 0\n", "1.3"),
    "weight-on-one-side": ("p cnf 2 1\nc p weight 1 0.3 0\n1 2 0\n", "1.3"),
    "weighted-truncated": ("p cnf 2 3\nw 1 0.5\n1 2 0\n", None),
    "preprocessor-multiplier": ("p cnf 2 1\nc MUST MULTIPLY BY 8 0\n1 2 0\n", "24"),
    "header-with-projection-size": ("c t pmc\np cnf 3 1 2\nc p show 1 2 0\n1 2 0\n", "3"),
    "declared-type-contradicts-projection": ("c t mc\np cnf 3 1\nc ind 1 0\n1 2 0\n", None),
    "unsatisfiable-projected": ("p cnf 2 3\nc ind 2 0\n1 0\n-1 2 0\n-2 0\n", "0"),
    "all-units": ("p cnf 3 3\n1 0\n-2 0\n3 0\n", "1"),
    "tautology-and-repeat": ("p cnf 2 2\n1 -1 0\n2 2 0\n", "2"),
    "past-64-bits": ("p cnf 70 1\n1 2 0\n", "885443715538058477568"),
    "variable-above-header": ("p cnf 2 1\n1 7 0\n", None),
    "cachet": ("p cnf 3 1\nw 1 0.25\nw 2 -1\n1 2 0\n", "1.25"),
}


@pytest.mark.parametrize(
    "engines", [[], ["--engines", "ganak"], ["--engines", "d4"], ["--engines", "bdd"]], ids=str
)
@pytest.mark.parametrize("case", CASES)
def test_count_handles_dimacs_edge_cases(daemon, case, engines):
    text, expected_count = CASES[case]
    code, result = daemon.run_command("count", "-", "--no-cache", *engines, stdin=text.encode())
    assert (code, result["status"], result.get("count")) == (
        (0, "counted", expected_count) if expected_count else (16, "error", None)
    )


def test_approximate_count_includes_unused_variables():
    options = ["--epsilon", "0.8", "--delta", "0.01", "--engines", "approxmc"]
    assert run_cli_json("count", "-", *options, stdin=b"p cnf 4 2\n1 0\n1 2 3 0\n")[1]["count"] == "8"


def test_count_prints_competition_format():
    run = run_cli("count", "-", "--assume=-1", stdin=b"p cnf 3 1\nc p show 1 2 3 0\n1 2 0\n")
    verdict, kind, logarithm, count_line = run.stdout.decode().splitlines()
    assert (run.returncode, verdict, kind, count_line) == (
        0,
        "s SATISFIABLE",
        "c s type pmc",
        "c s exact arb int 2",
    )
    assert float(logarithm.removeprefix("c s log10-estimate ")) == pytest.approx(math.log10(2))


@pytest.mark.parametrize(
    ("text", "verdict", "logarithm"),
    [
        (b"1 0 -1 0\nc p weight 1 0.5 0\n", "UNSATISFIABLE", "log10-estimate -inf"),
        (b"1 0 -1 0\nc p weight 1 0 0\n", "UNSATISFIABLE", "log10-estimate -inf"),
        (b"0\nc p weight 1 0 0\n", "UNSATISFIABLE", "log10-estimate -inf"),
        (b"1 0\nc p weight 1 0 0\n", "SATISFIABLE", "log10-estimate -inf"),
        (b"1 -1 0\nc weights 2 -2\n", "SATISFIABLE", "log10-estimate -inf"),
        (b"1 0\nc weights -100 1\n", "SATISFIABLE", "neglog10-estimate 2.0"),
    ],
)
def test_weighted_count_prints_satisfiability_and_sign(daemon, text, verdict, logarithm):
    lines = run_cli("count", "-", "--connect", daemon.endpoint, stdin=text).stdout.decode().splitlines()
    assert lines[:3] == [f"s {verdict}", "c s type wmc", f"c s {logarithm}"]


def test_multiplier_scales_count_and_is_in_cache_key(client):
    expected_counts = {
        "1": "3",
        "8": "24",
        "0": "0",
        "2**70": str(3 * 2**70),
        "-1/4": "-0.75",
        "1" + "0" * 5000: "3" + "0" * 5000,
    }
    for multiplier, expected_count in expected_counts.items():
        result = client.count(f"1 2 0\nc MUST MULTIPLY BY {multiplier}\n".encode())
        assert (result.count, result.cached) == (expected_count, False)
    assert client.count(b"p cnf 0 0\nc MUST MULTIPLY BY 5 0\n").count == "5"


@pytest.mark.parametrize("multiplier", ["8", "-1/2"])
def test_multiplier_scales_confidence_interval(client, multiplier):
    text = encode_dimacs(generate_pigeonhole_cnf(7, 5))
    unscaled, scaled = (
        client.count(text + suffix, epsilon=1, engines=["approxmc"], seed=1)
        for suffix in (b"", f"c MUST MULTIPLY BY {multiplier}\n".encode())
    )
    estimate = int(unscaled.count) * Fraction(multiplier)
    assert Fraction(scaled.count) == estimate
    assert list(map(Fraction, scaled.interval)) == sorted([estimate / 2, estimate * 2])


def test_multiplier_does_not_change_marginals_or_samples(client):
    text = b"1 2 0\nc MUST MULTIPLY BY 8\n"
    assert client.count(text, marginals=True).marginals == pytest.approx({1: 2 / 3, 2: 2 / 3})
    assert set(map(tuple, client.sample(text, 100, seed=1).samples)) == {(1, 2), (1, -2), (-1, 2)}


def test_approximate_count_reports_confidence_interval(daemon):
    arguments = ["count", "-", "--epsilon", "0.5", "--engines", "approxmc"]
    _, result = daemon.run_command(*arguments, stdin=encode_dimacs(generate_pigeonhole_cnf(7, 5)))
    assert (result["guarantee"], result["epsilon"], result["delta"]) == ("pac", 0.5, 0.2)
    estimate, (lower, upper) = int(result["count"]), map(int, result["interval"])
    assert (lower, upper) == (math.floor(estimate / 1.5), math.ceil(estimate * 1.5))
    assert (
        lower
        <= int(
            daemon.run_command("count", "-", stdin=encode_dimacs(generate_pigeonhole_cnf(7, 5)))[1]["count"]
        )
        <= upper
    )
    stdout = run_cli(
        *arguments, "--connect", daemon.endpoint, stdin=encode_dimacs(generate_pigeonhole_cnf(7, 5))
    ).stdout.decode()
    assert f"c s approx arb int {estimate}\nc o from {lower} to {upper}" in stdout


def test_exact_count_rejects_approximate_engine(daemon):
    code, result = daemon.run_command("count", "-", "--engines", "approxmc", stdin=b"1 2 0\n")
    assert (code, result["message"]) == (
        16,
        "the job's guarantee is exact, but approxmc is only pac: --guarantee pac enables that engine",
    )


def test_count_result_fails_expect_option(daemon):
    job = daemon.run_command("count", "-", stdin=b"1 0\n")[1]["job"]
    assert [daemon.run_command("result", job, *options)[0] for options in ([], ["--expect", "unsat"])] == [
        0,
        2,
    ]


def test_count_supports_arbitrary_precision(client):
    model_count = client.count([[1, 2]], variables=100_000).count
    assert (len(model_count), model_count[-20:]) == (30_103, str(3 * 2**99_998 % 10**20).zfill(20))


@pytest.mark.parametrize("engine", ["ganak", "d4", "bdd"])
@pytest.mark.parametrize("scale", [Fraction(1, 10**9), Fraction(10**9)])
def test_weighted_count_does_not_underflow_or_overflow(client, engine, scale):
    true_weight, false_weight = scale / 3, scale / 7
    weights = {
        sign * variable: weight
        for variable in range(1, 101)
        for sign, weight in ((1, true_weight), (-1, false_weight))
    }
    result = client.count(
        [[n, n + 1] for n in range(1, 101, 2)], weights=weights, engines=[engine], timeout=60
    )
    assert (
        abs(Fraction(Decimal(result.count)) / (true_weight**2 + 2 * true_weight * false_weight) ** 50 - 1)
        < 1e-12
    )


def test_exact_counters_agree_on_large_formulas(client):
    for seed in range(3):
        formula, projection = generate_ksat(45, 130, seed=seed).literals, list(range(1, 30)) if seed else None
        distinct_counts = {
            client.count(formula, projection=projection, engines=[name], timeout=60, cache=False).count
            for name in ("ganak", "d4", "bdd")
        }
        assert len(distinct_counts - {None}) == len(distinct_counts) == 1


def test_cache_key_includes_count_options(client):
    assert client.solve([[1, 2]]).status == "sat"
    option_variants = [
        {},
        {"variables": 3},
        {"projection": [1]},
        {"weights": {1: 2, -1: 1}},
        {"assume": [-1]},
        {"epsilon": 1},
    ]
    first_results = [client.count([[1, 2]], **options) for options in option_variants]
    assert [(result.count, result.cached) for result in first_results] == [
        (expected_count, False) for expected_count in "362513"
    ]
    repeated_results = [client.count([[2, 1]], **options) for options in option_variants]
    assert [(result.count, result.cached) for result in repeated_results] == [
        (expected_count, True) for expected_count in "362513"
    ]


def test_conflicting_counts_report_error(client):
    assert client.count([[1, 2]], engines=["wrong-count"]).count == "4"
    assert client.count([[1, 2]], engines=["d4"]).count == "3"
    assert client.count([[1, 2, 3]], engines=["d4"]).count == "7"
    assert "engines disagree" in client.count([[1, 2, 3]], engines=["wrong-count"]).message


def test_solve_rejects_assume_option(client):
    assert client.solve([[1]], assume=[-1]).status == "error"


@pytest.mark.parametrize("engine", ["d4", "bdd", "enumeration"])
def test_count_reports_marginals(daemon, engine):
    text, options = (
        b"p cnf 4 1\nc p weight 3 3 0\nc p weight -3 1 0\n1 2 0\n",
        ["--marginals", "--engines", engine],
    )
    marginals = daemon.run_command("count", "-", *options, "--assume=-4", stdin=text)[1]["marginals"]
    assert marginals == pytest.approx({"1": 2 / 3, "2": 2 / 3, "3": 0.75, "4": 0})
    stdout = run_cli("count", "-", *options, "--connect", daemon.endpoint, stdin=text).stdout
    assert stdout.endswith(b"m 2 0.6666666667\nm 3 0.75\nm 4 0.5\n")


def test_heuristic_count_requires_and_reports_heuristic_guarantee(daemon):
    arguments, text = ["count", "-", "--engines", "approxcount"], encode_dimacs(generate_pigeonhole_cnf(5, 3))
    assert daemon.run_command(*arguments, "--epsilon", 1, stdin=text)[0] == 16
    _, result = daemon.run_command(*arguments, "--guarantee", "heuristic", stdin=text)
    assert (result["guarantee"], "interval" in result) == ("heuristic", False)
    assert daemon.run_command("count", "-", stdin=text)[1]["guarantee"] == "exact"


@pytest.mark.parametrize("engine", ["d4", "bdd"])
def test_small_marginal_is_not_rounded_to_zero(client, engine):
    result = client.count([[-1, variable] for variable in range(2, 42)], marginals=True, engines=engine)
    assert result.marginals[1] == pytest.approx(1 / (2**40 + 1), rel=1e-9, abs=0)


def test_count_accepts_weight_with_5000_digits(client):
    assert client.count([[1], [1, 2]], weights={1: "1e-5000", -1: 1}).count == "2e-5000"


def test_approximate_count_is_cached_per_seed(client):
    cached_flags = [client.count([[1, 2]], epsilon=0.8, seed=seed).cached for seed in (1, 2, 1)]
    assert cached_flags == [False, False, True]
