"""The value that `status` shows: each Node's report, judged by its agent and by the live Node."""

import time
from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from kubectl_nodemeta.fleet import agents, freshness
from kubectl_nodemeta.fleet.agents import Agent
from kubectl_nodemeta.fleet.load import FleetNode
from kubectl_nodemeta.fleet.rule_index import RuleIndex
from kubectl_nodemeta.fleet.survey import Survey
from nodemeta.core.model.fields import Field
from nodemeta.core.model.inputs import State
from nodemeta.core.model.reasons import Code, Reason
from nodemeta.core.model.report import FieldStatus, NodeState, SourceStatus
from nodemeta.core.model.resources import Rule
from nodemeta.core.text import cut

REPORT_LAG = 2.5  # Seconds by which a healthy agent's report can follow its patch.
_FAILING = (NodeState.NO_AGENT, NodeState.STALE, NodeState.DEGRADED)
_ORDER = {state.value: position for position, state in enumerate(NodeState)}


class NodeStatus(Struct, rename="camel"):
    node: str
    state: str = NodeState.PENDING
    code: str = ""  # Of the first problem.
    agent: str = ""
    platform: str = ""
    field_count: int = 0
    released_count: int = 0  # Released fields that differ from their declaration.
    override_count: int = 0  # The fields and ignored sources of its override.
    down: bool = False
    detail: str = ""
    problems: list[str] = []
    problem_codes: list[str] = []
    notes: list[str] = []
    fields: list[FieldStatus] = []
    sources: list[SourceStatus] = []

    @property
    def lacks_current_report(self) -> bool:
        return self.state in (NodeState.NO_AGENT, NodeState.STALE) or self.code == Code.NO_REPORT


class Fleet(Struct):
    items: list[NodeStatus]  # Problems first.
    nodes: dict[str, FleetNode]
    rules: dict[str, Rule] | None  # None if we may not list them.
    agents: dict[str, Agent] = {}
    warnings: list[str] = []

    def doubtful(self) -> dict[str, bool]:
        """The Nodes whose machines may have changed unreported, each with whether it is down."""
        return {
            item.node: item.down
            for item in self.items
            if item.lacks_current_report and item.code != Code.AGENT_TOO_OLD
        }

    def in_order(self) -> list[FleetNode]:
        return [self.nodes[name] for name in sorted(self.nodes)]

    def fails_check(self, *, ignore_unready: bool) -> bool:
        counted = (item for item in self.items if not (ignore_unready and item.down))
        return any(item.state in _FAILING for item in counted)


class Checked(Struct):
    """A Node whose report has been compared with what is true now."""

    of: FleetNode
    doubt: Reason | None = None
    untrue: Collection[Field] = ()  # The fields that the report calls Applied, and should not.


def gather(survey: Survey, *, patient: bool, replan: bool = True) -> Fleet:
    """If `patient`, a report that is behind gets a moment to catch up.

    Without `replan`, the items are not checked against the rules, and must not be shown.
    """
    fleet = _look(survey, replan=replan)
    deadline, pause = time.monotonic() + REPORT_LAG, 0.05
    while patient and time.monotonic() < deadline:
        lagging = [item.node for item in fleet.items if item.code == Code.REPORT_OUT_OF_DATE]
        if not lagging:
            break
        time.sleep(pause)
        pause *= 2
        fresh = _look(survey.again(lagging), replan=replan)
        fleet.items = [item for item in fleet.items if item.code != Code.REPORT_OUT_OF_DATE]
        fleet.items += fresh.items
        fleet.nodes |= fresh.nodes
        fleet.agents |= fresh.agents
    fleet.items.sort(key=lambda item: (_ORDER[item.state], item.node))
    return fleet


