"""A history with a primary metric for each test, a weighted goal, rare metrics and tags."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook

from abtails import InputError, analyse, plan, score
from abtails.advice.release.rules import Threshold
from abtails.estimators.effects.comparisons import PRIMARY
from abtails.tables.experiments import catalogue
from abtails.text import Wording
from tests.advice.weekly import store as as_run
from tests.notebooks.harness import run_chapter
from validation.primaries import settings, with_one_offs
from validation.worlds import store

GOAL, KEY = "revenue + 2 × retention", ["experiment", "variant"]
SETTINGS = settings(store) | {"tags": ["platform"], "goal_value": {"per_year": 1e7, "currency": "$"}}


@cache
def history():
    arms, truth = store.simulate(0)
    analysis = analyse(with_one_offs(arms, 20, np.random.default_rng(0)), **SETTINGS, rule="model")
    return arms, truth.set_index(KEY), analysis, as_run(analysis)


def new_test(name, primary, lift, others=None, *, se=1.0, **more):
    """Two arms with these percent lifts, and about this error on each."""
    lifts, n = {primary: lift} | (others or {}), 50_000
    rows = [
        {"variant": variant, "metric": metric, "mean": 10 + treated * change / 10, "sd": se / 10 * np.sqrt(n / 2)}
        for metric, change in lifts.items()
        for treated, variant in enumerate(["control", "B"])
    ]
    about = {"experiment": name, "n": n, "area": "Checkout", "reach": 0.5, "primary_metric": primary, "platform": "web"}
    return pd.DataFrame(rows).assign(**about | more)


_NEW = new_test("z", "new", 0)


def scored(*tests):
    with pytest.warns(UserWarning, match="new primary metric"):
        return score(history()[3], pd.concat(tests, ignore_index=True))


def test_the_primaries_are_one_metric_of_the_model_and_rare_metrics_are_none():
    _, _, analysis, _ = history()
    assert set(analysis.model.metrics) == {GOAL, PRIMARY, *store.METRICS}
    assert len(analysis.rare_metrics) == 20
    rare = analysis.experiments[analysis.experiments["metric"].isin(analysis.rare_metrics)]
    assert rare["effect"].notna().all()
    assert rare["posterior_mean"].isna().all()


def test_todays_rule_and_the_win_rates_are_on_each_tests_own_primary():
    _, truth, analysis, _ = history()
    practice = analysis.practice
    assert (type(practice.rule), practice.rule.metric, practice.rule.z) == (Threshold, PRIMARY, 1.96)
    assert practice.agreement > 0.9
    rows = analysis.experiments.query("metric == primary_metric")
    won = (rows["effect"] / rows["se"] > 1.96).groupby([rows["area"], rows["experiment"]]).any().groupby("area").mean()
    assert {team.area: team.win_rate for team in analysis.teams.teams} == pytest.approx(won.to_dict())
    # Each primary's posterior is in its own units.
    true = truth.loc[pd.MultiIndex.from_frame(rows[KEY]), "primary"].to_numpy()
    assert ((rows["lower"] <= true) & (true <= rows["upper"])).mean() > 0.85


def test_a_primary_that_is_shared_is_counted_once_and_still_decides_its_test():
    arms, *_ = history()
    measured = arms.loc[(arms["metric"] == "conversion") & (arms["area"] == "Checkout"), "experiment"]
    arms = arms.assign(primary_metric=arms["primary_metric"].mask(arms["experiment"].isin(measured), "conversion"))
    comparisons = analyse(arms, **SETTINGS).comparisons
    at = (comparisons.about["primary_metric"] == "conversion").to_numpy()
    assert np.isnan(comparisons.on([PRIMARY]).effect[at]).all()
    assert comparisons.z_on(PRIMARY)[at] == pytest.approx(comparisons.z_on("conversion")[at])
    assert np.isfinite(comparisons.z_on(PRIMARY)).all()


def test_a_primarys_direction_and_units_change_nothing_that_the_model_sees():
    table = analyse(history()[0], goal="revenue").history.table[[*KEY, "metric", "primary_metric", "effect", "se", "n"]]
    own = table["metric"] == "search_ctr"
    factors = table["metric"].map(lambda metric: 1.0 if metric in store.METRICS else 10.0 ** (len(metric) % 5))

    def seen(rows, **params):
        return analyse(rows, goal="revenue", effects_are="difference", **params).comparisons.on([PRIMARY]).effect[:, 0]

    turned = table.assign(effect=table["effect"].mask(own, -table["effect"]))
    assert seen(turned, lower_is_better=["search_ctr"]) == pytest.approx(seen(table))
    rescaled = table.assign(effect=table["effect"] * factors, se=table["se"] * factors)
    assert np.corrcoef(seen(rescaled), seen(table))[0, 1] > 0.9
    raw = rescaled.query("metric == primary_metric").sort_values(KEY)["effect"]
    assert np.corrcoef(raw, seen(table))[0, 1] < 0.6


def test_a_win_on_a_primary_never_seen_before_raises_the_goal_but_not_without_bound():
    lifts = [-6, 0, 3, 6, 17, 900]
    found = scored(*(new_test(f"t{k}", f"new_{k}", lift) for k, lift in enumerate(lifts))).drop_duplicates(KEY)
    likely = found["goal_posterior_mean"].to_numpy()
    assert (np.diff(likely[:-1]) > 0).all()
    assert likely[0] < 0 < likely[3] < likely[-1] < 2 * history()[2].posterior.mean[:, 0].max()
    assert found["decision"].iloc[[0, 4, 5]].tolist() == ["do_not_ship", "ship", "cannot_tell"]
    assert "new_4, its primary metric (+17%, z = 17.0)" in found["reason"].iloc[4]
    assert "did not measure the guardrail on support_contacts" in found["reason"].iloc[4]


def test_the_direction_of_a_new_primary_is_asked_for_where_its_name_suggests_a_fall():
    fewer = new_test("a", "form_errors", -17)
    with pytest.raises(InputError, match="'form_errors' is new, and its name suggests that a fall may be good"):
        score(history()[3], fewer)
    found = score(history()[3], fewer.assign(higher_is_better="no"))
    assert set(found["decision"]) == {"ship"}
    assert "form_errors, its primary metric (-17%, z = -17.0)" in found["reason"][0]


def test_score_says_which_results_it_used_and_shows_the_goals_parts():
    found = scored(new_test("a", "new", 5, {"revenue": 1, "one-off 3": -9}), new_test("b", "new", 5, {"revenue": 1}))
    a, b = (found[found["experiment"] == name].set_index("metric") for name in "ab")
    assert a["used"].to_dict() == {"new": True, "one-off 3": False, "retention": False, "revenue": True, GOAL: False}
    assert (set(a["posterior_rules_use"]), set(b["posterior_rules_use"])) == ({"new, revenue"}, {"all metrics"})
    assert "no model of one-off 3 (-9%, z = -9.0)" in a["reason"].iloc[0]
    assert "in retention (not measured)" in a["reason"].iloc[0]
    likely = a["posterior_mean"]
    assert likely[GOAL] == pytest.approx(likely["revenue"] + 2 * likely["retention"], abs=1e-6)
    assert likely[GOAL] == pytest.approx(b["posterior_mean"][GOAL])
    assert set(found["platform"]) == {"web"}


def test_scoring_the_history_gives_its_own_posteriors():
    arms, _, analysis, run = history()
    found = score(run, arms[arms["experiment"] < "S0010"]).merge(analysis.experiments, on=[*KEY, "metric"])
    assert found["posterior_mean_x"].to_numpy() == pytest.approx(found["posterior_mean_y"].to_numpy(), abs=1e-6)


def test_reruns_pool_their_primaries_only_if_those_are_the_same_metric():
    def second_run(primary, idea):
        found = scored(new_test("a", "search_ctr", 8, idea="x"), new_test("b", primary, -1, idea=idea), _NEW)
        return found.query("experiment == 'b' and metric == @primary")["posterior_mean"].item()

    assert second_run("reco_ctr", "x") == pytest.approx(second_run("reco_ctr", "y"), abs=1e-6)
    assert second_run("search_ctr", "x") > second_run("search_ctr", "y")


def test_a_misspelt_guardrail_does_not_pass_for_one_that_was_skipped():
    with pytest.warns(UserWarning, match="spell it so"):
        found = score(history()[3], new_test("a", "search_ctr", 8, {"support_contact": 20}))
    assert set(found["decision"]) == {"cannot_tell"}


def test_a_runs_own_table_is_read_back_without_the_goals_sums():
    again = analyse(history()[3] / "experiments.csv", goal={"revenue": 1, "retention": 3})
    assert GOAL not in again.metrics
    assert again.comparisons.effect[:, 1:] == pytest.approx(
        history()[2].comparisons.effect[:, 1:], rel=1e-3, nan_ok=True
    )


def test_the_weighted_total_follows_a_holdback_of_one_part():
    arms, _, analysis, _ = history()
    holdback = new_test("Holdback", "revenue", -3, area="", reach=1.0, date="2026-12-01", shipped="not shipped")
    scope = {"Holdback": {"from": "2025-01-01", "to": "2026-12-01", "held_back": "control"}}
    held = analyse(pd.concat([arms.astype({"date": str}), holdback]), **SETTINGS, holdbacks=scope)
    held.model = analysis.model
    total, revenue, retention = (held.impact.metrics[each].total.delivered for each in (GOAL, *store.VALUE))
    assert revenue.covers(-3)
    assert total.mean == pytest.approx(revenue.mean + 2 * retention.mean, abs=0.05)
    assert total.error < analysis.impact.total.delivered.error


def test_a_running_test_waits_for_a_part_of_the_goal():
    running = new_test("a", "new", 2, {"revenue": 1}, se=3, status="running", days=7, planned_days=28)
    found = scored(running)
    assert set(found["decision"]) == {"keep_running"}
    assert 0 < found["prob_flip"].iloc[0] < 1


def test_the_weighted_goal_has_the_joint_posterior_of_its_parts():
    _, _, analysis, _ = history()
    model, tests = analysis.model, analysis.comparisons
    parts = model.with_goal(None).draw(tests, ["revenue", "retention"], np.random.default_rng(0))
    sums, mixture = parts["revenue"] + 2 * parts["retention"], model.mixtures(tests, [GOAL])[GOAL]
    assert np.median(sums.std(axis=0) / mixture.sd) == pytest.approx(1, abs=0.07)
    assert np.abs((sums > 0).mean(axis=0) - mixture.above(0.0)).mean() < 0.05


def test_totals_and_the_rules_gain_are_the_sums_of_their_parts():
    _, _, analysis, _ = history()
    impact, best = analysis.impact, analysis.release.best
    revenue, retention = (impact.metrics[part].total for part in store.VALUE)
    assert revenue.launches == retention.launches == impact.total.launches
    assert impact.total.claimed == pytest.approx(revenue.claimed + 2 * retention.claimed)
    assert impact.total.delivered.mean == pytest.approx(revenue.delivered.mean + 2 * retention.delivered.mean, rel=1e-3)
    assert impact.money.delivered.mean == pytest.approx(1e5 * impact.total.delivered.mean)
    assert best.lead.mean == pytest.approx(
        best.lead_on_parts["revenue"].mean + 2 * best.lead_on_parts["retention"].mean
    )
    assert PRIMARY not in impact.metrics


def test_a_measured_sum_has_the_error_of_its_correlated_parts(tmp_path):
    (tmp_path / "noise.csv").write_text("metric,sales,churn\nsales,1,-0.5\nchurn,-0.5,1\n")
    rows = pd.DataFrame({"experiment": ["a", "a", "b"], "metric": ["sales", "churn", "sales"], "effect": [3, -1, 2]})
    params = {"goal": {"sales": 0.5, "churn": 2}, "lower_is_better": "churn", "effects_are": "pooled_percent"}
    money = {"goal_value": {"per_year": 100, "currency": "$"}}
    analysis = analyse(rows.assign(se=[4, 1, 1]), noise_correlation=str(tmp_path / "noise.csv"), **params | money)
    (row,) = analysis.history.table.query("metric == @analysis.goal").to_dict("records")
    assert (row["metric"], row["effect"], row["se"]) == ("0.5 × sales − 2 × churn", 3.5, pytest.approx(12**0.5))
    assert analysis.params.worth_of_goal.per_year == 200


def test_a_primary_is_planned_in_its_own_units():
    _, _, analysis, run = history()
    rows = analysis.experiments.query("metric == 'search_ctr'")
    test = plan(run, metric="search_ctr", users=100_000).iloc[0]
    assert test["se"] == pytest.approx((rows["se"] * np.sqrt(rows["n"] / 100_000)).median(), rel=0.05)
    assert plan(run, metric="search_ctr", effect=test["mde"])["users"].item() == pytest.approx(100_000, rel=1e-3)


def test_tags_are_in_every_output_and_the_worksheet_is_a_shortlist():
    _, _, analysis, run = history()
    for name in "experiments", "impact", "proxy":
        assert set(pd.read_csv(run / f"{name}.csv")["platform"]) == {"web", "mobile"}
    header, *listed = load_workbook(run / "audit.xlsx")["Audit"].values
    assert header[-1] == "platform"
    assert 15 <= len(listed) < len(analysis.comparisons) / 3


def test_a_row_of_the_report_opens_to_its_tags_its_primary_and_its_rare_metrics():
    analysis = history()[2]
    opened = catalogue(analysis, Wording(analysis)).details
    assert all("platform: " in each and "primary</small>" in each for each in opened)
    assert all(metric in "".join(opened) for metric in analysis.rare_metrics)


def test_the_chapters_show_the_parts_the_weights_and_the_tags():
    analysis = history()[2]
    assert "counts a 1% improvement in retention as 2% of revenue" in run_chapter("impact", analysis)
    assert (
        "half or twice the weight on retention" in (page := run_chapter("release", analysis)) or "a weight of" in page
    )
    assert [each.weight for each in analysis.trade_off.others] == [1, 4]
    assert "The groups of “platform” do not clearly differ" in run_chapter("areas", analysis)
    assert "leaves out 20 metrics that few tests measured" in run_chapter("audit", analysis)
