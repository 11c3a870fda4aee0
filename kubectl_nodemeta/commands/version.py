from collections import Counter

import click

from kubectl_nodemeta.kube.client import Client
from kubectl_nodemeta.kube.kubeconfig import Flags
from kubectl_nodemeta.output import terminal
from kubectl_nodemeta.usage import options
from nodemeta.core import VERSION
from nodemeta.core.model.resources import REPORTS
from nodemeta.core.text import count


@click.command()
@click.option(
    "--client", "client_only", is_flag=True, help="Only the plugin's, which needs no cluster."
)
@options.flags
def version(flags: Flags, client_only: bool) -> None:
    """Show the versions of the plugin and of the agents.

    \b
    Examples:
      kubectl nodemeta version
      kubectl nodemeta version --client
    """
    terminal.say(f"Plugin: {VERSION}")
    if not client_only:
        agents = Counter(each or "unknown" for each in Client(flags).column(REPORTS, "Agent"))
        listed = ", ".join(
            f"{each} on {count(nodes, 'Node')}" for each, nodes in agents.most_common()
        )
        terminal.say(f"Agents: {listed or 'none has reported'}")
