"""Installed as `sitecustomize`. By default Dask finds its IP by connecting a socket to a public address."""

import os
import sys


def reject_non_loopback(event, arguments):
    address = arguments[1] if event in ("socket.connect", "socket.bind") else None
    if isinstance(address, tuple) and address[0] not in ("127.0.0.1", "::1"):
        with open(os.path.join(os.environ["TMPDIR"], "non_loopback.log"), "a") as violation_log:
            print(event, address, sys.argv, file=violation_log)
        raise PermissionError(f"expected a loopback address, got {address}")


sys.addaudithook(reject_non_loopback)
