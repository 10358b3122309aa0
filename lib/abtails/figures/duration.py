"""The figure of effects over a test's life."""

from matplotlib.figure import Figure

from abtails.advice.planning.duration import Duration
from abtails.figures.theme import BLUE, GREY, ORANGE, panels
from abtails.text import Wording, shorten

_COLUMNS, _MOST = 3, 9


def lives(duration: Duration, words: Wording) -> Figure | None:
    """A panel for each of the first nine metrics that have enough significant results. None if none has."""
    shown = [(metric, life) for metric, life in duration.metrics.items() if life.shares and words.common([metric])][
        :_MOST
    ]
    if not shown:
        return None
    columns, rows = min(len(shown), _COLUMNS), -(-len(shown) // _COLUMNS)
    figure, grid = panels(columns, rows, height=0.7 + 1.45 * rows, sharey=True)
    for axes, (metric, life) in zip(grid, shown, strict=False):
        colour, shares = BLUE if life.verdict == "steady" else ORANGE, [100 * share for share in (*life.shares, 1)]
        middle, lower, upper = ([*(vars(size)[end] for size in life.sizes), 1] for end in ("mean", "lower", "upper"))
        axes.axhline(1, color=GREY, linestyle="--", linewidth=0.9)
        axes.fill_between(shares, lower, upper, color=colour, alpha=0.2, linewidth=0)
        axes.plot(shares, middle, "o-", color=colour)
        axes.set(title=shorten(words.own(metric), 26), xlim=(0, 104), xticks=range(0, 101, 25))
    for axes in grid[len(shown) :]:
        axes.remove()
    figure.supxlabel("Share of the test's length (%)", fontsize="medium")
    figure.supylabel("Interim result ÷ final result", fontsize="medium")
    return figure
