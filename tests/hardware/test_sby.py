from xml.etree import ElementTree

import pytest

from portfolio.client import DesignError, SbyTask, list_sby_tasks
from tests.support.processes import run_cli

COUNTER = """module counter #(parameter LIMIT = 5) (input clk);
  reg [3:0] n = 0;
  always @(posedge clk) n <= n == LIMIT ? 0 : n + 1;
`ifdef FORMAL
  always @* begin low: assert (n < 7); hit: cover (n == 5); end
`endif
endmodule
"""

PROJECT = """[tasks]
safe proving
unsafe proving wide
short wide
cvr

[options]
proving: mode prove
short:
mode bmc
depth 7  # frames 0 to 6
--
cvr: mode cover
unsafe: expect fail

[engines]
smtbmc boolector

[script]
read -formal counter.v
--pycode-begin--
print("this must not reach the standard output")
output("chparam -set LIMIT %d counter" % (9 if "wide" in tags else 5))
--pycode-end--
prep -top counter; flatten

[files]
../rtl/counter.v
"""


@pytest.fixture
def project(write_source):
    write_source(COUNTER, "rtl/counter.v")
    return write_source(PROJECT, "formal/counter.sby")


@pytest.fixture
def check_script(client, write_source):
    def check_project(script, options="mode prove", design=COUNTER, extra_sections=""):
        return client.check(
            write_source(
                f"[options]\n{options}\n[script]\n{script}\n[file a.v]\n{design}\n{extra_sections}", "a.sby"
            ),
            timeout=100,
        )

    return check_project


def test_all_tasks_use_configured_mode_and_expectation(daemon, project, tmp_path):
    exit_code, result = daemon.run_command("check", project, "--vcd", f"{tmp_path}/traces/")
    statuses = {task["name"]: task["status"] for task in result["tasks"]}
    assert (exit_code, statuses) == (0, {"safe": "pass", "unsafe": "fail", "short": "bounded", "cvr": "pass"})
    assert [(verdict["task"], verdict["name"]) for verdict in result["properties"]][::3] == [
        ("safe", "low"),
        ("cvr", "hit"),
    ]
    assert {verdict["line"] for verdict in result["properties"]} == {5}
    assert (project.parent / result["properties"][0]["file"]).name == "counter.v"
    assert sorted(path.name for path in (tmp_path / "traces").iterdir()) == ["cvr.hit.vcd", "unsafe.low.vcd"]


def test_task_and_depth_options_override_project(daemon, project):
    assert daemon.run_command("check", project, "--task", "short")[1]["status"] == "bounded"
    run = run_cli("check", project, "--task", "short", "--depth", 7, "--connect", daemon.endpoint)
    assert (run.returncode, run.stdout.decode().splitlines()[-1]) == (2, "task short: fail")
    exit_code, result = daemon.run_command("check", project, "--task", "wide")
    assert (exit_code, "one of the tasks safe, unsafe, short, cvr" in result["message"]) == (16, True)


def test_unmet_expectation_fails(daemon, project):
    project.write_text(PROJECT.replace("unsafe: expect", "proving: expect"))
    assert daemon.run_command("check", project, "--task", "safe")[0] == 2


def test_project_with_bom_and_crlf_loads(client, project):
    project.write_bytes(b"\xef\xbb\xbf" + PROJECT.replace("\n", "\r\n").encode())
    assert [client.check(task).status for task in list_sby_tasks(project)] == [
        "pass",
        "fail",
        "bounded",
        "pass",
    ]


def test_bare_path_requires_single_task(client, project):
    assert client.check(SbyTask(project, "unsafe")).status == "fail"
    with pytest.raises(DesignError, match="several tasks; expected one of: safe, unsafe"):
        client.check(project)


def test_suite_has_job_per_task(daemon, project, write_source, tmp_path):
    suite = write_source(
        "jobs:\n- check: formal/*.sby\n- {check: formal/counter.sby, name: strict, tasks: [unsafe], expect: pass}",
        "suite.yaml",
    )
    exit_code, result = daemon.run_command("run", suite, "--junit", tmp_path / "out.xml")
    assert (exit_code, [job["outcome"] for job in result["jobs"]]) == (2, ["passed"] * 4 + ["failed"])
    assert ElementTree.parse(tmp_path / "out.xml").getroot().get("failures") == "1"


