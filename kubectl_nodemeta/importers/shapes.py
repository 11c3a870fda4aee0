"""Shapes that several provisioners share."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from kubectl_nodemeta.importers.result import Found
from nodemeta.core.formats.flags import Pair
from nodemeta.core.formats.tree import mapping, sequence, text
from nodemeta.core.model import fields
from nodemeta.core.model.fields import Field

_LIKE_NODE_METADATA = re.compile(r"(?i)[-\w]{0,40}(lab(el|le)|tain[ts]|ann?ot)[-\w]{0,40}")


def metadata(parent: Any, *path: str) -> list[Pair]:
    """The `labels` and `annotations` at a path."""
    labels = pairs(fields.label, parent, *path, "labels")
    return labels + pairs(fields.annotation, parent, *path, "annotations")


def pairs(field: Callable[[str], Field], parent: Any, *path: str) -> list[Pair]:
    section = mapping(parent, *path)
    return [(field(key), text(section, key)) for key in section]


def items(split: Callable[[str], list[Pair]], parent: Any, *path: str) -> list[Pair]:
    """From a list of strings in the kubelet's flag syntax."""
    return [pair for item in sequence(parent, *path) for pair in split(text(item))]


def name_unread(where: str, keys: Iterable[str], read: Collection[str], found: Found) -> None:
    """Name the keys that look like node metadata but are not read, as a mistyped one is."""
    for key in keys:
        if key not in read and _LIKE_NODE_METADATA.fullmatch(key):
            known = f"only {', '.join(read)} can be read there" if read else "it is not read there"
            found.not_used(f"`{key}` in {where}", known)


def node_name(host: str) -> str:
    """The name that the kubelet makes of a host's, or nothing if no Node can have it."""
    name = host.strip().lower().removesuffix(".")
    return name if re.fullmatch(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?", name) else ""


def slug(title: str) -> str:
    """A title as it can stand in a rule's name or in a key."""
    return re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-") or "unnamed"
