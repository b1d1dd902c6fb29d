from pathlib import Path

import pytest

from tests.support.certificates import Aiger, find_violated_conditions
from tests.support.designs import DESIGNS
from tests.support.processes import run_cli

MUTUAL = Path(__file__).with_name("cases") / "mutual.v"
COUNTER = """
module counter(input clk, rst, step);
  reg [2:0] count, delayed, twice_delayed;
  always @(posedge clk) begin
    count <= rst || count == 5 ? 0 : count + step;
    {delayed, twice_delayed} <= rst ? 0 : {count, delayed};
  end
  always @* begin
    bounded: assert (count <= 5);
    shifted: assert (twice_delayed != 7);
    constant: assert (1);
    wrong: assert (count != 3);
    reached: cover (count == 2);
  end
endmodule
"""


@pytest.fixture
def run_with_certificate(daemon, tmp_path):
    def run_check(*arguments):
        """Return the run and the model's number of bad states, after checking the certificate."""
        run = run_cli(
            "check", *arguments, "--certificate", tmp_path / "proof.aig", "--connect", daemon.endpoint
        )
        if not (tmp_path / "proof.aig").exists():
            return run, 0
        model, witness = ((tmp_path / name).read_bytes() for name in ("proof.model.aig", "proof.aig"))
        assert find_violated_conditions(model, witness) == []
        return run, len(Aiger(model).bads)

    return run_check


@pytest.mark.parametrize("design", [MUTUAL, DESIGNS / "arbiter.v"], ids=["mutual", "arbiter"])
def test_pass_has_certificate_even_if_cached(daemon, run_with_certificate, design):
    assert run_cli("check", design, "--connect", daemon.endpoint).returncode == 0
    run, bad_count = run_with_certificate(design)
    assert (run.returncode, run.stderr.count(b"certificate")) == (0, 0)
    assert bad_count > 0


@pytest.mark.parametrize("engines", ["ic3,bmc", "k-induction"])
def test_certificate_omits_failed_assertion(run_with_certificate, write_source, engines):
    run, bad_count = run_with_certificate(write_source(COUNTER), "--reset", "rst", "--engines", engines)
    assert (run.returncode, bad_count) == (2, 3)
    assert b"omits 1 of the assertions" in run.stderr


def test_certificate_covers_selected_properties(run_with_certificate, write_source):
    run, bad_count = run_with_certificate(write_source(COUNTER), "--reset", "rst", "--property", "shifted")
    assert (run.returncode, bad_count) == (0, 1)
    run, bad_count = run_with_certificate(write_source(COUNTER), "--reset", "rst", "--property", "wrong")
    assert (run.returncode, bad_count) == (2, 0)


def test_certificate_is_valid_for_original_aiger(run_with_certificate, write_source, tmp_path):
    """The uninitialised latch 4 is outside the cone, and the constraint keeps latch 6 at 0."""
    model = b"aig 3 1 2 0 0 1 1\n5 4\n2\n6\n3\n"
    assert run_with_certificate(write_source(model, "design.aig"))[0].returncode == 0
    assert find_violated_conditions(model, (tmp_path / "proof.aig").read_bytes()) == []


def test_bounded_check_has_no_certificate(run_with_certificate):
    run, _ = run_with_certificate(MUTUAL, "--depth", "3")
    assert run.returncode == 16
    assert b"--certificate cannot be combined with --depth" in run.stderr
