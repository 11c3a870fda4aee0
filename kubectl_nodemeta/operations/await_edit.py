"""After an edit of the overrides: waiting for the agents, and saying what came of it."""

from collections.abc import Callable, Sequence

from kubectl_nodemeta.errors import ApiError, Failure
from kubectl_nodemeta.fleet import wait
from kubectl_nodemeta.fleet.load import Target
from kubectl_nodemeta.fleet.wait import Progress, Terms
from kubectl_nodemeta.kube.client import Client
from kubectl_nodemeta.output import terminal
from kubectl_nodemeta.views import edits
from kubectl_nodemeta.views.edits import Account, Result
from nodemeta.core.model.node import Node
from nodemeta.core.model.reasons import Code

Describe = Callable[[Result], Account]


def accounts(
    client: Client, nodes: Sequence[Node], describe: Describe, *, timeout: float, stretch: bool
) -> dict[str, Account] | None:
    """`nodes` are as before the edit. None if we may not see the result."""
    terms = Terms(timeout=timeout, stretch=stretch, after_edit=True)
    try:
        progress = wait.await_agents(client, Target([node.name for node in nodes]), terms)
    except KeyboardInterrupt:
        raise Failure(
            "interrupted while waiting; every override is written, and the agents carry on"
        ) from None
    except ApiError as error:
        if error.status != 403:
            message = f"every override is written, but the result is unknown: {error}"
            raise Failure(message) from None
        terminal.warn(f"cannot wait for the agents: {error}")
        return None
    return {node.name: _account(node, progress.get(node.name), describe) for node in nodes}


def _account(before: Node, progress: Progress | None, describe: Describe) -> Account:
    if not progress:
        return Account(faults=["the override is stored, but the Node is gone"])
    reason, report = progress.reason, progress.of.report
    frozen = progress.verdict is wait.Verdict.STUCK and reason and reason.code != Code.NO_AGENT
    if report and (not reason or frozen):
        return edits.with_other_changes(describe, Result(before, progress.of.node, report))
    return Account(faults=[f"the override is stored, but {reason.message if reason else ''}"])