@pytest.mark.parametrize(
    ("script", "options", "status"),
    [
        ("read_verilog -formal a.v\nhierarchy -top counter -chparam LIMIT 7", "mode bmc\ndepth 8", "fail"),
        (
            "read_verilog -formal a.v\nhierarchy -top counter -chparam LIMIT 7",
            "mode bmc\ndepth 10\nskip 8",
            "bounded",
        ),
        (
            "read_verilog -formal a.v\nchparam -set LIMIT 7\nchformal -assert -skip 7",
            "mode bmc\ndepth 10",
            "fail",
        ),
        (
            "read_verilog -formal a.v\nchparam -set LIMIT 7\nchformal -assert -skip 8",
            "mode bmc\ndepth 10",
            "bounded",
        ),
        ("read -define FORMAL\nread -sv a.v", "mode cover\ndepth 5", "fail"),
        ("plugin -i slang\nread_slang -DFORMAL -G LIMIT=7 --top counter a.v", "mode prove", "fail"),
    ],
)
def test_script_commands_and_options_set_status(check_script, script, options, status):
    assert check_script(script, options).status == status


def test_macros_are_scoped_to_read_command(check_script):
    design = "module top(input a); sub u(a); always @* assert (a); endmodule"
    extra_sections = (
        "[file b.v]\nmodule sub(input a);\n`ifdef FORMAL\nalways @* assume (a);\n`endif\nendmodule"
    )
    statuses = [
        check_script(
            f"read -formal a.v\nread {flag} b.v", design=design, extra_sections=extra_sections
        ).status
        for flag in ("-formal", "-sv")
    ]
    assert statuses == ["pass", "fail"]


def test_read_flags_convert_assertions_per_file(check_script):
    design = (
        "module top(input a, b); sub u(a, b); always @* begin x: assert (a); y: assert (b); end endmodule"
    )
    extra_sections = (
        "[file b.v]\nmodule sub(input a, b); always @* begin assert (a); restrict (b); end endmodule"
    )
    result = check_script(
        "read -formal a.v\nread_verilog -formal -norestrict -assume-asserts b.v",
        design=design,
        extra_sections=extra_sections,
    )
    assert [verdict.status for verdict in result.properties] == ["pass", "fail"]


def test_chparam_sets_submodule_default(check_script):
    design = f"{COUNTER}module top(input clk); counter u(clk); endmodule"
    assert (
        check_script("read -formal a.v\nchparam -set LIMIT 7 counter\nprep -top top", design=design).status
        == "fail"
    )
    with pytest.raises(DesignError, match="counter has no parameter LIMT"):
        check_script("read -formal a.v\nchparam -set LIMT 7 counter\nprep -top top", design=design)


def test_script_resolves_file_list_relative_to_project(check_script, write_source):
    write_source(COUNTER, "rtl/counter.v")
    write_source("+define+FORMAL rtl/counter.v", "all.flist")
    assert check_script("read_slang -G LIMIT=7 -F ../../all.flist").status == "fail"


CYCLE_COUNTER_TEMPLATE = "module top #(parameter P = 1) (input clk, a); reg [3:0] n = 0; always @(posedge clk) n <= n + 1; {} endmodule\n"


@pytest.mark.parametrize(
    ("script", "options", "body"),
    [
        (
            "read -formal a.v\nchparam -set P 7 top\nhierarchy -top top -chparam P 5",
            "mode prove",
            "always @* assert (P == 7);",
        ),
        (
            "read -formal a.v\nchparam -set P 5",
            "mode prove",
            "sub u(); endmodule module sub #(parameter P = 1); always @* assert (P == 1);",
        ),
        (
            "read -formal a.v\nchparam -set P 3000000000 top\nprep -top top",
            "mode prove",
            "always @* assert (P < 0);",
        ),
        ("read -define V=0\nread -formal -DV=1 a.v", "mode prove", "always @* assert (`V);"),
        ("read -formal a.v\nprep\nchformal -assume2assert", "mode prove", "always @* restrict (a);"),
        (
            "read -formal a.v",
            "mode prove",
            "always @* assert (a); endmodule (* top *) module other; always @* assert (0);",
        ),
        (
            "read -formal a.v",
            "mode cover",
            "(* init = 1'b1 *) reg q; always @(posedge clk) q <= q; always @* cover (!q);",
        ),
        ("read -formal a.v", "mode cover\ndepth 6\nskip 3", "always @* cover (n == 1);"),
        ("read -formal a.v", "mode cover\ndepth 6", "always @(posedge clk) cover (n == 5);"),
        (
            "read -formal a.v",
            "mode cover",
            "reg q = 0; always @(posedge clk) begin q <= a; cover (a); end always @* assume (!q);",
        ),
    ],
)
def test_symbiyosys_failure_is_reproduced(check_script, script, options, body):
    assert check_script(script, options, CYCLE_COUNTER_TEMPLATE.format(body)).status == "fail"


