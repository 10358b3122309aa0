from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import abtails
from abtails.data.audit.cliff import find_cliff, fit_shape
from abtails.data.audit.selection import MissingErrors, find_launch_log
from abtails.errors import Withheld
from tests.data.audit.support import audit_of
from validation.worlds import company, designs, exports, studio, travel
from validation.worlds.exports import (
    BROKEN,
    HONEST,
    MISSING_ERRORS,
    fat_tails,
    filtered,
    own_variances,
    shop,
    undeclared,
)


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_history_is_not_withheld(name, rng):
    assert audit_of(HONEST[name](rng)).obstacles == {}


def test_the_shop_is_not_withheld_though_its_goal_is_late_and_small_tests_have_larger_effects(rng):
    assert audit_of(undeclared(shop())(rng), goal="ltv_90d", proxy="conversion").obstacles == {}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_export_is_withheld_until_the_user_vouches_for_it(name, rng):
    export = BROKEN[name](rng)
    audit = audit_of(export)
    assert audit.verdict == "withheld"
    assert isinstance(audit.obstacles["metric"], Withheld)
    assert audit.checks["metric"].verdict == ("selected" if "only" in name else "errors_follow_effects")
    assert audit_of(export, complete_export=True, effects_are="difference").obstacles == {}


@pytest.mark.parametrize(("users", "way"), [((10_000, 90_000), "fall"), ((90_000, 10_000), "rise")])
@pytest.mark.parametrize("turned", [[], ["metric"]])
def test_the_reason_says_which_way_effects_go_with_their_errors(users, way, turned, rng):
    assert f" {way} with" in audit_of(own_variances(*users)(rng), lower_is_better=turned).obstacles["metric"].reason


def test_a_filter_that_lets_some_others_through_is_not_taken_for_stopping(rng):
    assert audit_of(filtered(fat_tails(10_000), lambda z: z > 1.96, 0.2)(rng)).checks["metric"].selected


@pytest.fixture
def both(rng):
    """An export of two metrics whose results correlate, and whether each row's comparison won on `p`."""
    p, g = rng.multivariate_normal([0, 0], [[2, 1], [1, 2]], 1000).T
    rows = pd.DataFrame({"experiment": np.tile(range(1000), 2), "metric": np.repeat(["p", "g"], 1000), "se": 1.0})
    return rows.assign(effect=np.r_[p, g]), np.tile(p > 1.645, 2)


def test_a_goal_exported_only_for_the_proxys_winners_is_caught(both):
    rows, won = both
    is_proxy = rows["metric"] == "p"
    for kept, withheld in (won, ["g", "p"]), (won | is_proxy, ["g"]), ((rows["experiment"] < 100) | is_proxy, []):
        audit = audit_of(rows[kept], goal="g", proxy="p")
        assert list(audit.obstacles) == withheld
        assert audit.checks["g"].chosen_by == ("p" if withheld else None)


def test_a_goal_that_only_early_and_better_ideas_have_is_not_selected(both):
    rows = both[0].assign(date=pd.Timestamp("2022-01-01") + pd.to_timedelta(both[0]["experiment"], "D"))
    rows["effect"] += 1.5 - 0.003 * rows["experiment"]
    assert audit_of(rows[(rows["metric"] == "p") | (rows["experiment"] < 400)], goal="g").obstacles == {}


def test_an_odd_side_metric_condemns_only_itself(both, rng):
    side = both[0][:300].assign(metric="side", effect=np.abs(rng.normal(0, 1.5, 300)))
    assert list(audit_of(pd.concat([both[0], side]), goal="g", proxy="p").obstacles) == ["side"]


@pytest.mark.parametrize("marked", [True, False])
def test_an_export_of_only_what_shipped_withholds_every_metric_though_no_proxy_is_named(marked):
    """With no column of launches, it takes results that show the filter: here, a team that ships only wins."""
    arms = company.simulate(company.SHOP, 0)[0]
    if not marked:
        wins = abtails.read_history(arms).query("metric == 'conversion' and effect > 1.96 * se")["experiment"]
        arms = arms[arms["experiment"].isin(wins)]
    launched = arms.groupby("experiment")["shipped"].transform("any")
    arms = arms[launched & (arms["shipped"] | (arms["variant"] == "control"))]
    assert set(
        abtails.analyse(arms if marked else arms.drop(columns="shipped"), goal="ltv_90d").audit.obstacles
    ) == set(company.SHOP.metrics)


def test_a_metric_that_every_idea_lifts_by_far_withholds_nothing(rng):
    effects = {"goal": rng.normal(0, 1.3, 100), "usage": rng.lognormal(3, 0.5, 100)}
    rows = pd.concat(
        pd.DataFrame({"experiment": range(100), "metric": m, "effect": y, "se": 1}) for m, y in effects.items()
    )
    assert abtails.analyse(rows, goal="goal").audit.obstacles == {}


def share_taken_for_a_filter(world, rng, histories=100):
    samples = (world(rng) for _ in range(histories))
    return np.mean([find_cliff(each["effect"].to_numpy(), each["se"].to_numpy(), None) == "filter" for each in samples])


def test_a_log_of_launches_is_caught_though_some_only_had_to_do_no_harm(rng):
    assert share_taken_for_a_filter(exports.pitfall("log_of_launches"), rng) >= 0.9


@pytest.mark.parametrize(
    "world",
    [fat_tails(25), exports.conservative(fat_tails(300), 1.4), exports.small_surfaces(0.0)],
    ids=["small", "conservative", "good ideas"],
)
def test_complete_histories_are_seldom_taken_for_a_filter(world, rng):
    assert share_taken_for_a_filter(world, rng) <= 0.03


