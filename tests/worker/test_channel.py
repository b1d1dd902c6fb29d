from contextlib import closing

import pytest

from portfolio.worker.channel import Channel, create_socket_pair
from portfolio_protocol.children import Assignment, ChildReport, Finished
from portfolio_protocol.commands import Beat, Chunk, JobSpec, Verify
from portfolio_protocol.frames import FRAME_BYTES, encode_message
from portfolio_protocol.parts import Joiner, Splitter
from portfolio_protocol.reports import Ended, Interim
from portfolio_protocol.structs import Parser, to_wire


def test_channel_delivers_last_message_of_peer_that_closed_with_unread_data():
    local_channel, peer_channel = (Channel(end, Parser(Beat | Chunk)) for end in create_socket_pair())
    last_message = Chunk("0" * 64, 0, frames=[b"x" * 200_000])
    with closing(local_channel):
        with closing(peer_channel):
            local_channel.send_message(Beat())
            peer_channel.send_message(last_message)
        assert [local_channel.receive_message() for _ in range(2)] == [(last_message, []), (None, [])]


@pytest.mark.parametrize("is_interim", [False, True])
def test_large_frames_are_forwarded_without_a_copy(is_interim):
    frames = [b"a" * (FRAME_BYTES + 1), b"small", b"b" * (FRAME_BYTES + 2)]
    answer = {"status": "fail", "checked": True}
    sent_message = (
        Interim(1, answer, 0.0, frames=frames)
        if is_interim
        else Finished(Ended(1, "answered", answer=answer, frames=frames))
    )
    worker_channel, child_channel = (Channel(end, Parser(ChildReport)) for end in create_socket_pair())
    with closing(worker_channel), closing(child_channel):
        child_channel.send_message(sent_message)
        message, _ = worker_channel.receive_message()
    report, joiner = message if is_interim else message.report, Joiner()
    assert [*map(type, report.frames)] == [memoryview, bytes, memoryview]
    for part in Splitter().split_message(encode_message(*to_wire(report))):
        joined_message = joiner.join_message([*map(bytes, part)])
    assert joined_message[1:] == frames


def test_large_memo_reaches_a_child():
    job = JobSpec("check", "text", None, None, {}, None, 0, None, None, None, None, 0)
    assignment = Assignment(Verify(1, 1, [0], ["memo"], frames=[bytes(FRAME_BYTES + 1)]), job)
    worker_channel, child_channel = (Channel(end, Parser(Assignment)) for end in create_socket_pair())
    with closing(worker_channel), closing(child_channel):
        worker_channel.send_message(assignment)
        assert [*map(bytes, child_channel.receive_message()[0].task.frames)] == assignment.task.frames
