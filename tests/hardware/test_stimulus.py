import json
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from scipy.stats import chisquare

from tests.support.designs import DESIGNS
from tests.support.processes import ROOT, TIMEOUT_SECONDS, require_dependency, run_cli

BUS = DESIGNS / "bus.v"

LEGAL_TRANSACTIONS = {
    (addr, length, size, kind)
    for size in range(3)
    for addr in range(0, 256, 1 << size)
    for length in range(16)
    for kind, allowed in enumerate(
        [length == 0, addr % 64 + (length + 1 << size) <= 64, length in (1, 3, 7, 15)]
    )
    if allowed
}


def test_count_per_value_matches_enumeration(daemon, client):
    result = daemon.run_command("count", BUS, "--per", "kind")[1]
    expected = Counter(kind for *_, kind in LEGAL_TRANSACTIONS)
    assert (result["count"], result["counts"]) == (
        "7968",
        {str(kind): str(expected[kind]) for kind in range(4)},
    )
    assert client.count(BUS, pins={"kind": 2, "size": 0}).count == "1024"
    assert client.count(DESIGNS / "sparse.v").count == str(2**32)


def test_bus_samples_are_uniform(client):
    result = client.sample(BUS, 20 * len(LEGAL_TRANSACTIONS), seed=1)
    frequencies = Counter(tuple(sample.values()) for sample in result.samples)
    assert (result.guarantee, result.checked, frequencies.keys()) == ("exact", True, LEGAL_TRANSACTIONS)
    assert chisquare(list(frequencies.values())).pvalue > 0.001


def test_sparse_constraint_samples_are_valid_and_uniform(client):
    result = client.sample(DESIGNS / "sparse.v", 4000, guarantee="exact", seed=1)
    assert all((sample["a"] + sample["b"]) % 2**32 == 0xDEADBEEF for sample in result.samples)
    frequencies = Counter(sample["a"] >> 28 for sample in result.samples)
    assert len(frequencies) == 16
    assert chisquare(list(frequencies.values())).pvalue > 0.001


def test_output_formats_hold_same_samples(daemon):
    def run_sample(*options):
        common_options = "-n", 5, "--seed", 3, "--pin", "kind=2", "--connect", daemon.endpoint
        return run_cli("sample", BUS, *common_options, *options).stdout.decode().splitlines()

    samples = [*map(json.loads, run_sample())]
    assert {sample["kind"] for sample in samples} == {2}
    assert json.loads(run_sample("--json")[0])["samples"] == samples
    assert run_sample("--format", "csv") == [
        "addr,len,size,kind",
        *(",".join(map(str, sample.values())) for sample in samples),
    ]
    assert run_sample("--format", "memh")[1:] == [
        f"{sample['addr']:02x}{sample['len']:x}{sample['size'] * 4 + 2:x}" for sample in samples
    ]


@pytest.mark.parametrize(
    ("options", "message_pattern"),
    [
        ({"pins": {"kind": 4}}, "does not fit"),
        ({"pins": {"kin": 1}}, "addr, len"),
        ({"output": "no"}, "outputs: ok"),
        ({"assume": [1]}, "for a formula"),
    ],
)
def test_invalid_option_is_reported(client, options, message_pattern):
    assert message_pattern in client.sample(BUS, **options).message


def test_csv_header_escapes_spreadsheet_formula(daemon):
    run = run_cli(
        "sample",
        "-",
        "--format",
        "csv",
        "--connect",
        daemon.endpoint,
        stdin=b"aag 1 1 0 1 0\n2\n2\ni0 =A1,B1\n",
    )
    assert run.stdout == b'"\'=A1,B1"\n1\n'


def test_cocotb_example_passes(daemon, tmp_path):
    require_dependency(shutil.which("iverilog"), "Icarus Verilog")
    command = [sys.executable, ROOT / "examples/cocotb/bus_testbench.py"]
    env = {name: value for name, value in daemon.env.items() if name != "PYTEST_CURRENT_TEST"}
    run = subprocess.run(
        command,
        cwd=tmp_path,
        env=env | {"PORTFOLIO_ENDPOINT": daemon.endpoint},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert (run.returncode, "PASS=1" in run.stdout) == (0, True), run.stdout + run.stderr


def test_undefined_value_is_rejected_only_if_observable(client, write_source):
    text = "module m(input [1:0] a, input [2:0] v, output ok); always @* if (a) assume(v); assign ok = {}; endmodule"
    assert client.count(write_source(text.format("a < 3 && v[a]"))).count == "12"
    assert "undefined value" in client.count(write_source(text.format("v[a]"))).message
