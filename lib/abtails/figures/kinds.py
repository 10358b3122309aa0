"""The figure of the kinds of ideas."""

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from abtails.advice.release.kinds import Kind
from abtails.figures.theme import BLUE, RED, panels
from abtails.text import Wording, number, shorten


def patterns(kinds: list[Kind], words: Wording) -> Figure:
    """A column for each kind, with its clear effects in each metric's own direction. Gains are blue.

    >>> patterns(analysis.kinds, words).axes[0].get_xticklabels()[0].get_text()
    'Kind 1'
    """
    metrics = [metric for metric in kinds[0].effects if any(metric in kind.moves for kind in kinds)]
    effects = np.array([[kind.effects[metric].mean * (metric in kind.moves) for kind in kinds] for metric in metrics])
    shades = np.sign(effects) * np.sqrt(np.abs(effects) / np.abs(effects).max(axis=0))
    figure, (axes,) = panels(height=0.6 + 0.3 * len(metrics))
    colours = LinearSegmentedColormap.from_list("gain", [RED, "white", BLUE])
    axes.pcolormesh(shades, cmap=colours, vmin=-1.8, vmax=1.8, edgecolors="white", linewidth=1.5)
    for row, column in np.argwhere(effects):
        change = effects[row, column] * words.sign(metrics[row])
        axes.text(column + 0.5, row + 0.5, "+" * int(change > 0) + number(change), ha="center", va="center")
    axes.set_xticks(np.arange(len(kinds)) + 0.5, [f"Kind {place + 1}" for place in range(len(kinds))])
    axes.set_yticks(np.arange(len(metrics)) + 0.5, [shorten(words.own(metric), 34) for metric in metrics])
    axes.invert_yaxis()
    axes.grid(visible=False)
    return figure
