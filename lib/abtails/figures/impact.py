"""Figures of what launches delivered."""

from dataclasses import astuple

import numpy as np
from matplotlib.figure import Figure

from abtails.advice.impact.delivery import Impact
from abtails.figures.theme import BLUE, GREY, legend_above, panels
from abtails.tables.impact import true_effect
from abtails.text import Wording, shorten

_CLAIM = "#C9CFD5"


def claimed_and_delivered(impact: Impact, words: Wording) -> Figure:
    """Two bars: in total, or for the average launch where effects do not add up.

    >>> claimed_and_delivered(analysis.impact, words).axes[0].get_xlabel()
    'Total effect on 120-day revenue (%)'
    """
    total, units = impact.shown(impact.headline), words.units
    claimed, delivered = total.claimed, total.delivered
    figure, (axes,) = panels(height=1.35)
    axes.barh([1, 0], [claimed, delivered.mean], 0.52, color=[_CLAIM, BLUE])
    axes.plot([delivered.lower, delivered.upper], [0, 0], color="black", linewidth=1.1, marker="|", markersize=7)
    for y, end, text in (1, claimed, units(claimed)), (0, delivered.mean, units.point(delivered)):
        axes.annotate(text, (end, y + 0.26), (0, 2), textcoords="offset points", ha="center", weight=600, size=11)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set_yticks([1, 0], ["Claimed", true_effect(impact)])
    low, high = min(claimed, delivered.lower, 0), max(claimed, delivered.upper, 0)
    margin = high - low or 1.0
    axes.set(xlim=(low - 0.06 * margin * (low < 0), high + 0.06 * margin), ylim=(-0.4, 1.7))
    goal = words.label(next(iter(impact.metrics)))
    axes.set_xlabel(units.axis(f"{'Total effect' if impact.additive else 'Average effect'} on {shorten(goal, 40)}"))
    axes.grid(visible=False, axis="y")
    return figure


def by_year(impact: Impact, words: Wording) -> Figure:
    """The same for each year.

    >>> [year.get_text() for year in by_year(analysis.impact, words).axes[0].get_xticklabels()]
    ['2022', '2023', '2024']
    """
    totals = [impact.shown(total) for total in impact.by_year.values()]
    x, claimed = np.arange(len(totals)), [total.claimed for total in totals]
    mean, lower, upper = np.array([astuple(total.delivered) for total in totals]).T
    figure, (axes,) = panels(height=2.3)
    axes.bar(x - 0.19, claimed, 0.36, color=_CLAIM, label="Claimed")
    axes.bar(x + 0.19, mean, 0.36, color=BLUE, label=true_effect(impact))
    axes.plot([x + 0.19] * 2, [lower, upper], color="black", linewidth=1.1, marker="_", markersize=6)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set_xticks(x, list(impact.by_year))
    axes.set_ylabel(words.units.axis("Total effect" if impact.additive else "Average effect"))
    axes.grid(visible=False, axis="x")
    legend_above(figure, axes)
    return figure
