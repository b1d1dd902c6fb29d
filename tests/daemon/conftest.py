import pytest

from tests.support.simulated_daemon import SimulatedDaemon


@pytest.fixture
def daemon_factory(tmp_path):
    daemons = []

    def create_daemon(**settings):
        daemons.append(SimulatedDaemon(tmp_path, **settings))
        return daemons[-1]

    yield create_daemon
    for daemon in daemons:
        daemon.crash_core()
