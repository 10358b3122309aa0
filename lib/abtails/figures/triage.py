"""Figures of the offline scores."""

from itertools import product

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from abtails.estimators.tails.triage import Triage
from abtails.figures.theme import BLUE, RED, forest, panels, thinned
from abtails.text import shorten


def median_split(triage: Triage, xlabel: str) -> Figure:
    """The appendix's Figure C.2."""
    low, high = zip(*triage.halves.values(), strict=True)
    return forest(list(triage.halves), {"At or below the median score": low, "Above it": high}, xlabel=xlabel)


def score_histogram(scores: pd.DataFrame) -> Figure:
    """The appendix's Figure C.1. Scores beyond ±6 are counted in the outermost bars."""
    figure, (axes,) = panels(height=2.1)
    sns.histplot(
        scores.to_numpy().ravel().clip(-5.99, 5.99),
        bins=np.arange(-6, 6.1, 0.5),
        color=BLUE,
        edgecolor="white",
        ax=axes,
    )
    axes.axvline(-2, color=RED, linestyle="--")
    axes.set(xlabel="Offline t-statistic", ylabel="Scores")
    return figure


def scatter_matrix(scores: pd.DataFrame) -> Figure:
    """The appendix's Figure C.3, for the first six scores."""
    scores = scores.iloc[thinned(len(scores), 1000), :6]
    size = scores.shape[1]
    # A plain figure keeps its grid on a phone, where a matrix of panels could not be read as a stack.
    figure = Figure(figsize=(6.8, 1.2 + 0.85 * size), layout="constrained")
    axes = figure.subplots(size, size, sharex="col", squeeze=False).flat
    for ax, (row, column) in zip(axes, product(range(size), repeat=2), strict=True):
        x, y = scores.iloc[:, column].to_numpy(), scores.iloc[:, row].to_numpy()
        if row == column:
            sns.histplot(x, bins=15, color=BLUE, edgecolor="white", ax=ax)
            ax.set_yticks([])
        else:
            ax.scatter(x, y, s=8, color=BLUE, alpha=0.5, linewidths=0)
        ax.set_xlabel(shorten(scores.columns[column], 18) if row == size - 1 else "")
        ax.set_ylabel(shorten(scores.columns[row], 18) if column == 0 else "")
    return figure
