"""The tables of the planning chapter, and its part of `results.json`."""

import math
from typing import Any

from abtails.advice.planning.plan import Planning
from abtails.advice.planning.priors import Normals
from abtails.advice.planning.sizing import Size
from abtails.arrays import Estimate
from abtails.errors import Withheld
from abtails.estimators.tails.planning import Reproduction
from abtails.text import PLAIN, SHARE, Units, Wording, count, number, percent

Rows = list[dict[str, object]]
TIMES = Units("×")
# A size whose interval's ends are further apart than this factor tells nothing.
_LOOSE = 30
_SCENARIOS = {
    "all_tests": "Any past idea",
    "latest_tests": "The latest third of past ideas",
    "same_size": "Past ideas that were tested at about this size",
    "normal": "Any past idea, if effects are normally distributed",
}


def size(test: Size, units: Units) -> str:
    """A test's size for a sentence: its users and days where they are known, and otherwise its standard error.

    >>> size(analysis.planning.typical, words.units)
    '250,000 users over about 24 days'
    """
    if math.isnan(test.users):
        return f"a standard error of {units(test.se)}"
    if math.isnan(test.days):
        return f"{_users(test.users)} users"
    days = "more than a year" if test.days > 365 else f"about {count(test.days, 'day')}"
    return f"{_users(test.users)} users over {days}"


def within_reach(planning: Planning) -> bool:
    """Whether a team could run a test that is large enough: in a quarter, or else on ten times the usual traffic.

    >>> within_reach(analysis.planning)
    False
    """
    return planning.within_reach


def to_prove(planning: Planning, units: Units) -> str:
    """Sentences on the test that would prove a worthwhile idea by itself.

    >>> to_prove(analysis.planning, words.units)
    "Half of all the gains in past ideas came from effects above ... Detecting such an effect ... traffic."
    """
    multiple = planning.multiple
    if not multiple.upper < _LOOSE * multiple.lower:
        return "This history cannot tell how large a test would have to be to prove a worthwhile idea by itself."
    return (
        f"Half of all the gains in past ideas came from effects above {units.phrase(planning.worthwhile)}. Detecting "
        f"such an effect four times in five takes {PLAIN.phrase(multiple)} times a typical test's traffic."
    )


def exaggeration(estimate: Estimate) -> str:
    """How many times too large a significant win is, for a table.

    >>> exaggeration(Estimate(2.4, 1.8, 3.3))
    '2.4× (1.8× to 3.3×)'
    """
    return "no real gain" if math.isinf(estimate.mean) else TIMES.cell(estimate)


def sizes(tests: list[Size], units: Units) -> Rows:
    """What a test of each size can show.

    >>> list(sizes(analysis.planning.usual, words.units)[0])
    ['Users', 'Detects', 'Ideas that win', 'Wins that are false', 'Wins overstate by']
    """
    return [
        ({"Standard error": units(test.se)} if math.isnan(test.users) else {"Users": _users(test.users)})
        | {
            "Detects": units(test.mde),
            "Ideas that win": SHARE.cell(test.win_rate),
            "Wins that are false": SHARE.cell(test.false_win_rate),
            "Wins overstate by": exaggeration(test.exaggeration),
        }
        for test in tests
    ]


def scenarios(planning: Planning) -> Rows:
    """What a new idea may be like, and the typical test's win rate if it is.

    >>> list(scenarios(analysis.planning)[0])
    ['A new idea is like', 'Share', 'Ideas that win']
    """
    share = percent(1 / len(planning.scenarios))
    return [
        {"A new idea is like": _SCENARIOS[name], "Share": share, "Ideas that win": SHARE.cell(wins)}
        for name, wins in planning.scenarios.items()
    ]


