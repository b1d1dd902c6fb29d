import asyncio
import re
from xml.etree import ElementTree

import pytest
from vcd.reader import TokenKind, tokenize

from portfolio.client import AsyncClient, Verilog
from tests.support.designs import DESIGNS, make_counter_aiger
from tests.support.processes import run_cli, run_cli_json


@pytest.mark.parametrize(
    ("file", "defines", "status", "depth"),
    [
        ("fifo.v", [], "pass", None),
        ("fifo.v", ["BUG"], "fail", 9),
        ("fifo.v", ["DEEP"], "fail", 25),
        ("arbiter.v", [], "pass", None),
        ("arbiter.v", ["BUG"], "fail", 4),
        ("arbiter.v", ["LIVE"], "pass", None),
        ("arbiter.v", ["LIVE", "BUG"], "fail", 8),
        ("counter.v", [], "pass", None),
        ("counter.v", ["NOASSUME"], "fail", 11),
        ("counter.v", ["VACUOUS"], "vacuous", None),
        ("counter.v", ["UNINIT"], "fail", 0),
        ("counter.v", ["LATE"], "fail", 3),
    ],
)
def test_example_has_expected_status_and_depth(daemon, file, defines, status, depth):
    options = [f"-D{name}" for name in defines]
    exit_code, result = daemon.run_command("check", DESIGNS / file, *options, "--shortest", "--certify")
    assert (result["status"], result["checked"], exit_code) == (status, True, 0 if status == "pass" else 2)
    assert (
        min(
            (verdict["depth"] for verdict in result["properties"] if verdict["status"] == "fail"),
            default=None,
        )
        == depth
    )


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("aag 1 0 1 0 0 1\n2 2 2\n2\n", "fail"),
        ("aag 1 0 1 1 0\n2 2 1\n3\n", "pass"),
        ("aag 1 0 1 0 0 1\n2 2 3\n2\n", "error"),
        ("aag 1 1 0 0 0 1 1\n2\n2\n0\n", "vacuous"),
        ("aag 1 1 0 0 0\n2\n", "error"),
        ("aag 1 1 0 0 0 1 0 1\n2\n0\n1\n2\n", "fail"),
        ("aag 1 1 0 0 0 0 0 1 1\n2\n1\n2\n0\n", "vacuous"),
    ],
)
def test_aiger_edge_case_has_expected_status(daemon, text, status):
    assert daemon.run_command("check", "-", stdin=text.encode())[1]["status"] == status


def test_depth_bound_is_inclusive_and_reports_bounded(client):
    results = [client.check(make_counter_aiger(3), depth=depth) for depth in (6, 7)]
    assert [result.status for result in results] == ["bounded", "fail"]
    assert results[1].properties[0].witness == "1\nb0\n000\n" + "\n" * 8 + ".\n"


def test_cover_depth_and_vacuity_frame_are_reported(client, write_source):
    text = """module m(input clk); reg [2:0] n = 0; always @(posedge clk) n <= n + (n < 5);
        always @* begin near: cover(n == 5); far: cover(n == 6); `ifdef END assume(n != 4); `endif end endmodule"""
    result = client.check(write_source(text))
    assert [(verdict.name, verdict.status, verdict.depth) for verdict in result.properties] == [
        ("far", "fail", None),
        ("near", "pass", 5),
    ]
    vacuous_result = client.check(Verilog([write_source(text)], defines={"END": 1}))
    assert (vacuous_result.status, vacuous_result.message) == (
        "vacuous",
        "the assumptions end every path in frame 4",
    )


def test_verdicts_stream_and_survive_cancellation(client):
    job = client.submit(make_counter_aiger(60, extra_bad=True), "check", on_property=lambda _: job.cancel())
    assert [verdict.status for verdict in job.result().properties] == ["cancelled", "fail"]
    assert client.check(make_counter_aiger(60), timeout=0.3).status == "timeout"


def test_async_client_reports_each_property_once(daemon):
    async def run_check():
        async with AsyncClient(daemon.endpoint) as client:
            await client.check(
                DESIGNS / "arbiter.v", on_property=lambda verdict: reported_names.append(verdict.name)
            )

    reported_names = []
    asyncio.run(run_check())
    assert sorted(reported_names) == ["a_onehot", "a_req", "a_wait", "c_g3"]


