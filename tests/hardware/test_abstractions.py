"""Black boxes and cutpoints. Statuses are in the order of the properties' kinds and names."""

import json
from xml.etree import ElementTree

import pytest

from portfolio.client import DesignError, SbyTask, Verilog
from portfolio.client.designs import stage_design
from portfolio.suite import load_suite
from tests.support.processes import run_cli

ZERO = "module zero(input i, output o); assign o = 0; endmodule"
BUS = (
    "interface bus; bit v = 0, w = 0; modport out(output v, input w); task set(); v = 1; endtask endinterface"
)


@pytest.fixture
def write_project(write_source):
    def write_file(text, commands, options="mode prove"):
        body, _, other_modules = text.partition("---")
        return write_source(
            f"[options]\n{options}\n[script]\nread -formal a.sv\nprep -top top\n{commands}\n[file a.sv]\n"
            f"{other_modules}\nmodule top(input clk, rst, a, b); {body}\nendmodule\n",
            "a.sby",
        )

    return write_file


def get_statuses(result):
    return " ".join(verdict.status for verdict in result.properties)


def load_marks(project):
    return json.loads(stage_design(project, "check").data.partition(b"\n")[2])["top"].get("abstractions")


@pytest.mark.parametrize(
    ("text", "command", "statuses"),
    [
        (
            f"wire x, y; zero u(a, x), v(a, y); always @* begin p: assert (!x); q: assert (!y); end --- {ZERO}",
            command,
            statuses,
        )
        for command, statuses in [
            ("", "pass pass"),
            ("blackbox zero", "fail fail"),
            ("cutpoint t:ze*", "fail fail"),
            ("cutpoint zero/o", "fail fail"),
            ("cutpoint w:o", "fail fail"),
            ("cutpoint top/u", "fail pass"),
            ("cutpoint top/c:v", "pass fail"),
            ("cutpoint top/w:u.o", "fail pass"),
            ("cutpoint top/y top/a", "pass fail"),
        ]
    ]
    + [
        (
            "reg x = 0, seen = 0; always @(posedge clk) begin x <= x; seen <= 1; if (seen) assert ($stable(x)); end",
            "cutpoint top/x",
            "fail",
        ),
        (
            "wire x = a; always @* begin assume (!x); p: assert (!x); q: assert (!a); end",
            "cutpoint top/x",
            "pass fail",
        ),
        ("wire x = a & !x; always @* assert (x || !x);", "cutpoint top/x", "pass"),
        (
            "for (genvar i = 0; i < 2; i++) begin : g wire x = 0; always @* assert (!x); end",
            "cutpoint top/g[1].x",
            "pass fail",
        ),
        (
            "wire x; box u(x); always @* assert (x || !x); --- (* blackbox *) module box(output o); endmodule",
            "cutpoint -blackbox",
            "pass",
        ),
        (
            "reg r; wire x; box u(clk, x); always @(posedge clk) r <= a; always @* assert (x || !x); --- "
            "module box(input clk, output reg o); real r = 1.5; vendor c(.c(clk), .o(o), .n()); initial forever #1 r++; endmodule",
            "blackbox box",
            "pass",
        ),
    ],
)
def test_selected_values_are_free(client, write_project, text, command, statuses):
    assert get_statuses(client.check(write_project(text, command), timeout=100)) == statuses


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("wire x = 1'bx; always @* assert (!$isunknown(x));", "cutpoint top/x"),
        (
            "wire x; box u(x); always @* assert (x !== 1'bz); --- module box(output o); endmodule",
            "blackbox box",
        ),
        (
            "tri0 x; box u(x); always @* assert (!x); --- module box(inout o); assign o = 1; endmodule",
            "blackbox box",
        ),
        (
            "tri0 x; box u(x); always @* assert (!x); --- module box(output o); assign o = 1; endmodule",
            "blackbox box",
        ),
        (
            "box u(clk); always @* assert (!u.r); --- module box(input c); bit r = 0; always @(posedge c) r <= 1; endmodule",
            "blackbox box",
        ),
        (
            "bit [1:0] r = 0; box u(clk); always @* assert (!r); --- module box(input c); always @(posedge c) top.r[1]++; endmodule",
            "blackbox box",
        ),
        (
            f"bus i(); box u(clk, i); always @* assert (!i.v); --- {BUS} module box(input c, bus.out p); always @(posedge c) p.v <= 1; endmodule",
            "blackbox box",
        ),
        (
            f"bus i(); box u(clk, i); always @* assert (!i.v); --- {BUS} module box(input c, bus p); always @(posedge c) p.set(); endmodule",
            "blackbox box",
        ),
        (
            "reg x = 0, y = 0; always @(posedge clk) x = a; always @(posedge clk) y <= x; "
            "always @(posedge clk) assert (y == $past(x));",
            "cutpoint top/x",
        ),
        (
            "reg x = 1, y = 0; always @(posedge clk or posedge rst) if (rst) x <= 0; else x <= 1; "
            "always @(posedge clk or posedge rst) if (rst) y <= x; else y <= 0; "
            "always @* if (rst) begin assume (!x); assert (!y); end",
            "cutpoint top/x",
        ),
    ],
)
def test_failure_of_the_design_remains(client, write_project, text, command):
    for commands in ("", command):
        assert client.check(write_project(text, commands), timeout=100).status == "fail"


