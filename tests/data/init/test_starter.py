import pytest
import yaml

import abtails
from abtails.data.init.starter import falling_metrics, starter
from abtails.errors import InputError
from abtails.parameters.load import validate
from tests.support import real_file, screened
from validation.worlds import studio, travel


def run(path, **edits):
    found, text = starter(path)
    written = yaml.safe_load(text)
    if written.get("effects_are") == "???":
        written["effects_are"] = "pooled_percent"
    parameters = validate(written | edits)
    return found, text, screened(parameters, parameters.data)


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        (tmp_path / "data.csv").write_text(content)
        return tmp_path / "data.csv"

    return saved


def test_names_stay_text(tmp_path):
    path = tmp_path / 'my "data" é=1.csv'
    path.write_text('experiment,metric,area,effect,se,a b: c\na,1,NA,1,1,\na,"x\nseed: y",NA,1,1,\n')
    found, text, history = run(path, goal=1)
    assert yaml.safe_load(text) == {"data": str(path), "goal": "???", "effects_are": "???"}
    for key in ("lower_is_better", "guardrails", "ship_cost"):
        assert f"\n# {key}: " in text
    assert len(history.table) == 2
    for fact in ("Shape: effects", "Experiments: 1", 'Metrics: "1"', 'Areas: "NA"', 'Unused columns: "a b: c"'):
        assert fact in found


def test_a_warehouses_export_needs_only_its_goal(saved):
    path = saved(
        "experiment_id,variant_name,team,start_date,metric_name,users,metric_mean,metric_stddev,is_control,decision\n"
        + "".join(
            f"{test},{arm},CRM,2025-12-01,{metric},100,{mean},3,{arm == 'x'},{decision}\n"
            for test in ("EXP-1", "HOLDBACK-2025")
            for arm, mean, decision in (("y", 11, "shipped"), ("x", 9, "not shipped"))
            for metric in ("ltv", "refund_rate")
        )
    )
    with pytest.raises(InputError, match=r"settle `goal` first"):
        run(path)
    _, text, history = run(path, goal="ltv")
    assert history.table[["effect", "shipped", "excluded_by"]].to_numpy().tolist() == [
        [20, 1, ""],
        [20, 0, "holdback"],
        [-20, 1, ""],
        [-20, 0, "holdback"],
    ]
    assert yaml.safe_load(text)["holdbacks"] == {"HOLDBACK-2025": {"from": "2025-01-01", "to": "2025-12-31"}}
    assert validate(yaml.safe_load(text.replace("# guardrails", "guardrails")) | {"goal": "ltv"}).guardrails == {
        "refund_rate": 2
    }


@pytest.mark.parametrize(
    ("content", "effect", "se"),
    [
        ("Test Name,Arm,Total Visitors,Conversions,Unique Conversions\na,A,50,99,10\na,B,50,99,30\n", 100, 24.49),
        ("expId,variantName,numUsers,avgValue,stdDev\na,0,100,9,30\na,1,100,11,40\n", 20, 50),
        ("exp,group,variant_users,total,sum_of_squares\na,A,100,900,97200\na,B,100,1100,170500\n", 20, 50),
        ("test,n_a,mean_a,std_a,n_b,mean_b,std_b\na,100,9,30,100,11,40\n", 20, 50),
        ("test,arm,users,avg,sd,lift,se\na,A,100,9,30,,\na,B,100,11,40,0.22,0.6\n", 20, 50),
        ("test,arm,users,Conversion rate (%),Uplift,se\na,A,50,20,,\na,B,50,60,2,9\n", 100, 24.49),
        ("test,arm,users,spend_avg,spend_stddev\na,A,100,9,30\na,B,100,11,40\n", 20, 50),
        ("test,arm,role,users,cvr\na,x,treatment,50,60\na,y,control,50,20\n", 100, 24.49),
        ("test_id,lift,std_error\na,3,1\n", 3, 1),
        ("test_id,delta,delta_ci_low_90,delta_ci_high_90\na,3,1.355,4.645\n", 3, 1),
        ("test_id,estimate,z_score\na,3,1.5\n", 3, 2),
        ("metric,variation,users,perUserValue,perUserValueStdDev\nm,x,100,9,30\nm,y,100,11,40\n", 20, 50),
    ],
)
def test_other_names_are_guessed(saved, content, effect, se):
    table = run(saved(content))[2].table
    assert table[["effect", "se"]].to_numpy().tolist() == [pytest.approx([effect, se], abs=0.01)]


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        ("foo,lift,baz\n1,2,3\n", "`columns.experiment` and `columns.se`"),
        ("test,arm,users,clicks\na,red,9,1\na,blue,9,2\n", "`control`"),
        ("test;date;effect;se\na;01/02/2024;1,234;1\n", "`decimal` and `day_first`"),
        ("test,effect,se,decision\na,1,1,shipped\nb,1,1,ask legal\n", "`columns.shipped`"),
        ("test,effect,se,result\na,1,1,Winner\nb,1,1,Loser\n", "`columns.shipped`"),
        ("test,arm,users,cvr\na,A,900,0.9\na,B,900,1.1\n", "`rates_are`"),
        ("test,arm,n,mean,sd,denominator\na,A,9,1,1,4\na,B,9,1,1,5\n", "`columns.denominator_sum`"),
        ("feature,owner,effect,se\na,Kim,1,1\nb,Lee,1,1\n", "`columns.experiment`"),
    ],
)
def test_what_the_data_leaves_open_is_marked(saved, content, keys):
    with pytest.raises(InputError, match=f"settle {keys} first"):
        run(saved(content))


