"""What `uninstall --restore` makes of a Node."""

from kubectl_nodemeta.operations.install import restore
from nodemeta.core.model.inputs import Settings
from tests.unit.world import World


def test_a_start_up_taint_stays_off_while_an_ordinary_one_comes_back():
    keys = ("node.cilium.io/agent-not-ready", "dedicated")
    world = World({f"taint:{key}:NoExecute": "" for key in keys})
    world.override(absent={"taints": [{"key": key, "effect": "NoExecute"} for key in keys]})
    assert world.rest() == {}
    assert restore.predict(world.node, Settings()).after.values == {"taint:dedicated:NoExecute": ""}
