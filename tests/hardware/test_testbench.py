"""Each design fails at the line marked `// fails` if the macro BUG is 1, and passes if it is 0."""

import io
import re
import shutil
import subprocess

import pytest
from vcd.reader import TokenKind, tokenize

from portfolio.client import Verilog
from tests.support.processes import require_dependency

CLOCKED_DESIGNS = {
    "inputs of several cycles": """
        module top(input clk, input [7:0] key);
          reg [1:0] stage = 0;
          always @(posedge clk) stage <= key == 8'h31 + stage ? stage + 1 : 0;
          always @(posedge clk) assert (!`BUG || stage != 3 || key != 9); // fails
        endmodule""",
    "falling edge": """
        module top(input clk, input [3:0] a);
          reg [3:0] sum = 1;
          always @(negedge clk) sum <= sum + a;
          always @(negedge clk) assert (sum != 7 * `BUG); // fails
          always @(negedge clk) assume (a < 3);
        endmodule""",
    "clock in a vector": """
        module top(input [2:0] pins);
          reg [3:0] history = 0;
          always @(posedge pins[1]) history <= {history[1:0], pins[2], pins[0]};
          always @(posedge pins[1]) assert (!`BUG || history != 4'b1001); // fails
        endmodule""",
    "no initial values": """
        module leaf(input clk, output reg [7:0] count);
          enum logic [1:0] {IDLE, RUN, DONE} state;
          reg [7:0] memory [5:2];
          initial memory[2] = `BUG;
          always @(posedge clk) begin count <= count + 1; state <= IDLE; memory[3] <= count; end
          always @(posedge clk) assert (count != 77 || state != DONE || memory[4] != 9 || !memory[2]); // fails
        endmodule
        module top(input clk);
          for (genvar g = -1; g < 0; g++) begin : lane leaf u(.clk, .count()); end
        endmodule""",
    "register in part of a vector": """
        module top(input clk, input a);
          logic [3:0] pipe;
          reg started = 0;
          assign pipe[0] = a;
          always @(posedge clk) begin pipe[3:1] <= pipe[2:0]; started <= 1; end
          always @(posedge clk) assert (!`BUG || !started || pipe != 4'b1010); // fails
        endmodule""",
    "free signals": """
        module top(input clk);
          (* anyconst *) reg [7:0] constant;
          (* anyseq *) wire [7:0] varying;
          (* anyseq *) reg [7:0] words [2];
          wire [7:0] undriven;
          reg [7:0] last = 0;
          always @(posedge clk) last <= varying;
          always @(posedge clk) assert (!`BUG || {constant, last, varying, undriven, words[1]} != 40'h0102030405); // fails
        endmodule""",
    "global clock": """
        module top(input a);
          (* gclk *) reg tick;
          reg [1:0] count = 0;
          always @(posedge tick) count <= count + a;
          always @(posedge tick) assert (!`BUG || count != 3); // fails
        endmodule""",
    "asynchronous reset": """
        module top(input clk, rst_n);
          reg [3:0] count = 0;
          always @(posedge clk or negedge rst_n) if (!rst_n) count <= 8; else count <= count + 1;
          always @(posedge clk) assert (!`BUG || count != 10); // fails
        endmodule""",
    "inout ports": """
        module top(input clk, input enable, inout [3:0] bus, inout line);
          pullup (line);
          assign bus = enable ? 4'd5 : 4'bz;
          reg [3:0] last = 0;
          always @(posedge clk) last <= bus;
          always @(posedge clk) assert (!`BUG || last != 9 || !enable || line); // fails
          always @(posedge clk) if (enable) assert (bus == 5);
        endmodule""",
    "array and enum ports": """
        package types; typedef enum logic [1:0] {A, B, C} kind_t; endpackage
        module top(input clk, input [3:0] words [2:1], input types::kind_t kind, output [3:0] copy [2]);
          always @(posedge clk) assert (!`BUG || words[1] != 3 || words[2] != 4 || kind != types::C); // fails
        endmodule""",
    "escaped names": r"""
        module leaf(input clk); reg [3:0] \q[0] ; always @(posedge clk) \q[0] <= 0; endmodule
        module top(input clk, \wire , \a%d*/ , dut, input [1:0] \b[1] );
          leaf \u[0] (clk);
          always @(posedge clk) assert (!(`BUG && \wire && \a%d*/ && dut && \b[1] == 2 && \u[0] .\q[0] == 6)); // fails
        endmodule""",
    "variable in an unnamed block": """
        module top(input clk, a);
          always @(posedge clk) begin reg last; last <= a; end
          always @(posedge clk) assert (!`BUG || a); // fails
        endmodule""",
}

