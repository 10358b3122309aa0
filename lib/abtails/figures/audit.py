"""Figures of the audit."""

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.figure import Figure

from abtails.arrays import Z95
from abtails.data.audit.validity import Lasso
from abtails.figures.theme import BLUE, GREY, ORANGE, RED, panels, plain_ticks, thinned


def results_against_noise(rows: pd.DataFrame, label: str) -> Figure:
    """One metric's z-scores, against what they would be if no idea did anything. The end bars hold all beyond."""
    figure, (axes,) = panels(height=2.1)
    step = Z95 / (4 if len(rows) > 100 else 2)
    edges = np.arange(-3 * Z95, 3 * Z95 + step / 2, step)
    z = np.clip(rows["effect"] / rows["se"], edges[0] + step / 2, edges[-1] - step / 2)
    middles = edges[:-1] + step / 2
    colours = np.select([middles > Z95, middles < -Z95], [BLUE, RED], "#BBBBBB").tolist()
    axes.bar(middles, np.histogram(z, edges)[0], 0.92 * step, color=colours)
    x = np.linspace(edges[0], edges[-1], 200)
    axes.plot(x, len(rows) * step * np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), color="black", linewidth=1)
    for side, text, colour in (0.02, "Significant losses", RED), (0.98, "Significant wins", BLUE):
        axes.text(side, 0.9, text, color=colour, ha="left" if side < 0.5 else "right", transform=axes.transAxes)
    axes.yaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
    axes.set(xlabel=f"z-score on {label}", ylabel="Results")
    return figure


def split_failures(by_period: pd.DataFrame) -> Figure:
    """The share of experiments that fail the sample-ratio check, period by period."""
    figure, (axes,) = panels(height=2.2)
    width = (by_period["end"] - by_period["start"]).dt.days * 0.88
    colours = np.where(by_period["raised"], RED, BLUE).tolist()
    axes.bar(by_period["start"], by_period["failed"] / by_period["checked"], width, align="edge", color=colours)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    axes.set(ylabel="Experiments that fail", ylim=(0, max(axes.get_ylim()[1], 0.25)))
    return figure


def lasso_path(lasso: Lasso) -> Figure:
    """The appendix's Figure B.1."""
    figure, (axes,) = panels(height=2.2)
    axes.fill_between(
        lasso.penalties, lasso.error - lasso.error_se, lasso.error + lasso.error_se, color=BLUE, alpha=0.15
    )
    axes.plot(lasso.penalties, lasso.error, color=BLUE)
    axes.axvline(lasso.penalty, color=GREY, linestyle="--")
    best = lasso.error.argmin()
    top = min(axes.get_ylim()[1], 2 * max(lasso.error[0], lasso.error[best] + lasso.error_se[best]))
    axes.set(xscale="log", xlabel="LASSO penalty", ylabel="Squared error")
    axes.set_ylim(max(axes.get_ylim()[0], 0), top)
    plain_ticks(axes.xaxis)
    return figure


def validity_by_effect(rows: pd.DataFrame, xlabel: str) -> Figure:
    """The appendix's Figure B.2: audited validity against the effect, with a straight line and its 95% band."""
    figure, (axes,) = panels(height=2.2)
    effect, validity = rows[["effect", "valid_prob"]].dropna().to_numpy().T
    unit, at = float(np.median(np.abs(effect))) or 1.0, thinned(effect.size)
    x = np.sinh(np.linspace(np.arcsinh(effect.min() / unit), np.arcsinh(effect.max() / unit), 100))
    line, covariance = np.polyfit(effect / unit, validity, 1, cov=True)
    design = np.vander(x, 2)
    margin = Z95 * np.sqrt(((design @ covariance) * design).sum(axis=1))
    axes.fill_between(x * unit, design @ line - margin, design @ line + margin, color=ORANGE, alpha=0.2)
    axes.plot(x * unit, design @ line, color=ORANGE)
    axes.scatter(effect[at], validity[at], s=14, color=BLUE, alpha=0.4, linewidths=0)
    if np.abs(effect).max() > 20 * unit:
        axes.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(unit)))
        plain_ticks(axes.xaxis)
    axes.set(xlabel=xlabel, ylabel="Audited validity", ylim=(-0.08, 1.08))
    return figure
