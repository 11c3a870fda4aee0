"""The forms in which `status` shows a Fleet."""

import time
from functools import partial

import click

from kubectl_nodemeta.errors import Failure
from kubectl_nodemeta.fleet.status import Fleet, only_pending
from kubectl_nodemeta.output import terminal
from kubectl_nodemeta.usage import arguments
from kubectl_nodemeta.views import status as words
from nodemeta.core.text import printable

_FOR_PROGRAMS = ("json", "yaml")


def nodes(fleet: Fleet, output: str | None, *, one: bool) -> None:
    if output in _FOR_PROGRAMS:
        terminal.dump({"items": fleet.items}, str(output))
    elif one and fleet.items:
        _one_node(fleet, wide=output == "wide")
    else:
        all_nodes(fleet, wide=output == "wide")


def pending(fleet: Fleet, output: str | None) -> None:
    if output in _FOR_PROGRAMS:
        terminal.dump({"items": only_pending(fleet.items)}, str(output))
    else:
        terminal.say(*words.pending_lines(fleet.items, time.time()))
        _warn_of_missing_reports(fleet)


def all_nodes(fleet: Fleet, *, wide: bool = False) -> None:
    if fleet.items:
        terminal.show(words.fleet_rows(fleet.items, time.time(), wide=wide), wide=wide)
    else:
        terminal.warn("no Nodes found")


def _one_node(fleet: Fleet, *, wide: bool) -> None:
    item, now = fleet.items[0], time.time()
    override = fleet.nodes[item.node].override
    click.echo("   ".join(terminal.coloured(printable(part)) for part in words.heading(item)))
    notes = item.notes + words.override_notes(override, now)
    if not item.agent and not item.problems:
        notes.append(item.detail)
    if item.problems or notes:
        click.echo()
    for label, texts in (("PROBLEM", item.problems), ("NOTE   ", notes)):
        for text in texts:
            click.echo(f"{terminal.coloured(label)}  {printable(text)}")
    click.echo()
    if item.fields:
        terminal.show(words.field_rows(item, override, now, wide=wide), wide=wide)
    else:
        terminal.say("No field is managed on this Node.")


def of_rule(fleet: Fleet, name: str, output: str | None) -> None:
    from kubectl_nodemeta.fleet.by_rule import on_nodes
    from kubectl_nodemeta.views.by_rule import rows

    found = on_nodes(fleet, name)
    if not found and fleet.rules is not None and name not in fleet.rules:
        raise Failure(f'rule "{name}" not found')
    if output in _FOR_PROGRAMS:
        terminal.dump({"rule": name, "items": found}, str(output))
    elif found:
        terminal.show(rows(found, time.time()), wide=output == "wide")
    else:
        terminal.say(f"The rule {name} matches no Node.")
    _warn_of_missing_reports(fleet)


def of_key(fleet: Fleet, key: str, output: str | None) -> None:
    from kubectl_nodemeta.fleet.by_key import usages
    from kubectl_nodemeta.views.by_key import rows

    found = usages(fleet, partial(arguments.is_key_of, key))
    if output in _FOR_PROGRAMS:
        terminal.dump({"key": key, "items": found}, str(output))
    elif found:
        terminal.show(rows(found), wide=output == "wide")
    else:
        terminal.say(f"No Node has the key {key}, and no source declares it.")
    _warn_of_missing_reports(fleet)


def _warn_of_missing_reports(fleet: Fleet) -> None:
    if warning := words.without_reports(fleet.items):
        terminal.warn(warning)
