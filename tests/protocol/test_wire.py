"""Tests of the wire protocol without the Python client: JSON over a raw ZeroMQ socket."""

import hashlib
import json
import shutil
import subprocess
import uuid
from types import SimpleNamespace

import pytest
import zmq

from portfolio.generators import generate_pigeonhole_cnf
from tests.support.formulas import EASY, LARGE, encode_dimacs, is_model
from tests.support.processes import ROOT, TIMEOUT_SECONDS, require_dependency


@pytest.fixture
def requester(daemon):
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger, socket.rcvtimeo = 0, TIMEOUT_SECONDS * 1000
        socket.connect(daemon.endpoint)

        def send_request(header, *frames):
            encoded_header = header if isinstance(header, bytes) else json.dumps({"v": 1, **header}).encode()
            socket.send_multipart([encoded_header, *frames])
            while True:
                reply, *reply_frames = socket.recv_multipart()
                if json.loads(reply)["type"] != "beat":
                    return json.loads(reply), reply_frames

        yield SimpleNamespace(send_request=send_request)


def make_submit_request(**fields):
    return {"type": "submit", "job": uuid.uuid4().hex, "kind": "solve", **fields}


def test_model_has_one_bit_per_variable_and_unknown_fields_are_ignored(requester):
    result, frames = requester.send_request(
        make_submit_request(unknown_field=1), b"1 0 -2 0 3 0 -4 0 -5 0 -6 0 -7 0 -8 0 9 0\n"
    )
    assert (result["status"], result["variables"], result["frames"], frames) == (
        "sat",
        9,
        ["model"],
        [b"\x05\x01"],
    )


@pytest.mark.parametrize(
    ("header", "frames", "expected_message"),
    [
        (b"\xff", [], "not JSON"),
        (b"[" * 100_000, [], "not JSON"),
        (b"[]", [], "must be an object"),
        ({"type": "hello", "v": 2}, [], "version 2 is not supported"),
        ({"type": "unknown-type"}, [], "unknown message type"),
        (make_submit_request(), [], "either one frame"),
        (make_submit_request(timeout="not-a-number"), [b"1 0"], "timeout"),
        (make_submit_request(sha256="../../etc/passwd", size=1), [], "sha256"),
        (make_submit_request(sha256="0" * 64, size=2**50), [], "past the limit"),
        (make_submit_request(kind="unknown-kind"), [b"1 0"], "kind"),
        (make_submit_request(format="literals"), [b"\x01\0\0\0"], "no closing 0"),
        (make_submit_request(params={"variables": "not-a-number"}), [b"1 0"], "params.variables"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_request_gets_error_and_daemon_keeps_serving(requester, header, frames, expected_message):
    assert expected_message in requester.send_request(header, *frames)[0]["message"]
    assert requester.send_request({"type": "hello"})[0]["type"] == "welcome"


def test_upload_with_hash_mismatch_is_rejected(requester):
    fetch, _ = requester.send_request(
        make_submit_request(sha256=hashlib.sha256(b"9 0\n").hexdigest(), size=4)
    )
    result, _ = requester.send_request({**fetch, "type": "chunk"}, b"8 0\n")
    assert (result["status"], "does not match its hash" in result["message"]) == ("error", True)


@pytest.mark.parametrize(
    ("formula", "exit_code"), [(EASY, 10), (LARGE, 10), (generate_pigeonhole_cnf(7), 20)]
)
def test_javascript_example_client_solves_formula(daemon, tmp_path, formula, exit_code):
    example_directory = ROOT / "examples/node-client"
    require_dependency(
        shutil.which("node") and (example_directory / "node_modules").exists(),
        f"`npm install` in {example_directory}",
    )
    (tmp_path / "f.cnf").write_bytes(encode_dimacs(formula))
    command = ["node", example_directory / "solve.mjs", daemon.endpoint, tmp_path / "f.cnf"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False)
    assert run.returncode == exit_code, run.stderr
    assert exit_code == 20 or is_model([int(token) for token in run.stdout.split()[3:-1]], formula)
