"""Each body is checked in a module with the same ports. Statuses are in the order of the properties' names."""

import pytest

from portfolio.client import DesignError, Verilog

PORTS = "input clk, rst, input [7:0] a, b"


def check_body(client, write_source, body, **options):
    body, _, other_modules = body.partition("---")
    design = write_source(f"{other_modules}\nmodule top({PORTS}); {body}\nendmodule\n")
    return client.check(
        Verilog([design], "top", multiclock=options.pop("multiclock", False)), timeout=100, **options
    )


def get_statuses(result):
    return " ".join(verdict.status for verdict in result.properties)


TYPES = [
    (
        "union packed { logic [7:0] v; struct packed { logic [2:0] h; logic [4:0] l; } s; } u; assign u.v = a; always_comb assert (u.s.h == a[7:5]);",
        "pass",
    ),
    (
        "struct { logic [3:0] h; logic [7:0] l [2]; } s; always_comb begin s = '{h: a[3:0], l: '{a, b}}; assert (s.l[1] == b && s.h == a[3:0]); end",
        "pass",
    ),
    (
        "logic [7:0] d [2:0], u [0:2]; assign d = '{0: a, 2: b, default: 7}; assign u = d; always_comb assert (d[0] == a && u[0] == b && u[1] == 7);",
        "pass",
    ),
    (
        "localparam logic [7:0] T [3:1] = '{5, 6, 7}; always_comb if (a inside {[1:3]}) assert (T[a] == 8 - a);",
        "pass",
    ),
    (
        "typedef enum logic [1:0] {A = 2, B = 0, C = 3} e; e v; assign v = e'(a); always_comb if (v == C) assert (v.next() == A && v.prev() == B && v.num() == 3);",
        "pass",
    ),
    (
        "logic [3:0] y; m #(.T(logic signed [2:0])) u(a[2:0], y); always_comb assert (y[3] == a[2]); --- module m #(type T = bit) (input T i, output [3:0] o); assign o = i; endmodule",
        "pass",
    ),
    (
        "logic [7:0] y, z; always_comb begin y = {<<3{a}}; {<<3{z}} = y; assert (y == {a[2:0], a[5:3], a[7:6]} && z == a); end",
        "pass",
    ),
    ("logic [11:0] y; assign y = {>>{a}}; always_comb assert (y == {a, 4'b0});", "pass"),
    (
        "logic [3:0] m [2]; assign m = '{a[3:0], b[3:0]}; always_comb assert (m.sum() == 4'(a + b) && (a[3:0] inside {m}));",
        "pass",
    ),
    ("let twice(x) = x + x; always_comb assert (8'(twice(a)) == 8'(a << 1));", "pass"),
    (
        "reg [7:0] m [4]; initial for (int i = 0; i < 4; i++) m[i] = $rtoi(2.5 * i); always_comb assert (m[3] == 7);",
        "pass",
    ),
    (
        "always_comb assert ($countones(a) == $countbits(a, 1'b1) && $onehot(a) == ($countones(a) == 1) && (a < 2 || a <= 2 ** $clog2(a)));",
        "pass",
    ),
    ("always_comb assert ((a ==? 8'b1x0z_zzzz) == (a[7] && !a[5]));", "pass"),
    (
        "logic y; always_comb case (a) inside [1:3], 8'b1???_????: y = 1; default: y = 0; endcase always_comb assert (y == (a[7] || a > 0 && a < 4));",
        "pass",
    ),
]
CONTROL_FLOW = [
    (
        "function automatic int f(int n); return n < 2 ? 1 : n * f(n - 1); endfunction always_comb assert (f(4) + a != 23);",
        "pass",
    ),
    (
        "function automatic int first(logic [7:0] v); foreach (v[i]) if (v[i]) return i; return -1; endfunction always_comb assert (a == 0 || a >> first(a) == 1);",
        "pass",
    ),
    (
        "int n; always_comb begin n = 0; for (int i = 0; i < a[2:0]; i++) begin if (i == 2) continue; n++; end assert (n == a[2:0] - (a[2:0] > 2)); end",
        "pass",
    ),
    (
        "logic [7:0] v; int n; always_comb begin v = a; n = 0; while (v != 0) begin v >>= 1; n++; end assert (n == $clog2(a + 1)); end",
        "pass",
    ),
    (
        "logic y; always_comb begin : outer y = 0; if (a[0]) disable outer; y = 1; end always_comb assert (y != a[0]);",
        "pass",
    ),
    (
        "task automatic set(ref logic [7:0] x, y); x = 1; y = x + 1; endtask logic [7:0] v; always_comb begin set(v, v); assert (v == 2); end",
        "pass",
    ),
    (
        "function int f(int x); int total; total += x; return total; endfunction always @(posedge clk) assert (f(1) == 1);",
        "fail",
    ),
    (
        "logic q; always_latch q = a[0] ? b[0] : q; always @(posedge clk) if ($past(!rst) && !a[0]) cover (q != b[0]);",
        "pass",
    ),
    (
        "reg q = 0; always @* if (a[0]) q = b[0]; reg p = 0; always @(posedge clk) begin p <= q; if (!a[0]) assert (q == p); end",
        "pass",
    ),
    (
        "wire [8:0] c; assign c = {a & b | (a ^ b) & c[7:0], 1'b0}; always_comb assert ((c ^ a ^ b) == 9'(a) + 9'(b));",
        "pass",
    ),
    (
        "reg [7:0] q; reg ok = 0; always @(posedge clk iff a[0]) begin q <= b; ok <= 1; if (ok) assert (q == $past(b)); end",
        "pass",
    ),
    ('always @(posedge clk) if (a == 1) $fatal(1, "at %t", $time);', "fail"),
    ('always @(posedge clk) assert (a != 1) $display("fine"); else $error("%d", a);', "fail"),
    (
        "localparam P = 0; always_comb begin x: assert (a == a); if (P) y: assert (0); if (P) z: cover (1); end",
        "pass pass",
    ),
]
UNKNOWNS = [
    (
        "wire z = a[0] ? b[0] : 1'bz; tri1 v, w; buf (v, z); assign w = z & 1'b1; always_comb if (!a[0]) assert (v === 1'bx && w === 1'bx);",
        "pass",
    ),
    (
        "reg u; reg [3:0] r; initial r = u ? 0 : 1; reg ok = 0; always @(posedge clk) begin ok <= 1; r <= 'x; if (ok) assert (!$isunknown(r)); end",
        "fail",
    ),
    (
        "wire [1:0] p = a[0] ? 2'b1z : 2'b0z; logic y; always_comb casez (b[1:0]) p: y = 1; default: y = 0; endcase always_comb assert (y == (a[0] == b[1]) && y == (b[1:0] ==? p));",
        "pass",
    ),
    (
        "reg p = 0, q; initial p = 1; initial q = p; always_comb begin assert (q); assert (!q); end",
        "fail fail",
    ),
    ("reg q; always @(posedge clk) begin q <= a[0]; assert (!$isunknown(q)); end", "fail"),
    (
        "reg q, ok = 0; always @(posedge clk) begin q <= a[0]; ok <= 1; if (ok) assert (!$isunknown(q)); end",
        "pass",
    ),
    ("reg q; always @(posedge clk) begin q <= q ^ q; assert ($isunknown(q)); end", "pass"),
    ("always_comb assert ($isunknown(a / b) == (b == 0));", "pass"),
    ("always_comb assert ($isunknown(a[b]) == (b > 7));", "pass"),
    ("wire y = a[0] & 1'bx; always_comb assert ($isunknown(y) == a[0]);", "pass"),
    (
        "wire y = a[0] ? b[0] : 1'bz; always_comb begin assert ((y === 1'bz) == !a[0]); assert (y !== 1'bx); end",
        "pass pass",
    ),
    ("wire y; always_comb assert (y !== 1'bz);", "fail"),
    (
        "reg [7:0] m [4]; always @(posedge clk) m[a[1:0]] <= b; reg ok = 0; always @(posedge clk) begin ok <= 1; if (ok) begin x: assert (!$isunknown(m[$past(a[1:0])])); y: assert (!$isunknown(m[0])); end end",
        "pass fail",
    ),
]
NETS = [
    (
        "wire w = b[0] ? 1'b0 : 1'bz; sub u(w, a[0]); --- module sub(output tri1 o, input e); assign o = e ? 1'b0 : 1'bz; always_comb assert (e || o); endmodule",
        "fail",
    ),
    (
        "tri0 w; sub u(w, a[0]); always_comb assert (w == a[0]); --- module sub(input i, e); assign i = e ? 1'b1 : 1'bz; endmodule",
        "pass",
    ),
    (
        "wire w = a[0] ? b[0] : 1'bz; mid u(w); always_comb assert (w == (b[0] || !a[0])); --- module sub(output o); pullup (o); endmodule module mid(output o); sub u(o); endmodule",
        "pass",
    ),
    (
        "sub u(); --- `unconnected_drive pull1 module sub(input i); always_comb assert (i); endmodule `nounconnected_drive",
        "pass",
    ),
    ("wand y; assign y = a[0]; assign y = b[0]; always_comb assert (y == (a[0] & b[0]));", "pass"),
    ("wire y; pullup (y); bufif1 (y, 1'b0, a[0]); always_comb assert (y == !a[0]);", "pass"),
    (
        "wire y; assign (weak0, weak1) y = b[0]; assign y = a[0] ? a[1] : 1'bz; always_comb assert (y == (a[0] ? a[1] : b[0]));",
        "pass",
    ),
    ("wire [1:0] y; nand g [1:0] (y, a[1:0], b[1:0]); always_comb assert (y == ~(a[1:0] & b[1:0]));", "pass"),
    (
        "wire y; mux u(y, a[0], a[1], a[2]); always_comb assert (y == (a[0] ? a[2] : a[1])); --- primitive mux(output y, input s, p, q); table 0 0 ? : 0; 0 1 ? : 1; 1 ? 0 : 0; 1 ? 1 : 1; endtable endprimitive",
        "pass",
    ),
    (
        "wire y, seen; pad u(a[0], 1'b1, y, seen); assign y = a[0] ? 1'bz : b[0]; always_comb assert (seen == (a[0] | b[0])); --- module pad(input e, d, inout p, output i); assign p = e ? d : 1'bz; assign i = p; endmodule",
        "pass",
    ),
    (
        "sub u(clk, a[0]); --- module sub(input clk, d); reg q = 0; always @(posedge clk) q <= d; endmodule module chk(input q); always_comb assert (!q); endmodule module binds; bind sub chk c(.*); endmodule",
        "fail",
    ),
    (
        "wire w; (* anyconst *) wire w; reg ok = 0; always @(posedge clk) begin ok <= 1; if (ok) assert ($stable(w)); end",
        "pass",
    ),
]
CLOCKED = [
    (
        "reg s = 0, q = 0, p = 0; always @(posedge clk or posedge rst) if (rst) s <= 1; wire r = s | a[0]; always @(posedge clk) p <= r; always @(posedge clk or posedge r) if (s) q <= 1; else if (a[0]) q <= 0; always_comb assert (!q || p);",
        "fail",
    ),
    (
        "reg [1:0] v = 0; reg n = 0; always @(posedge clk) begin v[1] = v[0]; n <= 1; if (!n) assert (!v[1]); end always @(posedge clk) v[0] = 1;",
        "fail",
    ),
    ("reg p = 0; always @(posedge clk) assert (!p); always @(posedge clk) begin p = 1; p <= 0; end", "fail"),
    (
        "reg p = 0, q = 0, r = 0; always @(posedge clk) p = 1; always @(posedge clk) q = p; always @(posedge clk) r = q; reg [1:0] n = 0; always @(posedge clk) n <= n + (n < 3); always_comb assert (!(n == 1 && r));",
        "fail",
    ),
    ("bit q; always @(posedge clk) assert (!$past(q));", "pass"),
    (
        "reg q = 1; wire r = !rst; always @(negedge rst or posedge clk) if (r) q <= 0; else q <= 1; always_comb assert (q == rst || rst);",
        "pass",
    ),
    ("reg tick; reg [1:0] n = 0; always @(posedge tick) begin n <= n + 1; assert (n != 3); end", "fail"),
    (
        "reg [7:0] q; always @(posedge clk or posedge rst) if (rst) q <= a; else q <= b; always @(posedge clk) if (rst) assert (q == a);",
        "fail",
    ),
    (
        "reg q = 1; always @(posedge clk or posedge rst) begin if (rst) q <= 0; else q <= 1; assert (!(rst && q)); end",
        "fail",
    ),
    (
        "reg [1:0] s; reg q; always @(posedge clk or posedge rst) if (rst) s <= 0; else s <= {s[0], 1'b1}; always @(posedge clk or negedge s[1]) if (!s[1]) q <= 0; else q <= 1; always_comb assert (!(rst && q));",
        "pass",
    ),
    (
        "wire r = !rst; reg q; always @(negedge rst or posedge clk) if (r) q <= 0; else q <= 1; always @(posedge clk) assert (rst || !q);",
        "pass",
    ),
    (
        "reg p = 0, q = 0, r = 0; always @(posedge clk) p = a[0]; always @(posedge clk) begin q <= p; r <= a[0]; end always_comb begin x: assert (p == r); y: cover (q != p); end",
        "pass pass",
    ),
    (
        "reg p = 0; always @(posedge clk) p = 1; reg ok = 0; always @(posedge clk) begin ok <= 1; assert (p == ok); end",
        "fail",
    ),
    (
        "reg [7:0] m [4]; reg ok = 0; always @(posedge clk) m[0] <= 1; always @(posedge clk) if (a[0]) m[a[2:1]] <= 2; always @(posedge clk) begin ok <= 1; if (ok) begin x: assert (m[0] inside {1, 2}); y: assert (m[0] == 1); z: assert ($past(a[2:0]) != 1 || m[0] == 2); end end",
        "pass fail fail",
    ),
    ("reg q = 1; always @(posedge clk) begin q <= q; assert ($past(q)); end", "pass"),
    ("reg q; initial q = 1; always @(posedge clk) begin q <= q; assert ($past(q)); end", "fail"),
    (
        "reg [3:0] v [2]; reg ok = 0; integer i; always @(posedge clk) begin ok <= 1; for (i = 0; i < 2; i++) begin v[i] <= a[4 * i +: 4]; if (ok) assert (v[i] == $past(a[4 * i +: 4])); end end",
        "pass pass",
    ),
    (
        "reg q = 0; always @(posedge clk) q <= rst; p: assert property (@(posedge clk) disable iff (!q) $past(rst));",
        "pass",
    ),
    (
        "reg [7:0] k = $anyconst; wire [7:0] s = $anyseq; reg ok = 0; always @(posedge clk) begin ok <= 1; if (ok) begin x: assert ($stable(k)); y: assert ($stable(s)); z: cover (k == 200); end end",
        "pass fail pass",
    ),
    (
        "const rand reg [3:0] k; rand reg j; reg ok = 0; always @(posedge clk) begin ok <= 1; if (ok) begin x: assert ($stable(k)); y: assert ($stable(j)); end end",
        "pass fail",
    ),
    ("always @* begin restrict (a < 5); assert (a != 5); end", "pass"),
]
DIALECT = [
    ("wire [7:0] k = $anyconst(3); always assert (k < 8);", "pass"),
    ("always @(posedge clk) assert (s_eventually a[0]);", "fail"),
    (
        'task check(input c, input string message); assert (c) else $error(message); endtask real unread; always @(posedge clk) begin unread = 1.5; check(a != 1, "one"); end',
        "fail",
    ),
    (
        'parameter string MODE = "b"; always_comb case (MODE) "a": x: assert (0); "b": y: assert (a); endcase',
        "pass fail",
    ),
    (
        "wire y; sub u(clk, y); always @* assert (y); --- module sub(input clk, output q); reg q = 1; always @(posedge clk) q <= q; endmodule",
        "pass",
    ),
    ("wire ref = a[0], new = !ref; always @* assert (ref != new);", "pass"),
    (
        "wire y; sub u(.i(a[0]), .o(y),); always @* assert (y == a[0]); --- module sub(input i, output o,); assign o = i; endmodule",
        "pass",
    ),
    (
        "localparam N = 4; always @* begin assert (a[3:N - 2] != 3); if (N < 4) assume (a[3:N] == 0); end",
        "fail",
    ),
]


