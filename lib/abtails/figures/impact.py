"""Figures of what launches delivered."""

import calendar
from dataclasses import astuple, replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from abtails.advice.impact.delivery import Impact
from abtails.arrays import Estimate
from abtails.figures.theme import BLUE, GREY, forest, legend_above, panels
from abtails.tables.impact import true_effect
from abtails.text import Wording, shorten

_CLAIM = "#C9CFD5"
_BEST, _WORST = 5, 3


def claimed_and_delivered(impact: Impact, words: Wording) -> Figure:
    """Two bars for each year, or for all the launches: in total, or on average where effects do not add up."""
    groups = {_year(impact, year): total for year, total in impact.by_year.items()}
    groups = groups if len(groups) > 1 else {"All launches": impact.headline}
    shown, sign = [impact.shown(total) for total in groups.values()], words.goal_sign
    totals = [replace(each, claimed=sign * each.claimed, delivered=each.delivered.times(sign)) for each in shown]
    x, claimed = np.arange(len(totals)), [total.claimed for total in totals]
    mean, lower, upper = np.array([astuple(total.delivered) for total in totals]).T
    figure, (axes,) = panels(height=1.9)
    axes.bar(x - 0.19, claimed, 0.36, color=_CLAIM, label="Claimed by the tests")
    axes.bar(x + 0.19, mean, 0.36, color=BLUE, label=true_effect(impact))
    axes.plot([x + 0.19] * 2, [lower, upper], color="black", linewidth=1.1, marker="_", markersize=6)
    for place, total in zip(x, totals, strict=True):
        _label(axes, place - 0.19, total.claimed, words.units(total.claimed), "center")
        _label(axes, place + 0.22, total.delivered.mean, words.units.point(total.delivered), "left")
    axes.margins(y=0.15)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set_xticks(x, list(groups))
    axes.set(ylabel=words.units.axis("Total change" if impact.additive else "Average change"))
    if len(totals) == 1:
        axes.set_xlim(-1.2, 1.2)
    axes.grid(visible=False, axis="x")
    legend_above(figure, axes)
    return figure


def notable_launches(impact: Impact, words: Wording) -> Figure | None:
    """The launches that did most good and those that probably did harm, in lifts as a platform shows them."""
    rows, goal = pd.concat([impact.largest.head(_BEST), impact.riskiest.head(_WORST)]), next(iter(impact.metrics))
    if len(rows) < 2:
        return None
    measured: list[Estimate | None] = []
    likely: list[Estimate | None] = []
    for row in rows.to_dict("records"):
        share = row["control_share"]
        measured.append(Estimate.from_error(words.lift(row["effect"], goal, share), 0.0).times(words.goal_sign))
        likely.append(
            words.lift(Estimate(row["posterior_mean"], row["lower"], row["upper"]), goal, share).times(words.goal_sign)
        )
    xlabel = words.units.axis(f"Effect on {shorten(words.own(goal), 40)}, for the users reached")
    return forest(rows["experiment"].tolist(), {"Likely effect": likely, "Measured": measured}, xlabel=xlabel)


def _label(axes: Axes, x: float, height: float, text: str, align: str) -> None:
    axes.text(x, height, text, ha=align, va="bottom" if height >= 0 else "top", size=8.5)


def _year(impact: Impact, year: str) -> str:
    """With its months, if the history covers only a part of it."""
    if not impact.period:
        return year
    start, end = impact.period
    first = start.month if start.year == int(year) else 1
    last = end.month if end.year == int(year) else 12
    months = "–".join(dict.fromkeys(calendar.month_abbr[month] for month in (first, last)))
    return year if (first, last) == (1, 12) else f"{year}\n({months} only)"
