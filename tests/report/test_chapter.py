"""What a chapter records, and what of its notebook reaches the page."""

import io

import numpy as np
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from abtails import Estimate, InputError
from abtails.figures.theme import legend_above, panels
from abtails.report.document import Assets, chapter_text
from abtails.report.workspace import dump_kept, load_kept
from abtails.text import show


def test_kept_values_come_back_as_they_were():
    table = pd.DataFrame({"id": ["007", "NA"], "x": [0.1, np.nan]}, index=[3, 5])
    values = {"n": np.int64(2), "nested": {"e": [Estimate(1, 0, np.inf)], "text": "NaN"}}
    back = load_kept(dump_kept(values | {"table": table, "column": table["x"], "array": np.eye(2)}))
    pd.testing.assert_frame_equal(back.pop("table"), table)
    pd.testing.assert_series_equal(back.pop("column"), table["x"])
    np.testing.assert_array_equal(back.pop("array"), np.eye(2))
    assert back == values
    with pytest.raises(InputError, match="cannot keep a function"):
        dump_kept({"f": lambda: 0})


def test_optional_prose_goes_with_its_cell_and_nothing_follows_a_stop():
    def code(*texts, more=()):
        return new_code_cell(outputs=[*(new_output("display_data", {"text/markdown": text}) for text in texts), *more])

    optional = {"metadata": {"tags": ["if-next"]}}
    cells = [
        new_markdown_cell("always"),
        new_markdown_cell("dropped", **optional),
        code(more=[new_output("stream", text="printed")]),
        new_markdown_cell("kept", **optional),
        code("shown", more=[new_output("error", ename="SystemExit", evalue="0", traceback=[])]),
        new_markdown_cell("after the stop"),
    ]
    assert chapter_text("own", cells, Assets()).split() == ["always", "kept", "shown"]


@pytest.mark.parametrize(
    ("written", "in_report"),
    [
        ("# Ours\n\nText.", "# Ours {#sec-own}\n\nText."),
        ("# Ours {#sec-mine}\n\nSee @sec-audit [@beyond].", "# Ours {#sec-mine}\n\nSee @sec-audit [@beyond]."),
        ("As in [A 2020](references.bib#a) ([B 2024](references.bib#b)).", "As in @a [@b]."),
        ("See [the tails chapter](tails.ipynb), and [this](x.ipynb).", "See @sec-tails, and [this](x.ipynb)."),
        (show.escape("[A](references.bib#a)"), show.escape("[A](references.bib#a)")),
    ],
)
def test_plain_markdown_gains_quartos_markup(written, in_report):
    assert chapter_text("own", [new_markdown_cell(written)], Assets()) == in_report


def test_a_heading_takes_the_attributes_of_its_cell():
    cell = new_markdown_cell("# Ours\n\nText.", metadata={"attributes": "#top .unnumbered"})
    assert chapter_text("own", [cell], Assets()) == "# Ours {#top .unnumbered}\n\nText."


def test_references_are_words_in_a_notebook_and_markup_in_the_report(monkeypatch):
    outputs = []
    monkeypatch.setattr(
        show, "_display", lambda data, about: outputs.append(new_output("display_data", data, metadata=about))
    )
    show.say("See @tbl-a-b, @fig-c and @sec-audit.", show.escape("@fig-x"))
    show.table([{"A": 1}], label="a-b", caption="Ours.")
    said, table = (output.data["text/markdown"] for output in outputs)
    assert said == r"See Table “a-b”, Figure “c” and [the audit chapter](audit.ipynb). \@fig\-x"
    assert table.startswith("**Table “a-b”.** Ours.\n\n| A |")
    in_report = chapter_text("own", [new_code_cell(outputs=outputs)], Assets())
    assert in_report.startswith("See @tbl-a-b, @fig-c and @sec-audit. \\@fig\\-x\n\n::: {#tbl-a-b}\n| A |")


def test_on_a_phone_panels_stack_and_all_text_stays_inside():
    figure, axes = panels(3, sharey=True)
    for k, each in enumerate(axes):
        each.plot([0, 1], [0, 1], label="A long name for the first series")
        each.plot([0, 1], [1, 0], label="Another long name for the second")
        each.set(xlabel="A label that is far too long for the width of a phone, however small its type", title=str(k))
    axes[0].set_ylabel("Shared")
    legend_above(figure, axes[0])
    figure.for_phone().draw_without_rendering()
    boxes = [each.get_position() for each in axes]
    assert boxes[0].y0 > boxes[1].y1 > boxes[1].y0 > boxes[2].y1
    assert {each.get_ylabel() for each in axes} == {"Shared"}
    assert 0 <= figure.get_tightbbox().x0 < figure.get_tightbbox().x1 <= figure.get_figwidth() < 4


@pytest.mark.filterwarnings("error:Glyph")
def test_a_figure_can_draw_chinese_japanese_and_korean_names():
    figure, (axes,) = panels()
    axes.set_title("検索 ホーム 简体 繁體 검색")
    figure.savefig(io.BytesIO(), format="png")
