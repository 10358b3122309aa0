from functools import partial

import numpy as np
import pandas as pd
import pytest

from abtails import analyse
from abtails.tables import experiments as tables
from abtails.tables.details import details
from abtails.text import Wording
from tests.notebooks.harness import run_chapter


@pytest.fixture
def analysis():
    """A doubling, a fall, a test with a broken split, and one that lacks the goal."""
    rows = [("up", "g", 9000, 1800), ("down", "g", 1000, 40), ("split", "g", 1300, 130), ("early", "p", 1000, 100)]
    data = pd.DataFrame(rows, columns=["experiment", "metric", "treatment_n", "treatment_successes"])
    data = data.assign(control_n=1000, control_successes=100, planned_share=[0.9, 0.5, 0.5, 0.5])
    analysis = analyse(data, goal="g")
    table = analysis.history.table
    likely = table["effect"].where(table["excluded_by"] == "") / 2
    vars(analysis)["experiments"] = table.assign(
        weight=1.0,
        status="",
        posterior_mean=likely,
        lower=likely - 10,
        upper=likely + 10,
        prob_positive=np.where(likely.isna(), np.nan, 0.22),
        prob_harm=np.where(likely.isna(), np.nan, 0.08),
        launched=table["experiment"] == "up",
    )
    return analysis


def test_every_variant_has_its_platforms_lift_and_its_fate(analysis):
    columns = {column.title: column.cells for column in tables.catalogue(analysis, Wording(analysis)).columns}
    rows = pd.DataFrame(columns).set_index("Experiment")
    assert rows["Measured"].to_dict() == {"up": "100%", "down": "−60.0%", "split": "0.0%", "early": "–"}
    assert rows["Chance of gain / no effect / harm"]["up"] == "22% / 70% / 8%"
    assert rows["Status"].to_dict() == {
        "up": "Assumed launched",
        "down": "Assumed not launched",
        "split": "Left out: Users not split as planned (p < 0.001), by a fault or a ramp-up",
        "early": "Assumed not launched. No result on g",
    }


def test_a_row_opens_to_its_flags_and_to_a_plot_while_the_page_has_room(analysis):
    listed = tables.catalogue(analysis, Wording(analysis))
    opened = dict(zip(listed.columns[0].cells, listed.details, strict=True))
    assert "+100%" in opened["up"]
    assert "Left out on g: Users not split as planned" in opened["split"]
    first, *rest = details(analysis.experiments, analysis, Wording(analysis), most=1)
    assert [("<svg" in each, "experiments.csv" in each) for each in (first, *rest)] == [(True, False)] + [
        (False, True)
    ] * 3


def test_only_a_launch_on_record_is_called_one(analysis):
    analysis.experiments["shipped"] = analysis.experiments["launched"].astype(float)
    assert tables.catalogue(analysis, Wording(analysis)).columns[-1].cells[0] == "Launched"


def test_past_its_size_it_keeps_the_launches_and_says_what_it_omits(analysis, monkeypatch):
    assert "omits" not in run_chapter("experiments", analysis)
    monkeypatch.setattr(tables, "catalogue", partial(tables.catalogue, most=1))
    assert tables.catalogue(analysis, Wording(analysis)).columns[0].cells == ["up"]
    assert "omits the 3 with the smallest effects" in run_chapter("experiments", analysis)