def test_pycode_modules_are_isolated_between_projects(client, write_source, monkeypatch):
    monkeypatch.setenv("PORTFOLIO_TRUST_PYCODE", "1")
    text = """[options]\nmode prove\n[script]\nread -formal a.v\n[file a.v]\n--pycode-begin--
sys.path.insert(0, os.getcwd())\nimport settings
output("module m(input a); always @* assert (%s); endmodule" % settings.CONDITION)\n--pycode-end--"""
    statuses = []
    for condition in ("1", "a"):
        write_source(f"CONDITION = {condition!r}", f"{condition}/settings.py")
        statuses.append(client.check(write_source(text, f"{condition}/a.sby")).status)
    assert statuses == ["pass", "fail"]


def test_file_in_both_directories_is_ambiguous(client, project, write_source, monkeypatch):
    write_source("// other", "elsewhere/rtl/counter.v")
    monkeypatch.chdir(write_source("", "elsewhere/formal/empty").parent)
    with pytest.raises(DesignError, match="both the working directory and"):
        client.check(SbyTask(project, "safe"))


def test_live_mode_assumes_assertions(check_script):
    design = "module top(input a); always @* assert (a); assert property (s_eventually a); endmodule"
    assert check_script("read -formal a.v", "mode live", design).status == "pass"


def test_tribuf_formal_reports_contention(check_script):
    design = (
        "module top(input a, b, output y); assign y = a ? 1'b0 : 1'bz; assign y = b ? 1'b0 : 1'bz; endmodule"
    )
    (verdict,) = check_script("read -sv a.v\nflatten; tribuf -formal", design=design).properties
    assert (verdict.name, verdict.status) == ("y.contention", "fail")


@pytest.mark.parametrize(
    ("script", "options", "extra_sections", "message_pattern"),
    [
        (
            "read -formal a.v\nmutate -list 1",
            "mode prove",
            "",
            r"a\.sby:5: mutate: this command is not supported",
        ),
        ("read -formal a.v\nsetundef -zero", "mode prove", "", "setundef: this command"),
        ("read_verilog -formal a.v\nchformal -remove c:low", "mode prove", "", "argument c:low"),
        ("read -formal a.v\nrename counter other", "mode prove", "", "rename: this command"),
        ("read -formal a.v\nchformal -assert -remove", "mode prove", "", "would change nothing"),
        ("read -formal a.v", "mode bmc\ndepth 3\nskip 3", "", "skip must be less than depth"),
        ("read -formal a.v", "mode bmc", "[engines]\nsmtbmc -- --noinit", "argument --noinit"),
        (
            "read -formal b.v\nread -sv a.v",
            "mode prove",
            "[file b.v]\n`define FORMAL",
            "FORMAL is defined both",
        ),
        (
            "read -formal -Ix b.v",
            "mode prove",
            '[file b.v]\n`include "c.vh"\n[file c.vh]\n// one\n[file x/c.vh]\n// two',
            "several different files",
        ),
        (
            "read -formal b.v",
            "mode prove",
            "[file b.v]\nmodule m; // synthesis translate_off\nalways @* assume (0); endmodule",
            "after translate_off",
        ),
        ("read -formal b.v", "mode prove", "", "b.v is not among the task's files"),
        ("read -formal a.v", "mode prove\nsmtc more.smtc", "", "`smtc more.smtc` is not supported"),
        ("read -formal a.v", "depth 3", "", "mode is missing"),
        ("read -sv a.v", "mode prove", "", "no property"),
        ("read -formal a.v", "mode prove", "[files]\nnone.v", "there is no file none.v"),
        ("read -formal a.v", "mode prove", "[file ../out.v]\n", "relative path without"),
        ("--pycode-begin--\n1 / 0\n--pycode-end--", "mode prove", "", "a.sby:4: .*ZeroDivisionError"),
    ],
)
def test_unsupported_project_is_rejected(check_script, script, options, extra_sections, message_pattern):
    with pytest.raises(DesignError, match=message_pattern):
        check_script(script, options, extra_sections=extra_sections)


def test_file_section_does_not_overwrite_source(check_script, write_source):
    source_path = write_source(COUNTER, "rtl/a.v")
    check_script("read -formal rtl/a.v", extra_sections="[file rtl/a.v]\n// other\n[files]\nrtl")
    assert source_path.read_text() == COUNTER


@pytest.mark.parametrize(
    ("assertion", "status"), [("m[a] == m[a[1:0]]", "pass"), ("!(wrote_high && m[0])", "fail")]
)
def test_wide_address_is_truncated_as_in_yosys(check_script, assertion, status):
    design = f"""module top(input clk, input [2:0] a); reg m [0:3]; reg wrote_high = 0;
      initial m[0] = 0;
      always @(posedge clk) if (a[2]) begin m[a] <= 1; wrote_high <= 1; end
      always @* assert ({assertion}); endmodule"""
    assert check_script("read -formal a.v\nprep -top top", design=design).status == status
