"""Figures of the planning chapter."""

from collections.abc import Mapping

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from abtails.advice.planning.plan import Planning
from abtails.arrays import Estimate
from abtails.figures.theme import BLUE, RED, panels, plain_ticks


def wins(planning: Planning) -> Figure:
    """How often a test wins, and how often its win is false, against its size."""
    figure, (left, right) = panels(2, height=2.2)
    _by_traffic(left, {traffic: test.win_rate for traffic, test in planning.curve.items()}, BLUE)
    _by_traffic(right, {traffic: test.false_win_rate for traffic, test in planning.curve.items()}, RED)
    for axes, title in (left, "Ideas that win"), (right, "Wins that are false"):
        axes.set_title(title)
        axes.yaxis.set_major_formatter(ticker.FuncFormatter(lambda share, _: f"{100 * share:g}%"))
    return figure


def _by_traffic(axes: Axes, estimates: Mapping[float, Estimate], colour: str) -> None:
    sizes, values = list(estimates), estimates.values()
    axes.fill_between(
        sizes, [e.lower for e in values], [e.upper for e in values], color=colour, alpha=0.15, linewidth=0
    )
    axes.plot(sizes, [e.mean for e in values], "o-", color=colour)
    axes.set_xscale("log", base=2)
    plain_ticks(axes.xaxis)
    axes.set_xticks(sizes, [f"1/{1 / size:g}" if size < 1 else f"{size:g}" for size in sizes])
    axes.set(xlabel="Test size, relative to a typical test", ylim=(0, None))
