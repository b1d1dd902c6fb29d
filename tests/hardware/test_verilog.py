import gzip

import pytest

from portfolio.client import DesignError, Verilog
from tests.support.designs import DESIGNS


def make_module(body, ports="input clk, a, b"):
    return f"module m({ports});\n{body}\nendmodule\n"


@pytest.mark.parametrize(
    ("text", "message_pattern"),
    [
        (
            make_module(
                "reg x, y; always @(posedge clk) x <= a; always @(posedge b) y <= a; always @* assert(x == y);"
            ),
            "several clocks require --multiclock: b, clk",
        ),
        (
            make_module(
                "reg x, y; always @(posedge clk) x <= a; always @(negedge clk) y <= a; always @* assert(x == y);"
            ),
            "both edges",
        ),
        (
            make_module("reg x; wire g = clk & a; always @(posedge g) x <= b; always @* assert(x);"),
            "clock g is",
        ),
        (make_module("reg x; always @(posedge clk) x <= clk; always @* assert(x);"), "read as data"),
        (make_module("assert property (@(posedge clk) a |=> b);"), "design.sv:2.*concurrent assertions"),
        (make_module("always @* assert(a);") + "bind m other u(.*);", "unknown module .other."),
        (make_module("other u(a); always @* assert(a);"), "other"),
        (
            make_module("box u(a); always @* assert(a);") + "(* blackbox *) module box(input a); endmodule",
            "box",
        ),
        (make_module("wire x = a & !x; always @* assert(x);"), "loop"),
        (make_module("wire x; assign x = a; assign x = b; always @* assert(x || !x);"), "several drivers"),
        (make_module("wire x; assign x = 1; assign x = !b; always @* assert(x);"), "several drivers"),
        (make_module("wire x; assign x = 0; assign x = 1; always @* assert(x);"), "several drivers"),
        (
            make_module(
                "reg x; always @(posedge clk) x <= a; always @(posedge b) assume(!a); always @* assert(!x);"
            ),
            "several clocks",
        ),
        (make_module("reg x; initial begin x = 1; #10 x = 0; end always @* assert(!x);"), "delays"),
        (
            make_module(
                "// synopsys translate_off\nchk u(a);\n// synopsys translate_on\nalways @* assert(1);"
            ),
            "unknown module .chk.",
        ),
        (make_module("always @* assert($allseq);"), "allseq"),
        (make_module("") + "module n(input a); endmodule", "--top with one of m, n"),
        (make_module("wire x = a;"), "no property"),
    ],
)
def test_unsupported_construct_is_rejected(client, write_source, text, message_pattern):
    with pytest.raises(DesignError, match=message_pattern):
        client.check(write_source(text))


@pytest.mark.parametrize(
    ("body", "statuses"),
    [
        ("always @* begin assert(1); assert(0); cover(0); end", ["pass", "fail", "fail"]),
        ("wire x; always @* assert(!x);", ["fail"]),
        ("wire x = a ? 1'b1 : 1'bz; always @* assert(x);", ["fail"]),
        ("wire x = a ? b : 1'bz; assign x = !a ? 1'b0 : 1'bz; always @* assert(x == (a && b));", ["pass"]),
        ("wire x = a ? 1'b1 : 1'bz; assign x = b ? 1'b0 : 1'bz; always @* if (a) assert(x);", ["fail"]),
        (
            "reg r [0:1]; initial begin r[0] = 0; r[1] = 0; end always @(posedge clk) r[a] <= 0; always @* assert(!r[{a, b}]);",
            ["fail"],
        ),
        ("reg x = 0; always @* if (a) x = 0; else if (b) x = 1'bx; always @* assert(!x);", ["fail"]),
        ("always @* assert({1'b0, a} % {1'b0, b} <= a);", ["fail"]),
        (
            "reg x; always @* unique casez ({a, b}) 2'b?1: x = 0; 2'b1?: x = 1; default: x = 0; endcase always @* assert(x == a);",
            ["fail"],
        ),
        ("reg x = 0; always @(posedge clk) begin x <= a; assume(!x); assert(!a); end", ["fail"]),
        (
            "reg x; always @(posedge clk or negedge a) if (!a) x <= 0; else begin x <= b; assert(a); end",
            ["pass"],
        ),
        ('always @* assert(a) else $error("it is %d; bad", a);', ["fail"]),
        ("wire x = a ? 1'bx : 1'b0; always @* assert(!x);", ["fail"]),
        ("reg x, y; always @(posedge clk) begin x <= a; y <= a; end always @* assert(x == y);", ["fail"]),
        ("reg x; always @(posedge clk) x <= 0; always @* assert(!x);", ["fail"]),
        (
            "reg [1:0] r [0:2]; initial begin r[0] = 0; r[1] = 0; r[2] = 0; end always @* assert(r[{a, b}] == 0);",
            ["fail"],
        ),
        ("wire [2:0] v = 0; always @* assert(!v[{a, b}]);", ["fail"]),
        ("reg x; always @* (* full_case *) case (a) 0: x = 0; endcase always @* assert(!x);", ["fail"]),
        (
            "reg x = 0; always @(posedge clk or posedge a) if (a) x <= 0; else x <= b; always @* assert(!(a && x));",
            ["pass"],
        ),
        (
            "(* anyconst *) wire k; reg s = 0; always @(posedge clk) begin s <= 1; if (s) assert($stable(k)); end",
            ["pass"],
        ),
        ("for (genvar i = 0; i < 2; i++) always @* assert(i || a);", ["fail", "pass"]),
        ('always @(posedge clk) begin $display("%d", a); assert(a || !a); end', ["pass"]),
    ],
)
def test_synthesis_optimisations_do_not_mask_failures(client, write_source, body, statuses):
    assert sorted(
        verdict.status for verdict in client.check(write_source(make_module(body))).properties
    ) == sorted(statuses)