STRUCTURED_DESIGN = """
    package types;
      typedef enum logic [1:0] {A, B, C} kind_t;
      typedef struct { logic [3:0] tag; kind_t kind; } item_t;
    endpackage
    interface link(input clk); logic [3:0] data; logic [3:0] held; endinterface
    module top(link bus, input rst_n, input types::item_t items [2], inout [1:0] pad);
      (* anyseq *) wire [3:0] noise;
      types::kind_t kind;
      logic [3:0] count = 0;
      logic [1:0] cycle = 0;
      always_ff @(posedge bus.clk) begin bus.held <= bus.data; kind <= kind; cycle <= cycle + 1; end
      always_ff @(posedge bus.clk or negedge rst_n) if (!rst_n) count <= 8; else count <= count + 1;
      wire is_match = {bus.held, bus.data, noise, items[1].tag, pad, count} == {16'h1234, 2'd2, 4'd9};
      always @(posedge bus.clk) assert (!(`BUG && is_match && kind == types::C && cycle == 2)); // fails
    endmodule"""

HIERARCHY = """
    module leaf(input clk, input rst, input inc, output reg [3:0] n);
      typedef enum logic [1:0] {IDLE, RUN, DONE} st_t;
      st_t st;
      reg [8:1] mem [0:3];
      always @(posedge clk) begin
        n <= rst ? 0 : n + inc;
        st <= rst ? IDLE : RUN;
        mem[n[1:0]] <= n;
      end
      initial n = 0;
      always @(posedge clk) if (!rst) assert (n != 3 || $past(n) == 3);
    endmodule
    module top(input clk, input rst, input [0:1] inc);
      for (genvar g = 0; g < 2; g++) begin : lane
        wire [3:0] n;
        leaf u(.clk, .rst, .inc(inc[g]), .n);
      end
    endmodule"""


def find_failure(client, path, **options):
    outcome = client.check(Verilog(path, top="top", defines={"BUG": "1"}, **options), shortest=True)
    return next(verdict for verdict in outcome.properties if verdict.status == "fail")


def write_replay(client, path, **options):
    failure = find_failure(client, path, **options)
    assert "// fails" in path.read_text().splitlines()[failure.line - 1]
    with path.with_name("replay.sv").open("w") as file:
        failure.write_testbench(file)
    return failure


def run_replay(path, simulator, bug):
    """Run the command from the testbench's comment, and return the line and the time of each failure."""
    require_dependency(shutil.which(simulator), simulator)
    command = re.search(rf"\$ ({simulator} .*)", path.with_name("replay.sv").read_text())[1]
    # Without optimisation, the C++ compiler takes half as long.
    flags = " -MAKEFLAGS 'OPT_FAST=-O0 OPT_GLOBAL=-O0'" if simulator == "verilator" else ""
    command = command.replace("DESIGN", f"-DBUG={bug} {path.name}{flags}")
    run = subprocess.run(
        command, shell=True, cwd=path.parent, capture_output=True, text=True, timeout=120, check=False
    )
    failures = re.findall(r"ERROR: design.sv:(\d+):.*\n\s+Time: (\d+)", run.stdout)
    failures += [match[::-1] for match in re.findall(r"\[(\d+)\] %Error: design.sv:(\d+)", run.stdout)]
    assert failures or "replayed cycles" in run.stdout, run.stdout + run.stderr
    return [(int(line), int(time)) for line, time in failures]


@pytest.fixture
def _icarus():
    require_dependency(shutil.which("iverilog"), "Icarus Verilog")
    version = subprocess.run(["iverilog", "-V"], capture_output=True, text=True, check=False).stdout
    require_dependency(int(re.search(r"version (\d+)", version)[1]) >= 13, "Icarus Verilog 13")


@pytest.mark.usefixtures("_icarus")
@pytest.mark.parametrize("name", CLOCKED_DESIGNS)
def test_clocked_assertion_fails_at_next_edge(client, write_source, name):
    path = write_source(CLOCKED_DESIGNS[name])
    failure = write_replay(client, path)
    assert run_replay(path, "iverilog", bug=1) == [(failure.line, 10 * failure.depth + 10)]
    assert run_replay(path, "iverilog", bug=0) == []


