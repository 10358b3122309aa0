import re
from itertools import product
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import tea_tasting as tt
from scipy import stats

from abtails.errors import InputError
from abtails.parameters.data import DataParameters
from tests.support import screened

CASES = Path(__file__).parent / "cases"
WAREHOUSE, TEA = DataParameters(preset="statsig_warehouse"), DataParameters(preset="tea_tasting")
GROWTHBOOK = """\
"metric","variation","riskOfChoosing","users","totalValue","perUserValue","perUserValueStdDev","percentChange"
"Revenue","Old",0,100,900,9,30,
"Revenue","New",0,100,1100,11,40,{}
"""


def test_statsig_experiment(load):
    history = load(
        "name,rule,experiment_group,metric_type,metric_name,metric_dimension,start_date,end_date,units,mean,stderr\n"
        "banner,r,Test,event_count,buy,!statsig_topline,2024-01-01,2024-01-15,100,11,4\n"
        "banner,r,Control,event_count,buy,!statsig_topline,2024-01-01,2024-01-15,100,9,3\n"
        "banner,r,Test,event_count,buy,shoes,2024-01-01,2024-01-15,100,1,1\n",
        preset="statsig",
    )
    (row,) = history.table[["metric", "variant", "days", "effect", "se"]].to_numpy().tolist()
    assert row == pytest.approx(["buy (event_count)", "Test", 14, 20, 50])
    assert history.funnel["reason"].tolist() == ["read", "metric_slice", "control_arm", "used"]


def test_statsig_gate(load):
    text = (
        "name,rule,metric_type,metric_name,metric_dimension,test_units,test_mean,test_stderr,"
        "ctrl_units,ctrl_mean,ctrl_stderr,abs_delta,abs_stderr\n"
        "gate,staff,event_count,buy,!statsig_topline,100,11,4,100,9,3,2,5\n"
    )
    table = load(text, preset="statsig_gate", effect_scale="difference").table
    assert table.loc[0, ["effect", "se"]].tolist() == pytest.approx([2, 5])
    with pytest.raises(InputError, match="fit `preset: statsig_gate`"):
        load(text)


def test_growthbook_names_the_experiment_after_its_file(load):
    table = load(GROWTHBOOK.format(2 / 9), preset="growthbook").table
    assert table.loc[0, ["experiment", "variant", "effect", "se"]].tolist() == pytest.approx(["data", "New", 20, 50])


def test_statsig_warehouse(load):
    z = stats.norm.isf(0.05)
    results = [("2024-03-20", "buy", 2.0), ("2024-03-20", "wait", 50.0), ("2024-03-20", "same", 0.0)]
    text = (
        "ds,experimentName,experimentTeam,experimentStartTs,actualDuration,controlGroupName,testGroupName,metricName,"
        "higherIsBetter,absoluteDelta,absoluteDeltaCI,absoluteDeltaPValue,controlUnits,testUnits,controlMean,testMean\n"
    ) + "".join(
        f"{ds} 06:00:00,banner,Search,1709251200000,14,Blue,Green,{metric},{metric != 'wait'},{delta},{z},"
        f"{2 * stats.norm.sf(delta):.6f},900,900,{100 - delta / 2},{100 + delta / 2}\n"
        for ds, metric, delta in [*results, ("2024-03-19", "buy", 3.0)]
    )
    table = load(text, preset="statsig_warehouse").table
    np.testing.assert_allclose(table[["effect", "se", "days"]], [[2, 1, 14], [0, 1, 14], [-50, 1, 14]], rtol=1e-4)
    assert table.loc[0, ["variant", "area", "date"]].tolist() == ["Green", "Search", pd.Timestamp("2024-03-01")]


def test_the_manuals_sql_keeps_each_experiments_last_load():
    page = (Path(__file__).parents[3] / "docs/platforms.md").read_text("utf-8")
    (sql,) = re.findall("```sql\n(.*?)```", page, re.DOTALL)
    loads = pd.DataFrame({"experimentName": list("aaabb"), "ds": [1, 2, 2, 1, 3], "metricName": list("xxyxx")})
    with duckdb.connect() as connection:
        kept = connection.register("statsig_daily_results", loads).sql(sql).fetchall()
    assert sorted(kept) == [("a", 2, "x"), ("a", 2, "y"), ("b", 3, "x")]


@pytest.fixture(scope="module")
def users():
    users = tt.make_users_data(rng=1, return_type="pandas")
    return users.assign(bought=(users["orders"] > 0).astype(int))


def analysed(users, metric):
    source = tt.Experiment(m=metric).analyze(users).to_pandas().assign(experiment="a")
    return screened(DataParameters(preset="tea_tasting"), source).table.iloc[0]


@pytest.mark.parametrize("kind", [tt.Mean, tt.Proportion])
@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
@pytest.mark.parametrize("level", [0.8, 0.95])
def test_tea_tasting_at_any_alternative_and_level(users, kind, alternative, level):
    arms = users.groupby("variant")["bought"].agg(["mean", "sem"])
    row = analysed(users, kind("bought", alternative=alternative, confidence_level=level))
    # A continuity correction moves the z-score by 1/n over the error, which is 3% of 1 here.
    assert row["se"] == pytest.approx(100 * np.hypot(*arms["sem"]) / arms["mean"].mean(), rel=0.02)


def test_tea_tastings_tests_that_give_no_error(users):
    with pytest.raises(InputError, match="MannWhitneyU"):
        analysed(users, tt.MannWhitneyU("revenue"))
    assert analysed(users, tt.Proportion("bought", method="fisher"))["excluded_by"] == "missing_se"


