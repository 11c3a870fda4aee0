"""Helm's client-side upgrade and `kubectl edit` send an emptied key as a removal."""

import time

import pytest
import yaml

from nodemeta.core.model.resources import RULES
from tests.lab import tools
from tests.lab.processes import until

WIDENED = "nodemeta.io/widened"
CLIENT_SIDE, SERVER_SIDE = "--server-side=false", "--server-side=true"
NARROW = {
    "nodes": {
        "names": ["db-1"],
        "labels": {
            "matchLabels": {"pool": "db", "site": "fra"},
            "matchExpressions": [{"key": "ssd", "operator": "Exists"}],
        },
        "facts": {"os.id": "talos", "cloud.zone": "a"},
        "when": "node.arch == 'amd64'",
    },
    "table": {"key": "{{ node.name }}", "rows": {"db-1": {"rack": "r1"}}},
    "rollout": {"over": "1h", "percent": 10},
    "priority": 0,
}
CONDITIONS = [
    ("nodes", "names"),
    ("nodes", "labels", "matchLabels", "pool"),
    ("nodes", "labels", "matchExpressions"),
    ("nodes", "facts", "os.id"),
    ("nodes", "when"),
    ("table",),
    ("rollout", "over"),
    ("rollout", "percent"),
]
WIDE = NARROW | {"nodes": {"facts": {"os.id": "talos"}}}


def emptied(spec, path):
    key, *rest = path
    return spec | {key: emptied(spec[key], rest) if rest else None}


def stored(cluster):
    return cluster.get(f"{RULES}/db")["spec"]


class Release:
    """A chart that holds one rule."""

    def __init__(self, cluster, directory, name):
        self._cluster, self._chart, self._name = cluster, directory, name
        (directory / "templates").mkdir()
        (directory / "Chart.yaml").write_text("{apiVersion: v2, name: rules, version: 1.0.0}")
        (directory / "templates/rule.yaml").write_text('{{ .Files.Get "rule.yaml" }}')

    def upgrade(self, how, spec, annotations=()):
        rule = {"apiVersion": "nodemeta.io/v1alpha1", "kind": "NodeMetaRule", "spec": spec}
        rule["metadata"] = {"name": "db", "annotations": dict(annotations)}
        (self._chart / "rule.yaml").write_text(yaml.safe_dump(rule))
        return self._helm("upgrade", "--install", self._name, self._chart, how)

    def roll_back(self):
        return self._helm("rollback", self._name, "1")

    def _helm(self, *arguments):
        return self._cluster.run(tools.program("helm"), *arguments, check=False)


def edit(cluster, directory, spec, annotations=()):
    """Leaves what the editor last showed, a refusal included, in the file `shown`."""
    rule = cluster.get(f"{RULES}/db") | {"spec": spec}
    del rule["metadata"]["managedFields"]
    rule["metadata"].setdefault("annotations", {}).update(annotations)
    (directory / "edited").write_text(yaml.safe_dump(rule))
    env = {"KUBE_EDITOR": "sh -c 'cp $0 shown; cp edited $0'", "TMPDIR": str(directory)}
    return cluster.kubectl("edit", "nmrule", "db", env=env, cwd=directory, check=False)


@pytest.fixture(autouse=True)
def _guard_is_loaded(cluster):
    rule = {"apiVersion": "nodemeta.io/v1alpha1", "kind": "NodeMetaRule"}
    rule |= {"metadata": {"name": "probe"}, "spec": emptied(NARROW, ["table"])}
    until(lambda: cluster.send("POST", f"{RULES}?dryRun=All", rule).status == 422)


def test_kubectl_edit_removes_a_condition_only_if_it_says_so(cluster, tmp_path):
    cluster.rule("db", **NARROW)
    for path in CONDITIONS:
        refusal = edit(cluster, tmp_path, emptied(NARROW, path))
        assert (refusal.returncode, stored(cluster)) == (1, NARROW), path
        assert ".".join(["spec", *path]) in (tmp_path / "shown").read_text()

    assert edit(cluster, tmp_path, WIDE, {WIDENED: "every Talos machine"}).returncode == 0
    assert edit(cluster, tmp_path, NARROW).returncode == 0
    assert edit(cluster, tmp_path, WIDE).returncode == 1  # The annotation served once.

    at_once_for_all = {"nodes": {"all": True}, "table": NARROW["table"], "priority": 0}
    assert edit(cluster, tmp_path, at_once_for_all).returncode == 0
    assert stored(cluster) == at_once_for_all


def test_a_client_side_helm_upgrade_removes_a_condition_only_if_it_says_so(cluster, tmp_path):
    release = Release(cluster, tmp_path, "client-side")
    assert release.upgrade(CLIENT_SIDE, WIDE).returncode == 0
    assert release.upgrade(CLIENT_SIDE, NARROW).returncode == 0
    refusal = release.upgrade(CLIENT_SIDE, emptied(NARROW, ["nodes", "names"]))
    assert "spec.nodes.names" in refusal.stderr
    assert (refusal.returncode, stored(cluster)) == (1, NARROW)

    assert release.upgrade(CLIENT_SIDE, WIDE, {WIDENED: "every Talos machine"}).returncode == 0
    assert stored(cluster) == WIDE


def test_a_client_side_rollback_past_a_new_condition_works_after_kubectl_patch(cluster, tmp_path):
    release = Release(cluster, tmp_path, "rolled-back")
    before = NARROW | {"nodes": {"names": ["db-1"]}}
    after = NARROW | {"nodes": {"names": ["db-1"], "when": "false"}}
    release.upgrade(CLIENT_SIDE, before)
    release.upgrade(CLIENT_SIDE, after)
    assert (release.roll_back().returncode, stored(cluster)) == (1, after)
    cluster.kubectl("patch", "nmrule/db", "--type=merge", "-p", "spec: {nodes: {when: null}}")
    assert (release.roll_back().returncode, stored(cluster)) == (0, before)


def test_server_side_helm_sends_the_null_and_so_needs_no_annotation(cluster, tmp_path):
    release = Release(cluster, tmp_path, "server-side")
    assert release.upgrade(SERVER_SIDE, NARROW).returncode == 0
    installed = time.time()
    for how in (CLIENT_SIDE, SERVER_SIDE):
        assert release.upgrade(how, emptied(NARROW, ["nodes", "names"])).returncode == 1
    until(lambda: int(time.time()) > installed)  # The times in managedFields are whole seconds.
    assert (release.upgrade(SERVER_SIDE, WIDE).returncode, stored(cluster)) == (0, WIDE)
