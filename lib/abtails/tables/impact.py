"""The sentences and tables of what launches delivered."""

import math
from typing import TYPE_CHECKING

from abtails.advice.impact.delivery import Impact
from abtails.advice.impact.totals import Tally
from abtails.data.reach import Reach
from abtails.text import DASH, Wording, count, escape, listing, percent, prose, quoted, shorten
from abtails.text.numbers import chance

if TYPE_CHECKING:
    from abtails.analysis import Analysis

Rows = list[dict[str, object]]
# The two kinds of lift are told apart once they differ by this share.
_NOTICEABLE = 0.05
_SCENARIOS = {
    "as_fitted": "The results can be taken at face value",
    "stopped_early": "Some tests were stopped early because they were winning",
    "chosen_on_luck": "The unexplained launches were chosen on a misleading metric",
    "heavy_users": "A few heavy users in a small arm produced some of the wins",
    "own_snapshots": "Each launch faded as fast as its own interim results suggest",
}


def opening(analysis: "Analysis") -> str:
    """The period that a total covers, to open a sentence."""
    if not isinstance(analysis.impact, Impact) or not analysis.impact.period:
        return f"Across {count(analysis.comparisons.about['experiment'].nunique(), 'experiment')}"
    first, last = (f"{day:%B %Y}" for day in analysis.impact.period)
    return f"In {first}" if first == last else f"From {first} to {last}"


def subject(impact: Impact, *, known: bool) -> str:
    """The launches, as the subject of a sentence. If they are not `known`, significant wins stand in for them."""
    one, several = ("launch", "launches") if known else ("significant win", "significant wins")
    if (launches := impact.headline.launches) == 1:
        return f"the one {one}"
    return f"{launches:,} {several}" if impact.additive else f"the average of {launches:,} {several}"


def changed(impact: Impact, total: Tally, words: Wording) -> str:
    """What launches did to the goal, to follow their subject: "raised revenue by 5% (2% to 8%)"."""
    effect = total.delivered.times(words.goal_sign)
    verb = ("changed", "raised", "lowered")[effect.sign]
    size = words.units.phrase(effect.times(effect.sign or 1))
    whom = " for the users reached" * math.isnan(impact.headline.claimed)
    return f"{verb} {words.goal_itself} by {size}{whom}{words.worth(total.delivered) if impact.money else ''}"


def claim(impact: Impact, words: Wording) -> str:
    """A sentence on what the launches' own tests measured."""
    total, sign = impact.shown(impact.headline), words.goal_sign
    if not total.measured:
        return f"No result on {words.goal_itself} is in yet, so the estimate comes from the other metrics."
    direction = "a fall of " if sign * total.claimed < 0 else "a rise of " if sign < 0 else ""
    tests = "Its own test" if total.launches == 1 else "Their own tests"
    if words.is_weighted:  # Sentences on the parts come in between.
        tests = "The launch's own test" if total.launches == 1 else "The launches' own tests"
    return f"{tests} had claimed {direction}{words.units(abs(total.claimed))}."


def last_year(impact: Impact, words: Wording) -> str:
    """A sentence on the last twelve months, where the history is longer and effects add up."""
    if not (impact.last_year and impact.additive and impact.period):
        return ""
    months, total = f"the 12 months to {impact.period[1]:%B %Y}", impact.last_year
    if not total.launches:
        return f"Nothing was launched in {months}."
    launches = "one launch" if total.launches == 1 else f"{total.launches:,} launches"
    return f"In {months}, {launches} {changed(impact, total, words)}."


def metrics(impact: Impact, words: Wording) -> Rows:
    """Each common metric in its own direction, so that a rise in refunds reads as a rise."""
    rows: Rows = []
    for metric in words.common(impact.metrics):
        sign, total = words.sign(metric), impact.shown(impact.metrics[metric].total)
        rows.append(
            {
                "Metric": shorten(words.own(metric), 34)
                + ", during the tests" * bool(impact.while_tested and not rows),
                "Verdict": ("unclear", "better", "worse")[total.delivered.sign],
                "Claimed": words.units(sign * total.claimed) if total.measured else DASH,
                "Delivered": words.units.cell(total.delivered.times(sign)),
            }
        )
    return rows if len(rows) > 1 else []


