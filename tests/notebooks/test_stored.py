"""The notebooks as they are stored: what nbval can tell from their outputs, and how they read alone."""

import copy
import re
from dataclasses import replace

import nbformat
import pytest

from tests.notebooks.harness import run_chapter
from tests.notebooks.regression import differences, text_of
from tests.support import ROOT

NOTEBOOKS = {path.stem: nbformat.read(path, 4).cells for path in sorted((ROOT / "reports").glob("*.ipynb"))}
QUARTO = r"\{[#.]|:::|(?<![\w\\])@\w"
TOTAL = "The 57 launches delivered 55% (35% to 78%), or 1.0% each."


def answer_of(name):
    """The first cell that shows anything, after the one for parameters."""
    return next(cell for cell in NOTEBOOKS[name][2:] if cell.get("outputs"))


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_shows_no_quarto_markup(name):
    for cell in NOTEBOOKS[name]:
        assert not re.search(QUARTO, cell.source if cell.cell_type == "markdown" else text_of(cell.outputs))


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_nbval_compares_each_chapters_answer(name):
    assert all(cell.execution_count for cell in NOTEBOOKS[name] if cell.cell_type == "code")  # Or nbval skips it.
    assert "simulated example" in text_of(NOTEBOOKS[name][1].outputs)
    assert "**" in text_of(answer_of(name).outputs)
    assert "nbval-ignore-output" not in answer_of(name).metadata.get("tags", [])


@pytest.mark.parametrize(
    ("found", "as_sampled", "as_exact"),
    [
        (TOTAL, True, True),
        (TOTAL.replace("1.0%", "1.1%"), True, True),
        (TOTAL.replace("55%", "58%").replace("78%", "83%"), True, False),
        (TOTAL.replace("55%", "71%"), False, False),
        (TOTAL.replace("35%", "−35%"), False, False),
        (TOTAL.replace("1.0%", "1.4%"), False, False),
        (TOTAL.replace("delivered", "claimed"), False, False),
        (f"{TOTAL}\nAnd more.", False, False),
        ("", False, False),
    ],
)
def test_what_the_comparison_lets_pass(found, as_sampled, as_exact):
    assert [not differences(TOTAL, found, sampled=sampled) for sampled in (True, False)] == [as_sampled, as_exact]


@pytest.mark.parametrize(("factor", "passes"), [(1.0, True), (1.3, False), (0.7, False)])
def test_a_total_that_is_off_by_30_percent_is_caught(factor, passes, example):
    impact, analysis = example.impact, copy.copy(example)
    total = replace(impact.total, delivered=impact.total.delivered.times(factor))
    vars(analysis)["impact"] = replace(impact, total=total)
    headline, detail = run_chapter("impact", analysis).finding.answer.split("\n\n")
    assert (not differences(text_of(answer_of("impact").outputs), f"**{headline}** {detail}", sampled=True)) == passes
