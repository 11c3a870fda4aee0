"""Waiting until the agents have done what the rules and overrides ask, and have reported it."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import Enum, auto

from msgspec import Struct

from kubectl_nodemeta.errors import ApiError
from kubectl_nodemeta.fleet import agents, freshness, load
from kubectl_nodemeta.fleet.agents import Agent
from kubectl_nodemeta.fleet.load import Download, FleetNode, Target
from kubectl_nodemeta.fleet.rule_index import RuleIndex
from kubectl_nodemeta.kube.client import Client
from kubectl_nodemeta.output import terminal
from nodemeta.core.model import times
from nodemeta.core.model.inputs import State
from nodemeta.core.model.reasons import Code, Reason
from nodemeta.core.model.report import FieldStatus, NodeState, ReportStatus
from nodemeta.core.text import count

_NO_AGENT_GRACE = 3.0  # Seconds for which an edit waits for an agent whose Pod is not ready.
_QUICK = 0.5  # Seconds in which an edit usually arrives. The rules are not listed again for that.
_AFTER_FAILURE = 0.5  # Seconds for which a server that has failed is left alone.
_SLOW_WAITS = (Code.ROLLING_OUT, Code.OUTSIDE_ROLLOUT, Code.WATCH_DOWN)


class Verdict(Enum):
    DONE = auto()
    WAITING = auto()
    STUCK = auto()  # Waiting will not help, unless somebody acts.
    OUTSIDE_ROLLOUT = auto()
    UNMANAGED = auto()
    DOWN = auto()


class Progress(Struct):
    of: FleetNode
    verdict: Verdict
    reason: Reason | None = None
    due: float = 0.0  # When its last known change is, in seconds since 1970.


class Terms(Struct, kw_only=True):
    timeout: float
    stretch: bool = False  # The timeout runs from when the last known change is due.
    ignore_unready: bool = False
    # After an edit, only what is about to happen is waited for, and a stuck Node is given up.
    after_edit: bool = False


def await_agents(client: Client, target: Target, terms: Terms) -> dict[str, Progress]:
    """Once the first look has worked, a server that fails has until the timeout to come back."""
    started, pause = time.time(), 0.005
    deadline = started + terms.timeout
    download = Download(client, target, missing_ok=terms.after_edit)
    rules = RuleIndex(load.rules(client))
    progress = _look(download, rules, terms)
    with terminal.progress("waiting for the agents", len(progress)) as show:
        while behind := [each for each in progress.values() if _is_awaited(each, terms)]:
            show(len(progress) - len(behind))
            now, last_due = time.time(), max(each.due for each in behind)
            if terms.stretch and now < started + terms.timeout and last_due > now:
                deadline = _stretched(deadline, last_due, terms)
            if not terms.after_edit or now >= min(deadline, started + _NO_AGENT_GRACE):
                with _passing_over_outages(until=deadline):
                    progress |= _by_agent(client, behind, terms, give_up=now >= deadline)
            names = [each.of.node.name for each in behind]
            names = [name for name in names if _is_awaited(progress[name], terms)]
            if now >= deadline or not names:
                break
            time.sleep(min(_pause(pause, len(names), last_due - now), deadline - now))
            pause = min(pause * 1.5, 1.0)
            with _passing_over_outages(until=deadline):
                download = Download(client, Target(names), missing_ok=True)
                if not terms.after_edit or now > started + _QUICK:
                    rules = RuleIndex(load.rules(client))
                fresh = _look(download, rules, terms)
                for name in names:
                    del progress[name]  # If it was not found again, the Node is gone.
                progress |= fresh
    return progress


def _stretched(deadline: float, last_due: float, terms: Terms) -> float:
    if last_due > deadline:
        due = times.short_duration(last_due - time.time())
        terminal.warn(f"the last change is due in {due}; waiting for it", "note")
    return max(deadline, last_due + terms.timeout)


@contextmanager
def _passing_over_outages(*, until: float) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        # After a 401, each further try would run the user's login program again.
        if not error.transient or error.status == 401 or time.time() >= until:
            raise
        time.sleep(min(_AFTER_FAILURE, max(until - time.time(), 0)))


def without_agent(client: Client, progress: Mapping[str, Progress]) -> list[str]:
    """The Nodes that count as done, though no agent is reading their machines."""
    nodes = [each.of.node for each in progress.values() if each.verdict is Verdict.DONE]
    of_node = agents.of_nodes(client, nodes, agents.pods(client, [node.name for node in nodes]))
    return [name for name, agent in of_node.items() if agent in (Agent.ABSENT, Agent.NOT_READY)]


def judge(each: FleetNode, rules: RuleIndex, *, after_edit: bool) -> Progress:
    doubt, report = freshness.doubt(each, rules), each.report
    if after_edit and doubt and doubt.code == Code.AGENT_TOO_OLD:
        # A rule that it cannot follow is not this edit's affair.
        doubt = freshness.doubt(each, None)
    if doubt or not report:
        return Progress(each, Verdict.WAITING, doubt)
    pending = [status for status in report.fields if status.state == State.PENDING]
    if report.inputs.keep_controls:
        return Progress(each, Verdict.WAITING, Reason(Code.SETTLING, "its override was deleted"))
    if report.frozen and pending:
        return Progress(each, Verdict.STUCK, Reason(report.frozen_code, report.frozen))
    passed_over = _SLOW_WAITS if after_edit else (Code.OUTSIDE_ROLLOUT,)
    if awaited := [status for status in pending if status.code not in passed_over]:
        return _waiting_for(each, report, awaited)
    if not after_edit and _gate_will_open(report):
        return Progress(each, Verdict.WAITING, Reason(Code.FACT_AWAITED, report.detail))
    outside = bool(pending) and not after_edit
    return Progress(each, Verdict.OUTSIDE_ROLLOUT if outside else Verdict.DONE)


def _gate_will_open(report: ReportStatus) -> bool:
    """A Pending Node with no Pending field has its gate. Only `gate.waitFor` may be for ever."""
    no_field = all(status.state != State.PENDING for status in report.fields)
    endless = bool(report.frozen or report.inputs.settings.gate_facts)
    return report.state == NodeState.PENDING and no_field and not endless


def _waiting_for(each: FleetNode, report: ReportStatus, pending: list[FieldStatus]) -> Progress:
    for problem in report.reasons():
        if problem.code == Code.WRITE_FAILED:
            return Progress(each, Verdict.WAITING, problem)
    due = max((times.parse_timestamp(it.due) for it in pending if it.due), default=0.0)
    left = due - time.time()
    if left > 0:
        message = f"{count(len(pending), 'change')} due in {times.short_duration(left)}"
    else:
        message = pending[0].reason or freshness.BEHIND.message
    return Progress(each, Verdict.WAITING, Reason(pending[0].code, message), due)


def _is_awaited(progress: Progress, terms: Terms) -> bool:
    stuck_counts = progress.verdict is Verdict.STUCK and not terms.after_edit
    return progress.verdict is Verdict.WAITING or stuck_counts


def _pause(usual: float, nodes: int, until_due: float) -> float:
    """Looking at many Nodes means listing all of them, so that is done seldom."""
    if nodes <= load.FEW:
        return max(usual, min(until_due - 1, 2.0))
    return max(usual, 0.5, min(until_due - 1, 15.0))


def _look(download: Download, rules: RuleIndex, terms: Terms) -> dict[str, Progress]:
    return {each.node.name: judge(each, rules, after_edit=terms.after_edit) for each in download}


def _by_agent(
    client: Client, behind: list[Progress], terms: Terms, *, give_up: bool
) -> dict[str, Progress]:
    """The Nodes that are behind for want of an agent."""
    nodes = [each.of.node for each in behind]
    of_node = agents.of_nodes(client, nodes, agents.pods(client, [node.name for node in nodes]))
    found = {}
    for each in behind:
        node, agent = each.of.node, of_node[each.of.node.name]
        if agent is Agent.NOT_WANTED:
            found[node.name] = Progress(each.of, Verdict.UNMANAGED, agents.NOT_SELECTED)
        elif terms.ignore_unready and agents.is_down(node, agent):
            found[node.name] = Progress(each.of, Verdict.DOWN, agents.NO_AGENT)
        elif agent in (Agent.ABSENT, Agent.NOT_READY) and (give_up or terms.after_edit):
            found[node.name] = Progress(each.of, Verdict.STUCK, agents.NO_AGENT)
    return found
