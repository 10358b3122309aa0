import numpy as np
import pandas as pd
import pytest

from abtails.data.read.noise import nested_correlation
from abtails.errors import InputError
from abtails.parameters.data import DataParameters
from abtails.parameters.load import read_file, validate
from tests.support import ROOT, real, screened


def used(history):
    return history.table[history.table["excluded_by"] == ""]


def test_asos_counts_and_noise():
    history = real("asos")
    table = used(history)
    assert table.groupby("metric").size().tolist() == [99, 94, 94, 94]
    assert history.funnel["remaining"].tolist() == [24_153, 396, 381, 381]
    assert "058875" in set(table["experiment"])
    goal = table[table["metric"] == "4"]
    proxy = goal[["experiment", "variant"]].merge(table[table["metric"] == "1"])
    assert np.median(nested_correlation(proxy, goal)) == pytest.approx(0.593, abs=5e-4)


def test_asos_durations():
    history = real("asos", filters={"min_days": 7, "max_days": 28})
    assert (used(history)["metric"] == "1").sum() == 11


def test_upworthy_counts():
    history = real("upworthy")
    inside = history.split["date"].between("2013-06-25", "2014-01-10")
    failed = (history.split["status"] == "failed").groupby(inside).agg(["sum", "size"])
    assert failed.to_numpy().tolist() == [[19, 3824], [734, 1049]]
    assert (len(used(history)), used(history)["experiment"].nunique()) == (14_493, 3804)
    assert (history.table["excluded_by"] == "zero_baseline").sum() == 4
    assert history.funnel["rows"][1:].sum() == history.rows_read == 22_666


def effects(**columns):
    return pd.DataFrame({"experiment": ["a", "b"], "effect": 1.0, "se": 1.0} | columns)


def reasons(frame, **parameters):
    return screened(DataParameters(**parameters), frame).table["excluded_by"].tolist()


@pytest.mark.parametrize(
    ("columns", "filters", "reason"),
    [
        ({"date": ["2024-02-01", "2024-01-31"]}, {"since": "2024-02-01"}, "too_early"),
        ({"date": ["2024-02-01 23:00", "2024-02-02"]}, {"until": "2024-02-01"}, "too_late"),
        ({"Market": ["NA", "EU"]}, {"keep": {"market": "NA"}}, "column_filter"),
        ({"tier": [1, 2]}, {"drop": {"tier": [2]}}, "column_filter"),
        ({"triggered": [False, True]}, {"drop_triggered": True}, "triggered"),
        ({"traffic_share": [1, 0.1]}, {"min_traffic_share": 0.5}, "partial_traffic"),
        ({"days": [7, 6.5]}, {"min_days": 7}, "too_short"),
        ({"days": [7, None]}, {"min_days": 7}, "too_short"),
        ({"days": [28, 29]}, {"max_days": 28}, "too_long"),
        ({"n": [1e6, 999_999], "days": 14}, {"preset": "bing"}, "too_small"),
        ({"n": 1e6, "days": 14, "triggered": [0, 1]}, {"preset": "bing"}, "triggered"),
    ],
)
def test_each_filter_and_none_by_default(columns, filters, reason):
    assert reasons(effects(**columns), filters=filters) == ["", reason]
    assert reasons(effects(**columns)) == ["", ""]


def test_several_treatments():
    frame = effects(experiment=["a", "b", "b"], variant=["x", "x", "y"])
    assert reasons(frame, filters={"single_treatment": True}) == ["", *["several_treatments"] * 2]


def test_an_excluded_range_includes_the_whole_last_day():
    frame = effects(date=["2014-01-10 23:59:00.123", "2014-01-11 00:00:00"])
    assert reasons(frame, exclude_dates=[["2013-06-25", "2014-01-10"]]) == ["excluded_dates", ""]


def test_a_missing_goal_drops_the_proxy_only_on_request():
    frame = effects(experiment=["a", "a", "b", "c", "c"], metric=[*"gppgp"], se=[1, 1, 1, 0, 1])
    assert reasons(frame) == ["", "bad_se", "", "", ""]
    assert reasons(frame, filters={"required_metrics": "g"}) == ["", "bad_se", "", *["missing_metric"] * 2]


