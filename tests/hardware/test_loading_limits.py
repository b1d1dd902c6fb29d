import os
import signal
import subprocess
import sys

import psutil
import pytest

from portfolio.client import DesignError, Verilog
from portfolio.client.designs import stage_design, stop_front_end
from tests.support.processes import wait_until

UNBOUNDED_DESIGN = "module m(input [31:0] a); reg [31:0] n; always @* begin n = a; repeat (1000000) repeat (1000000) n = n + a; assert (n); end endmodule"


def test_timeout_applies_to_front_end(client, write_source):
    stop_front_end()
    children = psutil.Process().children()
    assert client.check(write_source(UNBOUNDED_DESIGN), timeout=0.5).status == "timeout"
    assert psutil.Process().children() == children


def test_memory_limit_applies_to_front_end(daemon, write_source):
    exit_code, result = daemon.run_command(
        "check", write_source(UNBOUNDED_DESIGN), "--memory", "30M", "--timeout", 100
    )
    assert (exit_code, result["status"]) == (4, "memout")


def test_front_end_exits_with_client(write_source):
    script = "import sys; from portfolio.client.designs import stage_design, stop_front_end; stage_design(sys.argv[1], 'check')"
    with subprocess.Popen([sys.executable, "-c", script, write_source(UNBOUNDED_DESIGN)]) as parent:
        (child,) = wait_until(psutil.Process(parent.pid).children)
        os.kill(parent.pid, signal.SIGKILL)
    assert wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.parametrize(
    "body",
    [
        "wire y = " + " ^ ".join(["a"] * 20_001) + ";",
        "wire y = " + "(" * 20_000 + "a" + ")" * 20_000 + ";",
        "reg y; always @* " + "if (1'b0) y = 0; else " * 5_000 + "y = a;",
        "wire w0 = a;"
        + "".join(f"wire w{index + 1} = w{index} ^ a;" for index in range(20_000))
        + "wire y = w20000;",
    ],
    ids=["operators", "parentheses", "else-if", "wires"],
)
def test_deeply_nested_source_loads(client, write_source, body):
    assert (
        client.check(
            write_source(f"module m(input a); {body} always @* assert (y == a); endmodule"), timeout=100
        ).status
        == "pass"
    )


RAM = """module ram(input clk, we, input [15:0] address, input [31:0] data, output reg [31:0] q);
  reg [31:0] words [0:65535];
  always @(posedge clk) begin if (we) words[address] <= data; q <= words[address]; end
  reg [1:0] count = 0;
  always @(posedge clk) begin count <= count + we; assert (count != 2); end
endmodule"""


def test_memory_is_staged_as_array(write_source):
    assert len(stage_design(Verilog([write_source(RAM)]), "check").data) < 10_000


def test_large_memory_trace_has_only_addressed_words(client, write_source):
    text = RAM.replace("begin count", "begin assume (address == 300 && data == 7); count")
    (verdict,) = client.check(write_source(text), shortest=True).properties
    assert {name: value for name, value in verdict.trace[-1].items() if name.startswith("words")} == {
        "words[300]": 7
    }


@pytest.mark.parametrize(
    ("loop", "condition"),
    [
        (
            "for (i = 0; i < 3000; i = i + 1) m[i] = i * 3",
            "m[2999] == 8997 && m[5] == 15 && i == 3000 && $isunknown(m[3000])",
        ),
        (
            "for (i = 5000; i > 0; i -= 2) m[i] = -i",
            "m[2] == 16'(-2) && m[4094] == 16'(-4094) && $isunknown(m[3])",
        ),
        ("m[0] = 0; for (i = 1; i < 3000; i++) m[i] = m[i - 1] + 2", "m[2999] == 5998"),
    ],
)
def test_long_loop_initialises_memory(client, write_source, loop, condition):
    text = f"module m; reg [15:0] m [0:4095]; integer i; initial begin {loop}; end always @* assert ({condition}); endmodule"
    assert client.check(write_source(text), timeout=100).status == "pass"


def test_oversized_array_is_rejected(client, write_source):
    with pytest.raises(DesignError, match="over the limit of 268,435,456"):
        client.check(
            write_source("module m(input a); reg [31:0] w [0:16777215]; always @* assert (w[a]); endmodule")
        )