def test_data_that_cannot_be_read_still_gets_a_file(saved):
    found, text = starter(saved("test,effect,se\na,high,1\n"))
    assert "row 2, column 'effect'" in found
    assert yaml.safe_load(text)["columns"] == {"experiment": "test"}


def test_only_plain_names_are_taken_to_fall():
    plain = ["Refunds", "p95LatencyMs", "page_load_ms", "support contacts", "error_rate", "churned", "Bounce rate"]
    hinted = ["crash_free_sessions", "revenue net of refunds", "return_rate", "churn_prevented"]
    assert falling_metrics([*plain, *hinted, "downloads", "time_on_site", "terror_genre_views"]) == (plain, hinted)


@pytest.mark.parametrize(
    ("name", "span"),
    [
        ("2024Q1 holdout", ["2024-01-01", "2024-03-31"]),
        ("Hold-back H2 2023", ["2023-07-01", "2023-12-31"]),
        ("Holdout Q1-Q3 2023", ["2023-01-01", "2023-09-30"]),
        ("q4_holdback", ["2023-10-01", "2023-12-31"]),
        ("GlobalHoldout-2077", ["2023-02-01", "2024-04-30"]),
    ],
)
def test_a_holdbacks_dates_are_proposed(saved, name, span):
    _, text, _ = run(saved(f"experiment,date,effect,se\nthreshold out,2023-02-01,1,1\n{name},2024-05-01,1,1\n"))
    assert yaml.safe_load(text)["holdbacks"] == {name: {"from": span[0], "to": span[1]}}


@pytest.mark.parametrize("name", ["Holdout 2024 (excl. Email)", "Search and Email holdout 2024"])
def test_no_scope_is_proposed_for_a_holdback_of_several_areas(saved, name):
    _, text, _ = run(saved(f"experiment,area,effect,se\na,Search,1,1\nb,Email,1,1\n{name},,1,1\n"))
    assert "holdbacks" not in yaml.safe_load(text)
    assert name in text


@pytest.mark.parametrize(
    ("name", "experiments", "comparisons"),
    [("asos", "78", 396), ("upworthy", "4,873", 22_666 - 4873)],
)
def test_the_real_histories(name, experiments, comparisons):
    found, _, history = run(real_file(name), goal=None)
    assert f"Experiments: {experiments}\n" in found
    assert len(history.table) == comparisons


@pytest.mark.parametrize("last", ["note", "rel_lift_p_value"])
def test_an_error_beside_a_lift_and_a_difference_is_left_open(saved, last):
    path = saved(f"experiment,abs_diff,rel_lift,se,{last}\na,0.5,5%,0.2,0.01\n")
    assert yaml.safe_load(starter(path)[1]) == {"data": str(path), "columns": {"effect": "???"}}


