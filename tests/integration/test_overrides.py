"""`set`, `unset`, `pause`, `resume` and `prune`."""

import signal
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from nodemeta.core.model.resources import OVERRIDES, REPORTS
from tests.lab import ROOT
from tests.lab.processes import until
from tests.lab.proxy import Fault


def overrides(cluster):
    return {each["metadata"]["name"]: each["spec"] for each in cluster.get(OVERRIDES)["items"]}


def test_set_and_unset_say_what_changed_and_who_supplies_it_now(cluster):
    machine = cluster.machine(files={"a.yaml": "labels: {tier: silver}"}, labels={"legacy": "1"})
    assert cluster.plugin(
        "set", "node/node-1", "tier=gold", "legacy-", "role="
    ).stdout.splitlines() == [
        "node-1: - legacy (kept off the Node until `unset`)",
        "node-1: + role=",
        "node-1: ~ tier=gold (was silver)",
    ]
    assert machine.labels == {"tier": "gold", "role": ""}
    assert cluster.plugin("unset", "node-1", "tier", "legacy", "role").stdout.splitlines() == [
        "node-1: + legacy=1 (no source declares it; as it was before)",
        "node-1: - role (no source declares it)",
        "node-1: ~ tier=silver (was gold) (now from file:/etc/nodemeta/a.yaml)",
    ]
    assert (machine.labels, overrides(cluster)) == ({"tier": "silver", "legacy": "1"}, {})


def test_an_annotation_is_split_at_its_first_equals_sign_and_is_no_template(cluster, machine):
    disks = '[{"p":"/a","o":"x=1"},{"p":"/b"}]'
    cluster.plugin(
        "set",
        "node-1",
        "--annotation",
        f"example.com/disks={disks}",
        "--annotation",
        "text={{ os.id }}-",
    )
    assert machine.annotations == {"example.com/disks": disks, "text": "{{ os.id }}-"}


def test_a_selector_a_dry_run_and_a_question_before_evicting(cluster):
    machines = [
        cluster.machine(f"n{number}", labels={"pool": pool}) for number, pool in enumerate("aab")
    ]
    evict = ("set", "-l", "pool=a", "--taint", "drain:NoExecute")
    assert (
        "2 Nodes: + taint drain:NoExecute [evicts Pods]   [n0, n1]"
        in cluster.plugin(*evict, "--dry-run").stdout
    )
    assert "nothing was changed" in cluster.plugin(*evict, stdin="n\n", check=False).stderr
    assert not overrides(cluster)
    cluster.plugin(*evict, stdin="y\n")
    assert [bool(each.taints) for each in machines] == [True, True, False]
    cluster.plugin("unset", "--all", "--everything")
    assert not any(each.taints for each in machines)


def test_set_fails_with_the_cause_if_the_field_does_not_arrive(cluster, machine):
    result = cluster.plugin(
        "set",
        "node-1",
        "--annotation",
        "scheduler.alpha.kubernetes.io/preferAvoidPods=x",
        check=False,
    )
    assert (result.returncode, "Rejected: the server refuses it" in result.stderr) == (1, True)

    machine.stop()
    cluster.mark_ready("node-1", False)
    result = cluster.plugin("set", "node-1", "a=1", "--timeout=1s", check=False)
    assert (result.returncode, result.stderr) == (
        1,
        "error: node-1: the override is stored, but it has no ready agent\n",
    )


def test_a_pause_lets_edits_stand_until_resume(cluster):
    machine = cluster.machine(files={"a.yaml": "labels: {a: 1}"})
    assert cluster.plugin("pause", "node-1", "--reason", "debugging").stdout == "node-1: paused\n"
    machine.label({"a": "2"})
    machine.await_state("a", "Pending")
    assert (machine.labels, machine.metric("nodemeta_paused")) == ({"a": "2"}, 1)
    assert "already paused" in cluster.plugin("pause", "--all", "--reason", "emergency").stdout
    assert "debugging" in cluster.plugin("status", "node-1").stdout
    assert "~ a=1 (was 2)" in cluster.plugin("resume", "node-1").stdout
    assert (machine.labels, overrides(cluster)) == ({"a": "1"}, {})


