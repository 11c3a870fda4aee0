"""The Node's Cluster API group. `import` matches on the same facts, so they are derived in the core."""

from agent.core.cluster_api import group_facts
from agent.core.node import Node
from agent.core.readings import Reading, absent


def read(node: Node) -> Reading:
    return Reading(facts=facts) if (facts := group_facts(node)) else absent()
