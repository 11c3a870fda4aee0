from collections import Counter

import click

from agent.core import VERSION
from agent.core.resources import REPORTS
from agent.core.text import count
from kubectl_nodemeta import options, terminal
from kubectl_nodemeta.client import Client
from kubectl_nodemeta.kubeconfig import Flags


@click.command()
@click.option("--client", "client_only", is_flag=True, help="Only the plugin's, which needs no cluster.")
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
        agents = Counter(row["Agent"] for row in Client(flags).table(REPORTS))
        listed = ", ".join(f"{each} on {count(nodes, 'Node')}" for each, nodes in agents.most_common())
        terminal.say(f"Agents: {listed or 'none has reported'}")
