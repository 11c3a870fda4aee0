"""Which rules an import writes and deletes. Nothing here reads, writes or prints."""

from msgspec import Struct
from msgspec.structs import replace

from kubectl_nodemeta.importers import to_rules, to_tables
from kubectl_nodemeta.importers.result import Code, Found
from kubectl_nodemeta.importers.to_rules import Live
from nodemeta.core.model.reasons import Reason
from nodemeta.core.model.resources import Rule


class Decision(Struct):
    rules: list[Rule]  # All that the input gives, changed or not.
    write: list[Rule]  # Those that are new or differ from the live rule.
    stale: list[str]  # Live rules of this origin that the input no longer gives: --prune's.
    conflicts: list[Reason]  # Live rules that must not be overwritten. These are not in `write`.
    warnings: list[Reason]
    kept: list[Rule]  # Live rules whose part of the input could not be read.


def decide(found: Found, live: Live, *, allow_eviction: bool) -> Decision:
    made = to_rules.make(found, live, allow_eviction=allow_eviction)
    is_offline = any(each.code == Code.OFFLINE for each in found.warnings)
    for inventory in found.inventories:
        tables = to_tables.make(
            inventory, live, allow_eviction=allow_eviction, is_offline=is_offline
        )
        made.rules += tables.rules
        made.warnings += tables.warnings
    made.rules = [_with_users_settings(rule, live) for rule in made.rules]
    made.rules.sort(key=lambda rule: rule.metadata.name)
    warnings = list(dict.fromkeys([*found.warnings, *made.warnings]))
    if not made.rules:
        warnings.append(
            Reason(Code.NOTHING_DECLARED, "the input declares nothing that can become a rule")
        )
    write, conflicts = [], []
    for rule in made.rules:
        name = rule.metadata.name
        old = live.rules.get(name)
        if old and old.origin != rule.origin:
            message = f"a rule named {name} exists, and was not imported from {rule.origin}"
            conflicts.append(Reason("NameTaken", message))
        elif old and old.failure:
            message = f"the rule {name} has fields that only a newer plugin knows; upgrade it"
            conflicts.append(Reason(old.failure.code, message))
        elif not old or old.spec != rule.spec:
            write.append(rule)
    given = {rule.metadata.name for rule in made.rules}
    others = {name: rule for name, rule in sorted(live.rules.items()) if name not in given}
    return Decision(
        rules=made.rules,
        write=write,
        stale=[name for name, rule in others.items() if found.speaks_for(rule)],
        conflicts=conflicts,
        warnings=warnings,
        kept=[
            to_rules.imported_rule(rule.origin, rule.spec)
            for rule in others.values()
            if found.could_not_read(rule) and not rule.failure
        ],
    )


def _with_users_settings(rule: Rule, live: Live) -> Rule:
    """No input declares these, so what somebody added to the live rule stays."""
    old = live.rule_of(rule.origin)
    if not old:
        return rule
    spec = replace(rule.spec, rollout=old.spec.rollout, deletion_policy=old.spec.deletion_policy)
    return replace(rule, spec=spec)