def test_change_outside_cone_hits_cache(client, write_source):
    text = (DESIGNS / "arbiter.v").read_text()
    first_result = client.check(Verilog([write_source(text)], defines={"BUG": 1}))
    extra_logic = "(* keep *) reg [7:0] aa = 1; always @(posedge clk) aa <= aa * 3 + req;\n  reg [1:0] p"
    second_result = client.check(
        Verilog([write_source(text.replace("reg [1:0] p", extra_logic))], defines={"BUG": 1})
    )
    assert (first_result.cached, second_result.cached) == (False, True)
    assert {attempt["name"] for attempt in second_result.attempts} == {"cache"}
    assert second_result.properties[2].trace[0]["aa"] == 1
    constrained_text = text.replace("a_onehot:", "assume(req[3] == 0); a_onehot:")
    assert (
        client.check(Verilog([write_source(constrained_text)], defines={"BUG": 1})).properties[2].status
        == "pass"
    )


def test_cached_invariant_is_reused_only_if_inductive(client, write_source):
    text = """module m(input clk, a, b); reg [3:0] x = 0, y = 0;
        always @(posedge clk) if (GO) begin x <= x == 9 ? 0 : x + 1; y <= x; end always @* p: assert(y < 12); endmodule"""
    designs = (
        text.replace("GO", "a"),
        text.replace("GO", "a && b"),
        text.replace("GO", "a").replace("9", "13"),
    )
    results = [client.check(write_source(design), engines=["ic3"]) for design in designs]
    assert [(result.status, result.cached, result.checked) for result in results] == [
        ("pass", False, True),
        ("pass", True, True),
        ("fail", False, True),
    ]


def test_certify_rejects_unchecked_pass(client):
    design = DESIGNS / "counter.v"
    assert [
        client.check(design, engines=["dprove"], certify=certify).status for certify in (False, True)
    ] == [
        "pass",
        "unknown",
    ]


def test_trace_files_have_signal_names_without_daemon(tmp_path):
    run = run_cli(
        "check",
        DESIGNS / "counter.v",
        "-DNOASSUME",
        "--shortest",
        "--vcd",
        tmp_path / "a.vcd",
        "--witness",
        f"{tmp_path}/all/",
    )
    assert run.stdout.startswith(b"fail    a_max: fails in frame 11")
    with (tmp_path / "a.vcd").open("rb") as file:
        tokens = list(tokenize(file))
    names = {token.var.id_code: token.var.reference for token in tokens if token.kind is TokenKind.VAR}
    changes = [token.vector_change for token in tokens if token.kind is TokenKind.CHANGE_VECTOR]
    assert [change.value for change in changes if names[change.id_code] == "c"] == list(range(12))
    assert re.fullmatch(r"1\nb0\n0000\n(.1.*\n){11}.+\n\.\n", (tmp_path / "all/a_max.aiw").read_text())


def test_detached_job_stores_trace(daemon, tmp_path):
    job = daemon.run_command("check", DESIGNS / "counter.v", "-DLATE", "--detach")[1]["job"]
    exit_code, result = daemon.run_command("result", job, "--wait", "--vcd", tmp_path / "a.vcd")
    assert (exit_code, result["properties"][0]["trace"][3]["c"]) == (2, 3)
    assert "$enddefinitions" in (tmp_path / "a.vcd").read_text()


def test_unreachable_daemon_reports_error(tmp_path):
    exit_code, result = run_cli_json(
        "check", DESIGNS / "counter.v", "--connect", f"ipc://{tmp_path}/no", "--timeout", 0.3
    )
    assert (exit_code, result["status"]) == (16, "error")


def test_junit_has_test_case_per_property(daemon, tmp_path):
    assert daemon.run_command("run", DESIGNS / "suite.yaml")[0] == 0
    (tmp_path / "suite.yaml").write_text(
        f"jobs: [{{check: {DESIGNS}/arbiter.v, name: rr, defines: {{BUG: 1}}}}]"
    )
    assert daemon.run_command("run", tmp_path / "suite.yaml", "--junit", tmp_path / "out.xml")[0] == 2
    cases = ElementTree.parse(tmp_path / "out.xml").iter("testcase")
    failed_by_name = {case.get("name"): case.find("failure") is not None for case in cases}
    assert failed_by_name == {"a_onehot": False, "a_req": False, "a_wait": True, "c_g3": False}


def test_trace_file_names_do_not_collide(daemon, write_source, tmp_path):
    design = write_source("aag 1 1 0 0 0 3\n2\n2\n2\n2\nb0 a_b-2\nb1 a/b\nb2 a:b\n", "design.aag")
    assert daemon.run_command("check", design, "--vcd", f"{tmp_path}/traces/")[0] == 2
    assert len(list((tmp_path / "traces").iterdir())) == 3
