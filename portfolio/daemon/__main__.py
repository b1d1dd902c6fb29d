"""A client's private daemon. Prints one JSON line once listening, and exits when standard input closes."""

import gc
import json
import logging
import os
import shutil
import sys

from portfolio.managed_process import WORKER_MODULE, ManagedProcess

# Started before anything else is imported, so that the two start-ups overlap.
worker = ManagedProcess(WORKER_MODULE)
gc.disable()

from portfolio.config import load_config  # noqa: E402
from portfolio.daemon.server import Server  # noqa: E402
from portfolio.settings import ConfigError  # noqa: E402

options = json.loads(sys.argv[1])
# Job results contain all the information that would be logged.
logging.disable()
exit_status = 1
try:
    config = load_config(
        options["config"],
        state_dir=options["directory"],
        bind=options["bind"],
        cores=options["cores"],
        retention={"jobs": 1000, "result_bytes": "64M"},
    )
    if config.cores == 0:
        raise ConfigError("a private daemon requires cores >= 1, got cores=0: use --connect")
    server = Server(config, worker, private=True, warm=options["warm"])
except ConfigError as error:
    print(json.dumps({"error": str(error)}), flush=True)
else:
    gc.enable()
    print("{}", flush=True)
    server.serve_forever(parent_pipe=sys.stdin.fileno())
    exit_status = 0
finally:
    worker.close()
    shutil.rmtree(options["directory"], ignore_errors=True)
os._exit(exit_status)
