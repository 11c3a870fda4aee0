"""Filling a cluster with rules, machines and live agents."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from bench import inputs, server
from tests.lab.processes import Process

SWARMS = 2  # Processes, one for each core.


def in_parallel(work, items):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(work, items))


def apply_rules(cluster, specs):
    in_parallel(lambda name: cluster.rule(name, **specs[name]), specs)


def register(cluster, number, annotations=()):
    """A machine in a cloud, with one drop-in file. Its agent is not started."""
    node = inputs.node(number)
    node["annotations"].update(annotations)
    return cluster.machine(
        inputs.node_name(number),
        "openstack-cloud-init",
        {"a.yaml": {"labels": {"rack": f"r{number % 40}"}}},
        start=False,
        **node,
    )


def prepare_machines(cluster, count):
    def prepare(number):
        machine = register(cluster, number)
        shutil.copy(cluster.ca, machine.directory)
        machine.write_token()
        return machine

    return in_parallel(prepare, range(count))


@contextmanager
def live_agents(cluster, machines):
    """The processes in which these machines' agents run, once all have reported."""
    env = cluster.env | {
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": str(cluster.port),
    }
    swarms = []
    try:
        for part in range(SWARMS):
            directories = [machine.directory for machine in machines[part::SWARMS]]
            command = [sys.executable, Path(__file__).with_name("swarm.py"), *directories]
            swarms.append(Process(command, cluster.directory / "swarm.log", env))
        cluster.plugin("wait", "--timeout=5m")
        server.await_quiet(cluster.server, *swarms)
        yield swarms
    finally:
        for swarm in swarms:
            swarm.stop()
