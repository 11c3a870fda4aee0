from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import click
from msgspec.structs import replace

from kubectl_nodemeta.kube.client import Client
from kubectl_nodemeta.kube.kubeconfig import Flags
from kubectl_nodemeta.operations import edit_and_wait, edit_overrides
from kubectl_nodemeta.operations.edit_and_wait import Job
from kubectl_nodemeta.operations.edit_overrides import Request
from kubectl_nodemeta.output import terminal
from kubectl_nodemeta.usage import arguments, editing, options
from kubectl_nodemeta.views import edits
from nodemeta.core.model import fields
from nodemeta.core.model.body import sections
from nodemeta.core.model.fields import Field
from nodemeta.core.model.node import Node
from nodemeta.core.model.resources import OverrideSpec


@click.command()
@options.nodes_then_keys
@options.other_fields(annotation="KEY", taint="KEY[:EFFECT]")
@click.option(
    "--ignore-source", "ignored", multiple=True, metavar="GLOB", help="Use this source again."
)
@click.option("--everything", is_flag=True, help="Every field and ignored source. A pause stays.")
@options.yes
@options.overriding
@options.flags
def unset(
    flags: Flags, /, *, words: Sequence[str], ignored: Sequence[str], everything: bool, **given: Any
) -> None:
    """Take overrides back, so that the other sources decide again.

    A key can look like a name, so the Nodes are one argument, with commas. A change that would
    disrupt Pods is shown, and asks first.

    \b
    Examples:
      kubectl nodemeta unset worker-1 tier
      kubectl nodemeta unset worker-1,worker-2 --taint gpu
      kubectl nodemeta unset --all --everything
    """
    target, labels = editing.target_and_keys(words, given)
    keys = arguments.keys(labels, given["annotations"], given["taints"])
    if not (keys or ignored or everything):
        raise click.UsageError(
            "say what to unset: KEY, --annotation, --taint, --ignore-source or --everything"
        )

    client = Client(flags)
    overrides = edit_and_wait.targeted(client, target)
    taken = {
        node.name: [
            field for field, _ in overrides.spec_of(node).pairs() if everything or field in keys
        ]
        for node in overrides.nodes
    }
    found = {fields.bare_key(field) for own in taken.values() for field in own}
    for key in sorted({fields.bare_key(field) for field in keys} - found):
        advice = f"to keep a field off a Node, use `set` with {key}-"
        terminal.warn(f"there is no override of {key} to take back; {advice}")

    change = without_all if everything else partial(without, keys, ignored)
    job = Job(request=Request(change=change), describe=partial(edits.of_unset, taken, ignored))
    edit_and_wait.run(client, overrides, job, editing.edit_options(given))


def without(
    keys: Collection[Field], ignored: Collection[str], node: Node, spec: OverrideSpec
) -> OverrideSpec:
    values = {field: value for field, value in spec.pairs() if field not in keys}
    sources = [glob for glob in spec.ignore_sources or () if glob not in ignored]
    rest = replace(spec, **sections(values), ignore_sources=sources or None)
    left = edit_overrides.parts(rest)
    expires = {part: end for part, end in (spec.expires or {}).items() if part in left}
    return replace(rest, expires=expires or None)


def without_all(node: Node, spec: OverrideSpec) -> OverrideSpec:
    rest = without(dict(spec.pairs()), spec.ignore_sources or (), node, spec)
    return replace(rest, reapply=None)
