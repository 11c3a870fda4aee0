"""Asking a cluster for what a change could disrupt, and for no more than that."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

from kubectl_nodemeta.errors import ApiError
from kubectl_nodemeta.fleet.impact.assess import assess, risky
from kubectl_nodemeta.fleet.impact.objects import Objects, Pod, Volume, Workload
from kubectl_nodemeta.fleet.impact.result import Changed, Impact, Reason
from kubectl_nodemeta.kube import parallel
from kubectl_nodemeta.kube.client import Client
from kubectl_nodemeta.kube.parallel import Started
from kubectl_nodemeta.output import terminal
from nodemeta.core.model.node import Node
from nodemeta.core.model.resources import NODES

_PODS = "/api/v1/pods"
_VOLUMES = "/api/v1/persistentvolumes"
_WORKLOADS = {
    "DaemonSet": "/apis/apps/v1/daemonsets",
    "Deployment": "/apis/apps/v1/deployments",
    "StatefulSet": "/apis/apps/v1/statefulsets",
    "CronJob": "/apis/batch/v1/cronjobs",
}
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
_FEW_NODES = 30  # Up to this many, each Node's Pods are asked for apart, from the server's index.
_NEED_ALL_NODES = (Reason.NO_NODE_FITS, Reason.VOLUME_STRANDED)


class Lookout:
    """Asks for what the `expected` change could disrupt, while the real one is being planned."""

    def __init__(self, client: Client, expected: Changed) -> None:
        self._client = client
        self._on_nodes = risky(expected).keys()
        self._objects = Started(lambda: objects(client, self._on_nodes)) if self._on_nodes else None

    def disruptions(self, changed: Changed) -> Impact:
        on_nodes = risky(changed).keys()
        found = self._objects.result() if self._objects else None
        if found and on_nodes and on_nodes <= self._on_nodes:
            return _assessed(self._client, changed, found)
        return disruptions(self._client, changed)


def disruptions(client: Client, changed: Changed) -> Impact:
    """What a change to these Nodes would disrupt.

    No request is made unless a label changes, or a taint that repels Pods is added.
    """
    on_nodes = risky(changed)
    return _assessed(client, changed, objects(client, on_nodes)) if on_nodes else Impact()


def _assessed(client: Client, changed: Changed, found: Objects) -> Impact:
    try:
        for known in _more_and_more_nodes(client):
            impact = assess(changed, known, found)
            if not any(each.reason in _NEED_ALL_NODES for each in impact.disruptions):
                break
    except ApiError as error:
        if error.status != 403:
            raise
        certain = [each for each in impact.disruptions if each.reason not in _NEED_ALL_NODES]
        return Impact(certain, [*impact.forbidden, "Node"])
    return impact


def objects(client: Client, on_nodes: Collection[str] | None = None) -> Objects:
    """At least the Pods that are on these Nodes or on none; without `on_nodes`, all of them."""
    found = Objects()

    def listed(kind: str, fetch: Callable[[], list[Any]]) -> list[Any]:
        try:
            return fetch()
        except ApiError as error:
            if error.status != 403:
                raise
            found.forbidden.append(kind)
            return []

    jobs: dict[str, Callable[[], list[Any]]] = {"Pod": partial(_all_pods, client)}
    if on_nodes is not None and len(on_nodes) <= _FEW_NODES:
        jobs["Pod"] = partial(_pods_on, client, [*on_nodes, ""])
    jobs |= {kind: partial(client.items, path, Workload) for kind, path in _WORKLOADS.items()}
    jobs["PersistentVolume"] = partial(client.items, _VOLUMES, Volume)
    lists = parallel.reads(lambda kind: listed(kind, jobs[kind]), list(jobs))
    by_kind = dict(zip(jobs, lists, strict=True))
    found.pods = by_kind["Pod"]
    found.volumes = by_kind["PersistentVolume"]
    found.workloads = {kind: by_kind[kind] for kind in _WORKLOADS}
    found.forbidden.sort(key=lambda kind: (kind != "Pod", kind))
    return found


def _pods_on(client: Client, node_names: list[str]) -> list[Pod]:
    def on(name: str) -> list[Pod]:
        return client.items(_PODS, Pod, fields=f"spec.nodeName={name},{_UNFINISHED}", cached=True)

    # A Pod that is bound between two of the requests is in both answers.
    by_name = {}
    for pods in reversed(parallel.each(on, node_names)):
        for pod in pods:
            by_name[pod.metadata.namespace, pod.metadata.name] = pod
    return list(by_name.values())


def _all_pods(client: Client) -> list[Pod]:
    """Page by page: the JSON of 50,000 Pods is some 400 MB."""
    pods: list[Pod] = []
    query = client.listing(cached=client.has_pages_in_cache) | {"fieldSelector": _UNFINISHED}
    with terminal.progress("reading Pods", None) as show:
        for page in client.pages(_PODS, Pod, query):
            pods += page.items or ()
            show(len(pods))
    return pods


def _more_and_more_nodes(client: Client) -> Iterator[list[Node]]:
    """None, a first page, then all. One Node that fits is enough to clear a workload."""
    yield []
    pages = client.pages(NODES, Node, client.listing())
    first = next(pages)
    nodes = first.items or []
    yield nodes
    if first.metadata.next:
        yield nodes + [node for page in pages for node in page.items or ()]
