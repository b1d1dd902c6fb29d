import pytest

from tests.farm.network import create_network


@pytest.fixture(scope="module")
def _two_hosts():
    with create_network(host_count=2) as network:
        yield network


@pytest.fixture
def network(_two_hosts):
    """Two hosts with one idle single-core worker each, reset after the previous test's faults."""
    _two_hosts.reset_hosts()
    _two_hosts.client.clear_cache()
    return _two_hosts
