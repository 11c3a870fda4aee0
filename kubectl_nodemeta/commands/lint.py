from collections.abc import Sequence

import click

from kubectl_nodemeta.errors import Failure
from kubectl_nodemeta.output import terminal
from kubectl_nodemeta.usage import options


@click.command()
@options.files
@options.recursive
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print the findings as data.")
def lint(files: Sequence[str], recursive: bool, output: str | None) -> int:
    """Check rules and overrides, with no cluster.

    It finds what the API server would refuse, and the keys, values, templates and facts that no
    agent could use. Exits 1 if there is an error; warnings do not count.

    \b
    Examples:
      kubectl nodemeta lint -f rules/ -R
      kustomize build . | kubectl nodemeta lint -f -
    """
    from kubectl_nodemeta.files.lint import check, render

    if not files:
        raise click.UsageError("give the rules with -f")
    checked = check.check_files(files, recursive=recursive, with_order=True)
    for problem in checked.not_used:
        terminal.warn(problem.message)
    if not (checked.rules or checked.overrides or checked.findings):
        raise Failure("the input holds no NodeMetaRule or NodeMetaOverride")
    if output:
        terminal.dump(render.as_data(checked), output)
    else:
        terminal.say(*render.lines(checked))
    return 1 if checked.having(*render.ERRORS) else 0
