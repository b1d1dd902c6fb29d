"""Large answers, through real processes and sockets."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import zmq

from portfolio.client import Client
from portfolio_protocol import sockets
from portfolio_protocol.frames import FRAME_BYTES, encode_message
from portfolio_protocol.parts import PART_BYTES, Splitter
from portfolio_protocol.reports import TASK_PROTOCOL
from tests.support.processes import TIMEOUT_SECONDS, Daemon

ANSWER = {"status": "unsat", "checked": True, "frames": ["proof"]}


def write_design(path, input_count, depth, property_count=1):
    """Each property fails in frame `depth`, when a 1 reaches the end of a shift register."""
    latches = [2 * (input_count + 1 + index) for index in range(depth)]
    lines = [f"aag {input_count + depth} {input_count} {depth} 0 0 {property_count}"]
    lines += [2 * index + 2 for index in range(input_count)]
    lines += [f"{latch} {source}" for latch, source in zip(latches, [1, *latches], strict=False)]
    lines += [latches[-1]] * property_count
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


@contextmanager
def connect_peer(endpoint):
    with sockets.connect_socket(endpoint, None) as socket:
        socket.rcvtimeo = TIMEOUT_SECONDS * 1000
        yield socket


def receive_raw_message(socket, *message_types):
    while True:
        header, *frames = socket.recv_multipart()
        if (header := json.loads(header))["type"] in message_types:
            return header, frames


def test_witness_larger_than_a_frame_is_delivered(daemon, client, tmp_path):
    input_count, depth = 1 << 15, 1 << 11
    design = write_design(tmp_path / "wide.aag", input_count, depth)
    result = client.check(design, engines=["simulation", "bmc"], timeout=TIMEOUT_SECONDS)
    (verdict,) = result.properties
    assert (verdict.status, verdict.depth, verdict.checked) == ("fail", depth, True)
    assert verdict.witness == f"1\nb0\n{'0' * depth}\n" + f"{'0' * input_count}\n" * (depth + 1) + ".\n"
    with connect_peer(daemon.endpoint) as plain_client:
        plain_client.send_json({"v": 1, "type": "watch", "job": result.job})
        error, _ = receive_raw_message(plain_client, "result", "error")
    assert (error["job"], "upgrade the client" in error["message"]) == (result.job, True)


def test_names_are_sent_once_and_a_plain_client_gets_every_frame(daemon, client, tmp_path):
    result = client.check(write_design(tmp_path / "many.aag", 1000, 1, 50), timeout=TIMEOUT_SECONDS)
    assert [len(verdict.trace[1]) for verdict in result.properties] == [1001] * 50
    with connect_peer(daemon.endpoint) as socket:
        socket.send_json({"v": 1, "type": "watch", "job": result.job})
        header, frames = receive_raw_message(socket, "result")
        socket.send_json({"v": 1, "type": "watch", "job": result.job, "compact": True})
        last_part, compact_frames = receive_raw_message(socket, "part")
    names = [name for goal in header["goals"] for name in goal["frames"]]
    witnesses = [frame.decode() for name, frame in zip(names, frames, strict=True) if name == "witness"]
    assert witnesses == [verdict.witness for verdict in result.properties]
    signals = frames[names.index("signals")]
    assert (frames.count(signals), compact_frames.count(signals), "message" in last_part) == (50, 1, True)


def test_slow_transfer_from_a_worker_renews_its_lease():
    proof = random.Random(0).randbytes(FRAME_BYTES + 1)
    with (
        Daemon("--cores", "0", config={"lease_seconds": 2}) as daemon,
        daemon.connect_client() as client,
        connect_peer(daemon.endpoint) as worker,
    ):
        join = {"type": "join", "cores": 1, "engines": [], "broken": [], "task_protocol": TASK_PROTOCOL}
        job = client.submit([[1], [-1]], timeout=TIMEOUT_SECONDS)
        sockets.send_parts(worker, encode_message(join))
        task = receive_raw_message(worker, "load")[0]["task"]
        entry = {"name": "fake", "version": "1", "options": {}, "complete": True, "share": 1}
        attempt = [entry, {"type": "ended", "task": task, "outcome": "answered", "answer": ANSWER}]
        plan = {"type": "planned", "task": task, "goals": [{}], "attempt": attempt}
        for part in Splitter().split_message(encode_message(plan, [proof])):
            sockets.send_multipart(worker, part)
            time.sleep(0.04)
        assert job.result().proof == proof
        assert client.job(job.id).result().proof == proof


@pytest.mark.parametrize("is_complete", [True, False])
def test_deadline_waits_only_while_parts_arrive(tmp_path, monkeypatch, is_complete):
    endpoint, proof = f"ipc://{tmp_path}/socket", bytes(17 * PART_BYTES)
    if not is_complete:
        monkeypatch.setattr("portfolio.client.connection._STALLED_SECONDS", 0.1)

    def serve_slowly(socket):
        route, _ = socket.recv_multipart()
        welcome = {"type": "welcome", "connection": "1", "limits": {"input_bytes": 1 << 20}}
        socket.send_multipart([route, *encode_message(welcome)])
        while (request := json.loads(socket.recv_multipart()[1]))["type"] != "submit":
            continue
        fields = {"engine": "fake", "seconds": 0, "cached": False, "attempts": [], "warnings": []}
        result = encode_message({"type": "result", "job": request["job"], **ANSWER, **fields}, [proof])
        first_part, *later_parts = Splitter().split_message(result)
        socket.send_multipart([route, *first_part])
        time.sleep(request["timeout"] + 0.3)
        for part in later_parts if is_complete else ():
            socket.send_multipart([route, *part])

    with sockets.open_socket(zmq.Context.instance(), zmq.ROUTER) as socket, ThreadPoolExecutor(1) as executor:
        socket.rcvtimeo = TIMEOUT_SECONDS * 1000
        socket.bind(endpoint)
        executor.submit(serve_slowly, socket)
        with Client(endpoint) as client:
            result = client.solve([[1], [-1]], timeout=1)
    assert (result.status, result.proof) == (("unsat", proof) if is_complete else ("timeout", None))
