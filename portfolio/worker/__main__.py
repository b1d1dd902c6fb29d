"""A worker that a daemon or a farm starts. It reads its settings from standard input."""

import json
import os
import sys
from contextlib import suppress

from portfolio.worker.launcher import launch_fork_server

# Started before anything else is imported, so that the two start-ups overlap.
fork_server = launch_fork_server()

from portfolio.logs import start_logging  # noqa: E402
from portfolio.worker.pool import WorkerError  # noqa: E402
from portfolio.worker.service import Worker  # noqa: E402

exit_code = 0
if settings := sys.stdin.readline():
    arguments = json.loads(settings)
    with start_logging(arguments.pop("log_level")), suppress(KeyboardInterrupt):
        try:
            Worker(fork_server, **arguments).serve_forever(parent_pipe=sys.stdin.fileno())
        except WorkerError as error:
            print(error, flush=True)
            exit_code = 1
else:
    fork_server[0].kill()
os._exit(exit_code)
