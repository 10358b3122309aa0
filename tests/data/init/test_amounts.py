"""Exports that give conversions and an amount, such as revenue, on the same rows."""

import pandas as pd
import pytest
import yaml

from abtails.data.init.starter import starter
from abtails.parameters.data import OPEN, DataParameters
from tests.support import ROOT, screened

VWO = pd.read_csv(ROOT / "tests/data/read/cases/vwo.csv")
SUMS = ["totalRevenue", "totalSumSquaredRevenue"]
MEAN = VWO["totalRevenue"] / VWO["visitorCount"]


def proposed(frame, folder):
    frame.to_csv(folder / "export.csv", index=False)
    return yaml.safe_load(starter(folder / "export.csv")[1])


@pytest.mark.parametrize(
    "frame",
    [
        VWO,
        VWO.rename(columns=dict(zip(SUMS, ["revenue", "revenue_sum_sq"], strict=True))),
        VWO.rename(columns=dict(zip(SUMS, ["sum", "sum_squares"], strict=True))),
        VWO.drop(columns=SUMS).assign(avg_spend=MEAN, spend_stddev=15.0),
    ],
)
@pytest.mark.parametrize(("answer", "effect"), [(None, 13.95), ("conversionCount", 0)])
def test_init_asks_which_of_the_two_counts(tmp_path, frame, answer, effect):
    settings = proposed(frame, tmp_path)
    assert settings["columns"]["successes"] == OPEN
    settings["columns"]["successes"] = answer
    table = screened(DataParameters(**settings), settings["data"]).table
    assert table["effect"].tolist() == pytest.approx([effect] * 6, abs=0.005)


def test_rows_that_have_only_one_of_the_two_need_no_question(tmp_path):
    signups = VWO.drop(columns=SUMS).assign(goal="signup")
    settings = proposed(pd.concat([VWO.drop(columns="conversionCount"), signups]), tmp_path)
    table = screened(DataParameters(columns=settings["columns"]), settings["data"]).table
    assert table.groupby("metric")["effect"].mean().to_dict() == pytest.approx({"rev": 13.95, "signup": 0}, abs=0.005)
