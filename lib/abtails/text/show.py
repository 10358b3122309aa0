"""What a notebook puts on the page.

An output's data is what JupyterLab shows, with no Quarto markup. What the report needs besides is in its metadata.
"""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from abtails.text.markdown import escape as escape
from abtails.text.markdown import pipe_table
from abtails.text.searchable import Column as Column
from abtails.text.searchable import searchable_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_ROWS = 30
# The typeface of the page, the PDF and the figures. It is installed with the package, so all look the same.
FONT = "Source Sans Pro"
FONT_FILES = [
    Path(str(files("font_source_sans_pro") / "files" / f"SourceSansPro-{style}.ttf"))
    for style in ("Regular", "It", "Semibold")
]
# It has the Chinese, Japanese and Korean characters that the first lacks.
CJK_FONT = "Noto Sans CJK JP"
FONT_FILES.append(Path(str(files("noto_cjk_sans_jp_regular") / "NotoSansCJKjp-Regular.otf")))


def say(*sentences: object) -> None:
    """One paragraph of Markdown, in which names must be escaped. Whatever is not text is dropped.

    >>> say("Tails are fat.", "See @sec-tails.")
    {'text/markdown': 'Tails are fat. See [the tails chapter](tails.ipynb).'}
    """
    if text := paragraph(*sentences):
        _markdown(text, in_report=text)


def paragraph(*sentences: object) -> str:
    """The sentences that are text, joined.

    >>> paragraph("It gained.", None, "It may fade.")
    'It gained. It may fade.'
    """
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str) and sentence)


def warn(*sentences: object) -> None:
    """A paragraph that the reader must not miss.

    >>> warn("The data is simulated.")
    {'text/markdown': '> The data is simulated.'}
    """
    if text := paragraph(*sentences):
        say(f"> {text}")


def table(rows: Sequence[Mapping[str, object]], *, label: str, caption: str, text_columns: int = 1) -> None:
    """A numbered table, referred to as `@tbl-LABEL`. Its cells are escaped, and its caption is Markdown.

    >>> table([{"Area": "Search", "Tests": 12}], label="areas", caption="Tests by area.")
    {'text/markdown': '**Table “areas”.** Tests by area...| Search | 12 |'}
    """
    if len(rows) > MAX_ROWS:
        caption += f" These are the first {MAX_ROWS} of {len(rows):,} rows."
    if rows:
        body = pipe_table(rows[:MAX_ROWS], text_columns=text_columns)
        _markdown(f"**@tbl-{label}.** {caption}\n\n{body}", in_report=f"::: {{#tbl-{label}}}\n{body}\n\n{caption}\n:::")


def figure(drawing: "Figure", *, label: str, caption: str, alt: str) -> None:
    """A numbered figure, referred to as `@fig-LABEL`. Its caption is Markdown, and its alt text plain words.

    >>> from abtails.figures.theme import panels
    >>> figure(panels()[0], label="empty", caption="Nothing yet.", alt="Empty axes.")
    {'image/png': ..., 'text/plain': 'Empty axes.'}
    {'text/markdown': '**Figure “empty”.** Nothing yet.'}
    """
    about = {"label": label, "caption": caption, "alt": re.sub(r"[^\w ,.:;%-]", "", alt)}
    width = {"width": round(110 * drawing.get_figwidth())}
    bundle = {"image/png": _png(drawing), "text/plain": about["alt"]}
    if for_phone := getattr(drawing, "for_phone", None):
        about["narrow"] = _png(for_phone())
    _display(bundle, {"abtails": about, "image/png": width})
    _markdown(f"**@fig-{label}.** {caption}", in_report="")


def heading(text: str, *, level: int, anchor: str = "", kind: str = "") -> None:
    """A heading in Markdown. In the page, it has this `anchor`, and its section has the CSS class `kind`.

    >>> heading("New checkout", level=2, anchor="checkout")
    {'text/markdown': '## New checkout'}
    """
    line, attributes = f"{'#' * level} {text}", f"{anchor and '#' + anchor} {kind and '.' + kind}".strip()
    _markdown(line, in_report=f"{line} {{{attributes}}}" if attributes else line)


def html(fragment: str, *, about: str = "", otherwise: str = "") -> None:
    """HTML, in which names must be escaped. The page has the Markdown `about` above it, and the PDF has `otherwise`
    in place of both.

    >>> html("<hr>")
    {'text/html': '<hr>', 'text/markdown': ''}
    """
    if fragment:
        _display({"text/html": fragment, "text/markdown": otherwise}, {"abtails": {"about": about}})


def searchable(
    columns: Sequence[Column], *, label: str, about: str, otherwise: str, details: Sequence[str] = ()
) -> None:
    """A table of any length, which searches and sorts with no network.

    `about` and `otherwise` are as in `html`. If there are `details`, each row opens to its own, which is HTML.

    >>> names = Column("Experiment", ["New checkout"], "name")
    >>> searchable([names], label="all", about="Every test.", otherwise="See the HTML.")
    {'text/html': ..., 'text/markdown': 'See the HTML.'}
    """
    html(searchable_html(columns, label, details), about=about, otherwise=otherwise)


def _markdown(text: str, *, in_report: str) -> None:
    _display({"text/markdown": _readable(text)}, {"abtails": {"markdown": in_report}})


def _readable(text: str) -> str:
    """Markdown with its cross-references in words, since only the report can number them."""
    text = re.sub(r"(?<![\w\\])@tbl-([\w-]+)", r"Table “\1”", text)
    text = re.sub(r"(?<![\w\\])@fig-([\w-]+)", r"Figure “\1”", text)
    text = re.sub(r"(?<![\w\\])@sec-([\w-]+)", r"[the \1 chapter](\1.ipynb)", text)
    return re.sub(r"(?<!\\)\]\(#sec-([\w-]+)\)", r"](\1.ipynb)", text)


def _png(drawing: "Figure") -> str:
    image = io.BytesIO()
    drawing.savefig(image, format="png", dpi=max(160, 760 / drawing.get_figwidth()), metadata={"Software": None})
    return base64.b64encode(image.getvalue()).decode()


def _display(bundle: Mapping[str, str], metadata: Mapping[str, object] | None = None) -> None:
    from IPython.display import display

    display(bundle, raw=True, metadata=metadata)  # type: ignore[no-untyped-call]
