"""The daemon's farm. Its settings arrive on standard input, and it releases all workers when that closes."""

import asyncio
import json
import logging
import os
import select
import signal
import sys
from contextlib import aclosing
from urllib.parse import urlsplit

from portfolio.client import AsyncClient
from portfolio.config import Config
from portfolio.daemon.keyring import Keyring
from portfolio.farm.autoscaler import Autoscaler
from portfolio.farm.clusters import open_cluster
from portfolio.farm.task import SecretSettings
from portfolio.farm.worker_set import RETRY_SECONDS
from portfolio.logs import start_logging
from portfolio.settings import ConfigError
from portfolio_protocol.frames import Header
from portfolio_protocol.keys import Key


async def run_farm(config: Config, endpoint: str, local_endpoint: str) -> None:
    bind_url = urlsplit(endpoint)
    host = config.farm.host or str(bind_url.hostname)
    if host in ("0.0.0.0", "::"):
        raise ConfigError(
            f"bind ({host}) is a wildcard address: set host to an address reachable from the workers"
        )
    host = f"[{host}]" if ":" in host else host
    shutdown_task = asyncio.create_task(_wait_for_shutdown())
    with Keyring(config.keys).issue_farm_key() as key:
        settings = _build_worker_settings(config, f"tcp://{host}:{bind_url.port}", key)
        async with (
            open_cluster(config.farm, host) as cluster,
            aclosing(Autoscaler(config, cluster, settings)) as autoscaler,
            AsyncClient(local_endpoint) as daemon,
        ):
            # The Dask client closes if its scheduler exits. The daemon then restarts the farm.
            while not shutdown_task.done() and cluster.client.status != "closed":
                query_task = asyncio.create_task(_query_demand(daemon))
                await asyncio.wait([shutdown_task, query_task], return_when=asyncio.FIRST_COMPLETED)
                if not query_task.cancel():
                    await autoscaler.scale_workers(*query_task.result())
                await asyncio.wait([shutdown_task], timeout=config.farm.poll_seconds)


async def _query_demand(daemon: AsyncClient) -> tuple[int, list[Header]]:
    return (await daemon.health())["cores_wanted"], await daemon.workers()


async def _wait_for_shutdown() -> None:
    loop, shutdown_event = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, shutdown_event.set)
    loop.add_signal_handler(signal.SIGTERM, shutdown_event.set)
    await shutdown_event.wait()
    loop.remove_reader(sys.stdin)


def _build_worker_settings(config: Config, endpoint: str, key: Key) -> SecretSettings:
    worker_config = config.model_copy(
        update={"cores": config.farm.cores, "memory": config.farm.memory * 4 // 5}
    )
    remote_settings = {"key": key, "absent_seconds": config.absent_seconds, "log_level": config.log_level}
    return SecretSettings(worker_config.to_worker_settings(endpoint, warm=True) | remote_settings)


def main(line: str) -> int:
    arguments = json.loads(line)
    config = Config.model_validate(arguments.pop("config"))
    dask_log = logging.getLogger("distributed")
    dask_log.handlers, dask_log.propagate = [], True
    # Do not enable Dask's DEBUG level: it logs message bodies, one of which contains the key.
    dask_log.setLevel(logging.INFO if config.log_level == "debug" else logging.ERROR)
    with start_logging(config.log_level):
        logging.captureWarnings(True)
        try:
            asyncio.run(run_farm(config, **arguments))
        except ConfigError as error:
            print(error, flush=True)
        except Exception as error:
            logging.error("the farm failed", extra={"cause": repr(error)})
            select.select([sys.stdin], [], [], RETRY_SECONDS)
        else:
            return 0
    return 1


os._exit(main(settings) if (settings := sys.stdin.readline()) else 0)
