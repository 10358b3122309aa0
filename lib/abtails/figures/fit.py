"""The figure of the check of fit."""

from dataclasses import astuple

from matplotlib.figure import Figure

from abtails.advice.checks.fit_check import FitCheck
from abtails.figures.theme import BLUE, GREY, RED, panels
from abtails.tables.fit import label


def calibration(check: FitCheck) -> Figure:
    """Each group's coverage and spread of residuals, beside those of a model that is right.

    >>> [axes.get_xlabel() for axes in calibration(analysis.fit_check).axes]
    ['Goal results inside their 95% interval (%)', 'Spread of residuals, on all metrics']
    """
    count = len(check.groups)
    figure, (left, right) = panels(2, height=0.8 + 0.2 * count, sharey=True)
    for row, group in enumerate(check.groups):
        colour, marker = (BLUE, "o") if group.verdict == "fits" else (RED, "X")
        for axes, estimate in (left, group.coverage.times(100)), (right, group.spread):
            mean, *ends = astuple(estimate)
            axes.plot(ends, [row, row], color=colour)
            axes.plot(mean, row, marker, color=colour, markersize=5)
    titles = "Goal results inside their 95% interval (%)", "Spread of residuals, on all metrics"
    for axes, title, right_value, span in zip((left, right), titles, (95, 1), ((75, 101), (0.85, 1.15)), strict=True):
        low, high = axes.get_xlim()
        axes.axvline(right_value, color=GREY, linestyle="--", linewidth=0.9)
        axes.set(xlabel=title, xlim=(min(low, span[0]), max(high, span[1])), ylim=(count - 0.5, -0.5))
        axes.set_yticks(range(count), [label(group) for group in check.groups])
        axes.grid(visible=False, axis="y")
    return figure
