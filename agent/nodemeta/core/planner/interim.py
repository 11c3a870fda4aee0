"""While a rule awaits its turn in a rollout, it goes on saying here what it said before.

The ledger has only digests of that, so the turn keeps the values.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from nodemeta.core.model.fields import Field, Value
from nodemeta.core.model.ledger import Claim, digest
from nodemeta.core.model.readings import Declaration
from nodemeta.core.model.report import Turn
from nodemeta.core.model.resources import Rule, RuleSpec
from nodemeta.core.model.selectors import Selector
from nodemeta.core.model.source_names import RULE_RANK, of_rule
from nodemeta.core.planner.offers import Offer
from nodemeta.core.planner.plan import Plan, plan

MAX_KEPT = 128 * 1024  # Characters in all, since turns go into the report.


def keep_values(
    turns: Mapping[str, Turn],
    result: Plan,
    last_offers: Mapping[Field, Sequence[Offer]],
    now: float,
) -> dict[str, Turn]:
    """Each turn that has not come, with whatever can be found of its rule's claimed values."""
    kept, room = {}, MAX_KEPT
    for name, turn in turns.items():
        values = {}
        claims = _claims(name, result) if turn.is_awaited(now) else {}
        for field, claim in claims.items():
            offers = (*last_offers.get(field, ()), *result.resolution.offers.get(field, ()))
            known = [turn.values.get(field), result.inputs.node.values.get(field)]
            known += [offer.declaration.value for offer in offers]
            value = next((each for each in known if digest(each) == claim.digest), None)
            if value is not None and len(field) + len(value) <= room:
                values[field] = value
                room -= len(field) + len(value)
        kept[name] = replace(turn, values=values)
    return kept


def meanwhile(result: Plan, turns: Mapping[str, Turn], now: float) -> Plan:
    """The plan to act on. It is `result` itself if no rule that bears on the Node is waiting."""
    inputs, stand_ins, as_before = result.inputs, {}, {}
    for name, turn in turns.items():
        rule = inputs.rules.items.get(name)
        if not rule or not turn.is_awaited(now):
            continue
        claims = _claims(name, result)
        if claims or of_rule(name) in result.read:
            stand_ins[name] = _stand_in(rule, list(claims.values()))
            as_before[name] = [
                _declared(field, claim, turn.values.get(field)) for field, claim in claims.items()
            ]
    if not stand_ins:
        return result
    rules = replace(inputs.rules, items={**inputs.rules.items, **stand_ins})
    return plan(replace(inputs, rules=rules, as_before=as_before))


def _claims(rule: str, result: Plan) -> dict[Field, Claim]:
    found = {}
    for field, entry in result.old.fields.items():
        if claim := entry.claim_of(of_rule(rule)):
            found[field] = claim
    return found


def _stand_in(rule: Rule, claims: Sequence[Claim]) -> Rule:
    """`deletionPolicy: Orphan` counts at once, since the rule may be deleted at any time."""
    spec = RuleSpec(
        nodes=Selector(all=True),
        priority=claims[0].source.rank - RULE_RANK if claims else rule.spec.priority,
        adopt=rule.spec.adopt,
        deletion_policy=rule.spec.deletion_policy,
    )
    if any(claim.orphan for claim in claims):
        spec = replace(spec, deletion_policy="Orphan")
    return Rule(rule.metadata, spec)


def _declared(field: Field, claim: Claim, value: Value) -> Declaration:
    if digest(value) != claim.digest:  # With an error, the claim and the field stay as they are.
        return Declaration(field, once=claim.once, error="its value before the edit is not known")
    return Declaration(field, value, once=claim.once)
