"""Whether each Node has an agent, from the agents' Pods and their DaemonSet."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

from msgspec import Struct, field

from kubectl_nodemeta.fleet.load import AGENT_PODS, unless_forbidden
from kubectl_nodemeta.kube.client import Client
from nodemeta.core.model.node import Condition, Node
from nodemeta.core.model.reasons import Code, Reason

NO_AGENT = Reason(Code.NO_AGENT, "it has no ready agent")
NOT_SELECTED = Reason(Code.NOT_SELECTED, "the agents' DaemonSet does not select it")


class Agent(Enum):
    READY = auto()
    NOT_READY = auto()  # It runs, but cannot watch or write.
    ABSENT = auto()
    NOT_WANTED = auto()  # The DaemonSet leaves this Node out, and nodemeta has nothing on it.
    UNKNOWN = auto()  # We may not list Pods.


class _Container(Struct, gc=False):
    state: dict[str, Any] = {}


class _PodStatus(Struct, rename="camel", gc=False):
    phase: str = ""
    conditions: list[Condition] = []
    container_statuses: list[_Container] = []


class _PodSpec(Struct, rename="camel", gc=False):
    node_name: str = ""


class AgentPod(Struct, gc=False):
    spec: _PodSpec
    status: _PodStatus = field(default_factory=_PodStatus)

    @property
    def agent(self) -> Agent:
        if Condition("Ready", "True") in self.status.conditions:
            return Agent.READY
        started = all("running" in each.state for each in self.status.container_statuses)
        return Agent.NOT_READY if self.status.phase == "Running" and started else Agent.ABSENT

    @property
    def waits_for(self) -> str:
        """Why a container does not run, in Kubernetes' words."""
        for container in self.status.container_statuses:
            if waiting := container.state.get("waiting"):
                return ": ".join(filter(None, (waiting.get("reason"), waiting.get("message"))))
        return ""


def pods(client: Client, names: Sequence[str] = ()) -> list[AgentPod] | None:
    """None if we may not list them."""
    path = f"/api/v1/namespaces/{client.namespace}/pods"
    on_node = f"spec.nodeName={names[0]}" if len(names) == 1 else ""
    return unless_forbidden(
        lambda: client.items(path, AgentPod, selector=AGENT_PODS, fields=on_node, cached=True)
    )


def of_nodes(
    client: Client, nodes: Sequence[Node], found: Sequence[AgentPod] | None
) -> dict[str, Agent]:
    if found is None:
        return {node.name: Agent.UNKNOWN for node in nodes}
    best: dict[str, Agent] = {}
    for pod in sorted(found, key=lambda pod: -pod.agent.value):
        best[pod.spec.node_name] = pod.agent
    agents = {node.name: best.get(node.name, Agent.ABSENT) for node in nodes}
    for node in nodes:
        if agents[node.name] is Agent.NOT_READY and node.is_down:
            agents[node.name] = Agent.ABSENT  # Nobody is left to say that the Pod has stopped.
    untouched = [node for node in nodes if node.name not in best and node.ledger_text is None]
    return agents | dict.fromkeys(_left_out(client, untouched), Agent.NOT_WANTED)


def is_down(node: Node, agent: Agent) -> bool:
    """What `--ignore-unready` passes over. An agent that fails on a healthy machine is not."""
    says_ready = Condition("Ready", "True") in node.status.conditions
    return node.is_down or (not says_ready and agent in (Agent.ABSENT, Agent.NOT_READY))


def _left_out(client: Client, nodes: Sequence[Node]) -> set[str]:
    if not nodes:
        return set()
    # Most fleets have no such Node, and the scheduling rules are a fifth of the start-up.
    from kubectl_nodemeta.fleet.impact.groups import daemon_placement
    from kubectl_nodemeta.fleet.impact.objects import Workload
    from kubectl_nodemeta.fleet.impact.placement import NodeIndex

    path = f"/apis/apps/v1/namespaces/{client.namespace}/daemonsets"
    named = "metadata.name=nodemeta-agent"  # By a list, which `diff` may make anyway.
    found = unless_forbidden(lambda: client.items(path, Workload, fields=named))
    if not found:
        return set()
    wanted = NodeIndex(nodes).fitting(daemon_placement(found[0].pod_spec))
    return {node.name for node in nodes} - wanted
