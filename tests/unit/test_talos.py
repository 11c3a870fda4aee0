"""Talos's special cases. tests/real/talos has the same stories beside Talos's own controllers."""

import asyncio
import shutil

import pytest

from nodemeta.core.formats.registration import Registration
from nodemeta.core.model.readings import Reading, absent
from nodemeta.sources import talos, talos_taints
from nodemeta.sources.registry import SOURCES
from nodemeta.sources.support import marks
from nodemeta.sources.support.host import Host
from nodemeta.sources.talos_api import talosconfig
from nodemeta.sources.talos_api.source import TalosApi
from tests.lab import SAMPLES
from tests.unit.world import World

OWNED = "annotation:talos.dev/owned-taints"
TAINT = "taint:dedicated:NoSchedule"
GATE = "taint:nodemeta.io/uninitialized:NoSchedule"
START_UP = "taint:node.cilium.io/agent-not-ready:NoSchedule"
CONTROL_PLANE = "taint:node-role.kubernetes.io/control-plane:NoSchedule"


class Talos(World):
    """A machine whose config the agent cannot see until `configure` is called."""

    def __init__(self, values, version="v1.14.0", **settings):
        super().__init__(values, **settings)
        facts = {"os.id": "talos", "os.version_id": version}
        self.readings["machine"] = Reading("machine", rank=100, facts=facts)
        self.readings["talos"] = SOURCES["talos"].stamp(absent())
        self.source("kubelet")

    def configure(self, declared):
        reading = talos.with_declared(Registration(), declared.items(), talos.CONFIG)
        self.readings["talos"] = SOURCES["talos"].stamp(reading)

    @property
    def inputs(self):
        inputs = super().inputs
        inputs.readings = talos_taints.follow(inputs.readings, self.node)
        return inputs


def owning_a_taint(**options):
    world = Talos({TAINT: "a", OWNED: '["dedicated"]'}, **options)
    world.source("kubelet", {TAINT: "a"})
    world.rest()
    return world


def test_from_1_14_an_owned_taint_follows_the_kubelets_config():
    world = owning_a_taint()
    world.source("kubelet", {TAINT: "b"})
    assert world.rest()[TAINT] == "b"
    world.source("kubelet")
    assert world.run(5)[TAINT] == "b"
    assert world.rest() == {}
    assert world.report.state == "Synced"


def test_before_1_14_the_kubelets_config_does_not_speak_for_talos():
    world = owning_a_taint(version="v1.13.9")
    world.source("kubelet")
    assert world.rest()[TAINT] == "a"


def test_an_owned_taint_that_the_kubelets_config_never_had_stays():
    world = Talos({TAINT: "a", OWNED: '["dedicated"]'})
    assert world.rest() == {TAINT: "a", OWNED: '["dedicated"]'}


def test_from_1_14_an_owned_taint_is_repaired():
    world = owning_a_taint()
    world.edit({TAINT: None})
    assert world.rest() == {TAINT: "a", OWNED: '["dedicated"]'}


def test_from_1_14_a_new_taint_that_would_evict_is_a_problem_until_it_is_withdrawn():
    world = owning_a_taint()
    world.source("kubelet", {TAINT: "a", "taint:new:NoExecute": ""})
    assert "taint:new:NoExecute" not in world.rest()
    assert (world.report.problem_codes, world.report.notes) == (["TalosStalled"], [])
    world.source("kubelet", {TAINT: "a"})
    world.rest()
    assert world.report.state == "Synced"


def test_from_1_14_a_registered_taint_that_its_driver_clears_is_no_problem():
    world = Talos({"taint:booting:NoExecute": ""})
    world.source("kubelet", {"taint:booting:NoExecute": ""})
    world.rest()
    world.edit({"taint:booting:NoExecute": None})
    assert (world.rest(), world.report.state) == ({}, "Synced")


@pytest.mark.parametrize("version", ["v1.12.6", "v1.14.0"])
def test_a_start_up_taint_that_talos_lists_is_a_problem_though_the_config_is_hidden(version):
    listed = '["node-role.kubernetes.io/control-plane","node.cilium.io/agent-not-ready"]'
    world = Talos({CONTROL_PLANE: "", OWNED: listed}, version=version)
    assert world.rest() == {CONTROL_PLANE: "", OWNED: listed}
    assert world.report.problem_codes == ["TalosStalled"]
    world.edit({OWNED: None})
    world.rest()
    assert world.report.state == "Synced"


