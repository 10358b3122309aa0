"""Figures of the tail fits."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from abtails.arrays import Estimate
from abtails.estimators.tails.description import AreaFits, Checks, Tails
from abtails.estimators.tails.fit import FAT_BELOW, TailFit
from abtails.estimators.tails.prior import Prior
from abtails.figures.theme import BLUE, GREY, ORANGE, forest, legend_above, panels, plain_ticks
from abtails.parameters.simulation import Simulation
from abtails.simulators.history import true_priors
from abtails.text import Wording


def goodness_of_fit(checks: Checks) -> Figure:
    """A log-log plot of how often |z| exceeds each size, and a Q-Q plot of z, both against the fitted model."""
    figure, (left, right) = panels(2, height=2.9)
    quantiles, survival = checks.quantiles, checks.survival
    floor = survival.observed[survival.observed > 0].min() / 2
    left.fill_between(survival.at, survival.lower.clip(floor / 2), survival.upper, color=BLUE, alpha=0.15, linewidth=0)
    left.plot(survival.at, survival.observed, "o", color="black", markersize=2.2, label="Observed", zorder=3)
    left.plot(survival.at, survival.mean, color=BLUE, label="Fitted model, with its 95% band")
    left.plot(survival.at, checks.normal_survival.mean, "--", color=ORANGE, label="Best normal model")
    left.set(
        xscale="log", yscale="log", ylim=(floor, 1.2), xlabel="Size of the z-score", ylabel="Share of results larger"
    )
    ticks = [base * 10.0**power for power in range(-1, 9) for base in ((1, 2, 5) if survival.at[-1] < 300 else (1,))]
    plain_ticks(left.xaxis, ticks)
    plain_ticks(left.yaxis)

    right.fill_between(quantiles.median, quantiles.lower, quantiles.upper, color=BLUE, alpha=0.15, linewidth=0)
    right.plot(quantiles.median, quantiles.median, color=BLUE)
    right.plot(quantiles.median, quantiles.observed, "o", color="black", markersize=2.2)
    right.set(xlabel="z-score that the model expects", ylabel="z-score observed")
    right.set_xscale("asinh", linear_width=3)
    right.set_yscale("asinh", linear_width=3)
    sizes = (3, 10, 30, 100, 1000, 1e4, 1e6) if np.abs(quantiles.upper).max() < 300 else (10, 100, 1e4, 1e6)
    for axis in right.xaxis, right.yaxis:
        plain_ticks(axis, sorted([0, *sizes, *(-size for size in sizes)]))
    legend_above(figure, left)
    return figure


def by_metric(tails: Tails, words: Wording, recipe: Simulation | None) -> Figure:
    """The appendix's Figure B.3: the tail index of each fit that stands, with and without the audit's weights."""
    fits = {metric: tails.standing[metric] for metric in words.common(tails.standing)}
    series = {"Estimate": list(fits.values())}
    if tails.unweighted:
        series = {"Weighted": list(fits.values()), "Unweighted": [tails.unweighted[metric] for metric in fits]}
    return _forest(list(map(words.own, fits)), series, [true_priors(recipe, metric) for metric in fits if recipe])


def by_area(areas: AreaFits, metric: str, recipe: Simulation | None) -> Figure:
    """The tail index of each area."""
    truths = [true_priors(recipe, metric, area) for area in areas.fits if recipe]
    return _forest(list(areas.fits), {"Estimate": list(areas.fits.values())}, truths)


def _forest(labels: Sequence[str], fits: Mapping[str, Sequence[TailFit]], truths: Sequence[Sequence[Prior]]) -> Figure:
    """Each fit's α and profile interval, beside the simulated truth where that is one value."""
    series: dict[str, list[Estimate | None]] = {
        name: [None if fit.status == "too_few" else fit.alpha_estimate for fit in each] for name, each in fits.items()
    }
    true = [{prior.alpha for prior in priors} for priors in truths]
    if any(len(values) == 1 for values in true):
        series["Simulated truth"] = [Estimate.from_error(min(v), 0.0) if len(v) == 1 else None for v in true]
    figure = forest(labels, series, xlabel="Tail index (below 3 is fat)", reference=FAT_BELOW, limits=(0.3, 30))
    (axes,) = figure.axes
    axes.set_xscale("log")
    plain_ticks(axes.xaxis, [0.5, 1, 2, 3, 5, 10, 20])
    for row, estimates in enumerate(zip(*(series[name] for name in fits), strict=True)):
        if not any(estimates):
            axes.text(0.32, row, "too few experiments", color=GREY, va="center", clip_on=True)
    return figure
