import json
from fractions import Fraction

import pytest

from portfolio.engine.count_conformance import compute_model_weights
from portfolio.engine.sample_conformance import find_distribution_error
from portfolio.generators import generate_ksat, generate_pigeonhole_cnf
from tests.support.formulas import EASY, INTRACTABLE, encode_dimacs, is_model
from tests.support.processes import Daemon, run_cli, run_cli_json

OR_FORMULA = b"p cnf 3 1\n1 2 0\n"


def run_sample_command(daemon, *options, stdin=OR_FORMULA):
    run = run_cli("sample", "-", "--connect", daemon.endpoint, *options, stdin=stdin)
    return run.returncode, run.stdout.decode().splitlines(), run.stderr.decode()


@pytest.mark.parametrize("seed", [[], ["--seed", "1"]], ids=["raced", "ordered"])
@pytest.mark.parametrize(
    ("text", "clauses", "projection"),
    [(b"p cnf 3 2\nc ind 1 0\n1 2 0\n1 3 0\n", [[1, 2], [1, 3]], [1]), (OR_FORMULA, [[1, 2]], [1, 2, 3])],
    ids=["projected", "unused-variable"],
)
def test_default_samples_are_uniform(client, daemon, text, clauses, projection, seed):
    code, result = daemon.run_command("sample", "-", "-n", 4000, *seed, stdin=text)
    assert (code, result["status"], result["checked"], len(result["samples"])) == (0, "sampled", True, 4000)
    # Without a seed, the statistical test has a false positive rate of 1e-5, so retry once.
    models = compute_model_weights(3, clauses, [], projection, {})
    retry_samples = client.sample(text, 4000).samples if not seed else result["samples"]
    assert not (
        find_distribution_error(result["samples"], models) and find_distribution_error(retry_samples, models)
    )


def test_uniformity_check_rejects_biased_sampler(client):
    """One model of 257 has variable 1 true, and a solver that decides it first draws that one too often."""
    clauses = [[-1, variable] for variable in range(2, 10)]
    models = compute_model_weights(9, clauses, [], list(range(1, 10)), {})
    faults = {
        engine: find_distribution_error(
            client.sample(clauses, 5000, engines=engine, guarantee="heuristic", seed=1).samples, models, 0.25
        )
        for engine in ("cmsgen", "unigen", "compiled")
    }
    assert [engine for engine, fault in faults.items() if fault] == ["cmsgen"]


def test_samples_follow_literal_weights(client):
    weights = {1: Fraction(1, 10), -1: Fraction(9, 10), 3: 3, -3: 1, 2: 0, -2: 1}
    result = client.sample([[1, 2, 4]], 4000, weights=weights, seed=1)
    assert not find_distribution_error(
        result.samples, compute_model_weights(4, [[1, 2, 4]], [], [1, 2, 3, 4], weights)
    )


@pytest.mark.parametrize(
    "text", [b"p cnf 1 2\n1 0\n-1 0\n", b"p cnf 1 1\n0\n", encode_dimacs(generate_pigeonhole_cnf(6))], ids=len
)
def test_sample_reports_unsat_formula(daemon, text):
    code, result = daemon.run_command("sample", "-", "-n", 3, stdin=text)
    assert (code, result["status"], "samples" in result) == (20, "unsat", False)
    assert run_sample_command(daemon, stdin=text)[:2] == (20, [])


def test_sample_runs_with_private_daemon():
    code, result = run_cli_json("sample", "-", "-n", 5, stdin=encode_dimacs(EASY))
    assert (code, len(result["samples"])) == (0, 5)
    assert all(is_model(sample, EASY) for sample in result["samples"])


def test_output_formats_contain_same_samples(daemon):
    options, text = ["-n", 3000, "--seed", 7], b"p cnf 12 1\nc ind 1 2 10 12 0\n1 2 0\n"
    samples = daemon.run_command("sample", "-", *options, stdin=text)[1]["samples"]
    dimacs, jsonl, csv = (
        run_sample_command(daemon, *options, "--format", output_format, stdin=text)[1]
        for output_format in ("dimacs", "jsonl", "csv")
    )
    assert dimacs == [" ".join(map(str, [*sample, 0])) for sample in samples]
    assert list(map(json.loads, jsonl)) == samples
    assert csv == [
        "1,2,10,12",
        *(",".join(str(int(literal > 0)) for literal in sample) for sample in samples),
    ]


@pytest.mark.parametrize(
    ("text", "sample"), [(b"p cnf 2 1\nc p show 0\n1 2 0\n", []), (b"p cnf 0 0\n", []), (b"1 0\n", [1])]
)
def test_sample_handles_single_projected_model(daemon, text, sample):
    assert daemon.run_command("sample", "-", "-n", 2, stdin=text)[1]["samples"] == [sample, sample]


@pytest.mark.parametrize("engine", ["compiled", "compiled-bdd", "unigen", "samplesat"])
def test_seeded_samples_are_independent_of_core_count(client, engine):
    sample_count = 150_000 if engine.startswith("compiled") else 300
    options = {"engines": engine, "guarantee": "heuristic", "cache": False}
    one_core, two_cores, other_seed = (
        client.sample(EASY.literals, sample_count, cores=cores, seed=seed, **options).array
        for cores, seed in ((1, 5), (2, 5), (2, 6))
    )
    assert (one_core == two_cores).all()
    assert (one_core != other_seed).any()


