"""Splitting and joining of messages, and their plain form, without a daemon."""

import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from portfolio.daemon.framing import Framing
from portfolio.kinds.waves import encode_witness
from portfolio_protocol.frames import FRAME_BYTES, ProtocolError, decode_message, encode_message
from portfolio_protocol.parts import PART_BYTES, Joiner, Splitter
from portfolio_protocol.plain import encode_plain_message
from portfolio_protocol.witnesses import measure_witness, pack_witness, unpack_witness

BEAT = encode_message({"type": "beat"})
LARGE_MESSAGE = encode_message({"type": "result"}, [bytes(3 * PART_BYTES), b"x"])


def split_message(splitter, message):
    return [[*map(bytes, part)] for part in splitter.split_message(message)]


@pytest.mark.parametrize("seed", range(4))
def test_random_messages_are_joined_unchanged(seed):
    rng, splitter, joiner = random.Random(seed), Splitter(), Joiner()
    sizes = [0, 1, 3000, PART_BYTES - 1, PART_BYTES, 2 * PART_BYTES + 1]
    frames = [*map(rng.randbytes, sizes + [100] * 100)]
    for index in range(60):
        chosen_frames = rng.choices(frames[: rng.choice([6, 106])], k=rng.choice([0, 1, 2, 5, 90]))
        message = encode_message({"type": "result", "index": index}, chosen_frames)
        if rng.random() < 0.1:
            # After a reconnection only the sender starts afresh.
            splitter = Splitter()
        *beats, joined_message = map(joiner.join_message, split_message(splitter, message))
        assert joined_message == message
        assert beats == [BEAT] * len(beats)
        assert not joiner.is_incomplete


def test_repeated_frame_is_sent_once_and_is_one_object():
    splitter, joiner, rng = Splitter(), Joiner(), random.Random(0)
    signals, sent_bytes, received_frames = rng.randbytes(100_000), 0, []
    for _ in range(200):
        message = encode_message({"type": "settled"}, [bytes(bytearray(signals)), rng.randbytes(10)])
        (part,) = split_message(splitter, message)
        sent_bytes += sum(map(len, part))
        received_frames.append(joiner.join_message(part)[1])
    assert sent_bytes < 2 * len(signals)
    assert all(frame is received_frames[0] for frame in received_frames)


def test_header_larger_than_a_frame_is_split():
    header, joiner = {"v": 1, "type": "planned", "name": "x" * FRAME_BYTES}, Joiner()
    parts = split_message(Splitter(), encode_message(header))
    assert max(len(frame) for part in parts for frame in part) == PART_BYTES
    assert decode_message([*map(joiner.join_message, parts)][-1]) == (header, [])


def test_interrupted_message_is_discarded():
    joiner = Joiner()
    joiner.join_message(split_message(Splitter(), LARGE_MESSAGE)[0])
    assert [*map(joiner.join_message, split_message(Splitter(), LARGE_MESSAGE))][-1] == LARGE_MESSAGE


def test_missing_part_is_an_error():
    joiner, parts = Joiner(), split_message(Splitter(), LARGE_MESSAGE)
    joiner.join_message(parts[0])
    with pytest.raises(ProtocolError, match="expected index 1, got 2"):
        joiner.join_message(parts[2])


@pytest.mark.parametrize(
    "fields", [{}, {"ids": [0, 1]}, {"ids": [[]]}, {"message": [7]}, {"message": 1}, {"keep": [7]}]
)
def test_invalid_part_is_an_error(fields):
    valid_fields = {"index": 0, "ids": [0], "message": [0], "keep": []} if fields else {}
    with pytest.raises(ProtocolError, match="invalid part"):
        Joiner().join_message(encode_message({"type": "part", **valid_fields, **fields}, [b"{}"]))


def test_only_a_joined_worker_may_send_parts():
    framing, part = Framing(), split_message(Splitter(), LARGE_MESSAGE)[0]
    for peer, is_worker_key in ((b"client", False), (b"worker", True)):
        framing.decode_parts(peer, is_worker_key, encode_message({"type": "join", "compact": True}))
        assert framing.decode_parts(peer, is_worker_key, part) == (BEAT if is_worker_key else part)


def test_framing_state_expires_only_for_idle_peers():
    framing = Framing()
    for peer in (b"idle", b"waiting"):
        framing.decode_parts(peer, False, encode_message({"type": "hello", "compact": True}))
    for now in (0, 100, 200):
        framing.encode_parts(b"waiting", {"type": "beat"}, [])
        framing.remove_idle_peers(now)
    assert len(framing.encode_parts(b"idle", {"type": "result"}, LARGE_MESSAGE[1:])) == 1
    assert len(framing.encode_parts(b"waiting", {"type": "result"}, LARGE_MESSAGE[1:])) > 1


@given(st.integers(0, 20), st.integers(0, 20), st.integers(1, 4), st.integers(0, 1000))
def test_packed_witness_unpacks_to_aiger_text(latch_count, input_count, frame_count, seed):
    rng = np.random.default_rng(seed)
    initial, inputs = rng.random(latch_count) < 0.5, rng.random((frame_count, input_count)) < 0.5
    rows = ["".join(str(int(bit)) for bit in row) for row in (initial, *inputs)]
    text = "\n".join(["1", "b12", *rows, ".", ""]).encode()
    for frame in (encode_witness("b12", initial, inputs), text):
        assert (unpack_witness(frame), measure_witness(frame)) == (text, len(text))


def test_plain_proof_continues_in_later_frames():
    message = encode_plain_message({"type": "result", "frames": ["proof"]}, [bytes(FRAME_BYTES + 1)])
    assert [*map(len, message[1:])] == [FRAME_BYTES, 1]


@pytest.mark.parametrize(
    ("name", "frame_count", "make_frame"),
    [
        ("values", 1, lambda: bytes(FRAME_BYTES + 1)),
        ("witness", 1, lambda: pack_witness("b0", 0, FRAME_BYTES, 1, b"")),
        ("witness", 40, lambda: pack_witness("b0", 0, FRAME_BYTES // 2, 1, b"")),
    ],
)
def test_oversized_plain_message_becomes_an_error(name, frame_count, make_frame):
    header = {"type": "result", "job": "j", "ref": "r", "goals": [{"frames": [name]}] * frame_count}
    (message,) = encode_plain_message(header, [make_frame()] * frame_count)
    error = json.loads(message)
    assert (error["type"], error["job"], error["ref"]) == ("error", "j", "r")
    assert "upgrade the client" in error["message"]
