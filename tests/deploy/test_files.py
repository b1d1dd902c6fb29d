"""Docker, Grafana and the CI services are not run here, so their files are only linted."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from portfolio.config import load_config
from tests.support.processes import PORTFOLIO, ROOT, TIMEOUT_SECONDS, require_dependency

DEPLOY = ROOT / "deploy"


def run_linter(program, *arguments):
    executable = shutil.which(program, path=Path(sys.executable).parent) or shutil.which(program)
    require_dependency(executable, program)
    run = subprocess.run(
        [executable, *arguments],
        cwd=DEPLOY,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        check=False,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout + run.stderr


@pytest.mark.parametrize(
    ("schema", "file"),
    [
        ("compose-spec", "compose.yaml"),
        ("github-workflows", "ci/github-actions.yml"),
        ("gitlab-ci", "ci/gitlab-ci.yml"),
    ],
)
def test_file_matches_schema(schema, file):
    assert "ok" in run_linter("check-jsonschema", "--builtin-schema", f"vendor.{schema}", file)


def test_dockerfile_passes_hadolint():
    assert run_linter("hadolint", "Dockerfile") == ""


def test_systemd_unit_passes_verification(tmp_path):
    unit = (
        (DEPLOY / "systemd/portfolio.service").read_text().replace("/opt/portfolio/bin/portfolio", PORTFOLIO)
    )
    (tmp_path / "portfolio.service").write_text(unit)
    assert "portfolio.service" not in run_linter("systemd-analyze", "verify", tmp_path / "portfolio.service")


def test_prometheus_config_and_rules_are_valid():
    assert "SUCCESS: 8 rules found" in run_linter("promtool", "check", "config", "prometheus/prometheus.yml")


def test_compose_daemon_config_loads():
    assert load_config(str(DEPLOY / "compose-config.yaml")).metrics_port == 9464


def test_kubernetes_manifests_are_valid():
    resources = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())["resources"]
    report = run_linter("kubernetes-validate", "--strict", *(f"kubernetes/{name}" for name in resources))
    assert report.count("INFO") == 4
    assert load_config(str(DEPLOY / "kubernetes/config.yaml")).metrics_port == 9464
