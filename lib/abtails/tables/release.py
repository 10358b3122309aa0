"""The tables of the release rule and of the early metrics, and the rules in words."""

import math
from functools import partial

import numpy as np
import pandas as pd

from abtails.advice.release.backtest import Backtest
from abtails.advice.release.choice import Release
from abtails.advice.release.policy import MARGIN_RISK, STRONG_EVIDENCE, Policy
from abtails.advice.release.ranking import ENOUGH_WINS, Candidate, Ranking
from abtails.advice.release.rules import Rule, Threshold, Words, kind_named
from abtails.errors import Withheld
from abtails.text import DASH, Wording, count, escape, listing, number, percent, prose, shorten

Rows = list[dict[str, object]]


def rule_in_words(rule: Rule, words: Wording) -> str:
    """Any rule, to follow "ship", as Markdown.

    >>> rule_in_words(analysis.release.rule, words)
    'the best variant if its expected gain in ... is at least ...%, unless it fails a guardrail'
    >>> rule_in_words(analysis.release.today_rule, words)
    "what passes its own area's rule"
    """

    def metric(name: str) -> str:
        return escape(words.own(name))

    def as_set(effect: float) -> str:
        return np.format_float_positional(effect, trim="-") + words.units.suffix

    return rule.in_words(Words(words.goal, metric, words.name, as_set, partial(number, digits=3)))


threshold_in_words = rule_in_words


def applied_instead(release: Release, applied: Policy | Withheld, words: Wording) -> str | None:
    """A sentence for a run whose `score` does not apply the recommended rule, or applies one expected to lose.

    >>> applied_instead(analysis.release, analysis.applied_rule, words) is None
    True
    """
    if isinstance(applied, Withheld):
        return f"`score` gives no decisions with this run. {prose(applied)}"
    if applied.threshold is None and release.expected_to_lose == "even_so":
        return (
            "`score` applies the model's rule, which is expected to gain less than today's practice. Take its "
            "decisions as a second opinion."
        )
    if applied.threshold == release.rule.threshold:
        return None
    return f"`score` applies another rule than this advice: it ships {rule_in_words(applied, words)}."


def guardrails_in_words(rule: Policy, words: Wording) -> str:
    """Sentences on when a variant fails one, or nothing if there are none.

    >>> guardrails_in_words(analysis.release.rule, words)
    'The tolerated harm is 2.0% on cancellations and 3.0% on crashes. A variant fails a guardrail if ... over 33%.'
    """
    if not rule.guardrails:
        return ""
    harms = [f"{words.units(harm)} on {escape(words.own(metric))}" for metric, harm in rule.guardrails.items()]
    return (
        f"The tolerated harm is {listing(harms)}. A variant fails a guardrail if its measured harm is past that and "
        f"significant, or if the chance that its true harm is past it is over {percent(rule.guardrail_risk)}."
    )


def trade_in_words(rule: Policy, words: Wording) -> str:
    """A sentence on shipping against harm to another metric.

    >>> trade_in_words(analysis.release.rule, words)
    'A variant that clearly harms another metric ships only if its chance of a gain on ... is at least 80%.'
    """
    return (
        f"A variant that clearly harms another metric ships only if its chance of a gain on {words.goal} is at least "
        f"{percent(STRONG_EVIDENCE)}."
    )


def no_harm_in_words(release: Release, words: Wording, *, chosen: bool) -> str:
    """Sentences on non-inferiority tests, or nothing if there are none. The margin may have been `chosen` by the user.

    >>> no_harm_in_words(analysis.release, words, chosen=False)
    "A non-inferiority test ships if it meets the guardrails, and its chance of harming ... standard error..."
    """
    if not (found := release.no_harm):
        return ""
    rule = release.rule
    return (
        f"A non-inferiority test ships if {'it meets the guardrails, and ' * bool(rule.guardrails)}its chance of "
        f"harming {words.goal_itself} by over {words.units(rule.margin or 0.0)} is under {percent(MARGIN_RISK)}. "
        + "With no `harm_margin` set, that is the goal's typical standard error. "
        * (not chosen)
        + f"Of the history's {count(found.tests, 'such test')}, that would ship {found.ships:,}, against "
        f"{found.today:,} today."
    )


def valued_on(release: Release) -> str:
    """Sentences on the tests that the gains rest on, or nothing if they have no dates.

    >>> valued_on(analysis.release)
    'Gains and launches are for the tests that began from ... 2023 to ... 2024. They are not a forecast: ...'
    """
    if not (pace := release.pace).first:
        return ""
    return (
        f"Gains and launches are for the tests that began from {pace.first:%B %Y} to {pace.last:%B %Y}. They are not "
        "a forecast: future ideas may be better or worse."
    )


