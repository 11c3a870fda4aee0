"""One management cluster with Cluster API's controllers, and two workload clusters."""

from types import SimpleNamespace

import pytest
import yaml

from tests.lab import cluster_api as capi
from tests.lab.cluster import Cluster
from tests.lab.cluster_api import BOOTSTRAP, CONTROL_PLANE, CORE, INFRASTRUCTURE, document
from tests.lab.processes import until
from tests.real.cluster_api.management import Providers, start_manager

VERSION = "v1.34.1"
ENDPOINT = {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": 6443}}
ROLE = "node-role.kubernetes.io/batch"
OAK_WORKERS = f"{capi.collection(CORE, 'MachineDeployment', 'a')}/oak-md"
OAK = f"{capi.collection(CORE, 'Cluster', 'a')}/oak"
OAK_CONTROL_PLANE = f"{capi.collection(CONTROL_PLANE, 'KubeadmControlPlane', 'a')}/oak-cp"
PAUSED = "cluster.x-k8s.io/paused"


def machine_template(path):
    return document(INFRASTRUCTURE, "LabMachineTemplate", path, {"template": {"spec": {"cpus": 2}}})


def oak():
    """A Cluster whose objects are all written out."""
    references = {
        "infrastructureRef": capi.reference(INFRASTRUCTURE, "LabCluster", "oak"),
        "controlPlaneRef": capi.reference(CONTROL_PLANE, "KubeadmControlPlane", "oak-cp"),
    }
    machines = {"infrastructureRef": capi.reference(INFRASTRUCTURE, "LabMachineTemplate", "small")}
    control_plane = {"version": VERSION, "machineTemplate": {"spec": machines}}
    workers = capi.workers("oak", {"example.com/pool": "general"}, "oak-cpu")
    return [
        document(CORE, "Cluster", "a/oak", references, labels=capi.FOLLOW),
        document(INFRASTRUCTURE, "LabCluster", "a/oak", ENDPOINT),
        document(CONTROL_PLANE, "KubeadmControlPlane", "a/oak-cp", control_plane),
        machine_template("a/small"),
        capi.kubeadm_template("a/oak-cpu", "example.com/kind=cpu,example.com/disk=hdd"),
        document(CORE, "MachineDeployment", "a/oak-md", workers),
    ]


def template_reference(api_version, kind, name):
    return {"templateRef": {"apiVersion": api_version, "kind": kind, "name": name}}


def standard_class():
    machines = template_reference(INFRASTRUCTURE, "LabMachineTemplate", "small")
    control_plane = template_reference(CONTROL_PLANE, "KubeadmControlPlaneTemplate", "standard")
    compute = {
        "class": "compute",
        "metadata": {"labels": {"example.com/size": "normal"}},
        "bootstrap": template_reference(BOOTSTRAP, "KubeadmConfigTemplate", "compute"),
        "infrastructure": machines,
    }
    spec = {
        "infrastructure": template_reference(INFRASTRUCTURE, "LabClusterTemplate", "standard"),
        "controlPlane": control_plane
        | {"machineInfrastructure": machines, "metadata": {"labels": {"example.com/by": "class"}}},
        "workers": {"machineDeployments": [compute]},
    }
    labels = {"example.com/by": "template", "example.com/etcd": "local"}
    settings = {
        "machineTemplate": {"metadata": {"labels": labels}},
        "kubeadmConfigSpec": capi.kubeadm_settings("example.com/tier=control"),
    }
    cluster_template = {"template": {"spec": ENDPOINT}}
    return [
        machine_template("classes/small"),
        capi.kubeadm_template("classes/compute", "example.com/kind=compute"),
        document(INFRASTRUCTURE, "LabClusterTemplate", "classes/standard", cluster_template),
        document(
            CONTROL_PLANE,
            "KubeadmControlPlaneTemplate",
            "classes/standard",
            {"template": {"spec": settings}},
        ),
        document(CORE, "ClusterClass", "classes/standard", spec),
    ]


def elm(labels):
    """A Cluster that is made from a class in another namespace."""
    entry = {"class": "compute", "name": "web", "replicas": 1, "metadata": {"labels": labels}}
    topology = {
        "classRef": {"name": "standard", "namespace": "classes"},
        "version": VERSION,
        "workers": {"machineDeployments": [entry]},
    }
    return document(CORE, "Cluster", "b/elm", {"topology": topology}, labels=capi.FOLLOW)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with (
        Cluster(folder / "management") as management,
        Cluster(folder / "oak") as first,
        Cluster(folder / "elm") as second,
    ):
        manager = start_manager(management)
        workloads = {"oak": first, "elm": second}
        for workload in workloads.values():
            workload.install()
        secrets = capi.kubeconfig_secret("a/oak", first), capi.kubeconfig_secret("b/elm", second)
        capi.apply(management, *secrets, *standard_class(), *oak(), elm({"example.com/app": "web"}))
        try:
            with Providers(management, workloads) as providers:
                until(lambda: len(providers.machines) == 2, 180, lambda: manager.log[-5000:])
                yield SimpleNamespace(management=management, providers=providers, **workloads)
        finally:
            manager.stop()


@pytest.fixture
def controller(fleet, tmp_path):
    with capi.Controller(fleet.management, tmp_path / "controller.log") as controller:
        controller.await_states({"a/oak": "Synced", "b/elm": "Synced"})
        yield controller
    assert "CANARY" not in controller.log


def newest(fleet, cluster):
    return fleet.providers.machines_of(cluster)[-1]


def await_labels(machine, wanted):
    """`wanted` has every label under example.com/, without that prefix."""

    def own():
        labels = machine.labels.items()
        return {key[12:]: value for key, value in labels if key.startswith("example.com/")}

    machine.until(lambda: own() == wanted, 120)


def edit_workers(fleet, **template):
    fleet.management.request("PATCH", OAK_WORKERS, {"spec": {"template": template}})


def test_editing_a_template_is_enough_in_both_clusters(fleet, controller):
    await_labels(newest(fleet, "oak"), {"pool": "general", "kind": "cpu", "disk": "hdd"})
    await_labels(newest(fleet, "elm"), {"app": "web", "size": "normal", "kind": "compute"})

    edit_workers(fleet, metadata={"labels": {"example.com/pool": "batch"}})
    capi.apply(fleet.management, capi.kubeadm_template("a/oak-cpu", "example.com/kind=cpu"))
    capi.apply(fleet.management, elm({"example.com/size": "big"}))
    await_labels(newest(fleet, "oak"), {"pool": "batch", "kind": "cpu"})
    await_labels(newest(fleet, "elm"), {"size": "big", "kind": "compute"})
    assert len(fleet.providers.machines) == 2  # No machine was replaced,
    assert ".ms." not in controller.log  # and no MachineSet had a rule of its own meanwhile.


def test_a_class_is_read_from_files_as_cluster_api_applies_it(fleet):
    manifests = yaml.safe_dump_all([*standard_class(), elm({})])
    rules = yaml.safe_load_all(fleet.elm.plugin("import", "-f", "-", stdin=manifests).stdout)
    foreseen = {}
    for rule in sorted(rules, key=lambda each: each["spec"].get("priority", 0)):
        if ".control-plane." in rule["metadata"]["name"]:
            foreseen |= rule["spec"]["labels"]
    path = capi.collection(CONTROL_PLANE, "KubeadmControlPlane", "b")
    made = fleet.management.get(path)["items"][0]["spec"]["machineTemplate"]["metadata"]["labels"]
    made = {key: value for key, value in made.items() if key.startswith("example.com/")}
    assert made == {"example.com/by": "class", "example.com/etcd": "local"}
    assert foreseen == made | {"example.com/tier": "control"}


def test_each_machine_set_keeps_its_own_labels_through_a_rollout(fleet, controller):
    edit_workers(fleet, metadata={"labels": {"example.com/pool": "batch"}})
    capi.apply(fleet.management, capi.kubeadm_template("a/oak-cpu", "example.com/kind=cpu"))
    old = newest(fleet, "oak")
    await_labels(old, {"pool": "batch", "kind": "cpu"})
    settled = {"capi.a.md.oak-md", "capi.a.md.oak-md.bootstrap"}
    controller.until(lambda: fleet.oak.rule_names() == settled)
    since = old.version

    # As Helm renames a template: the old one is deleted in the same moment.
    fleet.providers.boot_ready = False
    gpu = capi.kubeadm_template("a/oak-gpu", "example.com/kind=gpu,example.com/gpu=l4")
    capi.apply(fleet.management, gpu)
    edit_workers(fleet, spec={"bootstrap": {"configRef": {"name": "oak-gpu"}}})
    fleet.management.request("DELETE", capi.path_of(gpu).replace("oak-gpu", "oak-cpu"))
    controller.until(lambda: newest(fleet, "oak") is not old)
    new = newest(fleet, "oak")
    await_labels(new, {"pool": "batch", "kind": "gpu", "gpu": "l4"})

    # Cluster API itself gives an edit of the machine template's metadata to every MachineSet.
    edit_workers(fleet, metadata={"labels": {"example.com/pool": "mixed"}})
    await_labels(new, {"pool": "mixed", "kind": "gpu", "gpu": "l4"})
    await_labels(old, {"pool": "mixed", "kind": "cpu"})
    for version in old.history(since):
        labels = version["metadata"]["labels"]
        assert (labels.get("example.com/kind"), labels.get("example.com/gpu")) == ("cpu", None)

    fleet.providers.mark_ready(new)
    controller.until(lambda: fleet.oak.rule_names() == settled)
    old.stop()
    machines = fleet.management.get(capi.collection(CORE, "Machine", "a"))["items"]
    assert [each["metadata"]["name"] for each in machines] == [new.name]
    new.sync()
    await_labels(new, {"pool": "mixed", "kind": "gpu", "gpu": "l4"})


@pytest.mark.parametrize(
    ("pause", "resume"),
    [
        ({"spec": {"paused": True}}, {"spec": {"paused": False}}),
        (
            {"metadata": {"annotations": {PAUSED: ""}}},
            {"metadata": {"annotations": {PAUSED: None}}},
        ),
    ],
    ids=["spec", "annotation"],
)
def test_the_edits_of_a_paused_deployment_arrive_only_once_it_is_resumed(
    fleet, controller, pause, resume
):
    machine, staged = newest(fleet, "oak"), f"staged-{next(iter(pause))}"
    rules = fleet.oak.rule_names()
    fleet.management.request("PATCH", OAK_WORKERS, pause)
    edit_workers(fleet, metadata={"labels": {"example.com/pool": staged}})
    controller.await_states({"a/oak": "Paused"})

    # The control plane's later edit arrives, so the controller has seen the deployment's too.
    control_plane = {"machineTemplate": {"metadata": {"labels": {"example.com/mark": staged}}}}
    fleet.management.request("PATCH", OAK_CONTROL_PLANE, {"spec": control_plane})
    controller.until(lambda: staged in rule_labels(fleet, "capi.a.kcp.oak-cp").values())
    assert fleet.oak.rule_names() == rules | {"capi.a.kcp.oak-cp"}
    assert staged not in rule_labels(fleet, "capi.a.md.oak-md").values()

    fleet.management.request("PATCH", OAK_WORKERS, resume)
    machine.until(lambda: machine.labels["example.com/pool"] == staged, 90)
    controller.await_states({"a/oak": "Synced"})


def rule_labels(fleet, name):
    rule = fleet.oak.get(f"/apis/nodemeta.io/v1alpha1/nodemetarules/{name}") or {}
    return rule.get("spec", {}).get("labels", {})


def test_after_one_import_cluster_api_has_the_last_word_on_keys_that_it_syncs(fleet):
    machine = newest(fleet, "oak")
    taint = {"key": "example.com/batch", "effect": "NoSchedule", "propagation": "Always"}
    edit_workers(fleet, metadata={"labels": {ROLE: "one"}}, spec={"taints": [taint]})
    machine.until(lambda: machine.labels.get(ROLE) == "one", 90)
    machine.until(lambda: "example.com/batch:NoSchedule" in machine.taints, 90)
    manifest = yaml.safe_dump(fleet.management.get(OAK_WORKERS))
    fleet.oak.plugin("import", "-f", "-", "--apply", "--yes", stdin=manifest)
    machine.await_state(ROLE, "Applied")

    edit_workers(fleet, metadata={"labels": {ROLE: "two"}})
    machine.until(lambda: machine.labels.get(ROLE) == "two", 90)
    machine.await_state(ROLE, "Released")

    since = machine.version
    edit_workers(fleet, metadata={"labels": {ROLE: None}}, spec={"taints": None})
    machine.until(lambda: ROLE not in machine.labels and not machine.taints, 90)
    machine.sync()
    roles = [each["metadata"]["labels"].get(ROLE) for each in machine.history(since)]
    assert "one" not in roles
    assert (machine.labels.get(ROLE), machine.taints, machine.problems) == (None, set(), "")


def test_a_cluster_that_is_moved_away_keeps_its_rules(fleet, controller):
    """The steps of `clusterctl move` in the cluster that it leaves."""
    rules = fleet.oak.rule_names()
    fleet.management.request("PATCH", OAK, {"spec": {"paused": True}})
    for path in (OAK_WORKERS, OAK):
        fleet.management.request("PATCH", path, {"metadata": {"finalizers": None}})
        fleet.management.request("DELETE", path)
        if path == OAK_WORKERS:
            controller.await_states({"a/oak": "Paused"})
    controller.until(lambda: "a/oak" not in controller.states)

    capi.apply(fleet.management, elm({"example.com/size": "huge"}))
    await_labels(newest(fleet, "elm"), {"size": "huge", "kind": "compute"})
    assert fleet.oak.rule_names() == rules != set()