@pytest.mark.parametrize("saved", [False, True])
def test_tea_tasting_matches_its_own_users(tmp_path, saved):
    users = tt.make_users_data(rng=1, return_type="pandas")
    experiment = tt.Experiment(revenue=tt.Mean("revenue", confidence_level=0.8))
    source = experiment.analyze(users, all_variants=True).to_pandas().assign(experiment="banner")
    if saved:
        source.to_csv(tmp_path / "results.csv")
        source = tmp_path / "results.csv"
    history = screened(DataParameters(preset="tea_tasting"), source)

    arms = users.groupby("variant")["revenue"].agg(["mean", "sem"])
    expected = 100 * np.array([arms["mean"].diff()[1], np.hypot(*arms["sem"])]) / arms["mean"].mean()
    np.testing.assert_allclose(history.table[["effect", "se"]], [expected])
    assert history.table["experiment"].tolist() == ["banner"]
    assert history.percent and history.lift_declared


def test_a_frame_has_no_file_name():
    frame = pd.DataFrame({"effect_size": [1.0], "statistic": [2.0]})
    with pytest.raises(InputError, match="Add a column `experiment`"):
        screened(DataParameters(preset="tea_tasting"), frame)


def test_statsig_one_sided_tests():
    table = screened(WAREHOUSE, CASES / "statsig_one_sided.csv").table
    np.testing.assert_allclose(table["se"], 1, rtol=1e-3)


@pytest.mark.parametrize("alphas", [[0.05], [0.1, 0.05 / 3, 0.05 / 7]])
def test_statsig_tests_of_either_side_at_any_level(rng, alphas):
    frame = pd.DataFrame(product(range(30), ["both", "up", "down"]), columns=["experimentName", "metricName"])
    alpha = np.array(alphas)[frame["experimentName"] % len(alphas)]
    sides = np.where(frame["metricName"] == "both", 2, 1)
    se = rng.uniform(0.5, 2, len(frame))
    z = rng.normal(0, 2, len(frame))
    z[[0, 4, 8]] = 0, 50, -50  # Their p-values say nothing of the error.
    p = np.select(
        [sides == 2, frame["metricName"] == "up"], [2 * stats.norm.sf(abs(z)), stats.norm.sf(z)], stats.norm.cdf(z)
    )
    frame = frame.assign(
        absoluteDelta=z * se, absoluteDeltaCI=se * stats.norm.isf(alpha / sides), absoluteDeltaPValue=p
    )
    table = screened(WAREHOUSE, frame).table.set_index(["experiment", "metric"])
    found = table.loc[list(zip(frame["experimentName"].astype(str), frame["metricName"], strict=True)), "se"]
    np.testing.assert_allclose(found, se, rtol=1e-6)


@pytest.mark.parametrize(("changes", "days"), [({}, 14), ({"experimentEndTs": None}, 20), ({"actualDuration": 5}, 5)])
def test_statsig_days_stop_at_the_end_or_the_load(changes, days):
    frame = pd.read_csv(CASES / "statsig_analyze_only.csv").assign(**changes)
    assert screened(WAREHOUSE, frame).table["days"].tolist() == [days]


def test_tea_tastings_failed_sample_ratio():
    history = screened(TEA, CASES / "tea_srm.csv")
    assert history.table["excluded_by"].tolist() == ["split_mismatch"] * 2
    steps = history.funnel.set_index("reason")["rows"].to_dict()
    assert steps == {"read": 3, "split_check": 1, "split_mismatch": 2, "used": 0}


@pytest.mark.parametrize(
    ("actual", "planned", "reason"),
    [(1, 1, ""), (0.8, 0.8, ""), (1, 0.5, "split_mismatch"), (0.25, 1, "split_mismatch")],
)
def test_tea_tasting_knows_the_planned_ratio(actual, planned, reason):
    users = tt.make_users_data(rng=1, ratio=actual, return_type="pandas")
    experiment = tt.Experiment(balance=tt.SampleRatio(planned), revenue=tt.Mean("revenue"))
    table = screened(TEA, experiment.analyze(users).to_pandas().assign(experiment="a")).table
    assert table[["metric", "excluded_by"]].to_numpy().tolist() == [["revenue", reason]]


def test_tea_tastings_pairs_of_treatments_are_dropped():
    history = screened(TEA, CASES / "tea_all_variants.csv")
    assert history.table["variant"].tolist() == ["1", "2"]
    assert history.funnel.set_index("reason").loc["other_pair", "rows"] == 1


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("names", "settings"),
    [([0, 1, 2], {}), (["control", "Blue, large", "red"], {}), (["old", "blue", "red"], {"control": "old"})],
)
def test_tea_tastings_control_may_come_second_in_a_pair(users, tmp_path, suffix, names, settings):
    users = users.assign(variant=np.array(names)[users["user"] % 3])
    results = tt.Experiment(revenue=tt.Mean("revenue")).analyze(users, all_variants=True).to_pandas()
    getattr(results, f"to_{suffix}")(tmp_path / f"a.{suffix}")
    table = screened(DataParameters(preset="tea_tasting", **settings), tmp_path).table
    control, *others = users.groupby("variant")["revenue"].mean()[names]
    expected = {
        str(name): 200 * (mean - control) / (mean + control) for name, mean in zip(names[1:], others, strict=True)
    }
    assert table.set_index("variant")["effect"].to_dict() == pytest.approx(expected)
