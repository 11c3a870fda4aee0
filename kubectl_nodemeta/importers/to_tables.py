"""From an inventory to a few table rules, so that one row's edit is one rule's change."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum

from kubectl_nodemeta.errors import Failure
from kubectl_nodemeta.files.input_files import named
from kubectl_nodemeta.importers.result import Code, Host, Inventory
from kubectl_nodemeta.importers.sift import Remarks, Sieve
from kubectl_nodemeta.importers.to_rules import Live, Made, imported_rule
from nodemeta.core.model import fields
from nodemeta.core.model.body import sections
from nodemeta.core.model.fields import Field
from nodemeta.core.model.ledger import digest
from nodemeta.core.model.node import Node
from nodemeta.core.model.reasons import Reason
from nodemeta.core.model.resources import Rule, RuleSpec, Table
from nodemeta.core.model.selectors import Selector
from nodemeta.core.text import count

Rows = dict[str, dict[Field, str]]

MAX_HOSTS = 10_000  # Twice Kubernetes' limit, since an inventory lists other devices too.
MAX_BYTES = 2 * 1024 * 1024  # Of all its rules together. Every agent holds every rule.
# `kubectl apply` keeps a copy of a rule in an annotation, and those may hold 256 KiB.
_MAX_RULE_BYTES = 240 * 1024
_MAX_ROWS, _MAX_COLUMNS = 5000, 100  # The CRD's.
_HASH_BITS = 40
_SHRINKAGE = 4  # With no cluster to ask, the live rules may hold this many times as much.
_CELL = re.compile(r"\{\{ row\.(\w+) \| default\(omit\) \}\}")


class _Names(Enum):
    """What a table's rows are named by."""

    SHORT = "{{ node.name | split('.') | first }}"
    FULL = "{{ node.name }}"


def make(inventory: Inventory, live: Live, *, allow_eviction: bool, is_offline: bool) -> Made:
    nodes = _Nodes(live.nodes or ())
    names = _kinds_of_name(inventory, nodes)
    tables = {kind: _Tables(inventory, kind, live) for kind in _Names}
    remarks = Remarks(f"{inventory.file}: ")
    live_rows = tables[_Names.SHORT].live_rows | tables[_Names.FULL].live_rows
    for host in inventory.hosts:
        own = nodes.of(host.name, names[host.name])
        if not own and live.nodes is not None and host.pairs:
            remarks.add(host.name, Code.NO_MATCH, nodes.why_none(host.name))
        sieve = Sieve(remarks, host.where, own, allow_eviction=allow_eviction)
        row = sieve.usable(host.pairs, literal=True)
        old = live_rows.get(host.name) or tables[_Names.SHORT].live_rows.get(_short(host.name), {})
        kept = {field: old[field] for field in sieve.kept(old, host.unusable)}
        tables[names[host.name]].rows[host.name] = row | kept
    meant = _maybe_meant(inventory, nodes)
    for each in tables.values():
        for name in sorted(each.live_rows.keys() - names.keys()):
            if meant & {name, _short(name), _letters_and_digits(name)}:
                each.rows[name] = each.live_rows[name]
                remarks.add(name, Code.KEPT, "its live row is kept: its name seems to be mistyped")
    if sum(_size(each.rows) for each in tables.values()) > MAX_BYTES:
        raise Failure(
            f"{inventory.file}: its rules would be over the limit of {MAX_BYTES >> 20} MiB; "
            "leave out the devices that are not Nodes, or a long column"
        )
    rules = [rule for each in tables.values() for rule in each.rules(is_offline=is_offline)]
    return Made(rules, remarks.warnings() + _overlaps(inventory, tables.values(), live))


class _Nodes:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self.by_name = {node.name: node for node in nodes}
        self._by_short_name: dict[str, list[Node]] = defaultdict(list)
        for name, node in self.by_name.items():
            self._by_short_name[_short(name)].append(node)

    def of(self, name: str, kind: _Names) -> list[Node]:
        if kind is _Names.SHORT:
            return self._by_short_name.get(name, [])
        return [self.by_name[name]] if name in self.by_name else []

    def why_none(self, name: str) -> str:
        if _short(name) in self.by_name:
            return "the Node's name has no domain, so write the host's without it"
        return "there is no such Node yet"