def harmed(impact: Impact, words: Wording) -> list[str]:
    """The other metrics that the launches clearly made worse, as Markdown."""
    others = list(impact.metrics.items())[1:]
    return [escape(words.own(metric)) for metric, each in others if impact.shown(each.total).delivered.sign < 0]


def on_reach(reach: Reach, impact: Impact) -> str:
    """How much of the company the total takes each launch to reach."""
    tests = count(reach.lacking, "test")
    match reach.verdict:
        case "unsettled":
            return f"There is no company-wide total, because {tests} ran on only some users. {prose(reach.remedy)}"
        case _ if not impact.additive:
            return "These tests ran on separate items, so their effects are averaged instead of added up."
        case "assumed":
            return "The total assumes that every launch reaches all users."
        case "partly":
            return f"Each launch counts by the share of users that it reaches, which is taken to be all for {tests}."
        case "given":
            return "Each launch counts by the share of users that it reaches."


def scenarios(impact: Impact, words: Wording) -> Rows:
    """The headline under each scenario, if there are several."""
    heading = "Total" if impact.additive else "Average launch"
    rows: Rows = [
        {"Scenario": _SCENARIOS[each.name], "Weight": percent(each.share), heading: words.change(each.delivered)}
        for each in impact.scenarios
    ]
    return rows if len(rows) > 1 else []


def rolled_back(impact: Impact, words: Wording) -> str:
    """Sentences on the launches that were later taken back, or nothing if there are none."""
    total = impact.shown(impact.rolled_back)
    if not total.launches:
        return ""
    launches = count(total.launches, "launch that was", "launches that were")
    their, how = ("its", "") if total.launches == 1 else ("their", " in all" if impact.additive else " on average")
    effect = f"While live, {their} effect on {words.goal_itself} was {words.change(total.delivered)}{how}."
    return f"The total leaves out {launches} rolled back. {effect}"


def true_effect(impact: Impact) -> str:
    """What the goal's totals are called in a table or a figure."""
    return "During the tests" if impact.while_tested else "Delivered"


def of_testing(impact: Impact, words: Wording) -> str:
    """A sentence on what testing was worth, or nothing where there is no total."""
    if not impact.testing:
        return ""
    verb, sign = ("gained", 1) if impact.testing.mean >= 0 else ("lost", -1)
    size = impact.testing.times(sign)
    amount = f"{words.units.phrase(size)} on {words.goal_itself}{words.worth(size)}"
    return f"Compared with shipping every idea untested, testing {verb} {amount}."


def of_no_harm(impact: Impact, words: Wording) -> str:
    """A sentence on the launches from non-inferiority tests, or nothing if there are none."""
    total = impact.shown(impact.non_inferiority)
    if not total.launches or total.launches == impact.headline.launches:
        return ""
    how = "Together" if impact.additive else "On average"
    did = f"{how}, they {changed(impact, total, words)}."
    return f"Non-inferiority tests account for {total.launches:,} of the launches. {did}"


def with_outliers(impact: Impact, words: Wording) -> str:
    """Sentences on the launches that are unconfirmed outliers, or nothing if there are none."""
    if not impact.outliers:
        return ""
    without, real = (words.change(impact.shown(each).delivered) for each in (impact.confirmed, impact.if_real))
    launches, likelihood = listing(map(quoted, impact.outliers), most=2), chance(max(impact.outliers.values()))
    return (
        f"The result of {launches} is so extreme that it may be a logging error, and nobody has confirmed it. The "
        f"total gives such a result a chance of {likelihood} at most of being real. The total would be {without} "
        f"without it, and {real} with it."
    )


def not_valued(impact: Impact) -> str:
    """A sentence on the launches that are in no total, or nothing if there are none."""
    if impact.left_out.empty:
        return ""
    names = listing(map(quoted, impact.left_out["experiment"]), most=2)
    return f"The total omits {count(len(impact.left_out), 'launch', 'launches')} whose data could not be used: {names}."


def on_a_platform(impact: Impact, goal: str, words: Wording) -> str:
    """A sentence on the two kinds of lift, or nothing if they are alike."""
    claimed = impact.measured.each.claimed
    if not abs(words.lift(claimed, goal) - claimed) > _NOTICEABLE * abs(claimed):
        return ""
    return (
        "These lifts are relative to the mean of both arms, so they differ from a dashboard's, which use the control."
    )


def results(impact: Impact) -> dict[str, object]:
    """The totals, for `results.json`."""
    return {key: value for key, value in vars(impact).items() if key != "checks"}
