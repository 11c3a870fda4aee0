"""`kubectl_complete-nodemeta`, which kubectl runs to complete the plugin's command line."""

import sys

from click.shell_completion import ShellComplete

from kubectl_nodemeta.cli import NAME, cli

_NO_FILES, _FILES = 4, 0  # The directives of cobra, kubectl's command-line library.


def main() -> None:
    *before, typed = sys.argv[1:] or [""]
    for item in ShellComplete(cli, {}, NAME, "").get_completions(before, typed):
        print(f"{item.value}\t{item.help}" if item.help else item.value)
    print(f":{_FILES if before[-1:] in (['-f'], ['--filename'], ['--kubeconfig']) else _NO_FILES}")
