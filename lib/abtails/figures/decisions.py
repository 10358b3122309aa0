"""Figures of the release, impact and planning chapters."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure

from abtails.arrays import Estimate
from abtails.decisions.planning import Ideas, Plan
from abtails.figures.theme import BLUE, GREY, ORANGE, SERIES, central_range, legend_above, panels, plain_ticks, thinned
from abtails.simulate.study import THRESHOLDS, Study


def frontier(study: Study, names: Mapping[str, str], ylabel: str) -> Figure:
    """Gain against Type S error as the bar on the posterior probability moves, with the significance rules."""
    figure, (axes,) = panels(height=2.7)

    def points(rules: list[str] | list[float], style: str, colour: str, label: str) -> list[tuple[float, float]]:
        risk, gain = [study.score(rule).type_s for rule in rules], [study.gain(rule) for rule in rules]
        x, y = [e.mean for e in risk], [e.mean for e in gain]
        axes.errorbar(x, y, _margins(gain), _margins(risk), style, color=colour, elinewidth=0.7, label=label)
        return list(zip(x, y, strict=True))

    curve = points(list(THRESHOLDS), "o-", BLUE, "Posterior probability above the bar shown")
    for threshold, point in zip(THRESHOLDS, curve, strict=True):
        axes.annotate(f"{threshold:.0%}", point, (-5, 5), textcoords="offset points", color=BLUE, ha="right")
    for rule, (colour, marker) in zip(study.rules[:-2], SERIES[1:], strict=False):
        points([rule], marker, colour, names[rule])
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    axes.margins(0.08, 0.12)
    axes.set(xlabel="Type S error: the share of releases that harm the goal", ylabel=ylabel)
    legend_above(figure, axes)
    return figure


def launches(launched: pd.DataFrame, xlabel: str, ylabel: str) -> Figure:
    """Each launch's shrunk effect and interval against its claimed one."""
    rows = launched.iloc[thinned(len(launched), 400)]
    figure, (axes,) = panels(height=2.7)
    axes.vlines(rows["effect"], rows["lower"], rows["upper"], color=BLUE, alpha=0.25, linewidth=0.8)
    axes.plot(
        rows["effect"],
        rows["posterior_mean"],
        "o",
        color=BLUE,
        markersize=3,
        label="Shrunk effect, with its 95% interval",
    )
    axes.axline((0, 0), slope=1, color=ORANGE, linestyle="--", label="The claim taken at face value")
    axes.axhline(0, color=GREY, linewidth=0.8)
    low, high = central_range(np.append(rows["effect"], 0.0), 0.9 if len(rows) > 5 else 1.0)
    shown = rows[rows["effect"].between(low, high)]
    limits = central_range(np.concatenate([shown["lower"], shown["upper"], [0.0, high]]))
    axes.set(xlim=(min(low, 0), high), ylim=limits, xlabel=xlabel, ylabel=ylabel)
    legend_above(figure, axes)
    return figure


def planning(plan: Plan, draws: list[Ideas], effect_label: str, value_label: str) -> Figure:
    """The posterior mean against z, with the best bar, and the worth of a test against its size."""
    figure, (left, right) = panels(2, height=2.6)
    z = np.linspace(-2, 4, 40)
    lower, middle, upper = np.quantile(
        [[ideas.posterior_mean(x) for x in z] for ideas in draws], [0.025, 0.5, 0.975], axis=0
    )
    left.fill_between(z, lower, upper, color=BLUE, alpha=0.15, linewidth=0)
    left.plot(z, middle, color=BLUE)
    left.axhline(plan.cost, color=GREY, linewidth=0.8)
    for bar, colour, style, label in (plan.bar_z.mean, BLUE, "--", "Best bar"), (1.96, ORANGE, ":", "z = 1.96"):
        if np.isfinite(bar):
            left.axvline(bar, color=colour, linestyle=style, label=label)
    left.legend(loc="upper left")
    left.set(xlabel="Observed z-score", ylabel=effect_label)

    sizes, values = list(plan.value), list(plan.value.values())
    right.fill_between(sizes, [e.lower for e in values], [e.upper for e in values], color=BLUE, alpha=0.15, linewidth=0)
    right.plot(sizes, [e.mean for e in values], "o-", color=BLUE)
    right.set_xscale("log", base=2)
    plain_ticks(right.xaxis)
    right.set_xticks(sizes, [f"1/{1 / size:g}" if size < 1 else f"{size:g}" for size in sizes])
    right.set(xlabel="Traffic, as a multiple of a typical test's", ylabel=value_label, ylim=(0, None))
    return figure


def _margins(estimates: list[Estimate]) -> list[list[float]]:
    return [[e.mean - e.lower for e in estimates], [e.upper - e.mean for e in estimates]]
