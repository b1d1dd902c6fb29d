import re

import pytest

from portfolio.config import Config, EngineSetting, Limits, Retention, load_config
from portfolio.settings import ConfigError
from tests.support.formulas import EASY, encode_dimacs
from tests.support.processes import ROOT, run_cli_json

SHIPPED_CONFIG_PATH = ROOT / "config.yaml"


def write_config(directory, text):
    (path := directory / "config.yaml").write_text(text)
    return str(path)


def test_shipped_config_equals_defaults():
    assert load_config(str(SHIPPED_CONFIG_PATH)) == load_config(None)


@pytest.mark.parametrize(
    "name", [name for model in (Config, Limits, Retention, EngineSetting) for name in model.model_fields]
)
def test_shipped_config_documents_every_setting(name):
    assert re.search(rf"# .*\n[ #]*{name}:", SHIPPED_CONFIG_PATH.read_text())


def test_options_override_config_file(tmp_path):
    config = load_config(write_config(tmp_path, "cores: 3\nmemory: 1.5G"), cores=1, memory=None)
    assert (config.cores, config.memory) == (1, 3 << 29)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("corse: 2", "corse: Extra inputs"),
        ("limits: {variable: 2}", "limits.variable: Extra inputs"),
        ("cores: -1", "cores: Input should be greater"),
        ("memory: invalid", "not a size"),
        ("cores: 1\ncores: 2", "cores is set twice .* line 2"),
        ("cores: [", "line 1"),
        ("- cores", "name: value"),
        ("engines: {x: {command: solver --fast}}", "engines.x.command: Input should be a valid list"),
    ],
)
def test_invalid_config_error_names_cause(tmp_path, text, expected_message):
    with pytest.raises(ConfigError, match=expected_message):
        load_config(write_config(tmp_path, text))


def test_engine_settings_apply_to_jobs(tmp_path):
    config_path = write_config(
        tmp_path, "engines: {kissat: {enabled: false}, walksat: {options: {noise: 0.25}}}"
    )
    _, result = run_cli_json("solve", "-", "--config", config_path, "--engines", "kissat", stdin=b"1 0")
    assert "disabled" in result["message"]
    _, result = run_cli_json(
        "solve", "-", "--config", config_path, "--engines", "walksat", stdin=encode_dimacs(EASY)
    )
    assert result["attempts"][0]["options"]["noise"] == 0.25


def test_engine_section_with_only_comments_keeps_defaults(tmp_path):
    (path := tmp_path / "config.yaml").write_text("engines:\n  kissat:\n    # share: 2\n")
    assert load_config(str(path)).engines["kissat"].enabled
