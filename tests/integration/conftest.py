import pytest

from tests.lab.cluster import Cluster
from tests.lab.proxy import Proxy


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.install()
        yield cluster


@pytest.fixture
def cluster(installed):
    """nodemeta is installed, and there are no Nodes, rules or overrides."""
    yield installed
    logs = [machine.agent.log for machine in installed.machines if machine.agent]
    installed.reset()
    assert not [log for log in logs if "Traceback" in log or "CANARY" in log]


@pytest.fixture
def machine(cluster):
    return cluster.machine()


@pytest.fixture
def proxy(cluster):
    with Proxy(cluster) as proxy:
        yield proxy


@pytest.fixture
def empty(tmp_path):
    """A cluster of the test's own, without nodemeta."""
    with Cluster(tmp_path / "cluster") as cluster:
        yield cluster
