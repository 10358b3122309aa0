"""What a notebook puts on the page. Each call gives one output, which reads well in JupyterLab too."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from abtails.text.markdown import escape as escape
from abtails.text.markdown import pipe_table
from abtails.text.searchable import Column, searchable_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_ROWS = 30


def say(*sentences: object) -> None:
    """One paragraph of Markdown, in which names must be escaped. `condition and "text"` may be given."""
    if text := paragraph(*sentences):
        _display({"text/markdown": text})


def paragraph(*sentences: object) -> str:
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str) and sentence)


def warn(*sentences: object) -> None:
    """A paragraph that the reader must not miss."""
    if text := paragraph(*sentences):
        say(f"> {text}")


def table(rows: Sequence[Mapping[str, object]], *, label: str, caption: str, text_columns: int = 1) -> None:
    """A numbered table, referred to as `@tbl-LABEL`. Its cells are escaped, and its caption is Markdown."""
    if len(rows) > MAX_ROWS:
        caption += f" These are the first {MAX_ROWS} of {len(rows):,} rows."
    if rows:
        say(f"::: {{#tbl-{label}}}\n{pipe_table(rows[:MAX_ROWS], text_columns=text_columns)}\n\n{caption}\n:::")


def figure(drawing: "Figure", *, label: str, caption: str, alt: str) -> None:
    """A numbered figure, referred to as `@fig-LABEL`. Its caption is Markdown, and its alt text plain words."""
    about = {"label": label, "caption": caption, "alt": re.sub(r"[^\w ,.:;%-]", "", alt)}
    width = {"width": round(110 * drawing.get_figwidth())}
    bundle = {"image/png": _png(drawing), "text/plain": caption}
    if for_phone := getattr(drawing, "for_phone", None):
        about["narrow"] = _png(for_phone())
    _display(bundle, {"abtails": about, "image/png": width})


def searchable(columns: Sequence[Column], *, label: str, about: str, otherwise: str) -> None:
    """A table of any length, which searches and sorts with no network.

    The page has the Markdown `about` above it, and the PDF has `otherwise` in place of both.
    """
    _display({"text/html": searchable_html(columns, label), "text/markdown": otherwise}, {"abtails": {"about": about}})


def _png(drawing: "Figure") -> str:
    image = io.BytesIO()
    drawing.savefig(image, format="png", dpi=max(160, 760 / drawing.get_figwidth()), metadata={"Software": None})
    return base64.b64encode(image.getvalue()).decode()


def _display(bundle: Mapping[str, str], metadata: Mapping[str, object] | None = None) -> None:
    from IPython.display import display

    display(bundle, raw=True, metadata=metadata)  # type: ignore[no-untyped-call]