@pytest.mark.usefixtures("_icarus")
def test_combinational_assertion_replays_without_x_or_glitch(client, write_source):
    path = write_source("""
        module top #(parameter LIMIT = 0, parameter NAME = "") (input clk, input [3:0] a);
          reg [3:0] count = 0;
          always @(posedge clk) count <= count + 1;
          always @* assume (a == count);
          initial assume (a == 0);
          always @* assert (!`BUG || a != LIMIT || NAME != "%d //"); // fails
        endmodule""")
    failure = write_replay(client, path, parameters={"LIMIT": "3", "NAME": '"%d //"'})
    assert run_replay(path, "iverilog", bug=1)[0] == (failure.line, 30)
    # After the last edge, the inputs are no longer from the trace.
    assert [time for _, time in run_replay(path, "iverilog", bug=0) if time < 40] == []


@pytest.mark.usefixtures("_icarus")
def test_multiclock_edge_samples_previous_frame(client, write_source):
    path = write_source("""
        module top(input first, second, input [3:0] a);
          reg [3:0] x = 0, y = 0;
          always @(posedge first) x <= a;
          always @(negedge second) y <= x;
          always @(posedge second) assert (!`BUG || y != 5 || x != 6 || a != 7); // fails
        endmodule""")
    failure = write_replay(client, path, multiclock=True)
    assert run_replay(path, "iverilog", bug=1) == [(failure.line, 10 * failure.depth)]
    assert run_replay(path, "iverilog", bug=0) == []


@pytest.mark.usefixtures("_icarus")
def test_global_clock_samples_previous_clock_level(client, write_source):
    path = write_source("""
        module top(input clk);
          (* gclk *) reg tick;
          reg [2:0] levels = 0;
          reg [1:0] count = 0;
          always @(posedge clk) count <= count + 1;
          always @(posedge tick) levels <= {levels, clk};
          always @(posedge tick) assert (!`BUG || levels != 3'b101 || count != 2); // fails
        endmodule""")
    failure = write_replay(client, path, multiclock=True)
    assert run_replay(path, "iverilog", bug=1) == [(failure.line, 10 * failure.depth + 10)]


def test_verilator_replays_interfaces_and_structures(client, write_source):
    path = write_source(STRUCTURED_DESIGN)
    failure = write_replay(client, path)
    assert run_replay(path, "verilator", bug=1) == [(failure.line, 30)]


def read_vcd(text):
    """Return the width and the changes of each variable, by its hierarchical name and its range."""
    scopes, variables, changes, time = [], {}, {}, 0
    for fields in re.findall(r"\$scope \w+ (\S+)|\$(upscope)|\$var \w+ (\d+) (\S+) (.+?) \$end", text):
        scope, upscope, width, code, reference = fields
        if scope:
            scopes.append(scope)
        elif upscope:
            scopes.pop()
        else:
            variables[".".join([*scopes, reference])] = int(width), changes.setdefault(code, [])
    for token in tokenize(io.BytesIO(text[text.index("$enddefinitions") :].encode())):
        if token.kind is TokenKind.CHANGE_TIME:
            time = token.data
        elif token.kind in (TokenKind.CHANGE_SCALAR, TokenKind.CHANGE_VECTOR):
            changes[token.data.id_code].append((time, int(token.data.value)))
    return variables


def test_vcd_uses_source_signal_names(client, write_source):
    failure, file = find_failure(client, write_source(HIERARCHY)), io.StringIO()
    failure.write_vcd(file)
    variables = read_vcd(file.getvalue())

    expected = {"top.clk": 1, "top.rst": 1, "top.inc [0:1]": 2}
    for lane in ("top.lane[0]", "top.lane[1]"):
        expected |= {f"{lane}.n [3:0]": 4, f"{lane}.u.n [3:0]": 4, f"{lane}.u.st [1:0]": 2}
        expected |= {f"{lane}.u.{name}": 1 for name in ("clk", "rst", "inc")}
        expected |= {f"{lane}.u.mem[{word}] [8:1]": 8 for word in range(4)}
    assert {name: width for name, (width, _) in variables.items()} == expected

    ticks = [(time, int(time % 10 == 0)) for time in range(0, 10 * failure.depth + 10, 5)]
    assert variables["top.clk"][1] == variables["top.lane[1].u.clk"][1] == ticks
    instance = failure.name.partition(".u.")[0]
    assert variables[f"top.{instance}.u.n [3:0]"][1] == [(0, 0), (10, 1), (20, 2), (30, 3)]
    assert [value for time, value in variables[f"top.{instance}.u.mem[2] [8:1]"][1] if time <= 30][-1] == 2