def test_a_control_plane_cannot_stall_so_what_its_node_lacks_is_not_in_node_taints():
    role = "node-role.kubernetes.io/control-plane"
    own = {f"label:{role}": "", "annotation:talos.dev/owned-labels": f'["{role}"]'}
    world = Talos(own | {OWNED: '["node.cilium.io/agent-not-ready"]'})
    world.rest()
    world.source("kubelet", {"taint:new:NoExecute": ""})
    assert world.rest() == own
    assert (world.report.state, world.report.notes) == ("Synced", [])


def gated_with_a_rule_on_a_label(**values):
    world = Talos({GATE: ""} | values, version="v1.12.6")
    nodes = {"labels": {"matchLabels": {"pool": "batch"}}}
    world.rule("batch", nodes, taints=[{"key": "dedicated", "value": "a", "effect": "NoSchedule"}])
    return world


def test_the_gate_waits_for_the_labels_that_talos_sets_after_registration():
    world = gated_with_a_rule_on_a_label()
    assert GATE in world.run(8)
    world.edit({"label:pool": "batch", "annotation:talos.dev/owned-labels": '["pool"]'})
    assert world.run(1).keys() & {GATE, TAINT} == {TAINT}


def test_the_gate_waits_for_talos_ten_seconds_at_most_and_not_once_it_has_synced():
    assert GATE not in gated_with_a_rule_on_a_label().run(11)
    synced = {"label:rack": "1", "annotation:talos.dev/owned-labels": '["rack"]'}
    assert GATE not in gated_with_a_rule_on_a_label(**synced).run(1)


@pytest.mark.parametrize("successor", ["cloud-init", "file:/etc/nodemeta/a.yaml", "override"])
def test_a_taint_that_another_source_takes_over_is_never_off(successor):
    world = Talos({TAINT: "a", OWNED: '["dedicated"]'}, version="v1.9.6")
    world.configure({TAINT: "a"})
    if successor == "override":
        world.override(taints=[{"key": "dedicated", "value": "a", "effect": "NoSchedule"}])
    else:
        world.source(successor, {TAINT: "a"})
    world.rest()
    world.configure({})
    assert world.rest() == {TAINT: "a"}
    assert all(TAINT in values for _, values in world.versions)


def test_a_platform_file_that_has_gone_is_a_failure_and_not_an_empty_platform(tmp_path):
    shutil.copytree(SAMPLES / "hosts/talos-1.9", tmp_path, dirs_exist_ok=True)
    seen = talos.read(Host(str(tmp_path))).parts
    (tmp_path / talos.PLATFORM.lstrip("/")).unlink()
    assert talos.PLATFORM in marks.disappearance(talos.read(Host(str(tmp_path))), seen)


async def test_a_bug_in_the_api_client_fails_only_that_source(monkeypatch):
    monkeypatch.setattr(talosconfig, "tls_context", lambda path: {}["CANARY"])
    answered = asyncio.Event()
    api = TalosApi(("", 0), "", (), answered.set, admin=True)
    running = asyncio.create_task(api.run())
    await asyncio.wait_for(answered.wait(), 10)
    assert (api.reading.state, running.done()) == ("failed", False)
    assert "CANARY" not in api.reading.reason
    running.cancel()


def test_a_stale_key_is_struck_though_the_config_is_hidden():
    world = Talos({OWNED: '["dedicated","kept"]', "taint:kept:NoSchedule": ""}, version="v1.12.6")
    world.override(taints=[{"key": "dedicated", "effect": "NoSchedule"}])
    assert world.rest() == {TAINT: "", OWNED: '["kept"]', "taint:kept:NoSchedule": ""}


def test_a_start_up_taint_that_talos_owns_is_left_to_its_driver():
    world = Talos({START_UP: "", OWNED: '["node.cilium.io/agent-not-ready"]'})
    world.configure({START_UP: ""})
    assert START_UP in world.rest()


@pytest.mark.parametrize(
    ("field", "problems"),
    {
        START_UP: ["TalosStalled"],
        "taint:example.com/gate:NoSchedule": ["TalosStalled"],
        "taint:dedicated:NoExecute": ["TalosStalled"],
        CONTROL_PLANE: [],
        TAINT: [],
    }.items(),
)
def test_a_taint_that_the_agent_will_not_add_is_a_problem(field, problems):
    world = Talos({}, gate="example.com/gate")
    world.configure({field: ""})
    world.rest()
    assert world.report.problem_codes == problems


@pytest.mark.parametrize(("version", "names_taints"), [("v1.13.9", True), ("v1.14.0-rc.1", False)])
def test_the_note_names_only_what_is_not_read(host, version, names_taints):
    found = host({"/etc/os-release": f"ID=talos\nVERSION_ID={version}\n"})
    assert ("nodeTaints" in str(found)) == names_taints
