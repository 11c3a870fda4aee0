"""`status --rules`: what each rule's status says, or would say if the controller ran."""

from collections.abc import Mapping
from typing import Any

from kubectl_nodemeta.files.lint.order import out_of_order
from kubectl_nodemeta.fleet.rule_standing import rule_statuses
from kubectl_nodemeta.fleet.rule_status import Phase, RuleStatus
from kubectl_nodemeta.fleet.status import Fleet
from kubectl_nodemeta.output import terminal
from nodemeta.core.model.resources import Rule

_COLUMNS = ("rule", "priority", "ready", "matched", "applied", "pending", "rejected", "detail")


def show(fleet: Fleet, rules: Mapping[str, Rule], output: str | None) -> None:
    found = items(rules, rule_statuses(fleet.nodes.values(), fleet.agents, rules))
    if output in ("json", "yaml"):
        terminal.dump({"items": found}, output)
    elif found:
        terminal.show(rows(found), wide=output == "wide")
    else:
        terminal.say("There are no rules.")
    for _, warning in out_of_order(rules):
        terminal.warn(warning.message)


def items(rules: Mapping[str, Rule], statuses: Mapping[str, RuleStatus]) -> list[dict[str, Any]]:
    """In the order in which the rules are applied."""
    ordered = sorted((rule.spec.priority, name) for name, rule in rules.items())
    return [_item(name, priority, statuses[name]) for priority, name in ordered]


def rows(found: list[dict[str, Any]]) -> terminal.Rows:
    cells = [{column.upper(): str(item[column]) for column in _COLUMNS} for item in found]
    return terminal.Rows(cells, always=["DETAIL"], shrink=["DETAIL"])


def _item(name: str, priority: int, status: RuleStatus) -> dict[str, Any]:
    is_ready = status.phase is Phase.READY
    is_everywhere = is_ready and status.applied > 0 and not status.unreachable + status.skipped
    return {
        "rule": name,
        "priority": priority,
        "ready": is_ready,
        "matched": status.matched,
        "applied": status.applied,
        "pending": status.pending,
        "rejected": status.rejected,
        "unreachable": status.unreachable,
        "skipped": status.skipped,
        "reason": status.reason.code,
        "detail": "" if is_everywhere else status.reason.message,
        "problems": status.problems,
    }