def test_multiclock_option_allows_several_clocks(client, write_source):
    body = "reg x = 0, y = 0; always @(posedge clk) x <= 1; always @(posedge b) y <= 1; always @* assert(x == y);"
    assert client.check(Verilog([write_source(make_module(body))], multiclock=True)).status == "fail"


@pytest.mark.parametrize(("reset", "active_level"), [("a", "a"), ("!a", "!a")])
def test_reset_option_constrains_initial_frames(client, write_source, reset, active_level):
    body = f"reg x, y; always @(posedge clk) begin x <= {active_level} ? 0 : x; y <= x; p: assert(!x); q: assert(!y); end"
    design = write_source(make_module(body))
    results = (
        client.check(design),
        client.check(design, reset=reset),
        client.check(design, reset=reset, reset_frames=2),
    )
    assert [[verdict.status for verdict in result.properties] for result in results] == [
        ["fail"] * 2,
        ["pass", "fail"],
        ["pass"] * 2,
    ]
    assert "one-bit inputs: a, b, clk" in client.check(design, reset="rst").message


def test_file_lists_apply_includes_macros_and_parameters(daemon, write_source, tmp_path):
    write_source("`define LIMIT 5", "my inc/limit.vh")
    write_source(
        "module sub #(parameter N = 0); always @* within_limit: assert(N + `EXTRA < `LIMIT); endmodule",
        "rtl/sub.v",
    )
    write_source(
        '`include "limit.vh"\nmodule top #(parameter W = 1); sub #(W) u(); endmodule', "rtl/a; b [1].v"
    )
    write_source("// parts\n+define+EXTRA=2\nsub.v", "rtl/inner.f")
    file_list = write_source('+incdir+"my inc" /* here */\n"rtl/a; b [1].v"\n-F rtl/inner.f', "all.f")
    results = [
        daemon.run_command("check", "-f", file_list, "--top", "top", "-P", f"W={width}")[1]
        for width in (2, 3)
    ]
    assert [(result["status"], result["properties"][0]["name"]) for result in results] == [
        ("pass", "u.within_limit"),
        ("fail", "u.within_limit"),
    ]
    for invalid_options in (["-P", "X=1"], ["--top", "top; shell"], ["-P", "W=1; ls"]):
        assert daemon.run_command("check", file_list, *invalid_options)[0] == 16


def test_source_encodings_and_line_endings_load(client, write_source):
    text = (DESIGNS / "counter.v").read_bytes()
    for name, content in {
        "a.v": b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        "cr.v": text.replace(b"\n", b"\r"),
        "b.v.gz": gzip.compress(text),
        "c": b"// \xe9\n" + text,
    }.items():
        assert client.check(write_source(content, name)).status == "pass"


def test_cr_terminates_line_comment(client, write_source):
    assert (
        client.check(write_source(make_module("always @* assert(1); // next\ralways @* assert(a);"))).status
        == "fail"
    )


