"""The Python client. Without an endpoint it starts a private daemon, which stops when the client closes.

>>> with Client() as client:
...     client.solve([[1, 2], [-1]], timeout=60).model
[-1, 2]
"""

from typing import TYPE_CHECKING

from portfolio.client.blocking import Client, Job, Solver
from portfolio.client.connection import Settings
from portfolio.client.designs import Pair, SbyTask, Verilog, list_sby_tasks
from portfolio.client.options import Kind, Options
from portfolio.client.properties import Property
from portfolio.client.results import (
    DesignError,
    EngineProgress,
    InputTooLargeError,
    PortfolioError,
    Progress,
    Result,
    SamplingError,
)

if TYPE_CHECKING:
    from portfolio.client.aio import AsyncClient, AsyncJob, AsyncSolver

__all__ = [
    "AsyncClient",
    "AsyncJob",
    "AsyncSolver",
    "Client",
    "DesignError",
    "EngineProgress",
    "InputTooLargeError",
    "Job",
    "Kind",
    "Options",
    "Pair",
    "PortfolioError",
    "Progress",
    "Property",
    "Result",
    "SamplingError",
    "SbyTask",
    "Settings",
    "Solver",
    "Verilog",
    "list_sby_tasks",
]


def __getattr__(name: str) -> object:
    # Importing asyncio would double the start-up time of every command.
    if name in ("AsyncClient", "AsyncJob", "AsyncSolver"):
        from portfolio.client import aio

        return getattr(aio, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
