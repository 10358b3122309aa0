"""The tables of the release rule and of the early metrics, and the rules in words."""

from functools import partial

import numpy as np
import pandas as pd

from abtails.advice.release.choice import Release
from abtails.advice.release.kinds import Kind
from abtails.advice.release.policy import Policy
from abtails.advice.release.ranking import ENOUGH_WINS, Candidate, Ranking
from abtails.advice.release.rules import WIN_Z, Rule, Threshold, Words
from abtails.errors import Withheld
from abtails.text import DASH, Wording, count, escape, listing, number, percent, prose, quoted, shorten

Rows = list[dict[str, object]]
_MOST_KINDS = 3


def rule_in_words(rule: Rule, words: Wording) -> str:
    """Any rule, to follow "ship", as Markdown."""

    def metric(name: str) -> str:
        return escape(words.own(name))

    def as_set(effect: float) -> str:
        return np.format_float_positional(effect, trim="-") + words.units.suffix

    gain = f"{'gain' if words.goal_sign > 0 else 'fall'} in {words.goal_itself}"
    return rule.in_words(Words(words.goal, gain, metric, words.name, as_set, partial(number, digits=3)))


def applied_instead(release: Release, applied: Policy | Withheld, words: Wording) -> str | None:
    """A sentence for a run whose `score` does not apply the recommended rule."""
    if isinstance(applied, Withheld):
        return f"`abtails score` gives no decisions with this run. {prose(applied)}"
    if applied.threshold is None and release.expected_to_lose == "even_so":
        return "`abtails score` applies the model's rule, which is expected to gain less than today's practice."
    if applied.threshold == release.rule.threshold:
        return None
    return f"`abtails score` does not apply the rule recommended here. It ships {rule_in_words(applied, words)}."


def launches(release: Release, words: Wording) -> str:
    """A sentence on how often the model's rule launches, beside today's practice."""
    then, now, span = number(release.best.launches), number(release.today.launches), words.span(release.pace)
    if not release.best.launches:
        return f"You would launch nothing, instead of {now} changes {span}."
    return f"You would launch {then} changes {span}{', as you do today' if then == now else f' instead of {now}'}."


def risks(release: Release, words: Wording) -> str:
    """A sentence on how many of the model's rule's launches do harm, or nothing if it has none."""
    best, today = release.best, release.today
    if not best.launches:
        return ""
    still = " still" * (best.harmful <= today.harmful)
    now = f", against {percent(today.harmful)} today" * bool(today.launches)
    return f"About {percent(best.harmful)} of launches would{still} do some harm to {words.goal_itself}{now}."


def outcomes(release: Release, words: Wording) -> Rows:
    """What today's practice brings, and what the model's rule and any added to it would."""
    other = release.without_goal if release.waits_for_goal else release.with_goal
    named = {
        "Today's practice": release.today,
        Policy.title: release.best,
        "The same, with no more launches than today": release.same_launches,
        "The same, without the goal's result" if release.waits_for_goal else "The same, waiting for the goal": other,
    }
    named |= {rule.title: outcome for rule, outcome in release.listed if not rule.textbook}
    rows: Rows = []
    for name, each in named.items():
        if each:
            lead = DASH if each is release.today else words.units.cell(words.paced(each.lead, release.pace))
            cells = {"Launches": number(each.launches), "Gain over today": lead, "Harm the goal": percent(each.harmful)}
            guarded = {"Break a guardrail": percent(each.breaking)} if release.rule.guardrails else {}
            rows.append({"Rule": name, **cells, **guarded})
    return rows


def by_area(release: Release, words: Wording) -> Rows:
    """Each area's rule today, and what the company would gain if it switched. Empty if no area is known to have one."""
    assumed = release.practice != "loose" or release.stated
    rules = {each.area: each.rule for each in release.areas if each.rule and (assumed or each.agreement is not None)}
    return [
        {
            "Area": shorten(each.area, 30),
            "Ships today on": _briefly(rules[each.area], words) if each.area in rules else "no simple rule",
            "Match": DASH if each.agreement is None else percent(each.agreement),
            "Gain from switching": words.units.cell(words.paced(each.lead, release.pace)),
        }
        for each in release.areas
        if rules
    ]


