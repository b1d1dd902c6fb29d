import hashlib
import json
import random
import tempfile

import zmq
from hypothesis import given, settings
from hypothesis import strategies as st

from portfolio.daemon.core import LOCAL_RIGHTS
from portfolio_protocol import reports, sockets
from portfolio_protocol.frames import FRAME_BYTES
from portfolio_protocol.structs import to_wire
from tests.support.simulated_daemon import SimulatedDaemon
from tests.support.simulated_workers import make_entry, make_offer

SHA256 = hashlib.sha256(b"1 0").hexdigest()
ANSWER = {"status": "unsat", "checked": False}
ENDED = reports.Ended(1, "answered", answer=ANSWER)
ENTRY = make_entry("e")

CLIENT_HEADERS = [
    *(
        {"type": name, "ref": "r", "job": "a", "limit": 5}
        for name in ("hello", "jobs", "look", "health", "engines")
    ),
    *(
        {"type": name, "job": "a", "solver": "s"}
        for name in ("watch", "cancel", "close-solver", "clear-cache")
    ),
    {
        "type": "submit",
        "job": "a",
        "kind": "solve",
        "name": "n",
        "timeout": 1,
        "engines": ["e"],
        "progress": True,
    },
    {
        "type": "submit",
        "job": "b",
        "kind": "solve",
        "sha256": SHA256,
        "size": 3,
        "detach": False,
        "run_timeout": 1,
    },
    {
        "type": "submit",
        "job": "c",
        "kind": "query",
        "solver": "s",
        "params": {"base": 0},
        "priority": 1,
        "client": "x",
    },
    {"type": "chunk", "sha256": SHA256, "offset": 0},
]
REPORTS = [
    make_offer(1, ["e"]),
    reports.Fetch(SHA256, 0),
    reports.Planned(1, [reports.GoalSpec()], entries=[ENTRY]),
    reports.Planned(1, [reports.GoalSpec(fingerprint="f")], entries=[ENTRY], attempt=(ENTRY, ENDED)),
    reports.Planned(
        1,
        [reports.GoalSpec({"name": name}, name) for name in "pq"],
        entries=[ENTRY],
        groups=[[0, 1]],
        group_entries=[ENTRY],
    ),
    reports.Started(1),
    reports.Answered(1, [0], ANSWER),
    reports.Interim(1, ANSWER, 1.0),
    reports.Depth(1, 3),
    ENDED,
    reports.Ended(1, "prepared", answer=ANSWER, split=reports.Split(2, "all")),
    reports.Refused(1, "error", "m", 0),
    reports.Released(1),
]
WORKER_HEADERS = [to_wire(report)[0] for report in REPORTS]
EDGE_VALUES = [
    None,
    True,
    0,
    1,
    2,
    -1,
    2**63 - 1,
    2**64,
    1e308,
    float("nan"),
    "",
    "a",
    "\ud800",
    "\0",
    "x" * 5000,
    [],
    [[]],
    {},
]


def mutate_message(rng, headers, task_ids=()):
    header = {"v": 1, **rng.choice(headers)}
    if "task" in header and task_ids:
        header["task"] = rng.choice(task_ids)
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        header[rng.choice(list(header))] = rng.choice(EDGE_VALUES)
    text = json.dumps(header).encode()
    if rng.random() < 0.1:
        offset = rng.randrange(len(text))
        text = text[:offset] + rng.choice([b"", rng.randbytes(3) + text[offset:]])
    return [text, *rng.choice([[], [b"1 0"], [b"1 0"], [b""], [b"1 0", b"more"]])]


@settings(max_examples=60)
@given(st.integers())
def test_core_survives_mutated_message_sequences(seed):
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as state_directory:
        daemon = SimulatedDaemon(state_directory)
        try:
            for _ in range(200):
                task_ids = list(daemon.core.scheduler.state.tasks)
                daemon.core.receive_message(
                    b"peer",
                    LOCAL_RIGHTS,
                    mutate_message(rng, CLIENT_HEADERS + WORKER_HEADERS, task_ids),
                    daemon.now,
                )
                daemon.advance_time(rng.choice([0, 0, 0.05]))
            assert daemon.send_request({"type": "hello"})["type"] == "welcome"
        finally:
            daemon.crash_core()


def test_daemon_survives_mutated_and_oversized_messages(daemon, client):
    rng = random.Random(0)
    with sockets.connect_socket(daemon.endpoint, None) as socket:
        socket.rcvtimeo = 60_000
        for _ in range(3000):
            sockets.send_parts(socket, mutate_message(rng, CLIENT_HEADERS))
        sockets.send_parts(socket, [b'{"v": 1, "type": "hello", "ref": "last"}'])
        while json.loads(socket.recv_multipart()[0]).get("ref") != "last":
            continue
        with socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
            sockets.send_multipart(socket, [b"{}", bytes(FRAME_BYTES + 1)])
            assert monitor.poll(60_000)
    assert client.solve([[1]], timeout=60).status == "sat"
    assert daemon.process.poll() is None
