"""The two controllers."""

import time
from typing import NamedTuple

from bench import inputs, server
from nodemeta.core.model.resources import RULES
from tests.lab import cluster_api as capi
from tests.lab.status_controller import StatusController, condition

_CLUSTER = "default/bench"
MEMBER = capi.node_annotations(_CLUSTER, "bench-md-bbbbb")  # Of the one MachineDeployment.
_KINDS = {
    "Cluster": capi.CORE,
    "MachineDeployment": capi.CORE,
    "MachineSet": capi.CORE,
    "KubeadmConfigTemplate": capi.BOOTSTRAP,
}


class Cost(NamedTuple):
    start: float  # Seconds until it has caught up.
    change: float  # Seconds until it has acted on one change.
    megabytes: float


def _seconds_until(condition, explain):
    """It asks every 20 ms."""
    started = time.perf_counter()
    while not condition():
        assert time.perf_counter() - started < 120, explain()
        time.sleep(0.02)
    return time.perf_counter() - started


def until_ready(cluster, name):
    """Seconds from now, for a rule that has not been edited."""

    def rule():
        return cluster.get(f"{RULES}/{name}")

    return _seconds_until(lambda: condition(rule(), "Ready").get("status") == "True", rule)


def measure_status(cluster):
    """The change is a new rule for one Node, until that rule is Ready."""
    name = f"watched-{time.monotonic_ns()}"
    started = time.perf_counter()
    with StatusController(cluster) as controller:
        start = time.perf_counter() - started
        cluster.rule(name, {"names": [inputs.node_name(0)]}, labels={"watched": name})
        ready = until_ready(cluster, name)
        cost = Cost(start, ready, controller.process.memory("VmHWM"))
    _forget_rules(cluster, [name])
    return cost


def measure_cluster_api(cluster):
    """The cluster manages itself. The change is an edit of a template, until its rule has it."""
    capi.define(cluster, [capi.schemaless_definition(api, kind) for kind, api in _KINDS.items()])
    capi.apply(
        cluster,
        capi.kubeconfig_secret(_CLUSTER, cluster),
        capi.kubeadm_template("default/cpu", "kind=cpu"),
        _deployment("general"),
        capi.document(capi.CORE, "Cluster", _CLUSTER, {}, labels=capi.FOLLOW),
    )
    others = cluster.rule_names()
    with capi.Controller(cluster, cluster.directory / "cluster-api.log") as controller:

        def until_rule_has(group):
            return _seconds_until(lambda: _group_in_rule(cluster) == group, lambda: controller.log)

        start = until_rule_has("general")
        controller.await_states({_CLUSTER: "Synced"})
        server.await_quiet(cluster.server)
        capi.apply(cluster, _deployment("batch"))
        cost = Cost(start, until_rule_has("batch"), controller.memory("VmHWM"))
    _forget_rules(cluster, cluster.rule_names() - others)
    return cost


def _deployment(group):
    spec = capi.workers("bench", {"group": group}, "cpu")
    return capi.document(capi.CORE, "MachineDeployment", f"{_CLUSTER}-md", spec)


def _group_in_rule(cluster):
    rule = cluster.get(f"{RULES}/capi.default.md.bench-md")
    return rule and rule["spec"]["labels"]["group"]


def _forget_rules(cluster, names):
    for name in names:
        cluster.request("DELETE", f"{RULES}/{name}")
    cluster.plugin("wait", inputs.node_name(0))
