"""The tables of the release rule and of the early metrics, and the rules in words."""

import math
from functools import partial

import numpy as np

from abtails.decisions.backtest import Backtest
from abtails.decisions.ranking import Ranking
from abtails.decisions.release import Release
from abtails.decisions.rules import Policy, Rule, Words, kind_named
from abtails.errors import Withheld
from abtails.text import DASH, Wording, escape, listing, number, percent, prose, shorten

Rows = list[dict[str, object]]


def rule_in_words(rule: Rule, words: Wording) -> str:
    """Any rule, to follow "ship", as Markdown.

    >>> rule_in_words(analysis.release.rule, words)
    'the best variant when its likely effect on ... is positive and the guardrails are met'
    >>> rule_in_words(analysis.release.today_rule, words)
    'the best variant when its result on trial starts is a significant win'
    """

    def metric(name: str) -> str:
        return escape(words.own(name))

    return rule.in_words(Words(words.goal, metric, words.name, words.units, partial(number, digits=3)))


threshold_in_words = rule_in_words


def applied_instead(release: Release, applied: Policy | Withheld, words: Wording) -> str | None:
    """A sentence for a run whose `score` does not apply the recommended rule.

    >>> applied_instead(analysis.release, analysis.applied_rule, words) is None
    True
    """
    if isinstance(applied, Withheld):
        return f"`score` gives no decisions with this run. {prose(applied)}"
    if applied.threshold == release.rule.threshold:
        return None
    return (
        f"`score` applies another rule than this advice: it ships {rule_in_words(applied.threshold or applied, words)}."
    )


def guardrails_in_words(rule: Policy, words: Wording) -> str:
    """A sentence on when they are met, or nothing if there are none.

    >>> guardrails_in_words(analysis.release.rule, words)
    'The guardrails are met if the chance of harm beyond 2.0% on cancellations or 3.0% on crashes is under ...%, ...'
    """
    if not rule.guardrails:
        return ""
    harms = [f"{words.units(harm)} on {escape(words.own(metric))}" for metric, harm in rule.guardrails.items()]
    least, most = map(percent, rule.risk)
    rising = f", a limit that rises to {most} as the likely gain reaches {words.units(rule.bar + rule.large)}"
    limit = least + rising if math.isfinite(rule.large) else least
    return f"The guardrails are met if the chance of harm beyond {listing(harms, 'or')} is under {limit}."


def trade_in_words(rule: Policy, words: Wording) -> str:
    """A sentence on shipping against harm to another metric, or nothing if the rule reads none.

    >>> trade_in_words(analysis.release.rule, words)
    'A variant that clearly harms another metric ships only if its chance of a gain on ... is at least 80%.'
    """
    if not rule.evidence:
        return ""
    return (
        f"A variant that clearly harms another metric ships only if its chance of a gain on {words.goal} is at least "
        f"{percent(rule.evidence)}."
    )


def risks(release: Release, words: Wording) -> str:
    """How often the model's rule launches, and the shares of its launches that do harm, beside today's.

    >>> risks(analysis.release, words)
    '... launches a year in place of 20, of which ...% harm ... and ...% break a guardrail (today ...%)'
    """
    best, today, span = release.best, release.today, words.span(release.pace)

    def share(what: str, ours: float, theirs: float) -> str:
        return f"{percent(ours)} {what}" + (f" (today {percent(theirs)})" if today.launches else "")

    if not best.launches:
        return f"no launch at all, in place of {number(today.launches)} {span}"
    harm = share(f"harm {words.goal}", best.harmful, today.harmful)
    if release.rule.guardrails:
        harm += f" and {share('break a guardrail', best.breaking, today.breaking)}"
    return f"{number(best.launches)} launches {span} in place of {number(today.launches)}, of which {harm}"


def outcomes(release: Release, words: Wording) -> Rows:
    """What today's practice brings, and what the model's rule and any added to it would.

    >>> [row["Rule"] for row in outcomes(analysis.release, words)]
    ['Today', "The model's rule", 'With no more launches than today', 'Waiting for the goal']
    """
    other = release.without_goal if release.waits_for_goal else release.with_goal
    named = {
        "Today": release.today,
        Policy.title: release.best,
        "With no more launches than today": release.same_launches,
        "Before the goal is in" if release.waits_for_goal else "Waiting for the goal": other,
    }
    named |= {rule.title: outcome for rule, outcome in release.listed if not rule.textbook}
    rows: Rows = []
    for name, each in named.items():
        if each:
            gain = words.units.cell(words.paced(each.gain, release.pace))
            cells = {"Launches": number(each.launches), "Gain": gain, "Harm the goal": percent(each.harmful)}
            guarded = {"Break a guardrail": percent(each.breaking)} if release.rule.guardrails else {}
            rows.append({"Rule": name, **cells, **guarded})
    return rows


def replayed(backtest: Backtest, words: Wording) -> Rows:
    """The listed rules in the replay.

    >>> [row["Rule"] for row in replayed(analysis.backtest, words)]
    ['Goal significant', 'Posterior 95%', 'Posterior mean']
    """
    return [
        {
            "Rule": kind_named(name).title,
            "Releases": number(round(each.launches, 2)),
            "Gain": words.units.cell(words.paced(each.gain, backtest.pace)),
        }
        for name, each in backtest.rules.items()
    ]


def candidates(ranking: Ranking, words: Wording) -> Rows:
    """The early metrics, best first.

    >>> list(candidates(analysis.ranking, words)[0])
    ['Metric', 'Verdict', 'Wins', 'Goal seemed to move', 'Goal truly moved']
    """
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
    """The weighted score as a block of code, on each metric's own effect, and under its name in the data.

    >>> print(formula(analysis.ranking, words))
    ```
    score = ... * trial_starts...
    ```
    """
    terms = {metric: weight * words.sign(metric) for metric, weight in ranking.composite.weights.items()}
    lines = [f"score = {_plain(ranking.composite.constant)}"]
    for metric, weight in sorted(terms.items(), key=lambda term: -abs(term[1])):
        name = "".join(c if c.isalnum() else "_" for c in metric)
        lines.append(f"  {'-' if weight < 0 else '+'} {_plain(abs(weight))} * {'metric_' * name[:1].isdigit()}{name}")
    return "\n".join(["```", *lines, "```"])


def _plain(value: float) -> str:
    return np.format_float_positional(value, 2, fractional=False, trim="-")
