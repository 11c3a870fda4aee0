"""The words of `wait`."""

from collections.abc import Mapping, Sequence

from kubectl_nodemeta.fleet.wait import Progress, Verdict
from kubectl_nodemeta.output import changes
from nodemeta.core.model.report import NodeState
from nodemeta.core.text import count

_PASSED_OVER = {
    Verdict.OUTSIDE_ROLLOUT: "outside a rollout's percent",
    Verdict.UNMANAGED: "Unmanaged",
    Verdict.DOWN: "down",
}


def behind(progress: Mapping[str, Progress]) -> list[str]:
    lines: dict[str, list[str]] = {name: [] for name in progress}
    for name, each in progress.items():
        if each.verdict in (Verdict.WAITING, Verdict.STUCK) and each.reason:
            lines[name].append(each.reason.message)
    return changes.grouped(lines)


def done(progress: Mapping[str, Progress]) -> list[str]:
    finished = sum(each.verdict is Verdict.DONE for each in progress.values())
    lines = [f"Nothing is left to write on {count(finished, 'Node')}."]
    if progress and not finished:
        lines = []
    for verdict, why in _PASSED_OVER.items():
        if names := [name for name, each in progress.items() if each.verdict is verdict]:
            lines.append(f"Passed over {count(len(names), 'Node')}, {why}: {changes.some(names)}")
    return lines


def unread(names: Sequence[str]) -> str:
    if not names:
        return ""
    nodes = count(len(names), "Node")
    return f"no ready agent on {nodes} ({changes.some(names)}), whose files may have changed"


def degraded(progress: Mapping[str, Progress]) -> str:
    reports = {name: each.of.report for name, each in progress.items()}
    names = [name for name, it in reports.items() if it and it.state == NodeState.DEGRADED]
    if not names:
        return ""
    nodes = count(len(names), "Node")
    return f"{nodes} Degraded ({changes.some(names)}); see `kubectl nodemeta status`"