def test_only_a_sound_aa_test_is_marked_as_one():
    assert reasons(effects(aa=True, se=[1, 0])) == ["aa_test", "bad_se"]


def test_lower_is_better_flips_the_effect_alone():
    frame = effects(metric=["latency", "sales"], noise_corr=0.4, Offline=[2.0, None])
    table = screened(DataParameters(lower_is_better="latency", offline_scores="offline"), frame).table
    assert table[["effect", "se", "sign", "noise_corr"]].to_numpy().tolist() == [
        [-1, 1, -1, 0.4],
        [1, 1, 1, 0.4],
    ]
    assert table["offline:offline"].fillna(0).tolist() == [2, 0]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"lower_is_better": "latensy"}, "Did you mean 'latency'"),
        ({"filters": {"required_metrics": "sales"}}, "required_metrics"),
        ({"filters": {"drop": {"metric": "sales"}}}, "filters.drop.metric"),
        ({"filters": {"keep": {"market": "US"}}}, "'market', which the data lacks"),
        ({"filters": {"min_days": 7}}, "needs the column `days`"),
        ({"exclude_dates": [["2024-01-01", "2024-01-02"]]}, "needs the column `date`"),
        ({"offline_scores": "ndcg"}, "offline_scores"),
        ({"columns": {"area": "team"}}, "columns.area"),
    ],
)
def test_naming_what_is_absent_is_an_error_unless_the_data_is_partial(parameters, message):
    frame = effects(metric="latency")
    with pytest.raises(InputError, match=message):
        screened(DataParameters(**parameters), frame)
    assert len(used(screened(DataParameters(**parameters), frame, partial=True))) == 2


HOLDBACKS = pd.DataFrame(
    {
        "experiment": ["banner", "footer", "Q1 holdout", "everything"],
        "date": ["2024-01-01", "2024-01-02", "2025-01-01", "2025-01-01"],
        "control_n": [10_000, 10_000, 900, 900],
        "treatment_n": [10_000, 10_000, 1200, 1200],
        "effect": 2.0,
        "se": 1.0,
        "shipped": [1, None, 1, None],
    }
)
YEAR = ["2024-01-01", "2024-12-31"]


@pytest.mark.parametrize("check", ["auto", "equal"])
def test_a_holdback_keeps_its_result_and_is_no_launch(check):
    filters = {"until": "2024-12-31", "min_users": 5000}
    table = screened(
        DataParameters(holdbacks={"everything": YEAR}, filters=filters, split_check=check), HOLDBACKS
    ).table
    assert table[["experiment", "effect", "shipped", "excluded_by"]].to_numpy().tolist() == [
        ["Q1 holdout", 2, 0, "holdback"],
        ["banner", 2, 1, ""],
        ["everything", 2, 0, "holdback"],
        ["footer", 2, 0, ""],
    ]


def test_a_holdback_measures_the_launches_whichever_arm_is_compared():
    table = screened(DataParameters(), HOLDBACKS[2:3].assign(variant="Holdout group")).table
    assert table["effect"].tolist() == [-2]


def test_an_unknown_holdback_is_refused():
    parameters = DataParameters(holdbacks={"everythin": YEAR})
    with pytest.raises(InputError, match=r"`holdbacks` names 'everythin'.*'everything'"):
        screened(parameters, HOLDBACKS)
    assert screened(parameters, HOLDBACKS, partial=True).table["holdback"].sum() == 1


def test_upworthys_parameters_read_the_archives_other_columns():
    packages = pd.DataFrame(
        {
            "created_at": ["2014-11-20 06:43:16.005", "2014-11-20 06:44:00", "2014-11-29 01:00:00.5"],
            "clickability_test_id": "546d88fb84ad38b2ce000024",
            "impressions": 3000,
            "clicks": [10, 30, 10],
            "winner": [False, True, False],
            "problem": 0,
        }
    )
    table = screened(validate(read_file(ROOT / "params/upworthy.yml")), packages).table
    assert table["effect"].tolist() == pytest.approx([100, 0])
