"""Who has the last word on a field: releases, `reapply`, and what an override leaves behind."""

import pytest

from nodemeta.core.model import ledger
from nodemeta.core.model.inputs import State
from nodemeta.core.model.readings import Reading
from nodemeta.core.model.reasons import Code
from nodemeta.core.model.report import NodeState
from nodemeta.core.model.resources import IMPORTED_FROM
from nodemeta.core.model.times import timestamp
from tests.unit.world import EPOCH, World

A, B, T = "label:a", "label:b", "taint:t:NoSchedule"
EVICT, GPU = "taint:e:NoExecute", "label:nvidia.com/gpu.deploy.device-plugin"
TAINT = [{"key": "t", "effect": "NoSchedule"}]
FILE = "file:/etc/nodemeta/a.yaml"


def reapply(world, request, *fields):
    world.override(reapply={"id": request, "nodeUID": world.node.metadata.uid, "fields": fields})


@pytest.mark.parametrize("edit", ["platform", None])
def test_the_kubelets_label_yields_until_its_file_has_a_new_value(edit):
    world = World({A: "1"})
    world.source("kubelet", {A: "1"})
    world.rest()
    world.edit({A: edit})
    assert world.rest().get(A) == edit
    assert world.status(A).state == State.RELEASED
    world.source("kubelet", {A: "2"})
    assert world.rest() == {A: "2"}
    world.source("kubelet", {A: "1"})
    assert world.rest() == {A: "1"}


def test_what_rke2_would_put_back_is_repaired_unless_an_operator_flips_it_by_design():
    world = World({A: "1", GPU: "true"})
    world.source("rke2", {A: "1", GPU: "true"}, distro_managed=True)
    world.rest()
    world.edit({A: "2", GPU: "paused-for-mig-change"})
    assert world.rest() == {A: "1", GPU: "paused-for-mig-change"}


def test_noexecute_in_a_running_nodes_config_waits_for_reapply_which_is_served_once():
    world = World()
    world.source("k3s")
    world.rest()
    world.source("k3s", {EVICT: ""}, once=True)
    assert world.rest() == {}
    assert world.status(EVICT).code == Code.FOR_NEXT_REGISTRATION
    reapply(world, "first", EVICT)
    assert world.run() == {EVICT: ""}
    world.edit({EVICT: None})
    world.restart()
    assert world.rest() == {}
    world.register()
    assert world.rest() == {}


def test_a_new_value_of_noexecute_in_the_config_leaves_the_taint_that_stands():
    world = World()
    world.source("kubelet", {EVICT: "1"})
    world.rest()
    reapply(world, "first", EVICT)
    world.rest()
    world.source("kubelet", {EVICT: "2"})
    assert world.rest() == {EVICT: "1"}


@pytest.mark.parametrize(("away", "after"), [(1, {}), (3000, {}), (4000, {T: ""})])
def test_a_cleared_taint_stays_cleared_for_an_hour_under_any_name(away, after):
    world = World()
    world.rule("old", taints=TAINT, policy="Once")
    world.rest()
    world.edit({T: None})
    world.rest()
    world.rules.items.clear()
    world.run(away)
    world.source(FILE, {T: ""}, once=True)
    assert world.rest() == after


@pytest.mark.parametrize("who", ["always", "override"])
def test_a_release_binds_neither_always_nor_the_override(who):
    world = World()
    world.rule("once", taints=TAINT, policy="Once")
    world.rest()
    world.edit({T: None})
    world.rules.items.clear()
    world.rest()
    if who == "always":
        world.rule("always", taints=TAINT)
    else:
        world.override(taints=TAINT, policy="Once")
    assert world.rest() == {T: ""}


@pytest.mark.parametrize("then", [{}, {"ignoreSources": ["*"]}])
def test_a_start_up_taint_never_comes_back_as_the_former_value(then):
    cilium = {"key": "node.cilium.io/agent-not-ready", "effect": "NoExecute"}
    world = World({f"taint:{cilium['key']}:NoExecute": ""})
    world.override(absent={"taints": [cilium]})
    world.rest()
    world.override(**then)
    assert world.rest() == {}


def test_a_key_edited_out_of_an_adopting_rule_goes_once_though_the_config_has_it():
    world = World({A: "1", B: "1"})
    world.source("rke2", {A: "1", B: "1"}, distro_managed=True)
    world.rule("imported", labels={"a": "1", "b": "1"}, adopt=True)
    world.rest()
    world.rule("imported", labels={"b": "1"}, adopt=True)
    assert world.rest() == {B: "1"}
    assert world.status(A).code == Code.REMOVED_FROM_RULE
    world.rules.items.clear()
    assert world.rest() == {B: "1"}
    world.edit({A: "1"})  # As RKE2 does at its next start.
    assert world.rest() == {A: "1", B: "1"}


