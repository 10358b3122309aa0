"""A figure that can lay itself out again for a phone's screen."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import AutoLocator, FixedLocator

# At this width, in inches, a phone shows the figure's text at about the size of a caption.
_WIDTH = 3.7
_LINE, _TICK_LINE = 46, 20


class Drawing(Figure):
    """A figure whose panels stand in one grid."""

    def for_phone(self) -> "Drawing":
        """Narrow this figure in place: its panels stack, and its long labels wrap."""
        places: dict[int, list[Axes]] = {}
        rows = 1
        for axes in self.axes:
            if (place := axes.get_subplotspec()) and axes.get_visible() and axes.axison:
                places.setdefault(place.num1, []).append(axes)
                rows = place.get_gridspec().nrows
            elif place:
                axes.remove()
        height = self.get_figheight()
        if len(places) > rows:
            self._stack(list(places.values()))
            height *= 0.9 * len(places) / rows
        wrapped = [_wrap_labels(axes, height / max(len(places), 1)) for axes in self.axes]
        for text in self.texts:
            _wrap(text, _LINE)
        height = height * (1.25 if any(wrapped) else 1) + self._stack_legends()
        self.set_size_inches(_WIDTH, height)
        return self

    def _stack(self, panels: list[list[Axes]]) -> None:
        grid = self.add_gridspec(len(panels), 1)
        for row, overlaid in enumerate(panels):
            for axes in overlaid:
                axes.set_subplotspec(grid[row])
            # Labels that a row or a column shared are now needed by each panel.
            axes = overlaid[0]
            axes.tick_params(labelleft=True, labelbottom=True)
            across, down = axes.get_shared_x_axes().get_siblings(axes), axes.get_shared_y_axes().get_siblings(axes)
            axes.set_xlabel(axes.get_xlabel() or max((each.get_xlabel() for each in across), key=len))
            axes.set_ylabel(axes.get_ylabel() or max((each.get_ylabel() for each in down), key=len))

    def _stack_legends(self) -> float:
        """Give each legend as many columns as fit, and return the height that this adds."""
        added = 0.0
        for legend in list(self.legends):
            labels = [textwrap.fill(text.get_text(), _LINE) for text in legend.get_texts()]
            columns = max(1, min(len(labels), 58 // (max(map(len, labels), default=0) + 8)))
            handles = [handle for handle in legend.legend_handles if handle is not None]
            legend.remove()
            self.legend(handles, labels, loc="outside upper center", ncols=columns, columnspacing=1.0)
            added += 0.2 * ((len(labels) - 1) // columns)
        return added


def _wrap_labels(axes: Axes, height: float) -> bool:
    """Wrap a panel's text, and say whether the names of its rows now take more lines."""
    axes.set_title(textwrap.fill(axes.get_title("left"), _LINE - 6), loc="left")
    names = [label.get_text() for label in axes.get_yticklabels()]
    named = isinstance(axes.yaxis.get_major_locator(), FixedLocator) and max(map(len, names), default=0) > 8
    _wrap(axes.xaxis.label, _LINE - 10 * named)
    _wrap(axes.yaxis.label, max(round(13 * height), 20))
    if isinstance(axes.xaxis.get_major_locator(), AutoLocator):
        axes.locator_params(axis="x", nbins=5)
    if not named or max(map(len, names)) <= _TICK_LINE:
        return False
    axes.set_yticks(axes.get_yticks(), [textwrap.fill(name, _TICK_LINE) for name in names], linespacing=0.9)
    return True


def _wrap(text: Text, width: int) -> None:
    text.set_text(textwrap.fill(text.get_text(), width))
