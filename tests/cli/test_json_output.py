"""Output is printed in batches, so the client's memory is proportional to the packed answer."""

import json
import os
import random
import struct
import tracemalloc
from contextlib import redirect_stdout

import pytest

from portfolio.cli import sample_report
from portfolio.cli.json_output import print_result_json
from portfolio.client import Result


def create_result(variable_count, *frame_names):
    rng, integers = random.Random(0), struct.pack(f"<{variable_count}i", *range(1, variable_count + 1))
    row_bytes = (variable_count + 7) // 8
    frames = {
        "model": rng.randbytes(row_bytes),
        "models": rng.randbytes(row_bytes),
        "samples": rng.randbytes(2 * max(1, row_bytes)),
        "marginals": struct.pack("<d", 0.25) * variable_count,
        "queries": struct.pack("<5i", 10, 0, 20, -1, 0),
    }
    header = Result.without_answer("job", "sat", None).to_json()
    header |= {"variables": variable_count, "frames": frame_names}
    return Result(header, [frames.get(name, integers) for name in frame_names])


ANSWERS = [
    ("model",),
    ("model", "backbone"),
    ("move",),
    ("queries", "models"),
    ("variables", "marginals"),
    ("variables", "samples"),
]


@pytest.mark.parametrize("frame_names", ANSWERS)
@pytest.mark.parametrize("variable_count", [0, 9, 140_001])
def test_batched_json_equals_to_json(capsys, frame_names, variable_count):
    print_result_json(result := create_result(variable_count, *frame_names))
    assert json.loads(capsys.readouterr().out) == json.loads(json.dumps(result.to_json()))


def test_batched_properties_equal_to_json(client, capsys):
    print_result_json(result := client.check(b"aag 2 1 1 0 0 2\n2\n4 2\n4\n0\n", timeout=60))
    assert json.loads(capsys.readouterr().out) == result.to_json()


@pytest.mark.parametrize("output_format", ["dimacs", "jsonl", "csv"])
def test_wide_samples_have_same_format(capsys, monkeypatch, output_format):
    result = create_result(70_001, "variables", "samples")
    sample_report.print_samples(result, output_format)
    expected_text = capsys.readouterr().out
    monkeypatch.setattr(sample_report, "_MAX_TEMPLATE_VARIABLES", 0)
    sample_report.print_samples(result, output_format)
    assert capsys.readouterr().out == expected_text


@pytest.mark.parametrize("frame_names", ANSWERS)
def test_memory_does_not_grow_with_unpacked_answer(monkeypatch, frame_names):
    monkeypatch.setattr("portfolio.client.results._BATCH_SIZE", 1024)
    monkeypatch.setattr("portfolio.client.samples._BATCH_BYTES", 128)
    result = create_result(140_001, *frame_names)
    with open(os.devnull, "w") as sink, redirect_stdout(sink):
        tracemalloc.start()
        print_result_json(result)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak_bytes < 1 << 20
