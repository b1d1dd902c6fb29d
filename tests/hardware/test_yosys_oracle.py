"""Differential test of the front end against Yosys, on combinational logic."""

import shutil
import subprocess

import pytest

from portfolio.client import Verilog
from tests.support.designs import DESIGNS
from tests.support.processes import TIMEOUT_SECONDS, require_dependency

ALU = """module alu(input [2:0] op, input signed [4:0] a, input [3:0] b, output reg [7:0] y);
  integer i;
  always @* begin
    y = 0;
    casez (op)
      3'b00?: y = op[0] ? a * b : a * $signed(b);
      3'b010: y = a >>> b[1:0];
      3'b011: y[b[1:0] * 2 +: 2] = a;
      3'b100: for (i = 0; i < 4; i = i + 1) if (b[i]) y = y + (a < i);
      default: if (b != 0) y = op[0] ? a / $signed(b) : a % b;
    endcase
  end
endmodule
"""


@pytest.mark.parametrize("top", ["alu", "add_ks", "mul_shift"])
@pytest.mark.parametrize(
    ("writer", "name"), [("write_aiger -symbols", "gates.aig"), ("write_verilog", "gates.v")]
)
def test_design_is_equivalent_to_yosys_netlist(client, write_source, tmp_path, top, writer, name):
    require_dependency(shutil.which("yosys"), "Yosys on PATH")
    design = write_source(ALU + (DESIGNS / "arith.v").read_text())
    script = f"read_verilog -sv {design.name}; synth -flatten -noabc -top {top}; aigmap; opt_clean; {writer} {name}"
    subprocess.run(["yosys", "-qp", script], cwd=tmp_path, check=True, timeout=TIMEOUT_SECONDS)
    assert client.equiv(Verilog([design], top), tmp_path / name, timeout=100).status == "pass"
