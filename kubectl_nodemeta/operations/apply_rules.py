"""Changing the cluster's rules: checking them with the server, showing the effect, and writing."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from kubectl_nodemeta.fleet.diff.proposal import Action, Proposal, of_rules
from kubectl_nodemeta.fleet.diff.result import Diff
from kubectl_nodemeta.fleet.diff.warnings import NO_MATCH
from kubectl_nodemeta.kube import parallel, writes
from kubectl_nodemeta.kube.client import Client
from kubectl_nodemeta.output import terminal
from nodemeta.core.model.metadata import ObjectMeta
from nodemeta.core.model.resources import RULES, Rule
from nodemeta.core.model.selectors import Selector
from nodemeta.core.model.stored import Stored


def propose(
    client: Client,
    current: Mapping[str, Rule],
    wanted: list[tuple[ObjectMeta, Any]],
    deleted: Collection[str],
) -> Proposal:
    """Each rule goes through a dry run, so that the server refuses before anything is written."""

    def checked(rule: tuple[ObjectMeta, Any]) -> Rule:
        metadata, spec = rule
        old = current.get(metadata.name)
        answer = writes.write(client, RULES, metadata, spec, old, dry_run=True)
        return msgspec.json.decode(answer, type=Stored).rule()

    return of_rules(current, parallel.each(checked, wanted, "checking rules"), deleted)


def show(client: Client, proposal: Proposal, *, check_matches: bool = True) -> Diff:
    """Print what `diff` would."""
    # The controller only writes, so it does without these.
    from kubectl_nodemeta.operations import preview
    from kubectl_nodemeta.views import diff

    found = preview.of_proposal(client, proposal)
    if not check_matches:
        found.warnings = [each for each in found.warnings if each.code != NO_MATCH]
    diff.show(found)
    return found


def commit(client: Client, proposal: Proposal) -> None:
    """Write, and say what was written even if the rest fails."""
    done: list[tuple[str, Action]] = []
    try:
        write(client, proposal, lambda name, action: done.append((name, action)))
    finally:
        terminal.say(*(f"rule {name} {action}" for name, action in sorted(done)))


def write(client: Client, proposal: Proposal, done: Callable[[str, Action], None]) -> None:
    """`done` hears of each rule as it is written, from several threads.

    Rules that only gain go first, so that a field which moves between rules is never without one,
    however long the writes take.
    """

    def store(name: str) -> None:
        rule, old = proposal.written[name], proposal.current.get(name)
        writes.write(client, RULES, rule.metadata, rule.spec, old)
        done(name, Action.CHANGED if old else Action.CREATED)

    def delete(name: str) -> None:
        writes.delete(client, RULES, name, proposal.current[name].metadata.resource_version)
        done(name, Action.DELETED)

    losing = {
        name for name, rule in proposal.written.items() if _loses(proposal.current.get(name), rule)
    }
    parallel.each(store, sorted(proposal.written.keys() - losing), "writing rules")
    parallel.each(store, sorted(losing), "writing rules")
    parallel.each(delete, proposal.deleted, "deleting rules")


def _loses(old: Rule | None, new: Rule) -> bool:
    """True if some Node may lose a field of this rule."""
    if old is None:
        return False
    fewer_fields = not dict(old.spec.pairs()).keys() <= dict(new.spec.pairs()).keys()
    return (
        fewer_fields or old.spec.table != new.spec.table or _narrows(old.spec.nodes, new.spec.nodes)
    )


def _narrows(old: Selector, new: Selector) -> bool:
    if replace(old, names=None) != replace(new, names=None):
        return True
    return bool(new.names) and not (old.names and set(old.names) <= set(new.names or ()))
