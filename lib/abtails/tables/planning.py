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
    "all_tests": "Past ideas as a whole",
    "latest_tests": "The latest third of past ideas",
    "same_size": "Past ideas that were tested at about this size",
    "normal": "Past ideas, if their effects are normally distributed",
}


def size(test: Size, units: Units) -> str:
    """A test's size for a sentence: its users and days where they are known, and otherwise its standard error."""
    if math.isnan(test.users):
        return f"a standard error of {units(test.se)}"
    users = f"{_users(test.users / 2)} users in each arm"
    if math.isnan(test.days):
        return users
    return f"{users} over {'more than a year' if test.days > 365 else 'about ' + count(test.days, 'day')}"


def on_primary(test: Size, units: Units) -> str:
    """Sentences on what a typical test shows on its own primary metric."""
    return (
        f"On its own primary metric, a typical test can detect an effect of {units(test.mde)}. It wins there "
        f"{SHARE.phrase(test.win_rate)} of the time, and {SHARE.phrase(test.false_win_rate)} of those wins are false."
    )


def to_prove(planning: Planning, units: Units) -> str:
    """Sentences on the test that would prove a worthwhile idea by itself."""
    multiple = planning.multiple
    if not multiple.upper < _LOOSE * multiple.lower:
        return "This history cannot tell how large a test would have to be to prove a worthwhile idea by itself."
    return (
        f"Half of the gain in past ideas came from effects larger than {units.phrase(planning.worthwhile)}. To detect "
        f"an effect of that size with 80% power, a test needs {PLAIN.phrase(multiple)} times the typical traffic."
    )


def break_even(planning: Planning, reach: float, words: Wording) -> str:
    """The most that one more idea may cost, for a launch of this `reach`: in money if that is known."""
    cost = planning.worth.break_even.mean * reach
    money = words.money(cost)
    return f"{money(cost)} a year" if money else f"{words.units(cost)} of {words.goal_itself}"


def top_share(planning: Planning) -> str:
    """The share of the gain that the best 2% of ideas bring, or nothing if it is unknown.

    It passes 100% where the other launches together lose.
    """
    share = planning.worth.top_share
    if not share.lower > 0:
        return ""
    if share.mean >= 1:
        return "all"
    return SHARE.phrase(share if share.upper <= 1 else Estimate(share.mean, share.lower, math.inf))


def exaggeration(estimate: Estimate) -> str:
    """How many times too large a significant win is, for a table."""
    return "no real gain" if math.isinf(estimate.mean) else TIMES.cell(estimate)


def sizes(tests: list[Size], units: Units) -> Rows:
    """What a test of each size can show."""
    return [
        ({"Standard error": units(test.se)} if math.isnan(test.users) else {"Users per arm": _users(test.users / 2)})
        | {
            "Detectable effect": units(test.mde),
            "Ideas that win": SHARE.cell(test.win_rate),
            "Wins that are false": SHARE.cell(test.false_win_rate),
            "Wins overstate by": exaggeration(test.exaggeration),
        }
        for test in tests
    ]


def scenarios(planning: Planning) -> Rows:
    """What a new idea may be like, and the typical test's win rate if it is."""
    share = percent(1 / len(planning.scenarios))
    return [
        {"New ideas resemble": _SCENARIOS[name], "Weight": share, "Ideas that win": SHARE.cell(wins)}
        for name, wins in planning.scenarios.items()
    ]


def results(planning: Planning, normals: Normals | Withheld, paper: Reproduction | Withheld) -> dict[str, Any]:
    """The chapter's part of `results.json`."""
    found = vars(planning.worth) | {key: value for key, value in vars(planning).items() if key != "worth"}
    return found | {"priors": None if isinstance(normals, Withheld) else normals.metrics} | published(paper)


def published(paper: Reproduction | Withheld) -> dict[str, Any]:
    """The figures recomputed from a published prior, for `results.json`."""
    return {"published": None if isinstance(paper, Withheld) else paper.recomputed}


def _users(users: float) -> str:
    for power, name in (9, "billion"), (6, "million"):
        if users >= 0.995 * 10**power:
            return f"{number(users / 10**power)} {name}"
    return number(users, 3)
