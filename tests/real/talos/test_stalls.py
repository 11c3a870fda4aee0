"""Where nodemeta and Talos want different things."""

import pytest

from tests.lab.cluster import taint

ROLE = "node-role.kubernetes.io/batch"
NOT_READY = "node.cilium.io/agent-not-ready"
AGAIN = "dedicated=again:NoSchedule"


def is_stalled(machine):
    return "TalosStalled" in machine.report.get("problemCodes", ())


@pytest.mark.parametrize("version", [(1, 9), (1, 12), (1, 14)])
def test_a_taint_that_has_left_node_taints_can_be_set_again(cluster, boot, version):
    worker = boot(version)
    machine = worker.machine
    worker.start_agent()
    for set_it, unset_it in (
        (
            lambda: machine.change_taints(add=[AGAIN]),
            lambda: machine.change_taints(remove=["dedicated"]),
        ),
        (
            lambda: cluster.plugin("set", machine.name, "--taint", AGAIN),
            lambda: cluster.plugin("unset", machine.name, "--everything"),
        ),
        (
            lambda: machine.write("again.yaml", {"taints": [taint(AGAIN)]}),
            lambda: machine.file("/etc/nodemeta/again.yaml").unlink(),
        ),
    ):
        give_to_talos_and_withdraw(worker, by_hand=version == (1, 12))
        set_it()
        machine.until(lambda: machine.taints == {AGAIN})
        worker.assert_both_rest()
        assert (machine.taints, machine.report["state"]) == ({AGAIN}, "Synced")
        unset_it()
        machine.until(lambda: not machine.taints)


def give_to_talos_and_withdraw(worker, *, by_hand):
    """`by_hand` is for an agent that cannot see the config."""
    machine = worker.machine
    if by_hand:
        machine.change_taints(add=["dedicated=batch:NoSchedule"])
    worker.configure(nodeTaints={"dedicated": "batch:NoSchedule"})
    worker.until(lambda: worker.owned("taints") == ["dedicated"])
    worker.configure(nodeTaints={})
    if by_hand:
        worker.await_stall()
        machine.change_taints(remove=["dedicated"])
    worker.until(lambda: not machine.taints and not worker.owned("taints"))


def test_talos_wins_over_an_override_and_the_two_do_not_loop(cluster, boot):
    worker = boot((1, 9), nodeLabels={ROLE: "", "rack": "talos"})
    worker.start_agent()
    worker.await_sync()
    cluster.override("worker-1", labels={ROLE: "ours", "rack": "ours"})
    for key in (ROLE, "rack"):
        assert worker.machine.await_state(key, "Contested")["code"] == "OtherOwner"
    worker.assert_both_rest()
    assert (worker.machine.labels[ROLE], worker.machine.labels["rack"]) == ("", "talos")


@pytest.mark.parametrize("version", [(1, 9), (1, 14)])
def test_a_missing_no_execute_taint_is_a_problem_until_it_is_reapplied(cluster, boot, version):
    worker = boot(version)
    machine = worker.machine
    if version == (1, 14):  # With no credential, it must see the taint appear.
        worker.start_agent()
    worker.configure(nodeTaints={"dedicated": "NoExecute"})
    if version == (1, 9):
        worker.start_agent()
    worker.await_stall()
    machine.until(lambda: is_stalled(machine))
    assert not machine.taints
    cluster.plugin("reapply", machine.name, "--yes")
    worker.assert_both_rest()
    assert (machine.taints, machine.report["state"]) == ({"dedicated:NoExecute"}, "Synced")


@pytest.mark.parametrize(
    ("version", "role"), [((1, 12), "os:admin"), ((1, 12), None), ((1, 14), None)]
)
def test_a_start_up_taint_is_left_to_its_driver_and_is_a_problem_until_it_is_moved(
    cluster, boot, version, role
):
    worker = boot(version)
    machine = worker.machine
    machine.change_taints(add=[f"{NOT_READY}:NoSchedule"])
    worker.configure(nodeTaints={NOT_READY: "NoSchedule"})
    if role:
        worker.issue(role)
    worker.start_agent(role)
    worker.assert_both_rest()
    assert machine.taints == {f"{NOT_READY}:NoSchedule"}

    machine.change_taints(remove=[NOT_READY])
    machine.sync()
    worker.await_stall()
    assert is_stalled(machine)

    registered = {"registerWithTaints": [taint(f"{NOT_READY}:NoSchedule")]}
    worker.configure(nodeTaints={}, kubelet={"extraConfig": registered})
    if not role:
        worker.await_sync()
        cluster.kubectl("annotate", "node", machine.name, "talos.dev/owned-taints-")
    worker.assert_both_rest()
    assert (machine.taints, machine.report["state"]) == (set(), "Synced")
