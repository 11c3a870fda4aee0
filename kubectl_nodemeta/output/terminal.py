"""Everything that reaches the user's screen. Text from the cluster is escaped here."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click
import msgspec

from kubectl_nodemeta.errors import Failure
from nodemeta.core.text import cut, printable

_COLOURS = {
    **dict.fromkeys(("Synced", "Applied"), "green"),
    **dict.fromkeys(("Pending", "Paused", "Held"), "yellow"),
    **dict.fromkeys(("Degraded", "NoAgent", "Stale", "Rejected", "Contested", "PROBLEM"), "red"),
}
_GAP = "   "
_NARROWEST = 20
_WIDEST_PADDED = 120  # One huge annotation must not pad every other row to its width.


class Rows(msgspec.Struct):
    """A table as a value. A column that is empty in every row is left out, unless `always`."""

    rows: list[dict[str, str]]
    always: Sequence[str] = ()
    shrink: Sequence[str] = ()
    extra: Sequence[str] = ()

    def has(self, column: str) -> bool:
        return any(row[column] for row in self.rows)


def say(*lines: str) -> None:
    if lines:
        click.echo("\n".join(map(printable, lines)))


def warn(text: str, label: str = "warning") -> None:
    click.echo(f"{label}: {printable(text)}", err=True)


def or_absent(value: str | None) -> str:
    return "<absent>" if value is None else value


def coloured(word: str) -> str:
    wanted = word in _COLOURS and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return click.style(word, fg=_COLOURS[word]) if wanted else word


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    *,
    shrink: Sequence[str] = (),
    extra: Sequence[str] = (),
) -> None:
    """To fit a screen, `shrink` columns are cut and `extra` ones left out. A pipe gets it all."""
    lines = [dict(zip(header, map(printable, row), strict=True)) for row in (header, *rows)]
    widths = {name: max(len(line[name]) for line in lines) for name in header}
    if shrink and (sys.stdout.isatty() or "COLUMNS" in os.environ):
        widths = _fitted(widths, shrink, extra)

    def cell(name: str, text: str) -> str:
        text = cut(text, widths[name])
        padding = " " * (min(widths[name], _WIDEST_PADDED) - len(text))
        return (coloured(text) if name == "STATE" else text) + padding

    click.echo(
        "\n".join(_GAP.join(cell(name, line[name]) for name in widths).rstrip() for line in lines)
    )
    if left_out := [name for name in header if name not in widths]:
        click.echo(f"\n(no room for {', '.join(left_out)}; see -o wide)")


def show(rows: Rows, *, wide: bool = False) -> None:
    header = [name for name in rows.rows[0] if name in rows.always or rows.has(name)]
    cells = ([row[name] for name in header] for row in rows.rows)
    table(header, cells, shrink=() if wide else rows.shrink, extra=rows.extra)


def _fitted(wanted: dict[str, int], shrink: Sequence[str], extra: Sequence[str]) -> dict[str, int]:
    import shutil  # It costs every start 2 ms, and a pipe never needs it.

    screen = shutil.get_terminal_size().columns
    room = screen - len(_GAP) * (len(wanted) - 1)
    widths = {
        name: min(width, screen) if name in shrink else width for name, width in wanted.items()
    }
    while sum(widths.values()) > room:
        wide = [name for name in shrink if widths.get(name, 0) > _NARROWEST]
        if not wide:
            break
        widths[max(wide, key=widths.__getitem__)] -= 1
    if sum(widths.values()) <= room or not extra:
        return widths
    return _fitted(
        {name: width for name, width in wanted.items() if name != extra[-1]}, shrink, extra[:-1]
    )


def dump(value: Any, output: str) -> None:
    if output == "yaml":
        dump_yaml([value])
        return
    text = msgspec.json.format(msgspec.json.encode(value), indent=2).decode()
    # A terminal acts on some characters that JSON need not escape.
    if not text.isascii() or "\x7f" in text:
        text = re.sub(r"[^\x00-\x7e]+", lambda found: json.dumps(found[0])[1:-1], text)
    sys.stdout.write(text + "\n")


def dump_yaml(documents: Sequence[Any]) -> None:
    from kubectl_nodemeta.output.yaml import to_yaml  # Most commands need no YAML.

    click.echo(to_yaml(documents), nl=False)


def confirm(question: str) -> None:
    click.echo(f"{printable(question)} [y/N] ", nl=False, err=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        click.echo(err=True)
    if answer.strip().lower() not in ("y", "yes"):
        raise Failure(
            "nothing was changed"
            if answer
            else "nothing was changed; give --yes to go ahead without a question"
        )


@contextmanager
def progress(doing: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A counter on standard error, if that is a terminal and there is more than one to count."""
    shown = (total is None or total > 1) and sys.stderr.isatty()

    def show(done: int) -> None:
        if shown:
            of_total = "" if total is None else f"/{total:,}"
            click.echo(f"\r{doing} {done:,}{of_total}", nl=False, err=True)

    try:
        yield show
    finally:
        if shown:
            click.echo("\r\x1b[K", nl=False, err=True)