def test_rounding_is_no_cliff_though_every_test_has_one_size(rng):
    effect = rng.normal(rng.standard_t(3, 5000), 1)
    assert find_cliff(0.7 * np.round(effect / 0.7), np.ones(5000), None) == "none"


def test_the_filter_that_made_an_export_is_the_one_that_fits(rng):
    z = rng.normal(0, 1.4, 200_000)
    fitted = fit_shape(z[(np.abs(z) > 1.96) | (rng.random(z.size) < 0.08)]).filter
    assert (fitted.bar, fitted.two_sided, fitted.others) == (pytest.approx(1.96, abs=0.001), True, 0.08)


def test_the_evidence_for_positive_noise_is_a_half_normals_over_the_best_unit_normals():
    """No mixture beats one normal on data narrower than it. The tolerance is for the bins and the grid of means."""
    z = stats.halfnorm.ppf((np.arange(1000) + 0.5) / 1000)
    best_normal = stats.norm.logpdf(z, z.mean()).sum()
    assert fit_shape(z).over_complete == pytest.approx(stats.halfnorm.logpdf(z).sum() - best_normal, rel=0.1)


@pytest.mark.parametrize(
    ("world", "params"),
    [
        (exports.game_studio, {"goal": studio.GOAL, "lower_is_better": studio.GUARDRAILS}),
        (exports.travel_site(), {"goal": travel.GOAL, "lower_is_better": travel.LOWER_IS_BETTER}),
    ],
    ids=["studio", "travel"],
)
def test_the_launches_of_teams_that_each_ship_on_their_own_metric_are_caught(world, params, rng):
    arms = world(rng)
    assert audit_of(arms, **params).obstacles == {}
    launches = exports.launches_only(lambda _: arms)(rng)
    # A log whose wins are mostly far past the bar shows too faint a cliff to withhold, and is then named.
    audit, vouched = audit_of(launches, **params), audit_of(launches, complete_export=True, **params)
    assert params["goal"] in audit.obstacles or audit.only_winners
    assert (vouched.obstacles, vouched.only_winners) == ({}, False)


def test_a_cliff_that_shows_only_on_each_teams_own_metric_withholds_every_metric(rng):
    rows = designs.mostly_winners(1200, 0.0, 1.0)(rng).drop(columns="shipped")
    own = rows[rows["metric"] == np.array(designs.METRICS)[rows["area"] % 3]]
    launched = own.loc[own["effect"] > 1.96 * own["se"], "experiment"]
    obstacles = audit_of(rows[rows["experiment"].isin(launched)], goal="revenue").obstacles
    assert set(obstacles) == set(designs.METRICS)
    assert "teams that nearly always win" in obstacles["revenue"].reason


def test_running_tests_do_not_hide_a_log_of_launches(rng):
    rows = audit_of(BROKEN["Winners only"](rng)).rows
    rows["shipped"] = 1.0 * (np.arange(len(rows)) >= 5)
    assert find_launch_log(rows.assign(running=False)) is None
    assert "all shipped" in find_launch_log(rows.assign(running=rows["shipped"] == 0))


@pytest.mark.parametrize("ships_best", [False, True])
def test_tests_with_so_many_variants_that_each_has_a_winner_are_no_log_of_launches(ships_best, rng):
    audit = audit_of(designs.many_variants(60, 20, ships_best=ships_best)(rng), goal="revenue")
    assert (audit.obstacles, audit.only_winners) == ({}, False)


def test_a_history_in_which_every_idea_truly_wins_is_named_and_kept(rng):
    audit = audit_of(designs.mostly_winners(60, 8.0, 1.5)(rng), goal="revenue")
    assert (audit.obstacles, audit.only_winners) == ({}, True)


def test_intervals_that_are_infinite_for_the_dullest_results_withhold_the_rest():
    export = pd.read_csv(Path(__file__).parent / "cases" / "adjusted_intervals.csv")
    audit = audit_of(export, effects_are="pooled_percent")
    assert audit.checks["metric"].missing_errors == MissingErrors("dullest", 119, 200)
    assert audit.checks["metric"].verdict == "selected"
    assert "119 of 200 results, and mostly for the dullest" in audit.obstacles["metric"].reason
    assert "unadjusted standard error" in audit.obstacles["metric"].remedy
    assert audit_of(export, effects_are="pooled_percent", complete_export=True).obstacles == {}


@pytest.mark.parametrize("name", MISSING_ERRORS)
def test_errors_that_are_missing_for_their_outcome_are_named_as_the_cause(name, rng):
    kind = "clearest" if "under" in name else "dullest"
    assert f"mostly for the {kind}" in audit_of(MISSING_ERRORS[name](rng)).obstacles["metric"].reason


@pytest.mark.parametrize(("text", "kind"), [("<0.01", "clearest"), ("n.s.", "dullest")])
def test_p_values_that_are_not_numbers_withhold_only_their_own_metric(text, kind, both):
    rows = both[0]
    p_value = pd.Series(2 * stats.norm.sf(rows["effect"].abs()))
    in_words = (p_value < 0.01 if kind == "clearest" else p_value > 0.05) & (rows["metric"] == "p")
    export = rows.drop(columns="se").assign(p_value=p_value.astype(str).mask(in_words, text))
    audit = audit_of(export, goal="g", effects_are="difference")
    assert audit.checks["p"].missing_errors == MissingErrors(kind, in_words.sum(), 1000)
    assert list(audit.obstacles) == ["p"]


def test_a_metric_that_some_tests_report_as_zero_with_no_error_is_not_withheld(rng):
    rows = fat_tails(300)(rng)
    rows.loc[:99, ["effect", "se"]] = 0.0
    assert audit_of(rows).obstacles == {}
