"""Shapes that several provisioners share."""

from collections.abc import Callable
from typing import Any

from agent.core import fields
from agent.core.fields import Field
from agent.core.formats.flags import Pair
from agent.core.formats.tree import mapping, sequence, text


def metadata(parent: Any, *path: str) -> list[Pair]:
    """The `labels` and `annotations` at a path."""
    return pairs(fields.label, parent, *path, "labels") + pairs(fields.annotation, parent, *path, "annotations")


def pairs(field: Callable[[str], Field], parent: Any, *path: str) -> list[Pair]:
    section = mapping(parent, *path)
    return [(field(key), text(section, key)) for key in section]


def items(split: Callable[[str], list[Pair]], parent: Any, *path: str) -> list[Pair]:
    """From a list of strings in the kubelet's flag syntax."""
    return [pair for item in sequence(parent, *path) for pair in split(text(item))]
