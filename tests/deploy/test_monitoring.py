import json
import re
import shutil
import subprocess
import urllib.error
import urllib.parse
import urllib.request

import psutil
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.formulas import EASY
from tests.support.processes import FAULTY_ENGINES, ROOT, Daemon, require_dependency, wait_until

DEPLOY = ROOT / "deploy"


def fetch_url(address, path):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://{address}{path}", timeout=60
        ) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def list_listen_addresses(pid):
    addresses = [
        connection.laddr
        for connection in psutil.Process(pid).net_connections("tcp")
        if connection.status == "LISTEN"
    ]
    return [f"{host}:{port}" for host, port in addresses]


@pytest.fixture(scope="module")
def monitored_daemon():
    with Daemon("--metrics-port", "0", "--cores", "2", plugins={"faulty": FAULTY_ENGINES}) as daemon:
        (daemon.address,) = list_listen_addresses(daemon.process.pid)
        with daemon.connect_client() as client:
            for engines in (["wrong-model"], ["kissat"], ["kissat"]):
                client.solve(EASY.literals, engines=engines, name='a"\n\x1b[2J.cnf')
        yield daemon


def test_metrics_count_jobs_and_bind_to_loopback(monitored_daemon):
    assert monitored_daemon.address.startswith("127.0.0.1:")
    wait_until(lambda: fetch_url(monitored_daemon.address, "/healthz") == (200, "ok\n"))
    text = fetch_url(monitored_daemon.address, "/metrics")[1]
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["portfolio_jobs_total", "solve", "sat"] == 2
    assert samples["portfolio_jobs_total", "solve", "unknown"] == 1
    assert samples["portfolio_attempts_total", "kissat", "answered"] == 1
    assert (
        samples["portfolio_rejected_answers_total", "wrong-model"]
        == samples["portfolio_cache_hits_total",]
        == 1
    )
    assert samples["portfolio_engine_cpu_seconds_total", "kissat"] > 0
    assert samples["portfolio_cores",] == 2
    assert monitored_daemon.run_command("health")[0] == 0


def test_logs_are_json_with_escaped_input_names(monitored_daemon):
    finish_event = wait_until(lambda: monitored_daemon.read_log_events("a job finished"))[0]
    assert (finish_event["status"], finish_event["input"]) == ("unknown", 'a"\n\x1b[2J.cnf')
    assert monitored_daemon.read_log_events("an attempt failed")[0]["engine"] == "wrong-model"
    assert "\x1b" not in monitored_daemon.log.read_text()


def test_daemon_without_workers_is_unhealthy():
    with Daemon("--metrics-port", "0", "--cores", "0") as daemon:
        assert fetch_url(list_listen_addresses(daemon.process.pid)[0], "/healthz") == (
            503,
            "no worker is connected\n",
        )
        exit_code, health = daemon.run_command("health")
        assert (exit_code, health["faults"]) == (16, ["no worker is connected"])


@pytest.fixture
def prometheus(monitored_daemon, tmp_path):
    require_dependency(shutil.which("prometheus"), "prometheus")
    shutil.copy(DEPLOY / "prometheus/alerts.yml", tmp_path)
    settings = (
        (DEPLOY / "prometheus/prometheus.yml").read_text().replace("daemon:9464", monitored_daemon.address)
    )
    (tmp_path / "prometheus.yml").write_text(settings.replace("15s", "250ms"))
    command = [
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        try:
            (address,) = wait_until(lambda: list_listen_addresses(process.pid))
            wait_until(lambda: fetch_url(address, "/-/ready")[0] == 200)

            def run_query(expression):
                status, body = fetch_url(
                    address, f"/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
                )
                assert status == 200, body
                return json.loads(body)["data"]["result"]

            yield run_query
        finally:
            process.kill()


def test_dashboard_and_alert_queries_use_scraped_metrics(monitored_daemon, prometheus):
    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    panel_queries = [
        re.sub(r"\$__\w+", "1m", target["expr"]) for panel in panels for target in panel["targets"]
    ]
    (group,) = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
    wait_until(lambda: prometheus("rate(portfolio_jobs_total[1m])"))
    for expression in panel_queries:
        assert prometheus(expression), expression
    for expression in panel_queries + [rule["expr"] for rule in group["rules"]]:
        selectors = re.findall(r"\b(?:up\b|portfolio_\w+|process_\w+)(?:\{.*?\})?", expression)
        assert selectors, expression
        assert all(map(prometheus, selectors)), expression

    assert not prometheus("ALERTS")
    with monitored_daemon.connect_client() as client:
        client.solve([[1]], engines=["wrong-model"])
    (alert,) = wait_until(lambda: prometheus('ALERTS{alertstate="firing"}'))
    assert (alert["metric"]["alertname"], alert["metric"]["engine"]) == (
        "PortfolioAnswerRejected",
        "wrong-model",
    )
