import pytest

from benchmarks.mutations import list_mutations
from benchmarks.sby_tasks import AGREES, CONTRADICTS, Row, compare_verdicts, create_overlay

DESIGN = """module m(input [3:0] a, output [3:0] y);
`ifdef UNDEFINED
  wire x = a - 1;
`endif
  assign y = (a + 4'h9);  // a & 1
  always @* assert (!y[1:0]);
endmodule
"""


def test_mutants_change_active_code_in_an_overlay(tmp_path):
    for directory in ("formal", "rtl"):
        (tmp_path / directory).mkdir()
    (source := tmp_path / "rtl/m.v").write_text(DESIGN)
    (project := tmp_path / "formal/m.sby").write_text(
        "[options]\nmode prove\n[script]\nread -formal m.v\n[files]\n../rtl/m.v\n"
    )
    row, changed_lines = Row(project, "", tmp_path), set()
    for mutation in list_mutations(row):
        with create_overlay(row, {mutation.file: mutation.build_contents()}) as copy:
            changed_lines.update((copy.file.parent / "../rtl/m.v").read_text().splitlines())
    assert changed_lines - set(DESIGN.splitlines()) == {
        "  assign y = (a + 4'h8);  // a & 1",
        "  assign y = (a - 4'h9);  // a & 1",
        "  always @* assert (y[1:0]);",
    }
    assert [(mutation.line, mutation.old_text) for mutation in list_mutations(row)] == [
        (5, "+"),
        (5, "9"),
        (6, "!"),
    ]
    assert source.read_text() == DESIGN


@pytest.mark.parametrize(
    ("sby_status", "status", "outcome"),
    [
        ("PASS", "bounded", AGREES),
        ("PREUNSAT", "vacuous", AGREES),
        ("FAIL", "pass", CONTRADICTS),
        ("PASS", "fail", CONTRADICTS),
        ("PREUNSAT", "pass", CONTRADICTS),
        ("UNKNOWN", "fail", "UNKNOWN/fail"),
        ("PASS", "timeout", "PASS/timeout"),
    ],
)
def test_verdicts_are_compared(sby_status, status, outcome):
    assert compare_verdicts(sby_status, status) == outcome
