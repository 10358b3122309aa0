"""A weighted goal in words: its parts, what money means for it, and the advice under other weights."""

from collections.abc import Mapping

from abtails.advice.impact.delivery import Impact
from abtails.advice.release.choice import Release
from abtails.advice.release.weights import TradeOff, Weighting
from abtails.arrays import Estimate
from abtails.estimators.effects.weighted import WeightedGoal
from abtails.text import Wording, escape, listing, percent, shorten


def delivered(goal: WeightedGoal | None, impact: Impact, words: Wording) -> str:
    """A sentence on what the launches did to each part, or nothing if the goal has none."""
    if not goal:
        return ""
    totals = {part: impact.shown(impact.metrics[part].total).delivered for part in goal.parts}
    return f"That is made up of {_changes(totals, words)}."


def lead(release: Release, words: Wording) -> str:
    """The same for the gain of the model's rule over today's practice."""
    leads = {part: words.paced(each, release.pace) for part, each in release.best.lead_on_parts.items()}
    return f"The difference from today's practice is made up of {_changes(leads, words)}." if leads else ""


def _changes(gains: Mapping[str, Estimate], words: Wording) -> str:
    each = (
        f"{words.units.phrase(gain.times(words.sign(part)))} in {escape(words.own(part))}"
        for part, gain in gains.items()
    )
    return f"changes of {listing(each)}"


def money(goal: WeightedGoal | None, impact: Impact, words: Wording) -> str:
    """Sentences on what money means for such a goal, or nothing if none is given."""
    if not (goal and impact.money):
        return ""
    (first, unit), *others = ((escape(words.own(part)), weight) for part, weight in goal.weights.items())
    rates = listing(f"a 1% improvement in {name} as {weight / unit:.3g}% of {first}" for name, weight in others)
    return f"The sum of money is a valuation and not all cash, since it counts {rates}."


def verdict(trade_off: TradeOff, release: Release, words: Wording) -> str:
    """Sentences on whether the advice depends on the weights."""
    which = {each.part for each in trade_off.others}
    weight = f"the weight on {escape(words.own(min(which)))}" if len(which) == 1 else "any one weight"
    most = percent(max(each.changed for each in trade_off.others))
    decisions = f"Such weights would change what the model's rule ships in up to {most} of experiments."
    if trade_off.verdict == "holds":
        return f"The advice on whether to change your rule is the same at half or twice {weight}. {decisions}"
    differing = [
        f"{each.weight:g} on {escape(words.own(each.part))}"
        for each in trade_off.others
        if each.changes_rule != release.changes_rule
    ]
    instead = "keep today's rule" if release.changes_rule else "change to the model's rule"
    other = f"With a weight of {listing(differing, 'or')}, it would be to {instead}."
    return f"The advice depends on the weights. {other} {decisions}"


def alternatives(trade_off: TradeOff, release: Release, words: Wording) -> list[dict[str, object]]:
    """What the model's rule would bring on each part, under the stated weights and the others."""
    stated = Weighting("", 0.0, release.verdict, release.changes_rule, release.best, 0.0)
    rows: list[dict[str, object]] = []
    for each in stated, *trade_off.others:
        on_parts = {
            shorten(words.own(part), 20): words.units.cell(words.paced(gain, release.pace).times(words.sign(part)))
            for part, gain in each.outcome.lead_on_parts.items()
            if len(each.outcome.lead_on_parts) <= 3
        }
        weights = f"{each.weight:g} × {shorten(words.own(each.part), 20)}" if each.part else "As you set them"
        advice = "Change the rule" if each.changes_rule else "Keep today's"
        rows.append({"Weights": weights, "Advice": advice, "Decisions changed": percent(each.changed), **on_parts})
    return rows
