"""What a crowd of agents does to API Priority and Fairness, and to the server's other clients.

All agents are one user, so they are one flow. Here they share two cores, which would spread their
requests out. So the server is frozen while they act on a rule, and then meets them all at once,
as it would if each had a machine of its own.
"""

import signal
import statistics
import threading
import time
from contextlib import contextmanager

from bench import inputs, population, server
from bench.tables import Table, seconds
from bench.watching import until_labelled

PROBE_GAP = 0.05  # Seconds.
RULE_WAIT = 0.3  # Seconds, within which an agent acts on a new rule.
BYSTANDERS = {
    "another service account": ("system:serviceaccount:default:other", "/api"),
    "a kubelet": (f"system:node:{inputs.node_name(0)}", f"/api/v1/nodes/{inputs.node_name(0)}"),
}
_SCHEMA = "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas/nodemeta-agent"
# Past 9000, the built-in schema for service accounts gets the agents first.
_PRECEDENCE = {"In their own level": 8000, "In `workload-low`": 9500}


def run(scale):
    with server.running() as cluster:
        machines = population.prepare_machines(cluster, scale.crowd)
        with population.live_agents(cluster, machines) as swarms:
            waits = [f"Wait of {name}: median, worst" for name in BYSTANDERS]
            table = Table(
                f"{scale.crowd:,} agents", "All labelled", "429: queue full, timed out", *waits
            )
            for turn in range(2):
                for level, precedence in _PRECEDENCE.items():
                    cluster.request("PATCH", _SCHEMA, {"spec": {"matchingPrecedence": precedence}})
                    table.row(level, *burst(cluster, swarms, f"at-{precedence}-{turn}", scale))


def burst(cluster, swarms, name, scale):
    """The cells of one row."""
    server.await_quiet(cluster.server, *swarms)
    refused = refusals(cluster)
    bystanders = [Bystander(cluster, *each) for each in BYSTANDERS.values()]
    label, released = (f"example.com/{name}", "1"), []

    def release_all_at_once():
        with frozen(*swarms):
            cluster.rule(name, labels=dict([label]))
            server.await_quiet(cluster.server)
            cluster.server.popen.send_signal(signal.SIGSTOP)
        time.sleep(RULE_WAIT)
        server.await_quiet(*swarms)
        cluster.server.popen.send_signal(signal.SIGCONT)
        released.append(time.perf_counter())
        for each in bystanders:
            each.start()

    until_labelled(cluster, release_all_at_once, label, count=scale.crowd)
    took = time.perf_counter() - released[0]
    waits = [each.finish() for each in bystanders]
    server.await_quiet(cluster.server, *swarms)
    full, late = (now - then for now, then in zip(refusals(cluster), refused, strict=True))
    return seconds(took), f"{full:.0f}, {late:.0f}", *waits


def refusals(cluster):
    name = "apiserver_flowcontrol_rejected_requests_total"
    return [server.metric(cluster, name, reason=reason) for reason in ("queue-full", "time-out")]


@contextmanager
def frozen(*processes):
    for each in processes:
        each.popen.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for each in processes:
            each.popen.send_signal(signal.SIGCONT)


class Bystander(threading.Thread):
    """Another client, which keeps asking for something small."""

    def __init__(self, cluster, user, path):
        super().__init__(daemon=True)
        self._cluster, self._path = cluster, path
        self._headers = {"Impersonate-User": user}
        if user.startswith("system:node:"):
            self._headers["Impersonate-Group"] = "system:nodes"
        self._finished = threading.Event()
        self._waits, self._failures = [], 0

    def run(self):
        while not (self._waits and self._finished.wait(PROBE_GAP)):
            started = time.perf_counter()
            response = self._cluster.send("GET", self._path, headers=self._headers)
            self._waits.append(time.perf_counter() - started)
            if response.status != 200:
                self._failures += 1

    def finish(self):
        self._finished.set()
        self.join()
        cell = f"{seconds(statistics.median(self._waits))}, {seconds(max(self._waits))}"
        return f"{cell} ({self._failures} refused)" if self._failures else cell
