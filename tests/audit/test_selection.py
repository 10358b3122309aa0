import numpy as np
import pandas as pd
import pytest

import abtails
from abtails.withheld import Withheld
from tests.audit.support import audit_of
from validation.worlds import company
from validation.worlds.exports import BROKEN, HONEST, fat_tails, filtered, own_variances, shop, undeclared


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
    side = both[0][:1000].assign(metric="side", effect=5 + rng.standard_normal(1000))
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


def test_a_metric_that_every_idea_lifts_by_far_withholds_no_other(rng):
    effects = {"goal": rng.normal(0, 1.3, 100), "usage": rng.lognormal(3, 0.5, 100)}
    rows = pd.concat(
        pd.DataFrame({"experiment": range(100), "metric": m, "effect": y, "se": 1}) for m, y in effects.items()
    )
    assert "goal" not in abtails.analyse(rows, goal="goal").audit.obstacles