@pytest.mark.parametrize(("body", "expected"), TYPES + CONTROL_FLOW + UNKNOWNS + NETS + CLOCKED + DIALECT)
def test_single_clock_design_has_expected_statuses(client, write_source, body, expected):
    assert get_statuses(check_body(client, write_source, body)) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "reg [1:0] n = 0; (* gclk *) reg g; always @(posedge g) n <= n + 1; always_comb begin assume (clk == n[0]); end reg q = 0; always @(posedge clk) q <= !q; always_comb assert (q == (n[0] ^ n[1]));",
            "pass",
        ),
        (
            "reg q = 0; always @(posedge a[0] or posedge b[0]) if (b[0]) q <= 0; else if (a[0]) q <= 1; always_comb x: assert (!q); always @(posedge clk) if (clk) y: assert (rst);",
            "fail fail",
        ),
        (
            "reg e = 0; reg [3:0] n = 0; always @(posedge clk) begin n <= n + 1; e <= n == 3; end always @(posedge e) begin x: assert (n != 4); y: assert (n inside {3, 4}); end",
            "fail pass",
        ),
        (
            "reg [1:0] n = 0; always @($global_clock) begin n <= n + 1; if (!$initstate) assert (n != $past(n)); end",
            "pass",
        ),
        (
            "reg l; reg [1:0] n = 0; always_latch if (!clk) l = n < 2; wire g = clk & l; always @(posedge g) n <= n + 1; always_comb begin x: assert (n != 3); y: cover (n == 2); end",
            "pass pass",
        ),
        (
            "reg [7:0] m [4]; reg ok = 0; reg [7:0] d; always @(posedge clk) begin m[a[1:0]] <= b; if (a[1:0] == 2) begin ok <= 1; d <= b; end end always_comb if (ok) assert (m[2] == d);",
            "pass",
        ),
        (
            "reg q; always @(posedge clk or posedge rst) if (rst) q <= 0; else begin q <= 1; assert (!rst); end always_comb assert (!(rst && q));",
            "pass pass",
        ),
        (
            "reg [1:0] n = 0; always @(posedge clk) n <= n + 1; always_comb begin assume (n < 2); assert (n < 2); end always @(posedge clk) assert (n != 2);",
            "pass pass",
        ),
    ],
)
def test_multiclock_design_has_expected_statuses(client, write_source, body, expected):
    assert get_statuses(check_body(client, write_source, body, multiclock=True)) == expected


