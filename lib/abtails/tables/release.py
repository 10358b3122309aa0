"""The tables of the release rule and of the early metrics, and the rules in words."""

import math

import numpy as np

from abtails.decisions.backtest import Backtest
from abtails.decisions.ranking import Ranking
from abtails.decisions.release import Release
from abtails.decisions.rules import GUARDRAIL_RISK, WIN_Z, Rule, Threshold
from abtails.tables.study import RULE_NAMES
from abtails.text import DASH, Wording, escape, listing, number, percent, shorten

Rows = list[dict[str, object]]


def threshold_in_words(rule: Threshold, words: Wording) -> str:
    """To follow "ship", as Markdown."""
    bar = {WIN_Z: "is a significant win", 0.0: "is positive"}.get(rule.z, f"has a z-score above {number(rule.z, 3)}")
    vetoes = [escape(words.own(metric)) for metric in rule.vetoes]
    unless = f", unless it significantly harms {listing(vetoes, 'or')}" if vetoes else ""
    return f"the best variant when its result on {words.name(rule.metric)} {bar}{unless}"


def rule_in_words(rule: Rule, words: Wording) -> str:
    """The model's rule, to follow "ship", as Markdown."""
    bar = f"above the cost of shipping, {words.units(rule.bar)}" if rule.bar else "positive"
    guarded = f"{',' * bool(rule.bar)} and the guardrails are met" * bool(rule.guardrails)
    return f"the best variant when its likely effect on {words.goal} is {bar}{guarded}"


def guardrails_in_words(rule: Rule, words: Wording) -> str:
    """A sentence on when they are met, or nothing if there are none."""
    harms = [f"{words.units(harm)} on {escape(words.own(metric))}" for metric, harm in rule.guardrails.items()]
    least, most = map(percent, GUARDRAIL_RISK)
    rising = f", a limit that rises to {most} as the likely gain reaches {words.units(rule.bar + rule.large)}"
    met = f"is under {least}{rising * math.isfinite(rule.large)}."
    return f"The guardrails are met if the chance of harm beyond {listing(harms, 'or')} {met}" if harms else ""


def risks(release: Release, words: Wording) -> str:
    """How often the model's rule launches, and the shares of its launches that do harm, beside today's."""
    best, today, span = release.best, release.today, words.span(release.pace)

    def share(what: str, ours: float, theirs: float) -> str:
        return f"{percent(ours)} {what}" + f" (today {percent(theirs)})" * bool(today.launches)

    if not best.launches:
        return f"no launch at all, in place of {number(today.launches)} {span}"
    harm = share(f"harm {words.goal}", best.harmful, today.harmful)
    if release.rule.guardrails:
        harm += f" and {share('break a guardrail', best.breaking, today.breaking)}"
    return f"{number(best.launches)} launches {span} in place of {number(today.launches)}, of which {harm}"


def outcomes(release: Release, words: Wording) -> Rows:
    other = release.without_goal if release.waits_for_goal else release.with_goal
    named = {
        "Today": release.today,
        "The model's rule": release.best,
        "With no more launches than today": release.same_launches,
        "Before the goal is in" if release.waits_for_goal else "Waiting for the goal": other,
    }
    rows: Rows = []
    for name, each in named.items():
        if each:
            gain = words.units.cell(words.paced(each.gain, release.pace))
            cells = {"Launches": number(each.launches), "Gain": gain, "Harm the goal": percent(each.harmful)}
            guarded = {"Break a guardrail": percent(each.breaking)} if release.rule.guardrails else {}
            rows.append({"Rule": name, **cells, **guarded})
    return rows


def replayed(backtest: Backtest, words: Wording) -> Rows:
    return [
        {
            "Rule": RULE_NAMES[name],
            "Releases": number(round(each.launches, 2)),
            "Gain": words.units.cell(words.paced(each.gain, backtest.pace)),
        }
        for name, each in backtest.rules.items()
    ]


def candidates(ranking: Ranking, words: Wording) -> Rows:
    verdicts = {"helps": "helps", "unclear": "unclear", "flatters": "misleads", "opposes": "misleads"}
    return [
        {
            "Metric": shorten(words.own(each.metric), 30),
            "Verdict": verdicts[each.verdict],
            "Wins": each.wins,
            "Goal seemed to move": words.units(each.claimed) if each.wins else DASH,
            "Goal truly moved": words.units.cell(each.delivered) if each.wins else DASH,
        }
        for each in ranking.candidates
    ]


def formula(ranking: Ranking, words: Wording) -> str:
    """The weighted score as a block of code, on each metric's own effect, and under its name in the data."""
    terms = {metric: weight * words.sign(metric) for metric, weight in ranking.composite.weights.items()}
    lines = [f"score = {_plain(ranking.composite.constant)}"]
    for metric, weight in sorted(terms.items(), key=lambda term: -abs(term[1])):
        name = "".join(c if c.isalnum() else "_" for c in metric)
        lines.append(f"  {'-' if weight < 0 else '+'} {_plain(abs(weight))} * {'metric_' * name[:1].isdigit()}{name}")
    return "\n".join(["```", *lines, "```"])


def _plain(value: float) -> str:
    return np.format_float_positional(value, 2, fractional=False, trim="-")
