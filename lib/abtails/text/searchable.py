"""A table that searches and sorts in the reader's browser, with no network."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

_NO_SCRIPTS = "<p>A preview cannot show this table. Open the file in a web browser.</p>"


@dataclass(frozen=True)
class Column:
    """A column of a searchable table.

    Attributes:
        title: Its heading.
        cells: Its plain text, which stays text.
        role: How a phone lays it out: the `figure`s share a line, and each of the others has its own.
        order: Numbers to sort by, in place of the text. A row with none counts as the lowest.
    """

    title: str
    cells: Sequence[str]
    role: Literal["name", "about", "figure", "note"]
    order: Sequence[float] | None = None


def searchable_html(columns: Sequence[Column], label: str) -> str:
    """The table with the whole of its library, which escapes the cells."""
    import itables
    from itables.javascript import generate_init_offline_itables_html

    frame = pd.DataFrame({column.title: list(column.cells) for column in columns})
    rules: list[dict[str, Any]] = []
    for k, column in enumerate(columns):
        rules.append({"targets": k, "className": f"is-{column.role}", "type": "html"})
        if column.order is not None:
            rank = pd.Series(column.order, dtype=float).rank(method="dense")
            frame[f"Order of {column.title}"] = ["" if pd.isna(each) else str(int(each)) for each in rank]
            hidden = frame.shape[1] - 1
            rules[-1] |= {"orderData": hidden, "orderSequence": ["desc", "asc"], "searchable": False}
            rules.append({"targets": hidden, "visible": False, "searchable": False, "type": "num"})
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
