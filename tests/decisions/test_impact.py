import numpy as np
import pandas as pd
import pytest

from abtails import Estimate, Prior
from abtails.decisions.impact import Belief, Delivery, Total, launches, shipping_record
from abtails.papers.shrinkage import Shrinkage


def test_one_launch_an_experiment():
    rows = pd.DataFrame(
        [
            ("best significant", "a", 3.0, 1.0, np.nan),
            ("best significant", "b", 2.0, 1.5, np.nan),
            ("best significant", "c", 1.9, 1.8, np.nan),
            ("marked", "a", 5.0, 4.0, 0.0),
            ("marked", "b", -1.0, -0.5, 1.0),
            ("not shipped", "a", 5.0, 4.0, 0.0),
            ("no win", "a", 1.0, 0.5, np.nan),
        ],
        columns=["experiment", "variant", "effect", "posterior_mean", "shipped"],
    ).assign(se=1.0)
    assert launches(rows, shipping_record(rows))[["experiment", "variant"]].to_numpy().tolist() == [
        ["best significant", "b"],
        ["marked", "b"],
    ]
    only_yes = rows.assign(shipped=rows["shipped"].where(rows["shipped"] == 1))
    assert list(launches(only_yes, shipping_record(only_yes))["experiment"]) == ["marked"]


def delivered(*priors, validity=1.0):
    launched = pd.DataFrame({"effect": [2.0] * 8, "se": 1.0, "validity": validity})
    return Delivery(launched, [Belief.from_goal(launched, Shrinkage(priors[0], priors, 100))]).total().delivered


def test_a_known_normal_prior_gives_the_textbook_total():
    assert vars(delivered(Prior(0.0, 1.0, np.inf))) == pytest.approx(vars(Estimate.from_error(8.0, 2.0)))


def test_doubt_about_the_prior_widens_the_total_and_doubt_about_validity_lowers_it():
    unsure = delivered(Prior(-1.0, 1.0, np.inf), Prior(1.0, 1.0, np.inf))
    assert (unsure.mean, unsure.upper) == pytest.approx((8.0, 12 + 1.645 * 2), abs=0.01)
    assert delivered(Prior(0.0, 1.0, np.inf), validity=0.75).mean == pytest.approx(6.0)


def test_only_a_clear_surprise_stretches_the_interval():
    total = Total(10, 30.0, Estimate(10.0, 8.0, 12.0))
    assert total.allowing_for(Estimate(-0.5, -1.2, 0.2)) == total
    assert total.allowing_for(Estimate(-0.5, -0.8, -0.2)).delivered == Estimate(10.0, 3.0, 12.0)
