"""etcd goes back in time, and no request of the agent's fails to tell it so."""

import shutil
import signal
import threading
from contextlib import contextmanager

import pytest

from tests.lab.processes import until
from tests.lab.proxy import Proxy

FILLER = "/api/v1/namespaces/default"


def back_up(cluster):
    cluster.etcd.popen.send_signal(signal.SIGSTOP)
    # The .tmp file is 64 MB that etcd has set aside for its next log.
    copy = shutil.copytree(
        cluster.directory / "etcd",
        cluster.directory / "backup",
        ignore=shutil.ignore_patterns("*.tmp"),
    )
    cluster.etcd.popen.send_signal(signal.SIGCONT)
    return copy


def restore(cluster, backup):
    cluster.server.stop()
    cluster.etcd.stop()
    shutil.rmtree(cluster.directory / "etcd")
    backup.rename(cluster.directory / "etcd")
    cluster.etcd.start()
    cluster.server.start()
    cluster.await_ready()


def write_something(cluster):
    """Returns etcd's new revision."""
    old = cluster.get(FILLER)["metadata"]["resourceVersion"]
    new = cluster.request("PATCH", FILLER, {"metadata": {"labels": {"after": old}}})
    return int(new["metadata"]["resourceVersion"])


@contextmanager
def requests_held(proxy):
    """As by a load balancer that waits for a server."""
    over = threading.Event()

    def hold(request):
        over.wait()

    proxy.meddle = hold
    try:
        yield
    finally:
        over.set()


@pytest.mark.once
def test_nodes_are_right_again_whether_or_not_the_revisions_have_caught_up(empty):
    cluster = empty
    cluster.install()
    cluster.rule("kept", labels={"kept": "1"})
    with Proxy(cluster) as proxy, Proxy(cluster) as slower_proxy:
        behind = cluster.machine("behind", via=proxy.address, flags=["--watch-silence=8"])
        caught_up = cluster.machine("caught-up", via=slower_proxy.address)
        backup = back_up(cluster)

        for _ in range(100):
            write_something(cluster)
        cluster.rule("lost", labels={"lost": "1"})
        for machine in (behind, caught_up):
            machine.write("a.yaml", "labels: {file: 1}")
        until(lambda: behind.labels.keys() == caught_up.labels.keys() == {"kept", "lost", "file"})
        last_revision = write_something(cluster)

        right = {"kept": "1", "file": "1"}
        with requests_held(slower_proxy):
            with requests_held(proxy):
                restore(cluster, backup)
            behind.until(lambda: behind.labels == right)
            while write_something(cluster) < last_revision + 10:
                pass
        caught_up.until(lambda: caught_up.labels == right)
        cluster.plugin("wait")
