"""Starts the fork server. It imports almost nothing, so that the two start-ups can overlap."""

import os
import socket
import subprocess
import sys

FORK_SERVER_MODULE = "portfolio.worker.fork_server"

ForkServerProcess = tuple[subprocess.Popen[bytes], int]
"""(process, descriptor of the worker's end of the channel)."""


def launch_fork_server() -> ForkServerProcess:
    worker_end, server_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with server_end:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", FORK_SERVER_MODULE, str(server_end.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[server_end.fileno()],
            # A thread in the fork server would leave its locks held in every child.
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            # Isolate the server from signals to the worker's process group, so it can kill its descendants.
            start_new_session=True,
        )
    return process, worker_end.detach()