def _maybe_meant(inventory: Inventory, nodes: _Nodes) -> set[str]:
    """The hosts that a name which fits no Node may stand for: n2, for "n2 (spare)"."""
    meant = set()
    for name in inventory.bad_names:
        meant |= {_letters_and_digits(name), *re.findall(r"[-.a-z0-9]+", name.lower())}
    for host in inventory.hosts:
        if host.name not in nodes.by_name and _short(host.name) in nodes.by_name:
            meant.add(_short(host.name))
    return meant


def _letters_and_digits(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _short(name: str) -> str:
    return name.partition(".")[0]


def _kinds_of_name(inventory: Inventory, nodes: _Nodes) -> dict[str, _Names]:
    """A name with no dot is for the one Node whose name starts with it."""
    hosts: dict[str, Host] = {}
    for host in inventory.hosts:
        first = hosts.setdefault(host.name, host)
        if first is not host:
            raise _bad_host(inventory, host, f"is already in {first.where}")
    qualified = {_short(name): host for name, host in hosts.items() if "." in name}
    kinds = {}
    for name, host in hosts.items():
        candidates = [node.name for node in nodes.of(name, _Names.SHORT)]
        contested = len(candidates) > 1 or name in qualified
        if "." in name or (contested and name in nodes.by_name):
            kinds[name] = _Names.FULL
        elif name in qualified:
            other = qualified[name]
            raise _bad_host(inventory, host, f"may be {other.name} of {other.where} again")
        elif contested:
            raise _bad_host(inventory, host, f"may be any of {named(candidates)}; write it in full")
        else:
            kinds[name] = _Names.SHORT
    return kinds


def _bad_host(inventory: Inventory, host: Host, what: str) -> Failure:
    return Failure(f"{inventory.file}: {host.where}: {host.name} {what}")


class _Tables:
    """The rules for one kind of name.

    A rule that outgrows its limits keeps the rows whose hash has 0 in the next bit, and a new
    one takes the rest. So no rule is ever renamed, and no other rule's rows move.
    """

    def __init__(self, inventory: Inventory, names: _Names, live: Live) -> None:
        self._file, self._names = inventory.file, names
        self._origin = inventory.origin + ("/full-names" if names is _Names.FULL else "")
        self.rows: Rows = {}
        self.live_rows: Rows = {}
        self._live_parts: dict[int, Rows] = {}
        for rule in live.rules.values():
            if part := re.fullmatch(rf"{re.escape(self._origin)}(?:/([0-9]+))?", rule.origin):
                rows = _rows_of(rule.spec)
                self._live_parts[int(part[1] or 0)] = rows
                self.live_rows |= rows

    def rules(self, *, is_offline: bool) -> list[Rule]:
        """A part that is or may be live, and has no row now, is emptied, or its old rows stay."""
        if not self._live_parts and not any(self.rows.values()):
            return []
        emptied = _earlier_parts(self.rows, part=0, bits=0) if is_offline else self._live_parts
        parts: dict[int, Rows] = {part: {} for part in emptied}
        parts.update(self._split(self.rows, part=0, bits=0))
        return [self._rule(rows, part) for part, rows in parts.items()]

    def _split(self, rows: Rows, *, part: int, bits: int) -> Iterator[tuple[int, Rows]]:
        """`rows` are those whose hash ends in the `bits` lowest bits of `part`."""
        next_bit = 1 << bits
        # Once split, always split, so that rows do not move back and forth.
        in_use = [each for each, live_rows in self._live_parts.items() if live_rows]
        was_split = any(each > part and each % next_bit == part for each in in_use)
        if not was_split and _fits(rows):
            if rows:
                yield part, rows
            return
        if bits == _HASH_BITS:
            raise Failure(
                f"{self._file}: {next(iter(rows), '')} has more than the limit of "
                f"{_MAX_COLUMNS} fields or {_MAX_RULE_BYTES >> 10} KiB"
            )
        staying, moving = _halves(rows, next_bit)
        yield from self._split(staying, part=part, bits=bits + 1)
        yield from self._split(moving, part=part + next_bit, bits=bits + 1)

    def _rule(self, rows: Rows, part: int) -> Rule:
        return imported_rule(
            f"{self._origin}/{part}" if part else self._origin, _spec(rows, self._names)
        )


def _halves(rows: Rows, bit: int) -> tuple[Rows, Rows]:
    """The rows whose hash lacks this bit, and those whose hash has it."""
    moving = {name: row for name, row in rows.items() if int(digest(name), 16) & bit}
    return {name: row for name, row in rows.items() if name not in moving}, moving


def _earlier_parts(rows: Rows, *, part: int, bits: int) -> Iterator[int]:
    """The parts that these rows would have been split into before the inventory shrank."""
    was_large = len(rows) * _SHRINKAGE > _MAX_ROWS or _size(rows) * _SHRINKAGE > _MAX_RULE_BYTES
    if not was_large or len(rows) == 1 or bits == _HASH_BITS:
        yield part
        return
    next_bit = 1 << bits
    staying, moving = _halves(rows, next_bit)
    yield from _earlier_parts(staying, part=part, bits=bits + 1)
    yield from _earlier_parts(moving, part=part + next_bit, bits=bits + 1)


def _spec(rows: Rows, names: _Names) -> RuleSpec:
    columns = _columns(rows)
    templates = {field: f"{{{{ row.{name} | default(omit) }}}}" for field, name in columns.items()}
    cells = {
        host: {columns[field]: value for field, value in sorted(rows[host].items())}
        for host in sorted(rows)
    }
    return RuleSpec(
        **sections(templates),
        adopt=True,
        nodes=Selector(all=True),
        allow_eviction=any(map(fields.evicts, columns)),
        table=Table(names.value, cells),
    )


def _columns(rows: Rows) -> dict[Field, str]:
    """Each is named after the end of its key, and gets a digest where two would be the same."""
    names = {}
    for field in sorted({field for row in rows.values() for field in row}):
        name = re.sub(r"[^a-z0-9]+", "_", fields.bare_key(field).rpartition("/")[2].lower())
        name = name if name[0].isalpha() else f"column_{name}"
        names[field] = f"{name}_taint" if fields.kind_of(field) == fields.TAINT else name
    uses = Counter(names.values())
    return {
        field: name if uses[name] == 1 else f"{name}_{digest(field)[:6]}"
        for field, name in names.items()
    }


def _rows_of(spec: RuleSpec) -> Rows:
    """The inverse of `_spec`."""
    by_column = {}
    for field, template in spec.pairs():
        if cell := _CELL.fullmatch(template or ""):
            by_column[cell[1]] = field
    return {
        host: {by_column[column]: value for column, value in row.items() if column in by_column}
        for host, row in (spec.table.rows if spec.table else {}).items()
    }


def _fits(rows: Rows) -> bool:
    if len(rows) > _MAX_ROWS or any(len(row) > _MAX_COLUMNS for row in rows.values()):
        return False
    return len(_columns(rows)) <= fields.MAX_FIELDS and _size(rows) <= _MAX_RULE_BYTES


def _size(rows: Rows) -> int:
    """At least the spec's size in kubectl's JSON, which takes six bytes for each of <, > and &."""
    spec = _spec(rows, _Names.SHORT)
    text = json.dumps([spec.pairs(), spec.table and spec.table.rows], separators=(",", ":"))
    return len(text) + 5 * sum(map(text.count, "<>&")) + 30 * len(spec.taints or ())


def _overlaps(inventory: Inventory, tables: Iterable[_Tables], live: Live) -> list[Reason]:
    """A file that was saved under another name would leave its old rules to compete."""
    own = {(host, field) for each in tables for host, row in each.rows.items() for field in row}
    found = []
    for name, rule in live.rules.items():
        if not rule.origin or f"{rule.origin}/".startswith(f"{inventory.origin}/"):
            continue
        rows = _rows_of(rule.spec)
        hosts = [host for host in rows if any((host, field) in own for field in rows[host])]
        if not hosts:
            continue
        format_, _, rest = rule.origin.partition("/")
        advice = "delete the one that is out of date"
        if inventory.origin.startswith(f"{format_}/"):
            advice = f"to replace that import, give --name {rest.partition('/')[0]}"
        same = f"gives {count(len(hosts), 'host')} of {inventory.file} the same keys"
        found.append(Reason(Code.OVERLAP, f"rule {name} {same}; {advice}"))
    return found
