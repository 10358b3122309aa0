"""What a notebook puts on the page.

An output's data is what JupyterLab shows, with no Quarto markup. What the report needs besides is in its metadata.
"""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from abtails.text.markdown import escape as escape
from abtails.text.markdown import pipe_table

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
_NO_SCRIPTS = "<p>A preview cannot show this table. Open the file in a web browser.</p>"

# The library sorts a blank as the lowest number, searches for just what was typed or pasted, and does not put
# the rows whose names match before those that match on a date.
_ON_START = """function () {
    const order = this.dataTableExt.type.order, table = this.api();
    if (this.data("started")) return;
    this.data("started", true);
    const by = sign => (a, b) => (a === "") - (b === "") || sign * (a - b);
    Object.assign(order, {"rank-asc": by(1), "rank-desc": by(-1)});
    const box = table.table().container().querySelector(".dt-search input"), own = box.cloneNode();
    box.replaceWith(own);
    const plain = text => text.replace(/[‘’]/g, "'").replace(/[…·,()“”"]/g, " ");
    const words = () => plain(own.value).toLowerCase().split(/\\s+/);
    const named = name => words().every(word => name.toLowerCase().includes(word));
    this.dataTableExt.order["names-first"] = () => table.column(0, {order: "index"}).data().map(name => +!named(name));
    const last = table.columns().count() - 1;
    own.addEventListener("input", () => table.search(plain(own.value)).order([[last, "asc"]]).draw());
}"""
_STRAIGHT = str.maketrans("‘’", "''")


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


@dataclass(frozen=True)
class Column:
    """A column of a searchable table.

    Attributes:
        title: Its heading.
        cells: Its plain text, which stays text.
        role: How a phone lays it out: the `figure`s share a line, and each of the others has its own.
        order: Numbers to sort by, in place of the text. A row with none comes last, in either direction.
        also: Further text by which a search finds each row, such as a name that is too long to show.
    """

    title: str
    cells: Sequence[str]
    role: Literal["name", "about", "figure", "note"]
    order: Sequence[float] | None = None
    also: Sequence[str] | None = None


def searchable(columns: Sequence[Column], *, label: str, about: str, otherwise: str) -> None:
    """A table of any length, which searches and sorts with no network.

    The page has the Markdown `about` above it, and the PDF has `otherwise` in place of both.

    >>> names = Column("Experiment", ["New checkout"], "name")
    >>> searchable([names], label="all", about="Every test.", otherwise="See the HTML.")
    {'text/html': ..., 'text/markdown': 'See the HTML.'}
    """
    _display({"text/html": _searchable_html(columns, label), "text/markdown": otherwise}, {"abtails": {"about": about}})


def _searchable_html(columns: Sequence[Column], label: str) -> str:
    """The table with the whole of its library, which escapes the cells."""
    import itables
    from itables.javascript import generate_init_offline_itables_html

    frame = pd.DataFrame({column.title: list(column.cells) for column in columns})
    rules: list[dict[str, Any]] = []
    for k, column in enumerate(columns):
        rules.append({"targets": k, "className": f"is-{column.role}", "type": "html"})
        cells = frame[column.title]
        if column.order is not None or (cells == "").any():
            values = cells.mask(cells == "") if column.order is None else pd.Series(column.order, dtype=float)
            rank = values.rank(method="dense")
            frame[f"Order of {column.title}"] = ["" if pd.isna(each) else str(int(each)) for each in rank]
            hidden = frame.shape[1] - 1
            rules[-1] |= {"orderData": hidden, "orderSequence": ["desc", "asc"], "searchable": column.order is None}
            rules.append({"targets": hidden, "visible": False, "searchable": False, "type": "rank"})
    frame["Also"] = _further_text(columns)
    rules.append({"targets": frame.shape[1] - 1, "visible": False, "type": "html"})
    frame["Match"] = 0
    match = {"visible": False, "searchable": False, "type": "num", "orderDataType": "names-first"}
    rules.append({"targets": frame.shape[1] - 1} | match)
    table = itables.to_html_datatable(
        frame,
        table_id=f"search-{label}",
        connected=False,
        display_logo_when_loading=False,
        allow_html=False,
        showIndex=False,
        maxBytes=0,
        maxColumns=0,
        classes="searchable",
        style="width:100%",
        columnDefs=rules,
        order=[],
        drawCallback=itables.JavascriptFunction(_ON_START),
        autoWidth=False,
        pageLength=10,
        layout={
            "topStart": "search",
            "topEnd": None,
            "bottomStart": "info",
            "bottomEnd": {"paging": {"type": "simple"}},
        },
        language={"search": "Search", "paginate": {"previous": "Previous", "next": "Next"}},
        text_in_header_can_be_selected=False,
    )
    # Where scripts do not run, the library would show its hidden columns and advice about notebooks.
    table = re.sub(r'(?<=_fallback">).*?</table>', _NO_SCRIPTS, table, count=1, flags=re.DOTALL)
    library = generate_init_offline_itables_html(itables.options.dt_bundle).partition("</script>")
    return f'{library[0]}{library[1]}<div class="searchable-table">{table}</div>'


def _further_text(columns: Sequence[Column]) -> list[str]:
    """For each row, what a search should find and the cells do not show, with straight apostrophes."""
    curly = [[cell * (cell != cell.translate(_STRAIGHT)) for cell in column.cells] for column in columns]
    rows = zip(*curly, *(column.also for column in columns if column.also), strict=True)
    return [" ".join(filter(None, row)).translate(_STRAIGHT) for row in rows]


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
