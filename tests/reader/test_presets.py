import numpy as np
import pandas as pd
import pytest
import tea_tasting as tt

from abtails.errors import InputError
from abtails.parameters.data import DataParameters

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


def test_growthbook_refuses_adjusted_results(load):
    with pytest.raises(InputError, match=r"row 3, column 'percentChange'.*CUPED"):
        load(GROWTHBOOK.format(0.05), preset="growthbook")


@pytest.mark.parametrize("saved", [False, True])
def test_tea_tasting_matches_its_own_users(tmp_path, saved):
    users = tt.make_users_data(rng=1, return_type="pandas")
    experiment = tt.Experiment(revenue=tt.Mean("revenue", confidence_level=0.8))
    source = experiment.analyze(users, all_variants=True).to_pandas().assign(experiment="banner")
    if saved:
        source.to_csv(tmp_path / "results.csv")
        source = tmp_path / "results.csv"
    history = DataParameters(preset="tea_tasting").load(source)

    arms = users.groupby("variant")["revenue"].agg(["mean", "sem"])
    expected = 100 * np.array([arms["mean"].diff()[1], np.hypot(*arms["sem"])]) / arms["mean"].mean()
    np.testing.assert_allclose(history.table[["effect", "se"]], [expected])
    assert history.table["experiment"].tolist() == ["banner"]
    assert history.percent and history.lift_declared


def test_a_frame_has_no_file_name():
    frame = pd.DataFrame({"effect_size": [1.0], "statistic": [2.0]})
    with pytest.raises(InputError, match="Add a column `experiment`"):
        DataParameters(preset="tea_tasting").load(frame)
