"""The tables of what launches delivered."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pandas as pd

from abtails.advice.impact.delivery import Impact
from abtails.advice.impact.launches import INVALID
from abtails.advice.impact.totals import Total
from abtails.arrays import Estimate
from abtails.data.reach import Reach
from abtails.text import DASH, Wording, count, escape, percent, prose, shorten
from abtails.text.numbers import chance as probability

if TYPE_CHECKING:
    from abtails.analysis import Analysis

Rows = list[dict[str, object]]
# The two kinds of lift are told apart once they differ by this share.
_NOTICEABLE = 0.05
_SCENARIOS = {
    "as_fitted": "The results can be taken as they stand",
    "stopped_early": "Some tests were stopped early because they were winning",
    "chosen_on_luck": "Launches that no result explains were chosen on a misleading metric",
    "heavy_users": "A few heavy users in a small arm made some of the wins",
    "own_snapshots": "Each launch faded just as its own snapshots suggest",
}


def totals(impact: Impact, groups: Mapping[str, Total], heading: str, words: Wording) -> Rows:
    """A row for each group, if there are several: its total, or its average where effects do not add up.

    >>> [row["Launches"] for row in totals(analysis.impact, analysis.impact.by_year, "Year", words)]
    [43, 41, 24]
    """
    rows: Rows = []
    money = words.money(max((abs(each.delivered.mean) for each in groups.values()), default=0), markdown=False)
    for name, total in groups.items():
        shown = impact.shown(total)
        claimed = words.units(shown.claimed) if total.measured else DASH
        cells = {"Launches": total.launches, "Claimed": claimed, true_effect(impact): words.units.cell(shown.delivered)}
        if money and impact.money:
            cells["Worth a year"] = money.cell(shown.delivered)
        rows.append({heading: shorten(name, 34)} | cells)
    return rows if len(rows) > 1 else []


def metrics(impact: Impact, words: Wording) -> Rows:
    """Each metric in its own direction, so that a rise in refunds reads as a rise.

    >>> metrics(analysis.impact, words)[0]
    {'Metric': '120-day revenue', 'Result': 'better', 'Claimed': '36%', 'Delivered': ...}
    """
    rows: Rows = []
    for metric, found in impact.metrics.items():
        sign, total = words.sign(metric), impact.shown(found.total)
        rows.append(
            {
                "Metric": shorten(words.own(metric), 34) + ", while tested" * bool(impact.while_tested and not rows),
                "Result": ("unclear", "better", "worse")[total.delivered.sign],
                "Claimed": words.units(sign * total.claimed) if total.measured else DASH,
                "Delivered": words.units.cell(total.delivered.times(sign)),
            }
        )
    return rows if len(rows) > 1 else []


def harmed(impact: Impact, words: Wording) -> list[str]:
    """The other metrics that the launches clearly made worse, as Markdown.

    >>> harmed(analysis.impact, words)
    ['cancellations']
    """
    others = list(impact.metrics.items())[1:]
    return [escape(words.own(metric)) for metric, each in others if impact.shown(each.total).delivered.sign < 0]


def opening(analysis: "Analysis") -> str:
    """The period that a total covers, to open a sentence.

    >>> opening(analysis)
    'From January 2022 to October 2024'
    """
    about = analysis.comparisons.about
    if about["date"].isna().mean() > 0.2:
        return f"In all {count(about['experiment'].nunique(), 'experiment')}"
    first, last = (f"{day:%B %Y}" for day in (about["date"].min(), about["date"].max()))
    return f"In {first}" if first == last else f"From {first} to {last}"


def on_reach(reach: Reach, impact: Impact) -> str:
    """What the headline takes each launch to reach, or nothing if that is given or makes no difference.

    >>> on_reach(analysis.reach, analysis.impact)
    ''
    """
    tests = count(reach.lacking, "test")
    match reach.verdict:
        case "unsettled":
            return f"There is no company-wide total, since {tests} ran on only some users. {prose(reach.remedy)}"
        case "assumed" if impact.additive:
            return "The total takes each launch to reach all users."
        case "partly" if impact.additive:
            return f"The total takes a launch to reach all users where no reach is given, as for {tests}."
    return ""


def scenarios(impact: Impact, words: Wording) -> Rows:
    """The headline under each scenario, if there are several.

    >>> list(scenarios(analysis.impact, words)[0])
    ['Scenario', 'Share', 'Total']
    """
    heading = "Total" if impact.additive else "Average launch"
    rows: Rows = [
        {"Scenario": _SCENARIOS[each.name], "Share": percent(each.share), heading: words.units.cell(each.delivered)}
        for each in impact.scenarios
    ]
    return rows if len(rows) > 1 else []


def rolled_back(impact: Impact, words: Wording) -> str:
    """Sentences on the launches that were later taken back, or nothing if there are none.

    >>> rolled_back(replace(analysis.impact, rolled_back=analysis.impact.non_inferiority), words)
    'The total leaves out ... launches that were rolled back. While live, they changed ... by ... in all.'
    """
    total = impact.shown(impact.rolled_back)
    if not total.launches:
        return ""
    launches = count(total.launches, "launch that was", "launches that were")
    they, how = ("it", "") if total.launches == 1 else ("they", " in all" if impact.additive else " on average")
    changed = f"While live, {they} changed {words.goal} by {words.units.phrase(total.delivered)}{how}."
    return f"The total leaves out {launches} rolled back. {changed}"


def true_effect(impact: Impact) -> str:
    """What the goal's totals are called in a table or a figure.

    >>> true_effect(analysis.impact)
    'Delivered'
    """
    return "While tested" if impact.while_tested else "Delivered"


def of_testing(impact: Impact, words: Wording) -> str:
    """Sentences on what testing was worth, or nothing where there is no total.

    >>> of_testing(analysis.impact, words)
    'Testing gained ... on ... over having shipped every idea untested. That is worth ... a year.'
    """
    if not impact.testing:
        return ""
    gained = f"{words.units.phrase(impact.testing)} on {words.goal}"
    said = f"Testing gained {gained} over having shipped every idea untested."
    return f"{said} {words.worth(impact.testing)}".strip()


def of_no_harm(impact: Impact, words: Wording) -> str:
    """Sentences on what the launches from non-inferiority tests cost, or nothing if there are none.

    >>> of_no_harm(analysis.impact, words)
    'Of the launches, ... only had to do no harm. Together they changed ... by ...'
    """
    total = impact.shown(impact.non_inferiority)
    if not total.launches:
        return ""
    how, worth = ("Together", words.worth(total.delivered)) if impact.additive else ("On average", "")
    changed = f"{how} they changed {words.goal} by {words.units.phrase(total.delivered)}."
    return f"Of the launches, {total.launches:,} only had to do no harm. {changed} {worth}".strip()


def with_outliers(impact: Impact, words: Wording) -> str:
    """Sentences on the launches that are unconfirmed outliers, or nothing if there are none.

    >>> with_outliers(replace(analysis.impact, outliers={"New prices": 0.2}), words)
    '1 launch has an unconfirmed result far beyond the rest. It is left out of the claim, and given a chance of 20% ...'
    """
    if not impact.outliers:
        return ""
    without, real, units = impact.shown(impact.confirmed), impact.shown(impact.if_real), words.units
    they, them, most = ("It is", "it", "") if len(impact.outliers) == 1 else ("They are", "them", "at most ")
    return (
        f"{count(len(impact.outliers), 'launch has', 'launches have')} an unconfirmed result far beyond the rest. "
        f"{they} left out of the claim, and given {most}a chance of {probability(max(impact.outliers.values()))} of "
        f"being real. Without {them}, the true effect is {units.phrase(without.delivered)}. With {them} in full, the "
        f"claim is {units(real.claimed)} and the true effect {units.phrase(real.delivered)}."
    )


def inferred(impact: Impact, words: Wording) -> str:
    """A sentence on the launches that are not on record, where others are.

    >>> inferred(analysis.impact, words)  # All the launches are on record.
    ''
    """
    total = impact.shown(impact.inferred)
    if not (impact.on_record and total.launches):
        return ""
    return (
        f"Only {impact.on_record:,} of the launches are on record. The other {total.launches:,}, inferred from the "
        f"results, delivered {words.units.phrase(total.delivered)}."
    )


def not_valued(impact: Impact) -> str:
    """A sentence on the launches on record that are in no total, or nothing if there are none.

    >>> not_valued(analysis.impact)
    'Of 109 launches in all, 1 could not be valued.'
    """
    missing = len(impact.left_out)
    if not (impact.on_record and missing):
        return ""
    invalid = ", being found invalid by the audit" * bool((impact.left_out["reason"] == INVALID).all())
    return f"Of {impact.total.launches + missing:,} launches in all, {missing:,} could not be valued{invalid}."


def on_a_platform(impact: Impact, goal: str, words: Wording) -> str:
    """A sentence on the two kinds of lift, or nothing if they are alike.

    >>> on_a_platform(analysis.impact, analysis.goal, words)  # Small lifts are alike.
    ''
    """
    claimed = impact.measured.each.claimed
    if not abs(words.lift(claimed, goal) - claimed) > _NOTICEABLE * abs(claimed):
        return ""
    return "These lifts are over the mean of both arms, so they differ from a dashboard's, which are over the control."


def launches(rows: pd.DataFrame, goal: str, words: Wording, *, chance: str) -> Rows:
    """Single launches, as a platform shows lifts, with their `chance` of a `gain` or of `harm`.

    >>> list(launches(analysis.impact.largest, analysis.goal, words, chance="gain")[0])
    ['Launch', 'Measured', 'Likely effect', 'Chance of gain', 'Reach']
    """
    found: Rows = []
    for row in rows.to_dict("records"):
        likely, share = Estimate(row["posterior_mean"], row["lower"], row["upper"]), row["control_share"]
        found.append(
            {
                "Launch": shorten(row["experiment"], 44) + f" ({shorten(row['variant'], 20)})" * bool(row["variant"]),
                "Measured": "not in yet"
                if pd.isna(row["effect"])
                else words.units(words.lift(row["effect"], goal, share)),
                "Likely effect": words.units.cell(words.lift(likely, goal, share)),
                f"Chance of {chance}": probability(row["prob_harm" if chance == "harm" else "prob_positive"]),
            }
            | ({"Reach": percent(row["reach"])} if rows["reach"].notna().any() else {})
        )
    return found


def left_out(impact: Impact) -> Rows:
    """The launches that are in no total, and why.

    >>> [row["Experiment"] for row in left_out(analysis.impact)]
    ['112 New wording on daily goals']
    """
    rows = impact.left_out[["experiment", "reason"]].to_numpy()
    return [{"Experiment": shorten(name), "Why it was left out": why} for name, why in rows]


def results(impact: Impact) -> dict[str, object]:
    """The totals, for `results.json`.

    >>> results(analysis.impact)["verdict"]
    'gain'
    """
    return {key: value for key, value in vars(impact).items() if key != "checks"}
