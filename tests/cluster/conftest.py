import os

import pytest

from tests.cluster.rig.control_plane import ControlPlane
from tests.cluster.rig.daemons import Daemons
from tests.cluster.rig.postgres import Postgres
from tests.cluster.rig.programs import MissingProgram


def pytest_configure(config):
    config.addinivalue_line("markers", "live: runs against a real kube-apiserver, etcd or PostgreSQL")


def available(server, *arguments):
    try:
        return server(*arguments)
    except MissingProgram as missing:
        give_up = pytest.fail if os.environ.get("LAHAR_REQUIRE_SERVERS") == "1" else pytest.skip
        give_up(f"{missing}; .ci/install-servers installs the servers")


@pytest.fixture(autouse=True)
def _no_other_cluster(monkeypatch):
    for name in "KUBECONFIG", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def postgres():
    with available(Postgres) as server:
        yield server


@pytest.fixture
def database(postgres):
    """The URL of an empty database."""
    postgres.start()
    return postgres.new_database()


@pytest.fixture(scope="session")
def shared_plane(tmp_path_factory):
    with available(ControlPlane, tmp_path_factory.mktemp("plane")) as plane:
        yield plane


@pytest.fixture
def plane(shared_plane):
    """An empty cluster."""
    shared_plane.reset()
    return shared_plane


@pytest.fixture
def daemons(plane, tmp_path):
    """Whatever a test starts is killed at its end, and its output is shown if the test fails."""
    started = Daemons(plane, tmp_path)
    yield started
    for daemon in started.started:
        daemon.kill()
        print(daemon.process.args[1], daemon.process.pid, daemon.output, sep="\n")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.db"