@pytest.mark.parametrize(
    ("body", "message_pattern"),
    [
        ("logic t, y; always_comb begin y = t; t = a[0]; end", "t is read before it is assigned"),
        ("logic [7:0] n; always_comb n = a[0] ? n + 1 : n;", "n is read before it is assigned"),
        ("function f(x); return x & b[0]; endfunction wire y = f(a[0]);", "b is read only within a function"),
        ("reg y; always @(a[0]) y = a[1];", "a is read but is not in the sensitivity list"),
        ("reg q; always @(posedge clk) #1 q <= a[0];", "delays"),
        ("reg q; always @(posedge clk) force q = 1;", "procedural assign statement is not supported"),
        ("logic [7:0] q [$]; always @(posedge clk) q.push_back(a);", "push_back is not supported"),
        (
            "int n; always_comb begin n = a; while (n != 1) n = n * 3; end",
            "may not end within the unrolling limit of 8,192 iterations",
        ),
        ("always_comb assert ($past(a) == a);", r"\$past needs a clock"),
        ("wire [3:0] w; wire [7:0] w;", "redefinition of 'w'"),
        ("reg q; initial q = 0; initial q = 1; always_comb assert (q);", "several initial blocks"),
        ('reg [7:0] m [4]; initial $readmemh("none.hex", m);', "none.hex: No such file"),
        ("default disable iff (rst); p: assert property (@(posedge clk) a[0]);", "p: concurrent assertions"),
        (
            "p: assert property (@(posedge clk) a[0] |-> b[0]); q: cover property (@(posedge clk) a[0] ##1 b[0]);",
            r"p: concurrent .*design.sv:2: q$",
        ),
        (
            'function string f(x); assert (x); return ""; endfunction always_comb $display(f(a));',
            "cannot have a check",
        ),
        (
            "task t; int n; n = 5; endtask always @(posedge clk) begin t(); assert (t.n == 0); end",
            "n is local to a subroutine",
        ),
        ("wire [7:0] y = 8'd1 << $anyseq;", "has no width here"),
        (
            "covergroup g @(posedge clk); coverpoint a { illegal_bins x = {1}; } endgroup g i = new;",
            "may have side effects",
        ),
        ("final if (a) $error;", "final block"),
        (
            "c u(clk, a[0]); --- checker c(logic clk, x); assert property (@(posedge clk) x); endchecker",
            "checker instance is not supported",
        ),
    ],
)
def test_rejection_reports_line_and_cause(client, write_source, body, message_pattern):
    with pytest.raises(DesignError, match=rf"design\.sv:2: .*{message_pattern}"):
        check_body(client, write_source, f"always_comb assert (1); {body}")


