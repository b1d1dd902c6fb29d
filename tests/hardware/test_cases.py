"""Small designs that synthesis front ends mishandle. Statuses are model-labelled from the standard."""

import csv
from pathlib import Path

import pytest

CASES = Path(__file__).with_name("cases")
ROWS = [
    tuple(row.values())
    for row in csv.DictReader((CASES / "cases.tsv").read_text().splitlines(), delimiter="\t")
]

BOUNDED_ONLY_CASES = {"bigmem.v"}


@pytest.mark.parametrize(("arguments", "expected"), ROWS, ids=[arguments.split()[1] for arguments, _ in ROWS])
def test_case_has_expected_status(daemon, arguments, expected):
    command = [
        CASES / argument if (CASES / argument).is_file() else argument for argument in arguments.split()
    ]
    if command[1].name in BOUNDED_ONLY_CASES:
        command, expected = [*command, "--depth", 0], "bounded"
    _, result = daemon.run_command(*command, "--timeout", 100)
    assert result["status"] in expected.split(","), result.get("message")
    if result["status"] == "error":
        assert result["message"].startswith(f"{command[1]}:")