def test_interface_input_of_black_box_keeps_its_value(client, write_project):
    text = f"bus i(); box u(i); always @* assert (!i.w); --- {BUS} module box(bus p); always @* p.v = p.w; endmodule"
    assert client.check(write_project(text, "blackbox box"), timeout=100).status == "pass"


def test_statements_of_black_box_are_dropped_with_a_warning(client, write_project):
    project = write_project(
        "box u(clk, a); always @* p: assert (!a); --- module box(input c, i); always @* assume (!i); "
        "assert property (@(posedge c) i |=> i); always @* assert (0); endmodule",
        "blackbox box",
    )
    result = client.check(project, timeout=100)
    assert [(verdict.name, verdict.status) for verdict in result.properties] == [("p", "fail")]
    assert "black box u has statements that are dropped: 2 assert, 1 assume" in result.warnings[0]
    assert load_marks(project) == {"p": ["u"]}


def test_marks_follow_the_cone_of_influence(write_project):
    text = "wire x = a, y = b; reg r; always @(posedge clk) r <= x; always @* begin p: assert (r); q: assert (a); %s end"
    assert load_marks(write_project(text % "", "")) is None
    assert load_marks(write_project(text % "", "cutpoint top/x top/y")) == {"p": ["x"]}
    project = write_project(text % "assume (y);", "cutpoint top/x top/y")
    assert load_marks(project) == {"p": ["x", "y"], "q": ["y"]}
    assert "may hide vacuity" in stage_design(project, "check").warnings[0]


def test_clock_from_black_box_requires_multiclock(client, write_project):
    text = f"wire c; zero u(clk, c); reg r = 0; always @(posedge c) r <= 1; always @* assert (!r); --- {ZERO}"
    with pytest.raises(DesignError, match="clock c comes from the black box or cutpoint u"):
        client.check(write_project(text, "blackbox zero"))
    assert (
        client.check(write_project(text, "blackbox zero", "mode prove\nmulticlock on"), timeout=100).status
        == "fail"
    )


def test_conflicting_drivers_are_free_only_for_assertions(client, write_project):
    text = "reg x; assign x = 0; always @(posedge clk) x <= 0; always @* begin p: assert (!x); %s end"
    project = write_project(text % "", "")
    result = client.check(project, timeout=100)
    assert (result.status, load_marks(project)) == ("fail", {"p": ["x"]})
    assert "x has several drivers" in result.warnings[0]
    for statement, mode in (("assume (x);", "prove"), ("cover (x);", "cover")):
        with pytest.raises(DesignError, match="x has several drivers"):
            client.check(write_project(text % statement, "", f"mode {mode}"))


@pytest.mark.parametrize(
    ("item", "command", "message_pattern"),
    [
        ("", "blackbox zer0", "no module matches 'zer0'; candidates: zero"),
        ("", "blackbox top", "no module matches 'top'"),
        ("", "cutpoint top/o", r"no signal or instance in top matches 'o'; candidates: u\.o"),
        ("", "cutpoint top/x %ci", "argument %ci is not supported"),
        ("", "cutpoint", "missing required argument"),
        ("other v(x);", "blackbox other", "unknown module 'other': a black box needs a declaration"),
        ("bind other zero v(a, x);", "blackbox zero", "unknown module 'other'"),
    ],
)
def test_invalid_selection_is_rejected(write_project, item, command, message_pattern):
    project = write_project(f"wire x; zero u(a, x); {item} always @* assert (!x); --- {ZERO}", command)
    with pytest.raises(DesignError, match=message_pattern):
        stage_design(project, "check")