def test_disabled_cover_emits_warning(client, write_source):
    result = check_body(client, write_source, "always_comb begin assert (1); if (0) cover (1); end")
    assert result.warnings[0].endswith("design.sv:2: a constant condition disables this cover")


@pytest.mark.parametrize(
    ("call", "text", "condition"),
    [
        (
            '$readmemh("data", m)',
            "// four\r\n@2 1_0 /* x */ x1\r\n",
            "m[2] == 16 && m[3][3:0] == 1 && $isunknown(m[0])",
        ),
        ('$readmemb("data", m, 2, 1)', "\ufeff01 10 11", "m[2] == 1 && m[1] == 2 && $isunknown(m[0])"),
    ],
)
def test_readmem_loads_memory_file(client, write_source, call, text, condition):
    write_source(text, "data")
    assert (
        check_body(
            client, write_source, f"reg [7:0] m [3:0]; initial {call}; always_comb assert ({condition});"
        ).status
        == "pass"
    )


def test_property_reports_file_and_line(client, write_source):
    header = write_source(
        "`define CHECK(c) always_comb assert (c)\n\nalways_comb inner: assert (a);\n", "checks.svh"
    )
    design = write_source('module top(input a);\n`include "checks.svh"\n`CHECK(a);\nendmodule')
    locations = [(verdict.name, verdict.file, verdict.line) for verdict in client.check(design).properties]
    assert locations == [("design.sv:3", str(design), 3), ("inner", str(header), 3)]


