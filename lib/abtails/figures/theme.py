"""The look that all figures share, and the kinds of plot that several chapters use."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from abtails.arrays import Estimate, Floats, Ints
from abtails.figures.phone import Drawing
from abtails.text.markdown import shorten
from abtails.text.show import CJK_FONT, FONT, FONT_FILES

# Okabe and Ito's colour-blind-safe palette.
BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#666666"
SERIES = ((BLUE, "o"), (ORANGE, "s"), (GREEN, "D"), (RED, "^"))
MAX_ROWS = 20
_WIDTH, _INK = 6.8, "#22303C"

for _file in FONT_FILES:
    font_manager.fontManager.addfont(_file)
_STYLE: dict[Any, Any] = {
    "font.family": [FONT, "DejaVu Sans", CJK_FONT],
    "font.size": 9.5,
    "text.parse_math": False,  # A `$` in a name is a dollar sign.
    "axes.titlesize": 10,
    "axes.titleweight": 600,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#B8BEC4",
    "axes.labelcolor": _INK,
    "text.color": _INK,
    "xtick.color": "#B8BEC4",
    "ytick.color": "#B8BEC4",
    "xtick.labelcolor": _INK,
    "ytick.labelcolor": _INK,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ECECEC",
    "legend.frameon": False,
    "lines.markersize": 4,
}
mpl.rcParams.update(_STYLE)
# The fallback fonts have no semibold. Their nearest weight is what is wanted, so that is nothing to warn of.
logging.getLogger(font_manager.__name__).addFilter(lambda record: "font weight 600" not in record.getMessage())


def panels(columns: int = 1, rows: int = 1, *, height: float = 2.6, **options: Any) -> tuple[Figure, list[Axes]]:
    """A figure in the theme, and its axes row by row. It is also drawn for a phone."""
    figure = Drawing(figsize=(_WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def legend_above(figure: Figure, axes: Axes) -> None:
    """Put the legend of one panel above the whole figure."""
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels))


def plain_ticks(axis: Axis, ticks: Sequence[float] | None = None) -> None:
    """Ordinary numbers on a logarithmic axis."""
    if ticks is not None:
        axis.set_major_locator(ticker.FixedLocator(ticks))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:g}".replace("-", "−")))
    axis.set_minor_locator(ticker.NullLocator())


def central_range(values: Floats, share: float = 0.99) -> tuple[float, float]:
    """Limits that hold nearly all the values, so that no outlier flattens the plot."""
    low, high = np.nanquantile(values, [(1 - share) / 2, (1 + share) / 2], method="nearest")
    margin = 0.06 * (high - low) or 1.0
    return float(low - margin), float(high + margin)


def thinned(count: int, most: int = 3000) -> Ints:
    """The positions of evenly spaced points, few enough to draw."""
    return np.arange(0, count, 1 + count // most)


def forest(
    labels: Sequence[str],
    series: Mapping[str, Sequence[Estimate | None]],
    *,
    xlabel: str,
    reference: float = 0.0,
    limits: tuple[float, float] | None = None,
) -> Figure:
    """A row for each label, with each series' estimate and interval. An interval past `limits` gets an arrow."""
    labels = labels[:MAX_ROWS]
    figure, (axes,) = panels(height=0.85 + 0.2 * (len(series) > 1) + len(labels) * (0.14 + 0.09 * len(series)))
    low, high = limits or (-np.inf, np.inf)
    for k, (name, estimates) in enumerate(series.items()):
        colour, marker = SERIES[k]
        axes.plot([], [], marker + "-", color=colour, label=name)
        for row, estimate in enumerate(estimates[:MAX_ROWS]):
            if estimate is None:
                continue
            y = row + 0.7 * (k - (len(series) - 1) / 2) / (len(series) + 0.5)
            axes.plot(np.clip([estimate.lower, estimate.upper], low, high), [y, y], color=colour)
            axes.plot(estimate.mean, y, marker, color=colour)
            for past, end, arrow in (estimate.lower < low, low, "<"), (estimate.upper > high, high, ">"):
                if past:
                    axes.plot(end, y, arrow, color=colour, clip_on=False)
    axes.axvline(reference, color=GREY, linestyle="--", linewidth=0.9)
    axes.set_yticks(range(len(labels)), [shorten(label, 42) for label in labels])
    axes.set(ylim=(len(labels) - 0.5, -0.5), xlabel=xlabel, xlim=limits)
    axes.grid(visible=False, axis="y")
    if len(series) > 1:
        legend_above(figure, axes)
    return figure