TWO_ZEROS = "wire x, y; zero u(a, x), v(a, y); always @* begin p: assert (!x); q: assert (!y); end"


@pytest.fixture
def design_files(write_source, write_project):
    design = write_source(f"{ZERO}\nmodule top(input a); {TWO_ZEROS} endmodule")
    return design, write_project(f"{TWO_ZEROS} --- {ZERO}", "")


@pytest.mark.parametrize(
    ("options", "statuses"),
    [(["--blackbox", "v"], "pass fail"), (["--cutpoint", "u.?", "--cutpoint", "y"], "fail fail")],
)
def test_command_options_select_abstractions(daemon, design_files, options, statuses):
    for file in design_files:
        exit_code, result = daemon.run_command("check", file, *options)
        assert (exit_code, " ".join(verdict["status"] for verdict in result["properties"])) == (2, statuses)


def test_suite_keys_select_abstractions(design_files, write_source):
    jobs = [{"check": file.name, "blackboxes": ["u"], "cutpoints": ["y"]} for file in design_files]
    _, cases = load_suite(str(write_source(json.dumps({"jobs": jobs}), "suite.yaml")))
    assert [load_marks(case.job_input) for case in cases] == [{"p": ["u"], "q": ["y"]}] * 2


def test_abstractions_require_check(daemon, design_files):
    design, project = design_files
    exit_code, result = daemon.run_command("explain", project, "--cutpoint", "x")
    assert (exit_code, "require the command check" in result["message"]) == (16, True)
    for source, kind in (
        (Verilog([design], cutpoints="x"), "count"),
        (SbyTask(project, blackboxes=["u"]), "explain"),
    ):
        with pytest.raises(DesignError, match="expected kind 'check'"):
            stage_design(source, kind)


@pytest.mark.parametrize("cutpoint_lists", [([], ["x"]), (["x"], [])])
def test_cached_verdict_has_the_abstractions_of_its_own_design(client, write_source, cutpoint_lists):
    design = write_source("module top(input a); wire x = a; always @* assert (x); endmodule")
    for index, cutpoints in enumerate(cutpoint_lists):
        (verdict,) = client.check(Verilog([design], cutpoints=cutpoints)).properties
        assert (verdict.status, verdict.cached) == ("fail", bool(index))
        assert verdict.to_json().get("abstractions") == (cutpoints or None)


def test_failure_with_large_memory_has_abstractions(client, write_source):
    design = write_source(
        "module top(input clk, input [15:0] a); bit [7:0] m [65536]; wire [7:0] x = 0;\n"
        "always @(posedge clk) m[a] <= x; always @* assert (m[a] == 0); endmodule"
    )
    (verdict,) = client.check(Verilog([design], cutpoints=["x"]), timeout=60).properties
    assert (verdict.status, verdict.abstractions) == ("fail", ["x"])


def test_terminal_and_junit_mark_only_traces_that_read_abstractions(daemon, write_source, tmp_path):
    design = write_source(
        "module top(input a); wire x = 0;\n"
        "always @* begin p: assert (!x); q: assert (a); r: assert (!(x & a) | a); s: cover (x); end endmodule"
    )
    note = "possibly due to black boxes or cutpoints (x)"
    lines = (
        run_cli("check", design, "--cutpoint", "x", "--connect", daemon.endpoint).stdout.decode().splitlines()
    )
    assert sorted(line.partition(":")[0][-1] for line in lines if note in line) == ["p", "s"]
    suite = write_source("jobs: [{check: design.sv, cutpoints: [x]}]", "suite.yaml")
    daemon.run_command("run", suite, "--junit", tmp_path / "junit.xml")
    report = ElementTree.parse(tmp_path / "junit.xml")
    assert [case.get("name") for case in report.iter("testcase") if note in case.findtext("system-out")] == [
        "p",
        "s",
    ]
    assert [note in failure.get("message") for failure in report.iter("failure")] == [True, False]
