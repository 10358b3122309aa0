import numpy as np
import pandas as pd
import pytest

from abtails import Prior
from abtails.audit.selection import check_exports, other_influences
from tests.support import estimates, frame
from validation.paper import WORLD


def check(effect, se, *, declared=False, complete=False):
    rows = pd.DataFrame({"experiment": range(len(se)), "effect": effect, "se": se, "sign": 1})
    return check_exports(
        rows.assign(variant="", metric="m", area=""), ["m"], lift_declared=declared, complete=complete
    )["m"]


@pytest.mark.parametrize("keep", [lambda z: z > 0, lambda z: z > 1.96, lambda z: abs(z) > 1.96])
def test_a_filtered_export_is_caught_and_the_whole_one_is_not(keep, rng):
    data = estimates(Prior(0.3, 1.0, 2.0), 600, rng)[0]
    kept = data[keep(data.effect / data.se)]
    assert check(data.effect, data.se).usable
    assert check(kept.effect, kept.se).selected
    assert check(kept.effect, kept.se, declared=True, complete=True).usable


@pytest.fixture
def both(rng):
    """Two metrics whose results correlate, and each one's z-scores by comparison."""
    rows = frame(WORLD.corpus(1000, rng)[0], variant="", area="", sign=1)
    return rows, rows.assign(z=rows["effect"] / rows["se"]).pivot(
        index=["experiment", "variant"], columns="metric", values="z"
    )


def test_a_goal_exported_only_for_the_proxys_winners_is_caught(both):
    rows, z = both
    won, is_proxy = np.tile(z["p"] > 1.645, 2), rows["metric"] == "p"
    for kept, proxy_usable, chosen_by in (
        (won, False, "p"),
        (won | is_proxy, True, "p"),
        ((rows["experiment"] < 100) | is_proxy, True, None),
    ):
        checks = check_exports(rows[kept], ["g", "p"], lift_declared=True, complete=False)
        assert (checks["p"].usable, checks["g"].chosen_by) == (proxy_usable, chosen_by)


def test_what_a_launch_was_decided_on_shows(both):
    rows, z = both
    assert other_influences(rows, z["p"] > 1.645, ["g"]) == ["p"]
    assert other_influences(rows, z["g"] > 1.645, ["g"]) == []
    assert other_influences(rows, z["g"] > -np.inf, ["g"]) == []


def test_an_odd_side_metric_or_an_unrelated_guardrail_condemns_nothing(both, rng):
    rows, z = both
    side = rows[rows["metric"] == "p"].assign(metric="side", effect=5 + rng.standard_normal(1000), se=1.0)
    rows = pd.concat([rows, side], ignore_index=True)
    assert check_exports(rows, ["g", "p"], lift_declared=True, complete=False)["g"].usable
    assert other_influences(rows, (z["g"] > 0) & (side["effect"].to_numpy() > 4.5), ["g"]) == []


def test_undeclared_ratio_lifts_are_caught(rng):
    control, treatment = rng.poisson(40 * np.exp(0.3 * rng.standard_normal((2, 500))))
    ratio = treatment / control
    lifts = ratio - 1, ratio * np.sqrt(1 / control + 1 / treatment)
    assert check(*lifts).ratio_lifts
    assert not check(*lifts, declared=True).ratio_lifts
