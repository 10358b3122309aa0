"""Figures of the joint model: those of *Beyond Correlation*, drawn for the user's own metrics."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy import ndimage

from abtails.advice.checks.pair import Assessment
from abtails.arrays import Estimate
from abtails.errors import InputError
from abtails.estimators.proxy.importance import ProxyFit
from abtails.estimators.proxy.marginal2d import PARAMETERS
from abtails.figures.theme import BLUE, GREY, ORANGE, central_range, forest, legend_above, panels, plain_ticks, thinned
from abtails.parameters.simulation import Simulation
from abtails.simulators.study import World
from abtails.tables.pair import titles, truth_of
from abtails.text import Wording


def correlations(pair: Assessment, recipe: Simulation | None) -> Figure:
    """The correlations of measured effects, of noise and of true effects."""
    series = {"Estimate": [pair.observed, pair.noise, pair.true_corr]}
    if truth := truth_of(pair, recipe):
        series["Simulated truth"] = [None, *(Estimate.from_error(truth[k], 0) for k in ("noise_corr", "true_corr"))]
    return forest(["Measured effects", "Noise", "True effects"], series, xlabel="Correlation", limits=(-1, 1))


def densities(pair: Assessment, words: Wording) -> Figure:
    """The paper's Figure 1: true effects, noise, and their sum. Contours enclose 50%, 75% and 90%."""
    world = World.from_fit(np.array([[pair.parameters[name].mean for name in PARAMETERS]]), pair.pairs, np.inf)
    (corpus, true), labels = world.corpus(200_000, np.random.default_rng(0)), _axes(pair, words)
    observed = np.array([corpus.proxy, corpus.goal])
    limits = [central_range(values, 0.96) for values in observed]
    figure, axes = panels(3, height=2.4, sharex=True, sharey=True)
    for ax, title, points in zip(
        axes, ("True effects", "Noise", "Measured effects"), (true, observed - true, observed), strict=True
    ):
        counts, x, y = np.histogram2d(points[0], points[1], bins=90, range=limits)
        density = ndimage.gaussian_filter(counts, 1.8) / points.shape[1]
        ordered = np.sort(density, axis=None)[::-1]
        levels = ordered[np.searchsorted(np.cumsum(ordered), [0.9, 0.75, 0.5]).clip(max=ordered.size // 2)]
        levels = np.unique([*levels, ordered[0] * 1.01 + 1e-12])
        shades = ["#CFE3F1", "#7FB5D8", BLUE][1 - levels.size :]
        ax.contourf((x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2, density.T, levels, colors=shades)
        ax.set_title(title)
    axes[0].set_ylabel(labels[1])
    axes[1].set_xlabel(labels[0])
    return figure


def shrinkage(pair: Assessment, words: Wording) -> Figure:
    """The paper's Figure 2: each measured pair, joined to its posterior mean."""
    pairs, labels = pair.pairs.complete, _axes(pair, words)
    pairs = pairs[thinned(len(pairs), 120)]
    posterior = _fit(pair).thinned(500).posterior(pairs)
    observed = np.column_stack([pairs.proxy, pairs.goal])
    shrunk = np.column_stack([posterior.proxy_mean, posterior.goal_mean])
    figure, (axes,) = panels(height=3.1)
    axes.add_collection(LineCollection(list(np.stack([observed, shrunk], axis=1)), colors="#C8C8C8", linewidths=0.6))
    axes.plot(*observed.T, "s", color=ORANGE, markersize=3, label="Measured")
    axes.plot(*shrunk.T, "o", color=BLUE, markersize=3, label="Posterior mean")
    for line in axes.axhline, axes.axvline:
        line(0, color=GREY, linestyle="--", linewidth=0.8)
    x, y = (central_range(np.append(observed[:, k], shrunk[:, k]), 0.97) for k in (0, 1))
    axes.set(xlabel=labels[0], ylabel=labels[1], xlim=x, ylim=y)
    legend_above(figure, axes)
    return figure


def learning(pair: Assessment, words: Wording, recipe: Simulation | None) -> Figure:
    """The paper's Figure 3: the prior and posterior of each parameter but the centres, scaled to one height."""
    fit, truth = _fit(pair), truth_of(pair, recipe)
    prior = pair.priors.from_scores(np.random.default_rng(0).standard_normal((100_000, len(pair.priors.free))))
    shown = {name: title for name, title in titles(pair, words).items() if not name.startswith("location")}
    figure, axes = panels(len(shown), height=2.0)
    for ax, (name, title) in zip(axes, shown.items(), strict=True):
        before, after = (draws[:, PARAMETERS.index(name)] for draws in (prior, fit.draws))
        top = max(np.quantile(before, 0.8), 1.3 * fit.estimate(name).upper)
        edges = np.linspace(-1, 1, 121) if name == "true_corr" else np.linspace(0, top, 121)
        x = (edges[1:] + edges[:-1]) / 2
        if name == "nu":
            edges = np.geomspace(min(before.min(), after.min()), max(top, 40), 121)
            x = np.sqrt(edges[1:] * edges[:-1])
            ax.set_xscale("log")
            plain_ticks(ax.xaxis, [1, 3, 10, 30, 100])
        for values, weights, colour, label in (before, None, ORANGE, "Prior"), (after, fit.weights, BLUE, "Posterior"):
            counts = np.histogram(values, edges, weights=weights)[0].astype(float)
            density = ndimage.gaussian_filter1d(counts, 4 if weights is None else 2.5)
            ax.fill_between(x, density / density.max(), color=colour, alpha=0.5, linewidth=0, label=label)
        if np.isfinite(truth.get(name, np.nan)):
            ax.axvline(truth[name], color="black", linestyle="--", linewidth=0.9, label="Simulated truth")
        ax.set(xlabel=title, yticks=[], ylim=(0, 1.05))
        ax.spines["left"].set_visible(False)
    legend_above(figure, axes[0])
    return figure


def _fit(pair: Assessment) -> ProxyFit:
    if pair.answer is None:
        raise InputError("This figure needs a joint fit that stands, and `pair.answer` is None.")
    return pair.answer


def _axes(pair: Assessment, words: Wording) -> list[str]:
    return [words.units.axis(f"Effect on {words.label(metric)}") for metric in (pair.proxy, pair.goal)]