def _look(survey: Survey, *, replan: bool) -> Fleet:
    namespace, rules = survey.client.namespace, survey.rules.result()
    index = RuleIndex(rules) if replan and rules is not None else None
    checked = [check(each, index) for each in survey.nodes]
    pods = survey.pods.result()
    of_node = agents.of_nodes(survey.client, [each.of.node for each in checked], pods)
    waiting = {pod.spec.node_name: pod.waits_for for pod in pods or ()}
    fleet = Fleet([], {each.of.node.name: each.of for each in checked}, rules, of_node)
    for each in checked:
        name = each.of.node.name
        fleet.items.append(judge(each, of_node[name], namespace, waiting.get(name, "")))
    if pods is None:
        fleet.warnings.append(
            f"you may not list Pods in {namespace}, "
            "so a Node whose agent has died shows its last report"
        )
    if rules is None or survey.nodes.overrides.result() is None:
        fleet.warnings.append(
            "you may not read the rules and overrides, so reports are checked against Nodes alone"
        )
    return fleet


def check(each: FleetNode, rules: RuleIndex | None) -> Checked:
    doubt = freshness.doubt(each, rules)
    if doubt and doubt.code != Code.REPORT_UNREADABLE:
        return Checked(each, doubt, freshness.untrue_fields(each, rules))
    return Checked(each, doubt)


def judge(checked: Checked, agent: Agent, namespace: str, pod_waits_for: str = "") -> NodeStatus:
    each, doubt, untrue = checked.of, checked.doubt, checked.untrue
    if agent is Agent.NOT_WANTED:
        why = agents.NOT_SELECTED
        return NodeStatus(each.node.name, NodeState.UNMANAGED, why.code, detail=why.message)
    item = _as_reported(each)
    item.down = agents.is_down(each.node, agent)
    if untrue:
        item.fields = [_as_on_node(it, each) if it.field in untrue else it for it in item.fields]
    if agent is Agent.ABSENT:
        cause = f" ({cut(pod_waits_for, 300)})" if pod_waits_for else ""
        reason = Reason(Code.NO_AGENT, f"no ready agent Pod in {namespace}{cause}")
        return _overruled(item, each, NodeState.NO_AGENT, reason)
    if agent is Agent.NOT_READY:
        message = f"its agent is not ready; see its Pod's log in {namespace}"
        return _overruled(item, each, NodeState.STALE, Reason(Code.AGENT_NOT_READY, message))
    if doubt == freshness.NO_REPORT:
        return replace(item, code=doubt.code, detail=doubt.message)
    return _overruled(item, each, NodeState.STALE, doubt) if doubt else item


def only_pending(items: Sequence[NodeStatus]) -> list[NodeStatus]:
    found = []
    for item in items:
        if pending := [each for each in item.fields if each.state == State.PENDING]:
            found.append(replace(item, fields=pending))
    return found


def _as_reported(each: FleetNode) -> NodeStatus:
    item, report = NodeStatus(each.node.name), each.report
    if each.override and each.override.spec.is_for(each.node.system_uuid):
        spec = each.override.spec.at(time.time())
        item.override_count = len(spec.pairs()) + len(spec.ignore_sources or ())
    if not report:
        return item
    fences = [condition for condition in report.conditions if condition.type == "Fenced"]
    released = [status for status in report.fields if status.state == State.RELEASED]
    codes = [reason.code for reason in report.reasons()]
    return replace(
        item,
        state=report.state,
        code=codes[0] if codes else "",
        agent=report.agent,
        platform=report.platform,
        field_count=report.field_count,
        released_count=sum(each.node.values.get(it.field) != it.value for it in released),
        detail=report.detail,
        problems=report.problems,
        problem_codes=codes,
        notes=report.notes + [fence.message for fence in fences if fence.status != "True"],
        fields=report.fields,
        sources=report.sources,
    )


def _overruled(item: NodeStatus, each: FleetNode, state: NodeState, reason: Reason) -> NodeStatus:
    follows = "; what follows is its last report" if each.report else ""
    return replace(
        item,
        state=state,
        code=reason.code,
        detail=reason.message,
        problems=[reason.message + follows, *item.problems],
        problem_codes=[reason.code, *item.problem_codes],
    )


def _as_on_node(status: FieldStatus, each: FleetNode) -> FieldStatus:
    live = each.node.values.get(status.field)
    return replace(
        status,
        state=State.PENDING,
        code=Code.REPORT_OUT_OF_DATE,
        reason="the Node or its sources have changed since the last report",
        differs=live != status.value,
        live=None if live == status.value else live,
    )
