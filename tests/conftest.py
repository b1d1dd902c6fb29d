import sys

import pytest
from hypothesis import HealthCheck, settings

from portfolio.client import Client
from tests.support.processes import FAULTY_ENGINES, Daemon

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _compiled_kernels():
    """With an empty Numba cache compilation takes minutes, so it runs outside the per-test timeouts."""
    with Client("", warm=True) as client:
        client.engines()


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch):
    for name in ("PORTFOLIO_ENDPOINT", "PORTFOLIO_CONFIG"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["interpreted", "compiled"])
def kernel_mode(request, monkeypatch):
    """Kernels run compiled if and only if `numba` is in `sys.modules`."""
    import numba  # noqa: F401

    if request.param == "interpreted":
        monkeypatch.delitem(sys.modules, "numba")
        monkeypatch.setattr("portfolio.kernel.INTERPRETED_ITEMS", sys.maxsize)


@pytest.fixture(scope="session")
def daemon():
    """Shared by non-destructive tests. The faulty engines are not in its default engine selection."""
    with Daemon("--cores", "2", plugins={"faulty": FAULTY_ENGINES}) as shared_daemon:
        yield shared_daemon


@pytest.fixture
def client(daemon):
    with Client(daemon.endpoint) as connected_client:
        connected_client.clear_cache()
        yield connected_client
