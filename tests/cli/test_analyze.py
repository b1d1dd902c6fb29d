import json
from html.parser import HTMLParser

import pytest

from portfolio.generators import (
    generate_bounded_degree,
    generate_ksat,
    generate_pigeonhole_cnf,
    generate_qwh,
    generate_tseitin,
    generate_two_plus_p,
)
from portfolio.problems import Cnf
from tests.support.formulas import INTRACTABLE, encode_dimacs
from tests.support.processes import run_cli


def analyze_formula(client, formula):
    return client.analyze(encode_dimacs(formula), effort=0.1, timeout=60).analysis


def test_analyze_timeout_returns_partial_analysis(daemon):
    code, result = daemon.run_command("analyze", "-", "--timeout", "3", "--effort", "5", stdin=INTRACTABLE)
    structure = result["analysis"]["structure"]
    assert (code, result["status"], structure["ratio"], structure["threshold"]) == (8, "timeout", 4.5, 4.267)
    assert any("at the threshold" in advice for advice in result["analysis"]["advice"])
    assert len(result["analysis"]["race"]["timeline"]) > 1
    # The backdoor search gives up after --effort CPU seconds: after --timeout, but before the 30 s default.
    outcomes = {(attempt["name"], attempt["outcome"]) for attempt in result["attempts"]}
    assert ("backdoor-heuristic", "gave-up") not in outcomes


@pytest.mark.parametrize(
    ("formula", "expected_facts"),
    [
        (generate_two_plus_p(500, 500, 0.2), {"ternary_share": 0.2, "threshold": 1.25, "looks_random": True}),
        (generate_tseitin(40), {"xors": 20, "only_xors": True, "looks_random": False}),
        (Cnf.of([[1, 2], [2, 3], [5, 6]], [[6, 7]]), {"components": 2, "xor_lines": 1, "local_lemma": None}),
        (Cnf.of([[-3, 1], [-3, 2], [3, -1, -2]], variables=9), {"gates": 1, "variables": 9, "components": 1}),
    ],
    ids=["2+p", "xors", "components", "gates"],
)
def test_analyze_reports_generated_structure(client, formula, expected_facts):
    assert expected_facts.items() <= analyze_formula(client, formula)["structure"].items()


@pytest.mark.parametrize(("degree", "has_model"), [(3, True), (40, False)])
def test_analyze_reports_local_lemma_bounds(client, degree, has_model):
    lemma = analyze_formula(client, generate_bounded_degree(80, 8, degree))["structure"]["local_lemma"]
    assert (lemma["width"], lemma["degree"], lemma["has_model"]) == (8, degree, has_model)


@pytest.mark.parametrize("text", [b"p cnf 2 0\n", b"p cnf 1 1\n0\n", b"1 0\n", b"1 0\n-1 0\n", b"x 1 2 0\n"])
def test_analyze_writes_html_for_degenerate_formula(daemon, tmp_path, text):
    options = "--html", tmp_path / "a.html", "--effort", "0.05", "--connect", daemon.endpoint
    run = run_cli("analyze", "-", *options, stdin=text)
    assert (run.returncode, b"satisfiable" in run.stdout) == (0, True), run.stderr
    assert "Advice" in (tmp_path / "a.html").read_text()


class PageParser(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_html_page_is_self_contained_and_escapes_names(daemon, tmp_path):
    formula, name = generate_qwh(10, 60), "<script>alert(1)</script><img src=x onerror=y>"
    names = "".join(f"c {variable} {name}\n" for variable in range(1, formula.variables + 1))
    (path := tmp_path / "<img src=y>.cnf").write_bytes(names.encode() + encode_dimacs(formula))
    run = run_cli(
        "analyze", path, "--html", tmp_path / "a.html", "--effort", "0.3", "--connect", daemon.endpoint
    )
    page = PageParser((tmp_path / "a.html").read_text())
    assert (run.returncode, page.tags & {"script", "img", "link"}, page.attributes & {"src", "href"}) == (
        0,
        set(),
        set(),
    )
    for text in (name, path.name, "The race", "restart cutoff", "With 0 backdoor variables set"):
        assert text in page.text


def test_backdoor_command_reports_weak_and_strong_backdoors(daemon):
    code, result = daemon.run_command(
        "backdoor", "-", "--effort", "0.3", stdin=encode_dimacs(generate_ksat(60, 200))
    )
    assert (code, result["status"], result["strong"], result["checked"]) == (0, "sat", False, True)
    run = run_cli(
        "backdoor", "-", "--connect", daemon.endpoint, stdin=encode_dimacs(generate_pigeonhole_cnf(2))
    )
    assert run.stdout.decode().splitlines()[:2] == [
        "s UNSATISFIABLE",
        "c a strong backdoor of 1 variable, the smallest",
    ]


def test_backdoor_command_exits_unknown_if_none_is_found(daemon):
    run = run_cli(
        "backdoor", "-", "--effort", "0.1", "--json", "--connect", daemon.endpoint, stdin=INTRACTABLE
    )
    assert (run.returncode, json.loads(run.stdout)["status"]) == (4, "unknown")
