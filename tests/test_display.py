"""An analysis and its parts, as a prompt and Jupyter show them."""

import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter

import abtails

PARTS = [
    "history", "audit", "splits", "review", "comparisons", "model", "fitting", "posterior", "practice", "launches",
    "impact", "release", "backtest", "ranking", "teams", "planning", "priors", "tails", "pair", "study", "triage",
    "reproduction", "folds", "fit_check",
]  # fmt: skip


def shown(value):
    return DisplayFormatter().format(value)[0]


@pytest.mark.parametrize("name", PARTS)
def test_each_part_is_a_short_table(name, example):
    part = getattr(example, name)
    forms = shown(part)
    assert len(forms["text/plain"]) < 2000
    if not isinstance(part, abtails.Withheld):
        assert forms["text/html"].startswith("<table")
        assert len(forms["text/html"]) < 4000


def test_the_table_has_the_answer_and_a_small_result_keeps_its_repr(example):
    total = example.impact.total
    assert f"launches {total.launches}" in shown(example.impact)["text/plain"]
    assert f"delivered {total.delivered.mean:.3g} (" in shown(example.impact)["text/html"]
    assert repr(abtails.Estimate(1.0, 0.0, 2.0)) == "Estimate(mean=1.0, lower=0.0, upper=2.0)"


def test_showing_an_analysis_computes_nothing():
    analysis = abtails.analyse()
    before = set(vars(analysis))
    assert all("impact" in form and "simulated" in form for form in shown(analysis).values())
    assert set(vars(analysis)) == before


def test_users_text_stays_text():
    name = "<script>alert(1)</script>"
    analysis = abtails.analyse(pd.DataFrame({"experiment": range(9), "metric": name, "effect": 1, "se": 1}), goal=name)
    for value in analysis, analysis.audit:
        assert "&lt;script&gt;" in shown(value)["text/html"]
        assert "<script" not in shown(value)["text/html"]


def test_a_data_frame_is_not_called_simulated():
    analysis = abtails.analyse(pd.DataFrame({"experiment": range(9), "effect": 1, "se": 1}))
    assert all("a data frame" in form and "simulated" not in form for form in shown(analysis).values())