@pytest.mark.parametrize(
    "content",
    [
        b"// checks\ralways @* assert(a);\r",
        b"\xef\xbb\xbfalways @* assert(a);\n",
        b"// caf\xe9\nalways @* assert(a);",
    ],
)
def test_include_encodings_and_line_endings_load(client, write_source, content):
    write_source(content, "checks.vh")
    assert (
        client.check(write_source(make_module('always @* assert(1);\n`include "checks.vh"'))).status == "fail"
    )


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_utf16_include_is_rejected(client, write_source, encoding):
    write_source("always @* assert(a);\n".encode(encoding), "checks.vh")
    with pytest.raises(DesignError, match=r"checks\.vh.*UTF-16"):
        client.check(write_source(make_module('always @* assert(1);\n`include "checks.vh"')))


@pytest.mark.parametrize("name", ["design.sv", "all.f"])
def test_utf16_input_is_rejected(client, write_source, name):
    with pytest.raises(DesignError, match=f"{name}: expected .* found UTF-16"):
        client.check(write_source("// parts\n".encode("utf-16"), name))


def test_file_list_encodings_and_line_endings_load(client, write_source):
    write_source(make_module("always @* assert(1);"))
    file_list = write_source(b"\xef\xbb\xbf// caf\xe9\r+define+WHO=caf\xe9\r\ndesign.sv", "ALL.F")
    assert client.check(file_list).status == "pass"


def test_file_list_accepts_windows_paths(client, write_source):
    write_source("`define ONE 1'b1", "inc/one.vh")
    write_source('`include "one.vh"\n' + make_module("always @* assert(`ONE && `TWO == 2);"), "my rtl/top.v")
    file_list = write_source(b'+incdir+.\\inc\r\n+define+TWO=2\'d2\r\n"my rtl\\top.v"\r\n', "all.f")
    assert client.check(file_list).status == "pass"


@pytest.mark.parametrize("separator", ["\\\n", "\\\r\n", " \\\n", "\\ ", "\\ // why\n"])
def test_trailing_backslash_preserves_next_option(client, write_source, separator):
    write_source(make_module("`ifdef BUG\nalways @* assert(0);\n`endif\nalways @* assert(1);"), "top.v")
    assert (
        client.check(write_source(f"+incdir+inc{separator}+define+BUG top.v".encode(), "all.f")).status
        == "fail"
    )


@pytest.mark.parametrize("text", ["+incdir+inc\\ checks.v", '+incdir+"a\\" +define+BUG +incdir+"b\\"'])
def test_ambiguous_backslash_in_include_directory_is_rejected(client, write_source, text):
    write_source(make_module("always @* assert(1);"), "top.v")
    with pytest.raises(DesignError, match="stray backslash"):
        client.check(write_source(f"top.v {text}\n", "all.f"))


def test_reset_keeps_initial_assertion_and_must_fit_depth(client, write_source):
    design = write_source(make_module("parameter W = 3; initial assert(W > 8);"))
    assert client.check(design, reset="a").status == "fail"
    assert "past the depth" in client.check(design, reset="a", reset_frames=8, depth=5).message


def test_library_module_assertions_are_checked(client, write_source, tmp_path):
    write_source("module sub(input a);\n`ifdef FORMAL\nalways @* assert(a);\n`endif\nendmodule", "lib/sub.v")
    file_list = write_source(f"-y {tmp_path}/lib {write_source(make_module('sub u(a);'))}", "all.f")
    assert [(verdict.name, verdict.status) for verdict in client.check(file_list).properties] == [
        ("u.sub.v:3", "fail")
    ]


def test_tristate_drivers_resolve_across_modules(client, write_source):
    body = "wire x; d u(a, b, x), v(!a, 1'b0, x); always @* assert(x == (a && b));"
    driver = "module d(input e, i, inout o); assign o = e ? i : 1'bz; endmodule"
    assert client.check(write_source(make_module(body) + driver)).status == "pass"


@pytest.mark.parametrize(
    ("value", "condition"), [(2, "P - 3 < 0"), ('"bc"', 'P == "bc"'), ("8'hff", "P == 255")]
)
def test_parameter_override_accepts_each_type(client, write_source, value, condition):
    design = write_source(make_module(f"parameter P = 1; always @* assert({condition});"))
    assert client.check(Verilog([design], parameters={"P": value})).status == "pass"


def test_macro_continuation_accepts_cr_cr_lf(client, write_source):
    text = "`define CHECK \\\n always @* assert(a);\n" + make_module("always @* assert(1); `CHECK")
    assert client.check(write_source(text.encode().replace(b"\n", b"\r\r\n"))).status == "fail"
