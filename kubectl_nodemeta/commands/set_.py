from collections.abc import Mapping, Sequence
from functools import partial
from itertools import takewhile

import click
from msgspec.structs import replace

from agent.core import fields
from agent.core.fields import Field, Value
from agent.core.inputs import TROUBLED
from agent.core.node import Node
from agent.core.protected import PROTECTED, is_protected
from agent.core.report import ReportStatus
from agent.core.resources import OverrideSpec, sections
from agent.core.text import count
from kubectl_nodemeta import arguments, changes, fleet, options, overriding, suggestions, terminal
from kubectl_nodemeta.client import Client
from kubectl_nodemeta.errors import Failure
from kubectl_nodemeta.kubeconfig import Flags
from kubectl_nodemeta.overrides import Overrides
from kubectl_nodemeta.overriding import Patience, Story


@click.command("set")
@click.argument("words", nargs=-1, metavar="NODE... [KEY=VALUE|KEY-]...", shell_complete=suggestions.nodes_then_labels)
@options.other_fields(annotation="KEY=VALUE|KEY-", taint="KEY[=VALUE]:EFFECT[-]")
@click.option(
    "--ignore-source",
    "ignored",
    multiple=True,
    metavar="GLOB",
    help="Let a source go: its fields return to what they were.",
)
@click.option("--reason", help="Why, for whoever finds this later.")
@click.option("--overwrite", is_flag=True, hidden=True, expose_value=False)  # A habit from `kubectl label`.
@options.yes
@options.overriding
@options.flags
def set_(
    flags: Flags,
    words: Sequence[str],
    annotations: Sequence[str],
    taints: Sequence[str],
    ignored: Sequence[str],
    reason: str | None,
    yes: bool,
    selector: str | None,
    all_nodes: bool,
    dry_run: bool,
    no_wait: bool,
    timeout: float,
) -> None:
    """Override fields on Nodes, whatever their sources say.

    KEY- keeps a field off the Node. An override lasts until `unset`, even if the Node registers again.

    \b
    Examples:
      kubectl nodemeta set worker-1 tier=gold node-role.kubernetes.io/edge=
      kubectl nodemeta set -l pool=gpu --taint gpu=true:NoSchedule --reason "reserved for training"
      kubectl nodemeta set worker-1,worker-2 legacy- --annotation 'example.com/disks=["a","b"]'
    """
    names = list(takewhile(lambda word: not arguments.is_edit(word), words))
    wanted = arguments.edits(words[len(names) :], annotations, taints)
    if names[:1] in (["node"], ["nodes"]) and (names[1:] or selector or all_nodes):
        del names[0]  # As in `kubectl label node NAME`.
    if not (wanted or ignored or reason):
        raise click.UsageError("say what to set: KEY=VALUE, KEY-, --annotation, --taint or --ignore-source")
    target = arguments.target(names, selector, all_nodes, required=True)

    client = Client(flags)
    nodes = overriding.targeted(client, target)
    overrides = Overrides(client, nodes)
    _refuse_protected(client, nodes, wanted)
    if len(nodes) > 1 and not (yes or dry_run) and any(fields.evicts(f) and v is not None for f, v in wanted.items()):
        terminal.confirm(f"A NoExecute taint evicts running Pods. Put it on {count(len(nodes), 'Node')}?")

    def edit(spec: OverrideSpec) -> OverrideSpec:
        return replace(
            spec,
            **sections(dict(spec.pairs()) | wanted),
            ignore_sources=sorted({*(spec.ignore_sources or ()), *ignored}) or None,
            reason=spec.reason if reason is None else reason,
        )

    overriding.run(
        client, nodes, overrides, edit, Patience(dry_run, not no_wait, timeout), partial(_story, wanted, ignored)
    )


def _refuse_protected(client: Client, nodes: Sequence[Node], wanted: Mapping[Field, Value]) -> None:
    if protected := [field for field in wanted if is_protected(field)]:
        for member in fleet.members(client, fleet.Target([node.name for node in nodes])):
            allowed = member.report.inputs.settings.allow if member.report else ()
            for field in protected:
                if member.node.values.get(field) != wanted[field] and fields.bare_key(field) not in allowed:
                    raise Failure(f"{fields.describe(field)}: {PROTECTED}")


def _story(
    wanted: Mapping[Field, Value], ignored: Sequence[str], before: Node, after: Node, report: ReportStatus
) -> Story:
    story = Story(summary=f"ignoring {', '.join(ignored)}" if ignored else "" if wanted else "reason recorded")
    statuses = {each.field: each for each in report.fields}
    for field, value in wanted.items():
        status = statuses.get(field)
        if after.values.get(field) == value:
            kept_off = " (kept off the Node until `unset`)" if value is None else ""
            story.lines[field] = changes.line(field, before.values.get(field), value) + kept_off
        elif status and (status.state in TROUBLED or not report.frozen):
            story.faults.append(f"{fields.describe(field)} is {status.state}: {status.reason} (`unset` takes it back)")
        else:
            story.faults.append(f"the override is stored, but {report.frozen or 'was changed meanwhile'}")
    if ignored and report.frozen:
        story.faults.append(f"the override is stored, but {report.frozen}")
    return story
