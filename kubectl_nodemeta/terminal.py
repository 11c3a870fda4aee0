"""Everything that reaches the user's screen. Text from the cluster is escaped here."""

import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click
import msgspec

from agent.core.text import cut, printable
from kubectl_nodemeta.errors import Failure

_COLOURS = {
    **dict.fromkeys(("Synced", "Applied"), "green"),
    **dict.fromkeys(("Pending", "Paused", "Held"), "yellow"),
    **dict.fromkeys(("Degraded", "NoAgent", "Rejected", "Contested", "PROBLEM"), "red"),
}
_GAP = "   "
_NARROWEST = 16


def say(*lines: str) -> None:
    if lines:
        click.echo("\n".join(map(printable, lines)))


def warn(text: str, label: str = "warning") -> None:
    click.echo(f"{label}: {printable(text)}", err=True)


def coloured(word: str) -> str:
    wanted = word in _COLOURS and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return click.style(word, fg=_COLOURS[word]) if wanted else word


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, shrink: Sequence[str] = ()) -> None:
    """The columns named in `shrink` are cut to fit a screen, the widest first. Output to a pipe is whole."""
    lines = [list(header), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
    flexible = [column for column, name in enumerate(header) if name in shrink]
    if flexible and (sys.stdout.isatty() or "COLUMNS" in os.environ):
        room = shutil.get_terminal_size().columns - len(_GAP) * (len(header) - 1)
        widths = [min(width, max(room, _NARROWEST)) if at in flexible else width for at, width in enumerate(widths)]
        while sum(widths) > room and widths[widest := max(flexible, key=widths.__getitem__)] > _NARROWEST:
            widths[widest] -= 1

    def cell(column: int, text: str) -> str:
        text = cut(text, widths[column])
        # One huge annotation must not pad every other row to its width.
        return (coloured(text) if header[column] == "STATE" else text) + " " * (min(widths[column], 120) - len(text))

    click.echo("\n".join(_GAP.join(cell(*each) for each in enumerate(line)).rstrip() for line in lines))


def dump(value: Any, output: str) -> None:
    if output == "yaml":
        dump_yaml([value])
        return
    text = msgspec.json.format(msgspec.json.encode(value), indent=2).decode()
    if not text.isascii() or "\x7f" in text:  # A terminal acts on some characters that JSON need not escape.
        text = re.sub(r"[^\x00-\x7e]+", lambda found: json.dumps(found[0])[1:-1], text)
    sys.stdout.write(text + "\n")


def dump_yaml(documents: Sequence[Any]) -> None:
    from kubectl_nodemeta.yaml_output import to_yaml  # Most commands need no YAML.

    click.echo(to_yaml(documents), nl=False)


def confirm(question: str) -> None:
    click.echo(f"{printable(question)} [y/N] ", nl=False, err=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        click.echo(err=True)
    if answer.strip().lower() not in ("y", "yes"):
        raise Failure(
            "nothing was changed" if answer else "nothing was changed; give --yes to go ahead without a question"
        )


@contextmanager
def progress(doing: str, total: int) -> Iterator[Callable[[int], None]]:
    """A counter on standard error, if that is a terminal and there is more than one thing to count."""
    shown = total > 1 and sys.stderr.isatty()

    def show(done: int) -> None:
        if shown:
            click.echo(f"\r{doing} {done:,}/{total:,}", nl=False, err=True)

    try:
        yield show
    finally:
        if shown:
            click.echo("\r\x1b[K", nl=False, err=True)