def test_undriven_interface_members_are_free_inputs(client, write_source):
    text = """interface bus; struct packed { bit request, grant; } s; tri1 line; endinterface
        module top(bus i, input a); assign i.s.grant = 0; assign i.line = a ? 1'b0 : 1'bz;
        always_comb begin x: assert (!i.s.request); y: assert (a || i.line); z: assert (!i.s.grant); end endmodule"""
    assert get_statuses(client.check(write_source(text))) == "fail fail pass"


def test_high_impedance_inout_is_free_input(client, write_source):
    text = "module top(input e, inout p); assign p = e ? 1'b1 : 1'bz; always_comb begin x: assert (!e || p); y: assert (p); end endmodule"
    assert get_statuses(client.check(write_source(text))) == "pass fail"


@pytest.mark.parametrize(
    ("writer", "readers", "expected"),
    [
        ("x = a;", "p <= x; always @(posedge clk) q <= x;", "fail"),
        ("x = a;", "begin p <= x; q <= x; end", "pass"),
        ("x <= a;", "p <= x; always @(posedge clk) q <= x;", "pass"),
    ],
)
@pytest.mark.parametrize("multiclock", [False, True])
def test_each_reader_of_a_blocking_assignment_has_its_own_order(
    client, write_source, writer, readers, expected, multiclock
):
    body = f"bit [7:0] x, p, q; always @(posedge clk) {writer} always @(posedge clk) {readers}"
    result = check_body(client, write_source, f"{body} always_comb assert (p == q);", multiclock=multiclock)
    assert (get_statuses(result), len(result.warnings)) == (expected, int("<=" not in writer))