def bar(planning: Planning, units: Units) -> Rows:
    """The best bar to ship at, and what a test is worth.

    >>> bar(analysis.planning, words.units)[0]["Quantity"]
    'Best bar, as a z-score'
    """
    worth = planning.worth
    quantities = {
        "Best bar, as a z-score": _bar(worth.bar_z, PLAIN),
        "Best bar, as an observed effect": _bar(worth.bar_effect, units),
        "Best bar, as a one-sided p-value": PLAIN.cell(worth.bar_p),
        "Worth of one typical test": units.cell(worth.value[1.0]),
        "Worth lost by waiting for z > 1.96": units.cell(worth.lost_to_significance),
        "Cost of shipping that would justify z > 1.96": units.cell(worth.cost_for_significance),
        "Share of the net gain from the top 2% of ideas": _of_net_gain(worth.top_share),
        "Gain from doubling every test's traffic": SHARE.cell(worth.more_traffic),
    }
    return [{"Quantity": label, "Estimate (95% interval)": text} for label, text in quantities.items()]


def more_ideas(planning: Planning, units: Units) -> Rows:
    """The gain from testing more ideas on the same traffic.

    >>> [row["Ideas tested"] for row in more_ideas(analysis.planning, words.units)]
    ['1.1 times as many', '1.2 times as many', '2 times as many', '4 times as many']
    """
    return [
        {
            "Ideas tested": f"{k:g} times as many",
            "Change in total gain": SHARE.cell(gain),
            "Break-even cost of an idea": units.cell(planning.worth.break_even[k]),
        }
        for k, gain in planning.worth.more_ideas.items()
    ]


def caps(planning: Planning, units: Units) -> Rows:
    """The main figures under the cap on effects, and under smaller caps.

    >>> list(caps(analysis.planning, words.units)[0])
    ['Cap', 'Best bar, as a z-score', 'Worth of one test', 'Gain from twice the ideas']
    """
    return [
        {
            "Cap": units(each.cap),
            "Best bar, as a z-score": _bar(each.bar_z, PLAIN),
            "Worth of one test": units.cell(each.value[1.0]),
            "Gain from twice the ideas": SHARE.cell(each.more_ideas[2.0]),
        }
        for each in (planning.worth, *planning.smaller_caps)
    ]


def priors(normals: Normals, words: Wording) -> Rows:
    """A platform's normal prior for each metric.

    >>> list(priors(analysis.priors, words)[0])
    ['Metric', 'Mean', 'Standard deviation', 'If the mean is 0', 'Differs in sign']
    """
    return [
        {
            "Metric": words.own(metric),
            "Mean": number(each.mean),
            "Standard deviation": number(each.sd),
            "If the mean is 0": number(each.sd_at_zero),
            "Differs in sign": percent(each.disagreement),
        }
        for metric, each in normals.metrics.items()
    ]


def results(planning: Planning, normals: Normals | Withheld, paper: Reproduction | Withheld) -> dict[str, Any]:
    """The chapter's part of `results.json`.

    >>> results(analysis.planning, analysis.priors, analysis.reproduction)["verdict"]
    'underpowered'
    """
    found = vars(planning.worth) | {key: value for key, value in vars(planning).items() if key != "worth"}
    return found | {"priors": None if isinstance(normals, Withheld) else normals.metrics} | published(paper)


def published(paper: Reproduction | Withheld) -> dict[str, Any]:
    """The figures recomputed from a published prior, for `results.json`.

    >>> published(analysis.reproduction)  # The example names no published prior.
    {'published': None}
    """
    return {"published": None if isinstance(paper, Withheld) else paper.recomputed}


def _of_net_gain(share: Estimate) -> str:
    """Such a share passes 100% where the other launches together lose."""
    if share.mean >= 1:
        return "all of it"
    return SHARE.cell(share if share.upper <= 1 else Estimate(share.mean, share.lower, math.inf))


def _users(users: float) -> str:
    for power, name in (9, "billion"), (6, "million"):
        if users >= 0.995 * 10**power:
            return f"{number(users / 10**power)} {name}"
    return number(users)


def _bar(estimate: Estimate, units: Units) -> str:
    return {math.inf: "never ship", -math.inf: "always ship"}.get(estimate.mean) or units.cell(estimate)