def test_the_effect_with_an_error_of_its_own_is_chosen(saved):
    history = run(saved("experiment,lift,delta,delta_se\na,0.05,0.5,0.2\n"))[2]
    assert history.table[["effect", "se"]].to_numpy().tolist() == [[0.5, 0.2]]


def test_a_margin_may_carry_its_sign(saved):
    history = run(saved("experiment,difference,moe\na,¥500,±¥196\n"))[2]
    assert history.table["se"].tolist() == pytest.approx([100], rel=1e-4)


def test_statsig_metrics_of_one_name_are_told_apart_by_type(saved):
    path = saved(
        "experimentName,metricName,metricType,absoluteDelta,absoluteDeltaCI,controlMean\n"
        "a,buy,count,1,1,10\na,buy,user,0.1,1,1\n"
    )
    assert run(path, goal="buy (user)")[2].table["metric"].tolist() == ["buy (count)", "buy (user)"]


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("feature,owner,effect,se,x\na,Kim,1,1,0.5\nb,Kim,1,1,0.7\n", {"experiment": "feature"}),
        ("idea,effect,se\na,1,1\nb,1,1\n", {"experiment": "idea"}),
        (
            "ticket,key,note,n,successes\n7,control,p,9,1\n7,x,q,9,2\n8,control,r,9,1\n8,x,s,9,2\n",
            {"experiment": "ticket", "variant": "key"},
        ),
        ("experiment,effect,se,state\na,1,1,RUNNING\nb,1,1,STOPPED\n", {"status": "state"}),
        ("experiment,effect,se,state\na,1,1,Texas\nb,1,1,Ohio\n", None),
        ("experiment,effect,se,launch_date\na,1,1,2024-01-05\nb,1,1,2024-02-05\n", {"date": "launch_date"}),
        ("experiment,effect,se,launch_date\na,1,1,2024-01-05\nb,1,1,\n", {"shipped": "launch_date"}),
        ("experiment,effect,se,rollout_pct\na,1,1,100\nb,1,1,0\n", {"shipped": "rollout_pct"}),
        ("experiment,effect,se,rollout_pct\na,1,1,100\nb,1,1,20\n", {"shipped": "???"}),
        ("experiment,variant,other,effect,se\na,B,A,1,1\na,A,B,-1,1\n", {"compared_with": "other"}),
        ("experiment,variant,phase,n,successes\na,A,1,9,1\na,B,1,9,1\nb,A,2,9,1\nb,B,2,9,1\n", None),
        (
            "experiment,variant,Ramp stage,n,successes\na,A,10%,90,9\na,B,10%,10,1\na,A,50%,50,4\na,B,50%,50,5\n",
            {"part": "Ramp stage"},
        ),
    ],
)
def test_the_cells_settle_what_the_headers_do_not(saved, content, columns):
    found, text = starter(saved(content))
    assert yaml.safe_load(text).get("columns") == columns
    assert "cannot be read" not in found


@pytest.mark.parametrize("world", [travel, studio])
def test_weekly_snapshots_give_the_last_weeks_results(saved, world):
    weekly, final = (
        run(saved(world.simulate(1, 12, weekly=weekly)[0].to_csv(index=False)), goal=world.GOAL, reach=1)[2].table
        for weekly in (True, False)
    )
    columns = ["experiment", "variant", "metric", "days", "control_n", "treatment_n", "shipped"]
    assert weekly[columns].equals(final[columns])


def test_the_travel_sites_export_has_its_true_launches(tmp_path):
    arms, truth = travel.simulate(1, 80, weekly=True)
    arms.to_csv(tmp_path / "travel.csv", index=False)
    found, text = starter(tmp_path / "travel.csv")
    assert f"Launches: {truth['shipped'].sum()}\n" in found
    assert yaml.safe_load(text)["reach"] == "???"
    assert "`reach: traffic_share`" in found
    analysis = abtails.analyse(**yaml.safe_load(text) | {"goal": "margin", "reach": "traffic_share"})
    launched = analysis.comparisons.about.loc[analysis.launches.launched, "experiment"]
    assert set(launched) == set(truth.loc[truth["shipped"], "experiment"])
