"""Which Cluster API group a Node belongs to, from the annotations that Cluster API puts on it."""

from agent.core.node import Node
from agent.core.readings import Reading, absent

_ANNOTATIONS = {
    "cluster": "cluster-name",
    "namespace": "cluster-namespace",
    "owner_kind": "owner-kind",
    "owner": "owner-name",
}


def read(node: Node) -> Reading:
    found = {fact: node.metadata.annotations.get(f"cluster.x-k8s.io/{key}", "") for fact, key in _ANNOTATIONS.items()}
    if found["owner_kind"] == "MachineSet":
        found["deployment"] = found["owner"].rpartition("-")[0]
    facts = {f"capi.{fact}": value for fact, value in found.items() if value}
    return Reading(facts=facts) if facts else absent()