def test_reported_seed_reproduces_unseeded_samples(client):
    first_result, second_result = (client.sample(EASY.literals, 50) for _ in range(2))
    assert first_result.samples != second_result.samples
    assert (
        client.sample(EASY.literals, 50, seed=first_result.seed, engines=first_result.engine).samples
        == first_result.samples
    )


def test_seeded_engine_selection_is_deterministic(client):
    formula = generate_ksat(60, 200, seed=3).literals
    assert {client.sample(formula, seed=1, cores=cores, cache=False).engine for cores in (1, 2, 2)} == {
        "compiled"
    }


def test_compiled_formula_is_reused_across_seeds(client):
    def get_cache_flags(**options):
        result = client.sample(EASY.literals, 5, engines="compiled", **options)
        return result.cached, result.to_json()["reused"]

    assert [get_cache_flags(seed=1), get_cache_flags(seed=2), get_cache_flags(seed=1)] == [
        (False, False),
        (False, True),
        (True, False),
    ]
    assert get_cache_flags(seed=3, cache=False) == get_cache_flags(seed=3, assume=[1]) == (False, False)
    client.clear_cache()
    assert get_cache_flags(seed=4) == (False, False)


def test_heuristic_sampler_requires_heuristic_guarantee(daemon):
    code, result = daemon.run_command("sample", "-", "--engines", "samplesat", stdin=OR_FORMULA)
    assert (code, "--guarantee heuristic enables that engine" in result["message"]) == (16, True)
    assert (
        daemon.run_command("sample", "-", "--engines", "unigen", "--guarantee", "exact", stdin=OR_FORMULA)[0]
        == 16
    )
    result = daemon.run_command(
        "sample", "-", "--engines", "projected-glauber", "--guarantee", "heuristic", stdin=b"1 2 3 4 0\n"
    )[1]
    assert (result["guarantee"], result["theorem_condition"]["met"]) == ("heuristic", False)
    assert (
        daemon.run_command("sample", "-", "--guarantee", "heuristic", "--seed", 1, stdin=OR_FORMULA)[1][
            "guarantee"
        ]
        == "exact"
    )


@pytest.mark.parametrize("faulty_engine", ["wrong-sample", "late-bad-sample"])
def test_engine_with_invalid_sample_is_rejected(client, faulty_engine):
    result = client.sample([[1, 2]], 3000, engines=[faulty_engine, "enumerated"], seed=1)
    assert {attempt["name"]: attempt["outcome"] for attempt in result.attempts} == {
        faulty_engine: "rejected",
        "enumerated": "answered",
    }
    assert not find_distribution_error(result.samples, compute_model_weights(2, [[1, 2]], [], [1, 2], {}))
    assert client.sample([[1, 2]], 3000, engines=[faulty_engine]).status == "unknown"


def test_timeout_marks_partial_samples_as_truncated(client, daemon):
    options = ["-n", 10**6, "--engines", "slow-sampler", "--seed", 1, "--run-timeout", 1.5]
    for _ in range(2):
        code, result = daemon.run_command("sample", "-", *options, stdin=OR_FORMULA)
        assert (code, result["status"], result["cut_off"], result["cached"]) == (8, "timeout", True, False)
        assert (result["guarantee"], 0 < len(result["samples"]) < 10**6) == ("heuristic", True)
    code, output_lines, stderr = run_sample_command(
        daemon, "-n", 10**9, "--engines", "slow-sampler", "--timeout", 3
    )
    assert (code, not output_lines or f"{len(output_lines):,} of 1,000,000,000 samples" in stderr) == (
        8,
        True,
    )
    assert run_sample_command(daemon, "--timeout", 0.5, stdin=INTRACTABLE)[:2] == (8, [])


def test_detached_job_stores_samples(daemon):
    job = daemon.run_command("sample", "-", "-n", 7, "--detach", stdin=OR_FORMULA)[1]["job"]
    code, result = daemon.run_command("result", job, "--wait")
    assert (code, len(result["samples"])) == (0, 7)
    assert len(run_cli("result", job, "--connect", daemon.endpoint).stdout.splitlines()) == 7


@pytest.mark.parametrize(
    ("options", "text", "expected_message"),
    [
        (["-n", 10**9], OR_FORMULA, "the limit for one job is 268,435,456"),
        (["-n", 0], OR_FORMULA, "an integer between 1"),
        (["--assume=4"], OR_FORMULA, "the assumption 4"),
        (["--format", "csv"], OR_FORMULA, "--format cannot be combined with --json"),
        ([], OR_FORMULA + b"c p weight 1 -1 0\nc p weight -1 1 0\n", "variable 1 has a negative weight"),
        ([], OR_FORMULA + b"c p weight 1 1e-300 0\nc p weight -1 1 0\n", "variable 1's weights is under"),
    ],
)
def test_sample_rejects_invalid_options_and_weights(daemon, options, text, expected_message):
    code, result = daemon.run_command("sample", "-", *options, stdin=text)
    assert (code, expected_message in result["message"]) == (16, True)


def test_count_and_sample_run_without_platform_specific_engines():
    disabled_engines = {name: {"enabled": False} for name in ("ganak", "d4", "compiled", "cmsgen")}
    weights = {1: 3, -1: 1}
    with Daemon(config={"engines": disabled_engines}) as daemon, daemon.connect_client() as client:
        assert (
            client.count(
                generate_pigeonhole_cnf(7, 5).literals, weights=weights, marginals=True, timeout=100
            ).marginals[1]
            > 0
        )
        assert client.sample(EASY.literals, 10, weights=weights, guarantee="exact", timeout=100).checked