def test_an_ignored_source_is_let_go_even_if_it_has_failed(cluster):
    config = "/etc/rancher/rke2/config.yaml"
    machine = cluster.machine(files={config: "node-label: [a=1, b=1]"}, labels={"a": "1"})
    machine.write(config, "[")
    machine.await_state("b", "Held")
    cluster.plugin("set", "node-1", "--ignore-source", "rke2")
    assert (machine.labels, machine.report["state"]) == ({"a": "1"}, "Synced")
    machine.write(config, "node-label: [a=1, b=1]")
    cluster.plugin("unset", "node-1", "--ignore-source", "rke2")
    machine.until(lambda: machine.labels == {"a": "1", "b": "1"})


def test_an_override_returns_to_the_same_machine_only(cluster, machine):
    cluster.plugin("set", "node-1", "a=1")
    machine.reregister()
    machine.until(lambda: machine.labels == {"a": "1"})

    machine.uuid = str(uuid.uuid4())
    machine.reregister()
    machine.settle().sync()
    assert not machine.labels
    assert "pinned to another machine" in cluster.plugin("status", "node-1").stdout
    assert "earlier machine" in cluster.plugin("set", "node-1", "b=1").stderr
    assert machine.labels == {"b": "1"}


def test_unset_over_a_broken_file_holds_the_field(cluster):
    machine = cluster.machine(files={"a.yaml": "labels: {a: 1}"})
    cluster.plugin("set", "node-1", "a=2")
    machine.write("a.yaml", "labels: {")
    machine.until(lambda: machine.problems)
    assert "Held" in cluster.plugin("unset", "node-1", "a").stdout
    assert machine.labels == {"a": "2"}
    machine.write("a.yaml", "labels: {a: 1}")
    machine.until(lambda: machine.labels == {"a": "1"})


def test_prune_deletes_the_overrides_of_nodes_that_are_gone(cluster):
    cluster.machine("here", start=False)
    for name in ("here", "gone"):
        cluster.override(name, labels={"a": "1"})
    assert cluster.plugin("prune", "--dry-run").stdout == "override gone would be deleted\n"
    assert cluster.plugin("prune").stdout == "override gone deleted\n"
    assert overrides(cluster).keys() == {"here"}


@pytest.mark.parametrize("may_post", [True, False])
def test_people_who_set_at_once_lose_nothing(cluster, machine, proxy, may_post):
    people = 3
    everybody_has_read, written = threading.Barrier(people, timeout=30), []

    def hold_first_writes(request):
        if request.method == "POST" and not may_post:  # As where RBAC names the Nodes.
            return Fault(403)
        if request.is_write and len(written) < people:
            written.append(request)
            everybody_has_read.wait()
        return None

    proxy.meddle = hold_first_writes
    for wave in "ab":  # First there is no override, then there is one.
        written.clear()
        with ThreadPoolExecutor(people) as pool:
            list(
                pool.map(
                    lambda n: cluster.plugin(
                        "set", "node-1", f"{wave}{n}=1", "--server", proxy.url
                    ),
                    range(people),
                )
            )
    assert machine.labels.keys() == {"a0", "a1", "a2", "b0", "b1", "b2"}


