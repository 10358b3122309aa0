"""A table that searches, sorts and opens its rows in the browser, with no network."""

import base64
import gzip
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

_NO_SCRIPTS = "<p>A preview cannot show this table. Open the file in a web browser.</p>"
_ON_DRAW = re.sub(r"(?m)^//.*\n", "", Path(__file__).with_suffix(".js").read_text("utf-8"))
_STRAIGHT = str.maketrans("‘’", "''")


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


def searchable_html(columns: Sequence[Column], label: str, details: Sequence[str]) -> str:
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
        drawCallback=itables.JavascriptFunction(_ON_DRAW),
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
    if details:
        packed = base64.b64encode(gzip.compress(json.dumps(list(details)).encode(), mtime=0)).decode()
        table = f'<script class="details" type="application/gzip">{packed}</script>{table}'
    return f'{library[0]}{library[1]}<div class="searchable-table">{table}</div>'


def _further_text(columns: Sequence[Column]) -> list[str]:
    """For each row, what a search should find and the cells do not show, with straight apostrophes."""
    curly = [[cell * (cell != cell.translate(_STRAIGHT)) for cell in column.cells] for column in columns]
    rows = zip(*curly, *(column.also for column in columns if column.also), strict=True)
    return [" ".join(filter(None, row)).translate(_STRAIGHT) for row in rows]
