"""`score` on tests that have not ended, and what a history's snapshots teach it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from abtails import InputError, analyse, plan, score
from abtails.estimators.time.movement import ASOS, Movement
from tests.advice.weekly import normal_world, store
from tests.notebooks.harness import run_chapter

DAYS, USERS = np.array([7, 14, 21, 28]), 40_000


def snapshots(seed, experiments=400, *, burst=0.0, wander=0.0, growth=1.0):
    """Normal lasting effects of SD 1, with a final error of 1. A burst falls by 60% a week."""
    rng, weeks = np.random.default_rng(seed), DAYS / 7
    lasting, bursts = rng.normal(size=(experiments, 1)), burst * rng.exponential(size=(experiments, 1))
    weekly = lasting + bursts * 0.4 ** (weeks - 1) + rng.normal(0, np.hypot(2, wander), (experiments, 4))
    rows = pd.DataFrame({"experiment": np.repeat(range(experiments), 4), "days": np.tile(DAYS, experiments)})
    rows = rows.assign(metric="sales", effect=(weekly.cumsum(axis=1) / weeks).ravel(), se=np.sqrt(28 / rows["days"]))
    return rows.assign(snapshot=rows["days"], n=USERS * (rows["days"] / 28) ** growth), lasting[:, 0]


@cache
def steady():
    analysis = analyse(snapshots(0, 1000, growth=0.5)[0], effects_are="pooled_percent", rule="model")
    return analysis, store(analysis)


def running(effect, days, **columns):
    rows = pd.DataFrame({"experiment": range(np.size(effect)), "metric": "sales", "effect": effect, "days": days})
    return rows.assign(**{"se": np.sqrt(28 / days), "status": "running", "planned_days": 28} | columns)


def one(effect, days, run=None, **columns):
    return score(run or steady()[1], running([effect], days, **columns)).iloc[0]


def test_a_constant_effect_moves_only_by_its_noise():
    move, life = steady()[0].movement["sales"], steady()[0].duration.metrics["sales"]
    assert (move.noise, move.excess, move.lead, move.sharpening) == pytest.approx((1, 0, 0, 0.5), abs=0.07)
    assert life.verdict == "steady"
    assert all(abs(size.mean - 1) < 3 * size.error for size in life.sizes)


def test_movement_beyond_noise_is_learnt():
    analysis = analyse(snapshots(1, wander=2 * 3**0.5)[0], effects_are="pooled_percent")
    _, se, final_se, _ = analysis.movement["sales"].towards_the_end(np.zeros(1), np.array([2.0]), np.log([4.0]))
    assert np.sqrt((se**2 - final_se**2) / 3) == pytest.approx(2, rel=0.12)


def test_the_chance_of_a_flip_and_the_final_interval_are_those_of_a_normal_prior():
    """Halfway, a result y has its final one at 2y/3, with a variance of 2/3. The rule ships a positive result."""
    effect = np.linspace(-2, 2, 40)
    scored = score(steady()[1], running(effect, 14)).astype({"experiment": int}).sort_values("experiment")
    assert scored["prob_flip"].mean() == pytest.approx(stats.norm.sf(np.abs(effect) * (2 / 3) ** 0.5).mean(), abs=0.04)
    for end, z in ("final_lower", -1.96), ("final_upper", 1.96):
        assert scored[end].to_numpy() == pytest.approx(2 * effect / 3 + z * (2 / 3) ** 0.5, abs=0.3)


@pytest.mark.parametrize(
    ("effect", "days", "decision", "days_more", "words"),
    [
        (0.1, 7, "keep_running", 7, "After 7 of 28 days, it would"),
        (0.1, 7, "keep_running", 7, "ship on its results so far. The rest of the test is worth waiting for"),
        (0.1, 25, "keep_running", 3, "Look again in 3 days"),
        (6.0, 14, "ship", 0, "it can stop"),
        (-3.0, 14, "do_not_ship", 0, "it can stop"),
        (9.0, 6, "keep_running", 1, "no test ships before day 7. Look again in 1 day."),
        (0.5, 28, "ship", 0, "It has run its length."),
    ],
)
def test_a_test_stops_once_the_rest_is_worth_little(effect, days, decision, days_more, words):
    scored = one(effect, days)
    assert (scored["decision"], scored["days_more"]) == (decision, days_more)
    assert words in scored["reason"]
    assert "ASOS" not in scored["reason"]


def test_a_plan_shorter_than_the_least_length_ships_no_sooner():
    assert one(9.0, 5, planned_days=5)["decision"] == "keep_running"


def test_the_least_length_is_a_parameter_that_the_run_holds_to():
    _, run = normal_world(300, 0, 1, least_days=9)
    assert "before day 9" in one(4.0, 8, run, se=1.0, planned_days=10)["reason"]
    (run / "params.yml").write_text((run / "params.yml").read_text().replace("least_days: 9", "least_days: 3"))
    with pytest.raises(InputError, match="least_days"):
        one(4.0, 8, run)


def test_with_no_plan_a_test_gets_the_usual_length_and_with_no_days_no_verdict():
    planned, unplanned = one(0.5, 14), one(0.5, 14, planned_days=np.nan)
    assert unplanned["prob_flip"] == planned["prob_flip"]
    assert "usual length" in unplanned["reason"]
    undated = score(steady()[1], running([9.0], 14).drop(columns="days")).iloc[0]
    assert (undated["decision"], np.isnan(undated["prob_flip"])) == ("keep_running", True)
    assert "Give its `days`" in undated["reason"]


def test_with_no_snapshots_it_allows_for_the_movement_at_asos_and_says_so():
    without = one(3.0, 14, normal_world(1000, 0, 1)[1])
    learnt = one(3.0, 14)
    assert "ASOS" in without["reason"]
    assert without["final_upper"] - without["final_lower"] > learnt["final_upper"] - learnt["final_lower"]


@pytest.mark.parametrize(("rise", "se"), [(25.0, 2.0), (40.0, 8.0)])
def test_a_clearly_broken_guardrail_stops_a_variant_on_its_first_day(rise, se, weekly):
    rows = pd.DataFrame(
        {"experiment": "a", "metric": ["d7_return", "crashes"], "effect": [1, rise], "se": [se / 3, se]}
    )
    scored = score(store(weekly), rows.assign(status="running", days=1, planned_days=28)).iloc[0]
    assert scored["decision"] == "do_not_ship"
    assert scored["reason"].startswith("Stop it now. It fails the guardrail on crashes")


def test_advice_does_not_depend_on_what_else_is_in_the_file():
    finished = running([2.0], 28, status="done", experiment="done")
    among = score(steady()[1], pd.concat([running(np.linspace(0.7, 3, 30), 14), finished])).set_index("experiment")
    pd.testing.assert_series_equal(among.loc["0"], one(0.7, 14).drop("experiment"), check_names=False)
    assert among.loc["done", ["prob_flip", "days_more", "leaning"]].isna().all()


def test_where_users_return_a_plan_takes_more_days():
    assert plan(steady()[1], users=2 * USERS)["days"].item() in (112, 113)


def test_the_replay_trades_days_for_gain():
    duration = steady()[0].duration
    assert [each.days for _, each in duration.cut] == [0.25, 0.5, 0.75]
    for share, each in duration.cut:  # A normal prior's gain is the root of the share of the variance that is resolved.
        assert abs(each.kept.mean - np.sqrt(2 * share / (1 + share))) < 3 * each.kept.error
    assert duration.weekly.days < 0.8
    assert duration.weekly.kept.mean > np.sqrt(2 * duration.weekly.days / (1 + duration.weekly.days))


def test_a_total_is_of_what_lasts():
    rows, lasting = snapshots(2, 1000, burst=3.0)
    shipped = rows.groupby("experiment")["effect"].last() > 1.96
    analysis = analyse(rows.join(shipped.rename("shipped"), on="experiment"), effects_are="pooled_percent")
    total, true = analysis.impact.total, lasting[shipped].sum()
    assert total.delivered.covers(true)
    assert total.delivered.upper < analysis.model.posterior(analysis.comparisons).mean[analysis.launches.launched].sum()
    assert analysis.duration.half_life.covers(7 * np.log(2) / -np.log(0.4))
    # Of the first week's effect, lasting + burst, the slope that gives what lasts is 1 / (1 + 2 × 3²).
    assert analysis.duration.metrics["sales"].lasts.covers(1 / 19)
    as_fitted, *_, own_snapshots = analysis.impact.scenarios
    assert as_fitted.delivered.mean == pytest.approx(analysis.posterior.mean[analysis.launches.launched].sum())
    assert own_snapshots.name == "own_snapshots"


def test_score_values_a_burst_as_the_report_does(weekly):
    arms = weekly._source[weekly._source["experiment"] < "g00020"]
    both = score(store(weekly), arms).merge(weekly.experiments, on=["experiment", "variant", "metric"])
    assert both["posterior_mean_x"].to_numpy() == pytest.approx(both["posterior_mean_y"].to_numpy(), abs=1e-9)


def test_a_goal_with_no_snapshots_gets_no_lasting_total_where_others_fade():
    rows, _ = snapshots(3, burst=3.0)
    final = rows[rows["days"] == 28]
    goal = final.assign(
        metric="goal", effect=final["effect"] + np.random.default_rng(0).normal(size=len(final)), se=1.4
    )
    shipped = (final["effect"] > 1.96).set_axis(final["experiment"]).rename("shipped")
    analysis = analyse(
        pd.concat([rows, goal]).join(shipped, on="experiment"), goal="goal", effects_are="pooled_percent"
    )
    measured = analysis.model.posterior(analysis.comparisons).mean[analysis.launches.launched, 0].sum()
    impact = analysis.impact
    assert (analysis.duration.goal, impact.verdict, impact.clear_gain) == ("may_fade", "may_fade", False)
    assert np.isnan(impact.total.delivered.mean)
    assert impact.while_tested.delivered.mean == pytest.approx(measured)
    assert "during the tests. How much of that lasts is not known" in run_chapter("impact", analysis).finding.answer


def test_where_nothing_fades_snapshots_change_no_total():
    rows = snapshots(4, 100)[0]
    every, last = (analyse(each, effects_are="pooled_percent") for each in (rows, rows[rows["days"] == 28]))
    assert every.impact.total == last.impact.total
    assert "`snapshot`" in last.duration.remedy


@pytest.mark.slow
def test_fading_is_seldom_claimed_of_constant_effects():
    claims = [analyse(snapshots(seed, 40)[0], effects_are="pooled_percent").fading for seed in range(60)]
    assert sum(each is not None for each in claims) <= 3


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.floats(-50, 50), st.floats(0.01, 5), st.floats(1e-6, 1e6), st.floats(-0.5, 0.5))
def test_an_early_result_is_less_precise_than_the_final_one_in_any_units(z, span, unit, trend):
    move = replace(ASOS, lead=trend, excess=trend)
    plain, scaled = (move.towards_the_end(np.array([z * u]), np.array([u]), np.array([span])) for u in (1.0, unit))
    assert np.multiply(plain[:3], unit) == pytest.approx(np.array(scaled[:3]))
    assert plain.wander == pytest.approx(scaled.wander)
    assert plain[1] > plain[2]


def test_the_movement_is_a_student_t():
    move = Movement(lead=0, excess=0, noise=2, wander=0, tails=5, sharpening=0.5)
    assert move.log_density(3.0, 5.0, 1.0, 3.0, 1.0) == pytest.approx(stats.t.logpdf(2, 5, scale=8))


def stopped(rows, rule):
    """Each test up to the first look whose z-score meets the `rule`, dated in the order of its name."""
    met = rule(rows["effect"] / rows["se"])
    rows = rows[met.groupby(rows["experiment"]).cumsum() - met == 0]
    return rows.assign(date=pd.Timestamp("2024-01-01") + pd.to_timedelta(rows["experiment"], "D"))


@pytest.mark.parametrize("rule", [lambda z: z.abs() > 1.96, lambda z: z > 1.96, lambda z: z.abs() < 0.5])
def test_tests_that_end_on_their_results_show_no_trend(rule):
    analysis = analyse(stopped(snapshots(5)[0], rule), effects_are="pooled_percent", complete_export=True)
    move = analysis.movement["sales"]
    assert (analysis.duration.verdict, analysis.fading, move.lead, move.excess) == ("cannot_tell", None, 0, 0)
    assert analysis.duration.days == 28


def test_fading_is_still_learnt_from_the_tests_before_a_team_began_to_stop_early():
    rows, lasting = snapshots(6, 800, burst=3.0)
    rows = stopped(rows, lambda z: (z.abs() > 1.96) & (rows["experiment"] >= 400))
    last = rows.groupby("experiment").last()
    shipped = (last["effect"] / last["se"] > 1.96).rename("shipped")
    analysis = analyse(rows.join(shipped, on="experiment"), effects_are="pooled_percent", complete_export=True)
    assert 340 < analysis.duration.set_aside < 460
    assert analysis.impact.total.delivered.covers(lasting[shipped].sum())


def test_a_variant_that_lags_behind_its_sibling_has_its_own_days():
    both = pd.concat([running([0.0], 27, variant="v"), running([2.0], 7, variant="w")])
    lagging = score(steady()[1], both).iloc[1]
    assert "After 7 of 28 days" in lagging["reason"]
    assert lagging["final_lower"] == pytest.approx(one(2.0, 7)["final_lower"], abs=0.1)


def test_a_settled_variant_says_which_sibling_keeps_its_test_going():
    both = pd.concat([running([-3.5], 14, variant="v"), running([0.1], 14, variant="w")])
    assert "goes on for variant w" in score(steady()[1], both)["reason"].iloc[0]


def test_early_losses_that_wear_off_are_told_from_gains_that_fade():
    assert analyse(snapshots(7, burst=-3.0)[0], effects_are="pooled_percent").duration.metrics["sales"].dips