@pytest.mark.parametrize("how", ["interrupted", "the proxy says no"])
def test_a_fleet_wide_set_that_is_cut_short_says_how_far_it_got_and_can_be_repeated(
    cluster, proxy, how
):
    for number in range(80):
        cluster.machine(f"n{number}", start=False)
    arguments = ["set", "--all", "a=1", "--no-wait"]
    trouble = Fault(delay=1) if how == "interrupted" else Fault(500)
    proxy.meddle = lambda request: trouble if len(proxy.writes) > 20 else None
    with subprocess.Popen(
        ["kubectl", "nodemeta", *arguments, "-s", proxy.url],
        env=cluster.env,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job, such as CI may be, passes on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        if how == "interrupted":
            until(lambda: len(proxy.writes) > 20)
            command.send_signal(signal.SIGINT)
        said = command.stderr.read()
    done = len(overrides(cluster))
    assert 0 < done < 80
    assert (
        said
        == f"error: {how}; {done} of 80 overrides were written, and it is safe to run this again\n"
    )
    assert cluster.plugin(*arguments).stdout == f"{80 - done} overrides written, {done} unchanged\n"


@pytest.mark.once
def test_a_deleted_report_does_not_let_a_label_evict_unasked(cluster, machine):
    taints = [{"key": "drain", "effect": "NoExecute"}]
    selector = {"labels": {"matchLabels": {"pool": "drain"}}}
    cluster.rule("drain", selector, taints=taints, allowEviction=True)
    machine.stop()
    cluster.request("DELETE", f"{REPORTS}/{machine.name}")
    result = cluster.plugin("set", machine.name, "pool=drain", "--no-wait", check=False)
    assert (result.returncode, overrides(cluster)) == (1, {})


@pytest.mark.once
def test_a_node_that_goes_during_a_set_does_not_hide_what_came_of_the_others(
    cluster, machine, proxy
):
    leaving = cluster.machine("leaving", start=False)

    def delete_the_node(request):
        if request.is_write and request.path == OVERRIDES:
            cluster.send("DELETE", leaving.path)

    proxy.meddle = delete_the_node
    result = cluster.plugin("set", "--all", "a=1", "-s", proxy.url, check=False)
    assert (result.returncode, result.stdout) == (1, "1 Node: + a=1   [node-1]\n")
    assert "[leaving]" in result.stderr


@pytest.mark.once
def test_waiting_outlasts_a_server_that_fails_for_a_while(cluster, machine, proxy):
    machine.stop()
    cluster.rule("new", labels={"a": "1"})

    def fail_after_the_first_look(request):
        return Fault(503) if request.path == machine.path and outage.is_set() else None

    outage = threading.Event()
    outage.set()
    proxy.meddle = fail_after_the_first_look
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(cluster.plugin, "wait", "-s", proxy.url)
        until(lambda: sum(request.path == machine.path for request in proxy.requests) > 1)
        outage.clear()
        machine.agent.start()  # From this thread: a process ends with the thread that started it.
        waiting.result()
    assert machine.labels == {"a": "1"}


@pytest.mark.once
def test_an_interruption_does_not_wait_for_a_slow_read(cluster, proxy):
    proxy.meddle = lambda request: Fault(delay=60)
    with subprocess.Popen(
        ["kubectl", "nodemeta", "set", "a,b", "a=1", "-s", proxy.url],
        env=cluster.env,
        stderr=subprocess.DEVNULL,
    ) as command:
        until(lambda: len(proxy.requests) == 2)
        command.terminate()
        assert command.wait(30) == 130


def test_a_team_lead_can_set_their_own_keys_on_their_own_nodes(cluster):
    own, other = cluster.machine("ml-1"), cluster.machine("web-1", start=False)

    def lead(*arguments):
        return cluster.plugin(*arguments, "--as=lead", "--as-group=team-ml", check=False)

    with cluster.applied((ROOT / "manifests/examples/access/team-lead.yaml").read_text()):
        probe = {
            "apiVersion": "nodemeta.io/v1alpha1",
            "kind": "NodeMetaOverride",
            "metadata": {"name": "ml-2"},
            "spec": {"paused": True},
        }
        headers = {
            "Impersonate-User": "lead",
            "Impersonate-Group": "team-ml",
            "Content-Type": "application/apply-patch+yaml",
        }
        until(
            lambda: (
                b"may not pause"
                in cluster.send(
                    "PATCH", f"{OVERRIDES}/ml-2?dryRun=All&fieldManager=a", probe, headers=headers
                ).data
            )
        )

        assert (
            lead("set", "ml-1", "ml.example.com/job=a").stdout == "ml-1: + ml.example.com/job=a\n"
        )
        cluster.plugin("set", "ml-1", "tier=gold")
        for arguments, refusal in (
            (["set", "ml-1", "--taint", "all:NoSchedule"], "only keys under ml.example.com/"),
            (["unset", "ml-1", "--everything"], "only keys under ml.example.com/"),
            (["set", "ml-1,web-1", "ml.example.com/job=b"], "forbidden"),
        ):
            assert refusal in lead(*arguments).stderr
        assert (own.labels, other.labels) == ({"ml.example.com/job": "a", "tier": "gold"}, {})
        assert lead("unset", "ml-1", "ml.example.com/job").returncode == 0
        assert own.labels == {"tier": "gold"}
