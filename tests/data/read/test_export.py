import csv
import io

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from abtails.data.read.files import write_csv
from abtails.parameters.data import DataParameters
from tests.support import screened

NAMES = [
    "=1+1",
    "+1",
    "-x",
    "@fig-x",
    "'=quoted",
    "'plain",
    "<script>",
    "{{< env HOME >}}",
    "$a$ | b",
    "é検索",
]


def test_formulas_are_escaped_and_numbers_are_not():
    stream = io.StringIO()
    write_csv(pd.DataFrame({"=name": ["=1+1", "a-b", None], "mixed": [-1, "-1", True], "x": -0.1 - 0.2}), stream)
    assert list(csv.reader(io.StringIO(stream.getvalue()))) == [
        ["'=name", "mixed", "x"],
        ["'=1+1", "-1", "-0.30000000000000004"],
        ["a-b", "'-1", "-0.30000000000000004"],
        ["", "True", "-0.30000000000000004"],
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {
            "lower_is_better": ["m"],
            "effects_are": "ratio",
            "filters": {"preset": "bing", "keep": {"market": "US"}},
        },
        {"columns": {"experiment": "id", "effect": "lift"}, "offline_scores": ["other"], "decimal": ","},
        {
            "preset": "tea_tasting",
            "effect_scale": "difference",
            "exclude_dates": [["2024-01-01", "2024-12-31"]],
        },
    ],
)
def test_a_runs_experiments_read_back_as_they_stand(tmp_path, settings):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"experiment": NAMES, "area": NAMES, "metric": "m", "date": "2024-03-01", "t": 1.5})
    frame = frame.assign(effect=rng.normal(size=10), se=[0, *0.5 + rng.random(9)], noise_corr=0.3, days=range(10))
    table = screened(DataParameters(lower_is_better="m", offline_scores="t", filters={"max_days": 7}), frame).table
    write_csv(table.assign(weight=1.0, posterior_mean=0.0, prob_positive=0.5), tmp_path / "experiments.csv")

    again = screened(DataParameters(**settings), tmp_path / "experiments.csv").table
    assert sorted(again["experiment"]) == sorted(NAMES)
    assert set(again["excluded_by"]) == {"", "bad_se", "too_long"}
    assert_frame_equal(again, table.assign(sign=1), check_exact=True)


def test_a_goal_that_is_not_in_yet_reads_back_as_absent(load):
    history = load(
        "experiment,variant,metric,effect,se,weight,excluded_by,posterior_mean,lower,upper,launched,days,n\n"
        "a,b,quick,1,2,1,,0.5,0,1,True,7,100\na,b,slow,,,1,,0.2,-1,1,True,7,100\n"
    )
    assert history.table[["metric", "se", "days", "n", "excluded_by"]].to_numpy().tolist() == [["quick", 2, 7, 100, ""]]
    assert history.bad_values.empty
