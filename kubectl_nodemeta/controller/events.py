"""The Events that the controllers record."""

import time

from msgspec import Struct

from kubectl_nodemeta.kube.client import Client
from nodemeta.core.model.times import timestamp
from nodemeta.core.text import cut, printable

_LONGEST_MESSAGE = 1000  # The server takes 1,024 characters.


class Subject(Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """The object that an Event is about."""

    api_version: str
    kind: str
    namespace: str = ""
    name: str
    uid: str


class Recorder:
    def __init__(self, client: Client, component: str) -> None:
        self._client, self._component = client, component

    def record(self, subject: Subject, reason: str, message: str, *, warning: bool) -> None:
        now = timestamp(time.time())
        event = {
            "metadata": {"generateName": f"{subject.name}."},
            "involvedObject": subject,
            "reason": reason,
            "message": cut(printable(message), _LONGEST_MESSAGE),
            "type": "Warning" if warning else "Normal",
            "source": {"component": self._component},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        namespace = subject.namespace or "default"  # For an object that has none.
        self._client.request("POST", f"/api/v1/namespaces/{namespace}/events", event)