def broken(launches: pd.DataFrame) -> str:
    """A sentence on the launches that broke their own area's rule, with the worst first; or nothing."""
    if launches.empty:
        return ""
    names = listing(map(quoted, launches["experiment"]), most=3)
    return f"Teams broke their own rule for {count(len(launches), 'launch', 'launches')}: {names}."


def candidates(ranking: Ranking, words: Wording) -> Rows:
    """The common early metrics, best first."""
    shown = words.common(each.metric for each in ranking.candidates)
    return [
        {
            "Metric": shorten(words.own(each.metric), 30),
            "As a guide": verdict(each),
            "Wins": each.wins,
            "Goal, measured": words.units(words.goal_sign * each.claimed) if each.wins else DASH,
            "Goal, true effect": words.change(each.delivered) if each.wins else DASH,
        }
        for each in ranking.candidates
        if each.metric in shown
    ]


def kinds(found: list[Kind], words: Wording) -> str:
    """A sentence on each of the first few patterns in which ideas move several metrics, or nothing."""
    said: list[str] = []
    for kind in found[:_MOST_KINDS]:
        moved: dict[str, list[str]] = {}
        for metric in kind.moves:
            verb = "raise" if kind.effects[metric].sign == words.sign(metric) else "lower"
            moved.setdefault(verb, []).append(escape(words.own(metric)))
        pattern = ", and ".join(f"{verb} {listing(names, most=3)}" for verb, names in moved.items())
        where = f", mostly in {escape(shorten(kind.area))}," if kind.area else ""
        said.append(
            f"{'Others' if said else 'Some ideas'}{where} {pattern}{', or do the reverse' * (not kind.one_way)}."
        )
    return " ".join(said)


def verdict(candidate: Candidate) -> str:
    """How good a guide an early metric is, in a word or two."""
    if candidate.misleads:
        return "misleading"
    if candidate.verdict == "helps":
        return "helpful"
    return "unclear" if candidate.wins >= ENOUGH_WINS else "too few wins"


def _briefly(rule: Threshold, words: Wording) -> str:
    name = words.own(rule.metric)
    usual = {WIN_Z: f"a win on {name}", -WIN_Z: f"no loss on {name}"}
    vetoes = f", with no loss on {listing(map(words.own, rule.vetoes), 'or')}" if rule.vetoes else ""
    return usual.get(rule.z, f"z > {_bar(rule.z)} on {words.label(rule.metric)}") + vetoes


def _bar(z: float) -> str:
    return f"{z:g}".replace("-", "−")


def formula(ranking: Ranking, words: Wording, ship_cost: float = 0.0) -> str:
    """The weighted score and its checks as code, on each metric's own effect, and under its name in the data."""
    terms = {metric: weight * words.sign(metric) for metric, weight in ranking.composite.weights.items()}
    lines = [f"score = {_plain(ranking.composite.constant)}"]
    for metric, weight in sorted(terms.items(), key=lambda term: -abs(term[1])):
        lines.append(f"  {'-' if weight < 0 else '+'} {_plain(abs(weight))} * {_in_code(metric)}")
    lines.append(f"ship if score * reach > {ship_cost:g}" if ship_cost else "ship if score > 0")
    for metric, least in ranking.composite.checks.items():
        sign = words.sign(metric)
        lines.append(f"  and {_in_code(metric)} {'>' if sign > 0 else '<'} {_plain(sign * least)}")
    return "\n".join(["```", *lines, "```"])


def _in_code(metric: str) -> str:
    name = "".join(c if c.isalnum() else "_" for c in metric)
    return "metric_" * name[:1].isdigit() + name


def _plain(value: float) -> str:
    return np.format_float_positional(value, 2, fractional=False, trim="-")
