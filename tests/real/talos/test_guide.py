"""Each way in docs/guides/talos.md, with a role and a taint added, edited and removed."""

import re

import pytest
import yaml

from nodemeta.core.model.resources import RULES
from tests.lab import ROOT
from tests.lab.cluster import taint, taint_texts
from tests.real.talos.worker import talosctl

ROLE = "node-role.kubernetes.io/batch"
# A role's value and a taint, as added, edited and removed.
STEPS = (
    ("", "dedicated=batch:NoSchedule"),
    ("new", "dedicated=new:NoSchedule"),
    ("new", "dedicated=new:PreferNoSchedule"),
    (None, None),
)
GET_BACK = "annotate node worker-1 talos.dev/owned-labels- talos.dev/owned-taints-"
GUIDE = (ROOT / "docs/guides/talos.md").read_text()


def labels_of(role):
    return {} if role is None else {ROLE: role}


def as_spec(role, taint_text):
    return {"labels": labels_of(role), "taints": [taint(taint_text)] if taint_text else []}


def as_node_taints(taint_text):
    return dict([taint_text.split("=")]) if taint_text else {}


def await_step(worker, role, taint_text):
    machine = worker.machine
    expected = (role, {taint_text} - {None})
    worker.until(lambda: (machine.labels.get(ROLE), machine.taints) == expected)
    worker.assert_both_rest()
    assert (machine.labels.get(ROLE), machine.taints) == expected
    machine.until(lambda: machine.report["state"] == "Synced")


def test_talosctl_accepts_the_examples(tmp_path):
    blocks = re.findall(r"```yaml\n(.*?)```", GUIDE, re.DOTALL)
    examples = [block for block in blocks if "machine" in yaml.safe_load(block)]
    assert len(examples) == 5
    for example in examples:
        kind = "controlplane" if "kubernetesTalosAPIAccess" in example else "worker"
        (tmp_path / "patch.yaml").write_text(example)
        generate = f"gen config lab https://127.0.0.1:6443 -t {kind} -o config.yaml --force"
        talosctl(*generate.split(), "--config-patch=@patch.yaml", cwd=tmp_path)
        assert "is valid" in talosctl("validate", "-c", "config.yaml", "-m", "metal", cwd=tmp_path)


def test_a_rule_that_selects_on_a_label_of_talos(cluster, boot):
    worker = boot((1, 12), nodeLabels={"example.com/pool": "batch"})
    worker.start_agent()
    nodes = {"labels": {"matchLabels": {"example.com/pool": "batch"}}}
    for step in STEPS:
        cluster.rule("batch", nodes, **as_spec(*step))
        await_step(worker, *step)


def test_the_gate_stays_until_talos_has_set_the_label_that_a_rule_selects(cluster, boot):
    nodes = {"labels": {"matchLabels": {"example.com/pool": "batch"}}}
    cluster.rule("batch", nodes, **as_spec(*STEPS[0]))
    worker = boot((1, 12))
    machine = worker.machine
    machine.change_taints(add=["nodemeta.io/uninitialized:NoSchedule"])
    since = machine.version
    worker.start_agent()
    worker.configure(nodeLabels={"example.com/pool": "batch"})
    await_step(worker, *STEPS[0])
    assert all(map(taint_texts, machine.history(since)))


def test_a_drop_in_file(boot):
    worker = boot((1, 12))
    worker.start_agent()
    for step in STEPS:
        worker.machine.write("/var/lib/nodemeta/role.yaml", as_spec(*step))
        await_step(worker, *step)


def test_an_import_frees_the_worker_and_its_keys_can_be_taken_back(cluster, boot):
    added, *later = STEPS
    worker = boot((1, 12), nodeLabels={ROLE: "", "rack": "r1"}, nodeTaints=as_node_taints(added[1]))
    machine = worker.machine
    worker.start_agent()
    worker.await_stall()
    cluster.plugin("import", "-f", worker.config_file, "--nodes=worker-1", "--apply", "--yes")
    await_step(worker, *added)
    assert (worker.owned("labels"), worker.owned("taints")) == ([ROLE, "rack"], ["dedicated"])

    since = machine.version
    worker.configure(nodeLabels={"rack": "r1"}, nodeTaints={})
    worker.await_stall()
    assert f"$ kubectl {GET_BACK}" in GUIDE
    cluster.kubectl(*GET_BACK.split())
    await_step(worker, *added)
    assert (worker.owned("labels"), worker.owned("taints")) == (["rack"], [])
    for node in machine.history(since):
        assert (node["metadata"]["labels"][ROLE], taint_texts(node)) == ("", {added[1]})

    for step in later:
        spec = as_spec(*step) | {"labels": {ROLE: step[0]}}
        cluster.request("PATCH", f"{RULES}/talos.worker-1", {"spec": spec})
        await_step(worker, *step)


@pytest.mark.parametrize(("version", "role"), [((1, 9), None), ((1, 12), "os:admin")])
def test_the_machine_config_as_a_file_or_through_the_api(boot, version, role):
    worker = boot(version, nodeLabels={ROLE: ""}, nodeTaints=as_node_taints(STEPS[0][1]))
    worker.await_stall()
    if role:
        worker.issue(role)
    worker.start_agent(role)
    for role_value, taint_text in STEPS:
        worker.configure(nodeLabels=labels_of(role_value), nodeTaints=as_node_taints(taint_text))
        await_step(worker, role_value, taint_text)
    assert (worker.owned("labels"), worker.owned("taints")) == ([], [])


def test_taints_in_the_kubelets_config_from_1_14(boot):
    worker = boot((1, 14))
    worker.start_agent()
    for _, taint_text in STEPS:
        worker.configure(nodeTaints=as_node_taints(taint_text))
        await_step(worker, None, taint_text)
    assert worker.owned("taints") == []


@pytest.mark.parametrize(
    ("version", "api_role", "role"),
    [((1, 9), None, ""), ((1, 12), "os:admin", ""), ((1, 14), None, None)],
)
def test_what_moves_from_the_config_to_a_rule_is_never_off(cluster, boot, version, api_role, role):
    step = role, STEPS[0][1]
    worker = boot(version)
    machine = worker.machine
    if api_role:
        worker.issue(api_role)
    worker.start_agent(api_role)
    worker.configure(nodeLabels=labels_of(role), nodeTaints=as_node_taints(step[1]))
    await_step(worker, *step)
    cluster.rule("batch", **as_spec(*step))
    machine.until(lambda: machine.field("dedicated:NoSchedule")["source"] == "rule:batch")

    since = machine.version
    worker.configure(nodeLabels={}, nodeTaints={})
    await_step(worker, *step)
    assert (worker.owned("labels"), worker.owned("taints")) == ([], [])
    for node in machine.history(since):
        assert (node["metadata"]["labels"].get(ROLE), taint_texts(node)) == (role, {step[1]})

    cluster.kubectl("delete", "nodemetarule", "batch")
    await_step(worker, None, None)
