"""Gathering for `diff`: the input, and the cluster or a snapshot of it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from kubectl_nodemeta.errors import Failure
from kubectl_nodemeta.files.lint.check import Checked, check_files
from kubectl_nodemeta.files.lint.findings import Verdict
from kubectl_nodemeta.fleet import snapshot, status
from kubectl_nodemeta.fleet.diff import proposal
from kubectl_nodemeta.fleet.diff.compare import compare
from kubectl_nodemeta.fleet.diff.disruptions import ObjectsFor
from kubectl_nodemeta.fleet.diff.proposal import Proposal
from kubectl_nodemeta.fleet.diff.result import Diff
from kubectl_nodemeta.fleet.impact import gather
from kubectl_nodemeta.fleet.load import FleetNode, Target
from kubectl_nodemeta.fleet.survey import Survey
from kubectl_nodemeta.kube.client import Client
from kubectl_nodemeta.kube.kubeconfig import Flags
from kubectl_nodemeta.output import terminal
from nodemeta.core.model import times
from nodemeta.core.model.reasons import Reason
from nodemeta.core.model.resources import Rule

_OLD_SNAPSHOT = 24 * 3600  # Seconds. A nightly one is never older.


def read_input(files: Sequence[str], *, recursive: bool) -> Checked:
    """Raises Failure for what kubectl or the server would refuse, with no request to either."""
    checked = check_files(files, recursive=recursive)
    refused = [finding.describe() for finding in checked.having(Verdict.REFUSED)]
    if not refused and (checked.rules or checked.overrides):
        return checked
    for reason in checked.not_used:
        terminal.warn(reason.message)
    for message in refused[:-1]:
        terminal.warn(message, "error")
    raise Failure(refused[-1] if refused else "the input holds no NodeMetaRule or NodeMetaOverride")


def against_cluster(flags: Flags, given: Checked, *, prune: bool) -> Diff:
    survey = Survey(Client(flags), Target())
    found = _against_survey(survey, _proposed(survey.rules.result() or {}, given, prune=prune))
    return _with_findings(found, given)


def against_snapshot(path: str, given: Checked, *, prune: bool) -> Diff:
    saved = snapshot.read(path)
    proposed = _proposed(saved.rules, given, prune=prune)
    snapshot.require_enough_for(proposed.written)
    found = _compared(proposed, saved.nodes, saved.doubtful, lambda _: saved.objects)
    age = time.time() - times.parse_timestamp(saved.taken)
    if age > _OLD_SNAPSHOT:
        message = f"the snapshot is {times.short_duration(age)} old"
        found.warnings.append(Reason("OldSnapshot", message))
    return _with_findings(found, given)


def of_proposal(client: Client, proposed: Proposal) -> Diff:
    return _against_survey(Survey(client, Target()), proposed)


def _against_survey(survey: Survey, proposed: Proposal) -> Diff:
    fleet = status.gather(survey, patient=True)
    objects_for = partial(gather.objects, survey.client)
    return _compared(proposed, fleet.in_order(), fleet.doubtful(), objects_for)


def _proposed(current: Mapping[str, Rule], given: Checked, *, prune: bool) -> Proposal:
    deleted = current.keys() - given.rules.keys() if prune else ()
    of_rules = proposal.of_rules(current, given.rules.values(), deleted)
    return replace(of_rules, overrides=given.overrides)


def _compared(
    proposed: Proposal,
    fleet: Sequence[FleetNode],
    doubtful: Mapping[str, bool],
    objects_for: ObjectsFor,
) -> Diff:
    def with_progress() -> Iterator[FleetNode]:
        with terminal.progress("planning Nodes", len(fleet)) as show:
            for done, each in enumerate(fleet):
                if done % 100 == 99:
                    show(done + 1)
                yield each

    return compare(proposed, with_progress(), objects_for, time.time(), doubtful)


def _with_findings(found: Diff, given: Checked) -> Diff:
    errors = [Reason(each.code, each.describe()) for each in given.having(Verdict.REJECTED)]
    said = {each.message for each in found.warnings}
    doubts = [
        Reason(each.code, each.describe())
        for each in given.having(Verdict.WARNING)
        if each.message not in said
    ]
    return replace(found, errors=errors, warnings=[*given.not_used, *doubts, *found.warnings])
