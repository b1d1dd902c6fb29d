"""Dask cluster backends: batch jobs, the local machine, or an externally managed cluster.

A Dask scheduler executes code for any client, so the one started here requires TLS and has no HTTP routes.
"""

import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, cast

import dask.config
from distributed import Client, Scheduler, Security, Worker

from portfolio.config import Farm, Tls
from portfolio.farm import task
from portfolio.settings import ConfigError

_NO_HTTP_ROUTES: dict[str, list[str]] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}
_HTTP_ADDRESS = "127.0.0.1:0"
"""Dask opens its HTTP port even with no routes."""


class Cluster(NamedTuple):
    client: Client
    allocate: Callable[..., Any] | None = None
    """Takes `name` and returns a Dask worker that starts when awaited and has a `close` method."""

    lifetime: float | None = None


@asynccontextmanager
async def open_cluster(farm: Farm, host: str) -> AsyncIterator[Cluster]:
    security = _create_security(farm)
    connect = partial(Client, security=security, asynchronous=True, set_as_default=False)
    async with AsyncExitStack() as stack:
        if "://" in str(farm.scheduler):
            yield Cluster(await stack.enter_async_context(connect(farm.scheduler)))
            return
        dask.config.set(_NO_HTTP_ROUTES)
        server_options: dict[str, Any] = {
            "host": host,
            "protocol": "tls",
            "security": security,
            "dashboard_address": _HTTP_ADDRESS,
        }
        try:
            scheduler = await stack.enter_async_context(Scheduler(port=0, dashboard=False, **server_options))
        except (OSError, RuntimeError) as error:
            raise ConfigError(f"host: Dask cannot listen on {host}: {error.__cause__ or error}") from None
        client = await stack.enter_async_context(connect(scheduler.address))
        if farm.scheduler == "local":
            yield Cluster(
                client, partial(Worker, scheduler.address, nthreads=1, memory_limit=0, **server_options)
            )
            return
        if not farm.tls:
            farm = farm.model_copy(update={"tls": stack.enter_context(_write_tls_file(farm, security))})
        lifetime = farm.allocation_seconds - farm.notice_seconds
        yield Cluster(client, create_job_factory(farm, scheduler.address), lifetime)


def create_job_factory(farm: Farm, address: str) -> Callable[..., Any]:
    """Return a factory of batch jobs. Each runs one Dask worker, which exits with its task or scheduler."""
    members = vars(import_module(f"dask_jobqueue.{farm.scheduler}")).items()
    job_class = next(member for name, member in members if name.lower() == f"{farm.scheduler}job")
    hours, minutes = divmod(-(-farm.allocation_seconds // 60), 60)
    walltime = f"{hours:02}:{minutes:02}" + ("" if farm.scheduler == "lsf" else ":00")
    options = {"job_name": "portfolio"} | ({} if farm.scheduler == "htcondor" else {"walltime": walltime})
    options |= farm.options
    if "walltime" in farm.options:
        raise ConfigError(
            "options: set allocation_seconds instead of walltime, so that workers drain before the limit, "
            f"got walltime={farm.options['walltime']!r:.40}"
        )
    assert farm.tls
    try:
        worker_args = ["--no-dashboard", "--dashboard-address", _HTTP_ADDRESS, "--preload", task.__name__]
        create_job = partial(
            job_class,
            address,
            cores=farm.cores,
            memory=f"{farm.memory}B",
            processes=1,
            nanny=False,
            protocol="tls",
            # dask-jobqueue puts `security` on the command line, so it must contain paths, never keys.
            security=_create_security(farm),
            worker_extra_args=[*options.pop("worker_extra_args", ()), *worker_args],
            **options,
        )
        program = create_job(name="trial").submit_command.split()[0]
    except (OSError, TypeError, ValueError) as error:
        raise ConfigError(f"options: {error}") from None
    if not shutil.which(program):
        raise ConfigError(f"scheduler {farm.scheduler} needs {program}, which was not found on PATH")
    return create_job


def _create_security(farm: Farm) -> Security:
    if str(farm.scheduler).startswith("tcp://"):
        return Security(require_encryption=False)
    if not farm.tls:
        return cast(Security, Security.temporary())
    tls_paths = {
        f"tls_{role}_{field}": getattr(farm.tls, field)
        for role in ("client", "scheduler", "worker")
        for field in ("cert", "key")
    }
    security = Security(require_encryption=True, tls_ca_file=farm.tls.ca_file, **tls_paths)
    try:
        security.get_connection_args("client")
    except OSError as error:
        raise ConfigError(f"tls: cannot load ca_file, cert or key: {error}") from None
    return security


@contextmanager
def _write_tls_file(farm: Farm, security: Security) -> Iterator[Tls]:
    """The key goes in a file of mode 0600, since a batch system may show a job's script and environment."""
    tls, directory = security.get_tls_config_for_role("worker"), farm.shared_dir.expanduser().absolute()
    with ExitStack() as stack:
        try:
            file = stack.enter_context(
                tempfile.NamedTemporaryFile(
                    buffering=0, prefix=".portfolio-farm-", suffix=".pem", dir=directory
                )
            )
            file.write((tls["cert"] + tls["key"]).encode())
            # Nodes read the file over a network file system while it is still open here.
            os.fsync(file.fileno())
        except OSError as error:
            raise ConfigError(f"shared_dir: cannot write to {directory}: {error.strerror}") from None
        yield Tls(ca_file=file.name, cert=file.name, key=file.name)