def by_area(release: Release, words: Wording) -> Rows:
    """Each area's rule today, and what the company would gain if it switched.

    >>> list(by_area(analysis.release, words)[0])
    ['Area', 'Ships on', 'Agreement', 'Broke it', 'Gain from switching']
    """
    rows: Rows = []
    for each in release.areas:
        known = each.agreement is not None
        record = {
            "Agreement": number(each.agreement or 0.0) if known else DASH,
            "Broke it": each.broke if known else DASH,
        }
        rows.append(
            {"Area": shorten(each.area, 30), "Ships on": _briefly(each.rule, words) if each.rule else "no simple rule"}
            | (record if release.agreement is not None else {})
            | {"Gain from switching": words.units.cell(words.paced(each.lead, release.pace))}
        )
    return rows


def _briefly(rule: Threshold, words: Wording) -> str:
    vetoes = f"; veto: {', '.join(map(words.own, rule.vetoes))}" if rule.vetoes else ""
    return f"{words.label(rule.metric)}, z > {_bar(rule.z)}{vetoes}"


def _bar(z: float) -> str:
    return f"{z:g}".replace("-", "−")


def broken(launches: pd.DataFrame, goal: str, words: Wording) -> Rows:
    """The launches that broke their own area's rule, and how.

    >>> list(broken(analysis.broken_rules, analysis.goal, words)[0])
    ['Launch', 'How', 'Likely effect']
    """
    rows: Rows = []
    for row in launches.to_dict("records"):
        name = words.own(row["metric"])
        if math.isnan(row["z"]):
            how = f"No result on {name}"
        elif row["z"] > row["bar"]:
            how = f"Significant harm to {words.own(row['harmed'])}"
        else:
            how = f"z = {number(row['z'], place=-2)} on {name}, not above {_bar(row['bar'])}"
        launch = shorten(row["experiment"], 44) + f" ({shorten(row['variant'], 20)})" * bool(row["variant"])
        likely = words.units(words.lift(row["posterior_mean"], goal, row["control_share"]))
        rows.append({"Launch": launch, "How": how, "Likely effect": likely})
    return rows


def risks(release: Release, words: Wording) -> str:
    """How often the model's rule launches, and the share of its launches that do harm, beside today's.

    >>> risks(analysis.release, words)
    '... launches a year in place of ..., of which ...% do some harm to ... (today ...%)'
    """
    best, today, span = release.best, release.today, words.span(release.pace)

    if not best.launches:
        return f"no launch at all, in place of {number(today.launches)} {span}"
    harm = f"{percent(best.harmful)} do some harm to {words.goal_itself}"
    harm += f" (today {percent(today.harmful)})" * bool(today.launches)
    return f"{number(best.launches)} launches {span} in place of {number(today.launches)}, of which {harm}"


def outcomes(release: Release, words: Wording) -> Rows:
    """What today's practice brings, and what the model's rule and any added to it would.

    >>> [row["Rule"] for row in outcomes(analysis.release, words)]
    ['Today', "The model's rule", 'Waiting for the goal']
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
    return [
        {
            "Metric": shorten(words.own(each.metric), 30),
            "Verdict": _verdict(each),
            "Wins": each.wins,
            "Goal seemed to move": words.units(each.claimed) if each.wins else DASH,
            "Goal truly moved": words.units.cell(each.delivered) if each.wins else DASH,
        }
        for each in ranking.candidates
    ]


def _verdict(candidate: Candidate) -> str:
    """In words that fit its wins' figures, though it may rest on more than those."""
    gained = candidate.delivered.sign > 0
    return {
        "helps": "helps" if gained else f"helps, at z > {_bar(candidate.bar)}",
        "unclear": "unclear: random launches gain too" if gained else "unclear",
        "flatters": "misleads: flatters",
        "opposes": "misleads: harms" if candidate.wins >= ENOUGH_WINS else "harms, but in few wins",
    }[candidate.verdict]


def formula(ranking: Ranking, words: Wording, ship_cost: float = 0.0) -> str:
    """The weighted score and its checks as code, on each metric's own effect, and under its name in the data.

    >>> print(formula(analysis.ranking, words))
    ```
    score = ... * trial_starts...
    ship if score > 0
      and cancellations < ...
      and crashes < ...
    ```
    """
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