@pytest.mark.parametrize("edit", ["2", None])
def test_cluster_apis_word_stands_on_a_key_that_it_syncs_itself(edit):
    record = "annotation:cluster.x-k8s.io/labels-from-machine"
    world = World({A: "1", record: "a"})
    world.rule("r", labels={"a": "1"}, adopt=True)
    world.rules.items["r"].metadata.annotations[IMPORTED_FROM] = "cluster-api/machinedeployment/x"
    world.rest()
    assert world.status(A).state == State.APPLIED
    world.edit({A: edit, record: "a" if edit else ""})
    assert world.rest().get(A) == edit
    assert world.report.state == NodeState.SYNCED


def paused_with_a_change_piled_up():
    world = World()
    world.rule("r", labels={"a": "1"})
    world.rest()
    world.override(paused=True)
    world.rule("r")
    world.rest()
    return world


def test_a_pause_outlasts_the_replacing_of_its_override_but_not_its_deletion():
    world = paused_with_a_change_piled_up()
    world.overrides.items.clear()
    world.run(9)
    world.override(paused=True)
    assert world.rest() == {A: "1"}
    world.overrides.items.clear()
    assert world.rest() == {}
    assert world.node.ledger_text is None


def test_a_pause_outlasts_its_crd_and_a_restart_until_a_new_override():
    world = paused_with_a_change_piled_up()
    world.overrides.items.clear()
    world.overrides.definition = "another"
    world.restart()
    assert world.rest() == {A: "1"}
    assert world.report.state == NodeState.PAUSED
    world.override()
    assert world.rest() == {}


def test_ignoring_everything_erases_all_that_is_kept_on_the_node():
    world = World({A: "old"})
    world.source("kubelet", {T: ""})
    world.override(labels={"a": "1"}, ignoreSources=["rule:*"])
    world.rest()
    assert ledger.decode(world.node.ledger_text).override.ignored == ("rule:*",)
    world.override(ignoreSources=["*"])
    assert world.run() == {A: "old"}
    assert world.node.ledger_text is None


def test_a_rule_that_is_not_ignored_is_held_when_the_rules_cannot_be_listed():
    world = World()
    world.rule("kept", labels={"a": "1"})
    world.override(ignoreSources=["rule:[!k]*"])
    world.rest()
    world.rules.items.clear()
    world.rules.error = "forbidden"
    assert world.rest() == {A: "1"}
    assert world.status(A).state == State.HELD


def test_a_new_system_uuid_holds_the_override_on_the_same_node_and_frees_a_new_one():
    world = World()
    world.override(labels={"a": "1"}, systemUUID="m1")
    world.rest()
    world.node.status.node_info.system_uuid = "m2"
    assert world.rest() == {A: "1"}
    assert world.report.problem_codes == [Code.OTHER_MACHINE]
    world.register(machine="m2")
    assert (world.rest(), world.report.state) == ({}, NodeState.SYNCED)


def test_a_directory_that_is_not_there_yet_holds_only_what_it_once_gave():
    world = World()
    awaited = Reading("file:/etc/nodemeta/", "absent", awaited=True)
    world.readings = {"directory": awaited}
    assert (world.rest(), world.report.state) == ({}, NodeState.SYNCED)
    world.readings = {}
    world.source(FILE, {A: "1"})
    world.rest()
    world.readings = {"directory": awaited}
    assert (world.rest(), world.status(A).state) == ({A: "1"}, State.HELD)


def test_an_override_ends_on_time_across_a_restart():
    world = World({A: "old"})
    world.override(labels={"a": "1", "b": "1"}, expires={A: timestamp(EPOCH + 7200)})
    world.run(5000)
    world.restart()
    assert world.run(2199) == {A: "1", B: "1"}
    assert world.run(1) == {A: "old", B: "1"}


def test_an_upgrade_that_reads_a_source_in_another_way_moves_no_field():
    world = World({A: "1"})
    world.source("kubelet", {A: "1"})
    world.rest()
    world.source("kubelet", {T: ""})
    world.readings["kubelet"].parts.append("kubelet/reader:2")
    assert world.rest() == {A: "1"}


def test_a_registered_taint_that_is_tightened_stays_until_its_successor_is_on_the_node():
    loose, strict = "taint:d:NoSchedule", "taint:d:NoExecute"
    world = World({loose: "1"})
    world.source("kubelet", {loose: "1"})
    world.rest()
    world.source("kubelet", {strict: "1"})
    assert world.rest() == {loose: "1"}
    assert (world.status(loose).state, world.status(strict).state) == ("Held", "Released")
    world.override(reapply={"id": "1", "nodeUID": world.node.metadata.uid, "fields": [strict]})
    assert world.rest() == {strict: "1"}
